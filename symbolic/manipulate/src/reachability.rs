//! Proves that no control flow leads to a statement.

use std::collections::BTreeSet;

use sysemu_avr::map;
use sysemu_core::Processor;
use sysemu_ir::Kind;
use sysemu_symbolic::Lifter;

const VECTORS: u64 = 35;

/// Whether no chain of jumps and calls leads from a vector of the mote at power-on to `statement`. One computed jump,
/// which might lead anywhere, spoils the proof. Returns are taken to go back to their calls.
pub fn is_unreachable(processor: &Processor, statement: &BTreeSet<u64>) -> bool {
    let (lifter, flash) = (Lifter::of(processor), &processor.state.memory.bytes()[..map::FLASH_BYTES as usize]);
    let tables = [0, processor.pc()].into_iter();
    let (mut waiting, mut seen): (Vec<_>, _) =
        (tables.flat_map(|at| (0..VECTORS).map(move |it| at + 4 * it)).collect(), BTreeSet::new());
    while let Some(pc) = waiting.pop().map(|pc| pc % u64::from(map::FLASH_BYTES)) {
        let Some(instruction) = seen.insert(pc).then(|| lifter.lift(pc, &flash[pc as usize..])).flatten() else {
            continue;
        };
        let returns = matches!(instruction.kind, Kind::Return | Kind::SystemReturn);
        if !instruction.may_continue && instruction.target.is_none() && !returns {
            return false;
        }
        let goes_on = instruction.may_continue || instruction.kind == Kind::Call;
        waiting.extend(instruction.target.into_iter().chain(goes_on.then_some(instruction.end)));
    }
    seen.is_disjoint(statement)
}
