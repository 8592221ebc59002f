//! Calls on a spare thread for jobs of some microseconds.
//!
//! The thread may be slow to come, on a busy host, or never come. So whoever rings must be ready to do the job itself.

use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

/// Jobs come in bursts, and waking a thread takes longer than one of them. So it stays up this long after each.
const LINGER: Duration = Duration::from_micros(500);

/// The thread ends when this is dropped.
pub struct Doorbell(SyncSender<()>);

impl Doorbell {
    /// Starts a thread that calls `answer` after each ring, or once for several. Returns `None` if the host refuses.
    pub fn new(name: &str, mut answer: impl FnMut() + Send + 'static) -> Option<Self> {
        let (bell, rings) = mpsc::sync_channel(1);
        let serve = move || std::iter::from_fn(|| next_ring(&rings)).for_each(|()| answer());
        thread::Builder::new().name(name.into()).spawn(serve).ok().map(|_| Self(bell))
    }

    /// It never waits.
    pub fn ring(&self) {
        _ = self.0.try_send(());
    }
}

fn next_ring(rings: &Receiver<()>) -> Option<()> {
    let start = Instant::now();
    loop {
        match rings.try_recv() {
            Err(TryRecvError::Empty) if start.elapsed() < LINGER => thread::yield_now(),
            Err(_) => return rings.recv().ok(),
            Ok(()) => return Some(()),
        }
    }
}
