//! Turns what the program let go of into findings.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use sysemu_core::PhysAddr;
use sysemu_flows::{DiscardKind, Discarded, Finding, Investigation, Occurrence, Scanner, Space};
use sysemu_guest::{Frame, Owner};
use sysemu_replay::Point;

use crate::observe::discards::{Discard, Excerpt, Origin};
use crate::observe::evidence::{Evidence, ObservedCopy};

/// Of computed data, fewer bytes are a length or a status. They count only while they last.
const MIN_COMPUTED_BYTES: u64 = 8;
const MIN_COPY_BYTES: u64 = 4;
/// So many single bytes at even distances are one value with wider characters, and no lengths or statuses.
const MIN_SPREAD_BYTES: usize = 16;
/// The writers of so many discards are sought, unless a rule asks who wrote each.
const TRACED: usize = 48;

/// Adds each discard from the index `first` on. It counts at every check from then on, whatever became of its memory.
pub fn add_discards(evidence: &mut Evidence, first: usize, investigation: &mut Investigation) -> Result<()> {
    let mut owners = HashMap::<(u32, u64), Owner>::new();
    for discard in &evidence.discards[first..] {
        let Discard { origin: Origin { how, pid, instructions, .. }, ref excerpt, wiped_at, .. } = *discard;
        let mut checks = evidence.checks_after(instructions - 1);
        checks.retain(|&check| wiped_at.is_none_or(|wiped| evidence.checks[check].at.instructions < wiped));
        let mut findings = findings_in(discard, investigation.scanner());
        let is_spread = has_spread_value(&excerpt.tags);
        findings.retain(|it| {
            is_spread || it.whole || it.tainted_bytes >= if it.is_copy() { MIN_COPY_BYTES } else { MIN_COMPUTED_BYTES }
        });
        if checks.is_empty() || findings.is_empty() {
            continue;
        }
        // A function that has returned, or a system call that has begun, is one instruction back.
        let count = instructions - u64::from(matches!(how, DiscardKind::Return | DiscardKind::Unmap));
        investigation.move_to(Point::Instruction { processor: 0, count }, 0)?;
        let (replayer, guest) = investigation.machine_and_guest()?;
        let state = &replayer.machine().processors()[0].state;
        let by = guest.call_stack(0, state);
        let owner = owners.entry((pid, excerpt.physical(0).page_start().0)).or_insert_with(|| {
            let mut owner = guest.owners_of(0, state, &[excerpt.physical(0).0]).remove(0).owner;
            let Owner { process, pid, .. } = guest.running(0, state);
            owner.state.is_dead = true;
            let (symbol, detail) = match how {
                DiscardKind::Return => (None, Some("a frame that has returned".into())),
                DiscardKind::Unmap => (None, Some("pages that were unmapped".into())),
                DiscardKind::Free | DiscardKind::Realloc => (owner.symbol, Some("a freed block".into())),
            };
            Owner { process, pid, symbol, detail, shared_with: Vec::new(), ..owner }
        });
        for finding in findings {
            let discarded = Some(Discarded { how, at: instructions, by: by.clone() });
            let finding = Finding { owner: owner.clone(), discarded, ..finding };
            let point = Point::Instruction { processor: 0, count: instructions };
            evidence.copies.push(ObservedCopy::new(finding, point, checks.clone()));
        }
    }
    Ok(())
}

fn has_spread_value(tags: &[u8]) -> bool {
    let tagged: Vec<_> = (0..tags.len()).filter(|&offset| tags[offset] != 0).collect();
    let distances: Vec<_> = tagged.windows(2).map(|pair| pair[1] - pair[0]).collect();
    distances.chunk_by(usize::eq).any(|run| matches!(run[0], 2 | 4 | 8) && run.len() + 1 >= MIN_SPREAD_BYTES)
}

/// The findings in a discard, with no owner yet. One that lay in two distant pages is two.
fn findings_in(Discard { excerpt, repeats, .. }: &Discard, scanner: Scanner) -> Vec<Finding> {
    let (mut findings, contiguous) = (Vec::new(), excerpt.contiguous_parts().collect::<Vec<_>>());
    for finding in scanner.in_buffer(Space::Ram, &excerpt.bytes, &excerpt.tags) {
        let (start, whole) = (finding.address as usize, finding.whole);
        let touched = contiguous[contiguous.partition_point(|part| part.end <= start)..].iter();
        let length = finding.bytes.len();
        let ranges: Vec<_> = touched
            .take_while(|part| part.start < start + length)
            .map(|part| part.start.saturating_sub(start)..(part.end - start).min(length))
            .collect();
        let parts = if ranges.len() == 1 { vec![finding] } else { finding.parts(ranges) };
        for part in parts {
            let occurrences: Vec<_> = part.occurrences().flat_map(|it| placed(excerpt, repeats, it.address)).collect();
            let placed = part.at(&occurrences).map(|it| Finding { physical: Some(it.address), whole, ..it });
            findings.extend(placed.map(|it| Finding { untagged: excerpt.is_untagged, ..it }));
        }
    }
    findings
}

