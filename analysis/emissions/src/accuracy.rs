//! How near a predicted path is to the true one.

use std::collections::BTreeSet;

use rapidfuzz::distance::levenshtein;
use serde::Serialize;
use sysemu_sparse::Graph;

use crate::execution::{Execution, Operation};
use crate::predict::Predicted;

/// Each accuracy is 1 minus the edit distance between the two sequences of basic blocks, over the true one's length.
#[derive(Debug, Serialize)]
pub struct Accuracy {
    pub accuracy: f64,
    pub true_blocks: usize,
    /// Without the loops that only poll or count down, which are easy and can be most of a run.
    pub accuracy_outside_waits: f64,
    pub true_blocks_outside_waits: usize,
}

pub fn accuracy(graph: &Graph<'_>, path: &[Predicted], truth: &Execution) -> Accuracy {
    let waits: BTreeSet<u32> = graph.waits().flat_map(|(round, _)| round).collect();
    let compare = |counts: &dyn Fn(&u32) -> bool| {
        let ran = truth
            .operations
            .iter()
            .filter_map(|(it, _)| if let Operation::Instruction(pc) = it { Some(*pc) } else { None });
        let ran: Vec<u32> = ran.filter(counts).collect();
        let predicted: Vec<u32> = path.iter().map(|it| it.address).filter(counts).collect();
        // The hint makes it search a band that widens, and not the whole table.
        let options = levenshtein::Args::default().score_hint(64);
        let distance = if predicted.is_empty() {
            ran.len()
        } else {
            levenshtein::distance_with_args(ran.iter().copied(), predicted.iter().copied(), &options)
        };
        ((1.0 - distance as f64 / ran.len().max(1) as f64).max(0.0), ran.len())
    };
    let (accuracy, true_blocks) = compare(&|pc| graph.leaders.contains(pc));
    let (accuracy_outside_waits, true_blocks_outside_waits) =
        compare(&|pc| graph.leaders.contains(pc) && !waits.contains(pc));
    Accuracy { accuracy, true_blocks, accuracy_outside_waits, true_blocks_outside_waits }
}
