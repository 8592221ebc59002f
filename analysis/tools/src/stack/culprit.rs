//! The second pass, which finds what overwrote a return address.

use sysemu_core::{Control, Interest, Probe, State, Step, Watch};
use sysemu_flows::{Investigation, Origin};
use sysemu_guest::Site;
use sysemu_replay::Point;

use super::monitor::{Damage, PendingFinding};
use super::report::{Overwrite, StackFinding, StackProblem};
use crate::scope::{Pass, ToolError};

/// Finds the write since which a return address has been wrong.
struct WriteWatch<'a> {
    processor: usize,
    damage: &'a Damage,
    first: Option<Site>,
}

impl Probe for WriteWatch<'_> {
    fn interest(&self, index: usize) -> Interest {
        let range = self.damage.physical.0..self.damage.physical.0 + self.damage.slot.length as u64;
        let watch = (index == self.processor).then_some(Watch { range, physical: true, reads: false, writes: true });
        Interest { watches: watch.into_iter().collect(), ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        // After a fork, the page may have had another use before the stack was copied to it.
        let Damage { slot, physical, .. } = self.damage;
        let is_intact = state.memory.read_number(*physical, slot.length) == Some(slot.saved);
        self.first = self.first.or(Some(Site::of(step))).filter(|_| !is_intact);
        Control::Continue
    }
}

/// Counts the tainted bytes that a processor reads from devices.
struct InputCount {
    processor: usize,
    by_tag: [u64; 256],
    /// The instruction count of the latest such read, and how many of its tag came before.
    latest: Option<(u64, u64)>,
}

impl Probe for InputCount {
    fn interest(&self, index: usize) -> Interest {
        Interest { tagged_memory: index == self.processor, ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let reads =
            step.accesses.iter().filter(|it| !it.write && (it.port || state.memory.range(it.physical, 1).is_none()));
        for &tag in reads.flat_map(|read| &read.tags).filter(|&&tag| tag != 0) {
            self.latest = Some((step.counts.instructions, self.by_tag[usize::from(tag)]));
            self.by_tag[usize::from(tag)] += 1;
        }
        Control::Continue
    }
}

/// Which byte of its source entered at `origin`.
fn offset_of(pass: &mut Pass<'_>, processor: usize, origin: &Origin) -> Result<Option<u64>, ToolError> {
    let (start, entered) = (pass.scope.replay.recording().live_from(), origin.at.instructions);
    let end = Point::Instruction { processor, count: entered + 1 };
    let mut count = InputCount { processor, by_tag: [0; 256], latest: None };
    if start.leads_to(end) {
        pass.replayer.seek(start.point())?;
        pass.replayer.run_to(end, Some(&mut count))?;
    }
    Ok(count.latest.filter(|&(at, _)| at == entered).map(|(_, offset)| offset))
}

/// Completes a finding, or drops it if it has a harmless cause.
pub(super) fn investigate(pass: &mut Pass<'_>, pending: PendingFinding) -> Result<Option<StackFinding>, ToolError> {
    let (PendingFinding { mut finding, site, damage, .. }, replay) = (pending, &pass.scope.replay);
    finding.at = site.instant(replay.recording());
    let (Some(damage), StackProblem::ReturnAddress { overwrite, input, input_offset, .. }) =
        (damage, &mut finding.problem)
    else {
        return Ok(Some(finding));
    };
    let processor = site.processor;
    let mut watch = WriteWatch { processor, damage: &damage, first: None };
    pass.replayer.seek(Point::Instruction { processor, count: damage.born })?;
    pass.replayer.run_to(site.point(), Some(&mut watch))?;
    let bytes = damage.physical.0 as usize..damage.physical.0 as usize + damage.slot.length;
    let tags = pass.replayer.machine().memories()[processor].tags().get(bytes.clone());
    let is_tainted = tags.is_some_and(|tags| tags.iter().any(|&tag| tag != 0));

    if let Some(write) = watch.first {
        pass.replayer.seek(write.point())?;
        let written_by = pass.guest.call_stack(processor, &pass.replayer.machine().processors()[processor].state);
        // Throwing an exception ends with the unwinder putting the handler's address in place of its own.
        if written_by.iter().any(|frame| frame.function.starts_with("_Unwind_")) {
            return Ok(None);
        }
        *overwrite = Some(Overwrite { at: write.instant(replay.recording()), written_by });
    }
    if is_tainted {
        let chain = Investigation::new(replay, site.point(), processor)?.why(processor, &[bytes])?;
        *input_offset = chain.origin.as_ref().map(|origin| offset_of(pass, processor, origin)).transpose()?.flatten();
        *input = Some(Box::new(chain));
    }
    Ok(Some(finding))
}
