//! Turns what the program sent out into findings.

use std::collections::BTreeMap;

use anyhow::Result;
use sysemu_flows::Investigation;
use sysemu_replay::Point;

use crate::channel::Channel;
use crate::observe::evidence::{Evidence, ObservedCopy};
use crate::report::model::Excuse;

/// A channel with fewer computed bytes than this, and than the secret has, tells a score or a count.
const TELLING_BYTES: u64 = 8;

/// Adds the tainted bytes of each channel, as of the `end` of the run.
pub fn add_sent(evidence: &mut Evidence, end: Point, investigation: &mut Investigation) {
    for (channel, stream) in &evidence.published {
        let findings = channel.findings(investigation.scanner(), &stream.contents.bytes, &stream.contents.tags);
        evidence.copies.extend(findings.into_iter().map(|finding| ObservedCopy::new(finding, end, Vec::new())));
    }
}

/// Blames each finding in a channel on the system call that sent it. It counts at every check from then on.
pub fn name_senders(evidence: &mut Evidence, investigation: &mut Investigation) -> Result<()> {
    let mut by_call = BTreeMap::<u64, Vec<usize>>::new();
    for (index, ObservedCopy { finding, .. }) in evidence.copies.iter().enumerate() {
        let call = Channel::of(finding).and_then(|channel| evidence.published.get(&channel)?.call_at(finding.address));
        call.into_iter().for_each(|call| by_call.entry(call).or_default().push(index));
    }
    for (count, copies) in by_call {
        investigation.move_to(Point::Instruction { processor: 0, count }, 0)?;
        let (replayer, guest) = investigation.machine_and_guest()?;
        let state = &replayer.machine().processors()[0].state;
        let (stack, sender, checks) =
            (guest.call_stack(0, state), guest.running(0, state), evidence.checks_after(count));
        for index in copies {
            let copy = &mut evidence.copies[index];
            (copy.finding.owner.process, copy.finding.owner.pid) = (sender.process.clone(), sender.pid);
            (copy.finding.written_by, copy.finding.writer_pid, copy.checks) =
                (stack.clone(), sender.pid, checks.clone());
        }
    }
    Ok(())
}

/// Excuses computed output that is too short for the secret to be recovered from it.
pub fn excuse_brief(evidence: &mut Evidence, secret_bytes: u64) {
    let is_computed = |copy: &&mut ObservedCopy| {
        let finding = &copy.finding;
        copy.excuse.is_none() && Channel::of(finding).is_some() && !finding.is_copy()
    };
    let computed: Vec<_> = evidence.copies.iter_mut().filter(is_computed).collect();
    if computed.iter().map(|copy| copy.finding.total_bytes()).sum::<u64>() < TELLING_BYTES.min(secret_bytes) {
        computed.into_iter().for_each(|copy| copy.excuse = Some(Excuse::Brief));
    }
}
