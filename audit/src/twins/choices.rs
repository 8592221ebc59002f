//! Excuses tainted data that the twins show to be a constant, or a choice among a few values.

use std::collections::{HashMap, HashSet};

use sysemu_core::PhysAddr;
use sysemu_flows::Finding;

use super::runs::TwinRun;
use super::variety::{MANY_VALUES, Partition};
use crate::observe::evidence::Evidence;
use crate::observe::snapshot::{Container, Snapshot};

/// For each of the `copies` that a snapshot holds: its index, the snapshot's, and how it varies among `runs`.
pub fn partitions(evidence: &Evidence, copies: &[usize], runs: &[&TwinRun]) -> Vec<(usize, usize, Partition)> {
    let mut all = Vec::new();
    for copies in copies.chunk_by(|&a, &b| evidence.copies[a].point == evidence.copies[b].point) {
        let point = evidence.copies[copies[0]].point;
        let Some(index) = evidence.snapshots.iter().position(|snapshot| snapshot.point == point) else { continue };
        let audited = &evidence.snapshots[index];
        let twins: Option<Vec<_>> = runs.iter().map(|run| run.at(audited.taken_at)).collect();
        let Some(twins) = twins else { continue };
        let places: HashMap<_, _> =
            audited.pages.iter().filter_map(|(&place, page)| Some((page.physical?, place))).collect();
        for &copy in copies {
            let finding = &evidence.copies[copy].finding;
            let values: Option<Vec<_>> =
                [audited].iter().chain(&twins).map(|run| value(finding, &places, run)).collect();
            all.extend(values.map(|values| (copy, index, Partition::of(values))));
        }
    }
    all
}

/// What `run` has where the audited run has `finding`.
fn value(finding: &Finding, places: &HashMap<PhysAddr, (Container, u64)>, run: &Snapshot) -> Option<Vec<u8>> {
    let start = PhysAddr(finding.physical?);
    let &(container, page) = places.get(&start.page_start())?;
    // A page that is missing says that the layout differs, and nothing about the value.
    run.pages.get(&(container, page))?;
    Some(run.read(container, page + start.page_offset() as u64, finding.bytes.len()))
}

/// The copies that tell next to nothing, even taken together with the others like them.
pub fn choices(partitions: &[(usize, usize, Partition)], runs: usize) -> Vec<usize> {
    let mut excused = Vec::new();
    for together in partitions.chunk_by(|a, b| a.1 == b.1) {
        // What only the real secret leads to may be anything.
        let is_choice =
            |it: &Partition| it.values() < MANY_VALUES && !(it.is_first_alone() && it.are_all_equal_from(1));
        let few: Vec<_> = together.iter().filter(|(.., partition)| is_choice(partition)).collect();
        let distinct: HashSet<_> = few.iter().map(|(.., partition)| partition).collect();
        let tell_much = Partition::joint(distinct.iter().copied(), runs).values() >= MANY_VALUES;
        excused.extend(few.into_iter().filter(|(.., it)| !tell_much || it.values() == 1).map(|(copy, ..)| copy));
    }
    excused
}
