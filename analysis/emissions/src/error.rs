//! What can go wrong.

use std::path::PathBuf;

/// Why there is no signal, model or prediction.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {problem}", path.display())]
    Signal { path: PathBuf, problem: String },
    #[error(
        "the signal has {0:.0} samples a second; it needs at least 3 for each cycle of the 7,372,800 Hz clock, or exactly one. Give the true rate with --rate"
    )]
    SlowSignal(f64),
    #[error("this is no model, or a damaged one, or one of another version; make it with `sysemu trace train`")]
    NotAModel,
    #[error("emissions need a recording of motes, and that is one of a PC")]
    NotMotes,
    #[error("the firmware ran too few instructions to learn from; check that it runs with `sysemu run --firmware`")]
    NothingLearned,
    #[error(
        "the capture holds no marker; capture the firmware that --marked-firmware writes, from its reset on, and check --rate"
    )]
    NoMarker,
    #[error(
        "after its marker, the capture does not fit this firmware; capture the file that --marked-firmware writes from it"
    )]
    WrongCapture,
    #[error(transparent)]
    Program(#[from] sysemu_sparse::Error),
    #[error(transparent)]
    Replay(#[from] sysemu_replay::ReplayError),
    #[error("cannot emulate a mote: {0}")]
    Emulation(#[from] std::io::Error),
}
