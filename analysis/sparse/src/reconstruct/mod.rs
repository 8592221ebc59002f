//! Infers every instruction from the instrumented firmware and its trace.

mod branches;
mod history;
mod path;
mod report;
mod search;
mod walk;

use self::history::History;
use self::path::Path;
pub use self::report::{Ambiguity, BlockCount, Ending, Executed, Reconstruction};
use self::search::{Outcome, solve};
use self::walk::{Position, Walker};
use crate::branch_log::BranchLog;
use crate::error::Error;
use crate::log::{Log, is_full};
use crate::map::Map;
use crate::program::Program;

/// `flash` is the contents of the mote's external flash.
pub fn reconstruct(program: &Program<'_>, flash: &[u8]) -> Result<Reconstruction, Error> {
    let map = Map::of(program)?;
    if map.logs_branches() {
        return Ok(branches::reconstruct(program, &map, &BranchLog::read(flash, &map)?));
    }
    let log = Log::read(flash, &map)?;
    let (mut walker, mut history, mut path) =
        (Walker::new(program, &map), History::default(), Path::new(program, &map, &log));
    let (mut ends, mut epochs) = (vec![(Position { pc: map.start, ..Position::default() }, None)], log.epochs.iter());
    let tips = |ends: &[(Position, _)]| ends.iter().map(|end| end.1).collect::<Vec<_>>();
    let (ending, tips) = loop {
        let unread = epochs.as_slice();
        let Some(epoch) = epochs.next() else {
            break (if is_full(log.bytes) { Ending::FlashFull } else { Ending::Complete }, tips(&ends));
        };
        ends = match solve(&mut walker, &mut history, epoch, &ends) {
            Outcome::Fits(ends) if epoch.restarted => break (Ending::Restarted, tips(&ends)),
            Outcome::Fits(ends) => ends,
            Outcome::Stuck(tips) => break (Ending::NoPath, tips),
            Outcome::Undecided(tips) => {
                unread.iter().for_each(|epoch| path.log_open_choices(epoch));
                break (Ending::TooManyPaths, tips);
            }
        };
        if let [(_, tip)] = &mut ends[..] {
            path.extend(history.settle(&[tip.take()]), false);
        }
    };
    path.extend(history.settle(&tips), ending == Ending::TooManyPaths);
    Ok(path.finish(&log, ending))
}