/// Where the byte at `offset` in `excerpt` was, and then in each of its `repeats`.
fn placed(excerpt: &Excerpt, repeats: &[Occurrence], offset: u64) -> impl Iterator<Item = Occurrence> {
    let own =
        Occurrence { address: excerpt.physical(offset as usize).0, virtual_address: Some(excerpt.address + offset) };
    let shifted = move |it: &Occurrence| Occurrence {
        address: it.address + offset,
        virtual_address: it.virtual_address.map(|address| address + offset),
    };
    std::iter::once(own).chain(repeats.iter().map(shifted))
}

/// Takes the discards whose writers are not worth a replay: all but the first that each line let go of, by rank.
pub fn take_untraced(evidence: &mut Evidence) -> Vec<ObservedCopy> {
    let mut all: Vec<_> = evidence.copies.extract_if(.., |copy| copy.finding.discarded.is_some()).collect();
    all.sort_by_cached_key(|copy| copy.finding.rank_key());
    let mut seen = HashSet::new();
    let is_traced = |copy: &mut ObservedCopy| {
        let stack = copy.finding.discarded.iter().flat_map(|it| &it.by).map(|frame: &Frame| frame.address);
        seen.len() < TRACED && seen.insert((stack.collect::<Vec<_>>(), copy.finding.form))
    };
    evidence.copies.extend(all.extract_if(.., is_traced));
    all
}

/// Drops what the checks saw of a discard that has a finding of its own, and marks the rest of it as freed.
pub fn merge_remains(evidence: &mut Evidence) {
    let mut listed = Remains::default();
    for ObservedCopy { finding, .. } in &evidence.copies {
        let Some(discarded) = &finding.discarded else { continue };
        finding.occurrences().for_each(|it| listed.add(PhysAddr(it.address), finding.length, discarded.at));
    }
    let mut freed = Remains::default();
    for Discard { excerpt, origin, .. } in &evidence.discards {
        excerpt
            .contiguous_parts()
            .for_each(|it| freed.add(excerpt.physical(it.start), it.len() as u64, origin.instructions));
    }
    [&mut listed, &mut freed].into_iter().for_each(|remains| remains.0.sort_unstable());

    for mut copy in std::mem::take(&mut evidence.copies) {
        let finding = &mut copy.finding;
        let Some(born) = finding.born.or(finding.physical.map(|_| 0)).filter(|_| finding.discarded.is_none()) else {
            evidence.copies.push(copy);
            continue;
        };
        // It counts by itself at the checks before it was let go of.
        let first_check = copy.checks.first().map_or(0, |&check| evidence.checks[check].at.instructions);
        let was_let_go = |remains: &Remains, address| remains.holds(address, finding.length, born..first_check + 1);
        let is_freed = was_let_go(&freed, finding.address);
        let others: Vec<_> = finding.occurrences().filter(|it| !was_let_go(&listed, it.address)).collect();
        finding.owner.state.is_dead |= is_freed;
        if others.len() == finding.occurrences().count() || copy.outlived {
            evidence.copies.push(copy);
        } else if let Some(finding) = finding.at(&others) {
            evidence.copies.push(ObservedCopy { finding, ..copy });
        }
    }
}

/// The start and the end of each part of RAM that was let go of, and when. It is searched once it is sorted.
#[derive(Default)]
struct Remains(Vec<(u64, u64, u64)>);

impl Remains {
    /// How many parts that begin earlier are looked at. A miss only lists a copy twice.
    const LOOK_BACK: usize = 16;

    fn add(&mut self, start: PhysAddr, length: u64, instructions: u64) {
        self.0.push((start.0, start.0 + length, instructions));
    }

    fn holds(&self, start: u64, length: u64, during: std::ops::Range<u64>) -> bool {
        let before = self.0[..self.0.partition_point(|&(other, ..)| other <= start)].iter().rev();
        before.take(Self::LOOK_BACK).any(|(_, end, at)| start + length <= *end && during.contains(at))
    }
}
