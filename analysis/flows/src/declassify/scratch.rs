//! Tells a call's working data on the heap or in a global variable, such as a key schedule, from its results.
//!
//! The call has used the last value of each such byte itself, and its caller has no pointer to them.

use std::collections::BTreeSet;

use sysemu_guest::Cpu;

/// How many pointers are followed from an argument: to a `Vec`, and from there to its bytes.
const MAX_DEPTH: usize = 2;
/// How many words behind a pointer are searched for more.
const FIELDS: u64 = 8;
/// A result may follow this many clean bytes, such as a nonce.
const MAX_HEADER_BYTES: u64 = 64;

/// A process's memory, as a call returns.
pub(super) struct Caller<'a>(pub Cpu<'a>);

impl Caller<'_> {
    /// Those of the sorted `addresses`, which the call wrote and then read, that none of `roots` leads to.
    pub fn out_of_reach(&self, addresses: &[u64], roots: &[u64]) -> Vec<u64> {
        let pointers = self.pointers_from(roots);
        let is_reached = |run: &[u64]| {
            let nearest = pointers.range(run[0].saturating_sub(MAX_HEADER_BYTES)..=run[0]).next_back();
            nearest.is_some_and(|&pointer| (pointer..run[0]).all(|address| !self.is_tainted(address)))
        };
        // `zero-output` leaves holes.
        addresses.chunk_by(|a, b| b - a <= 4).filter(|run| !is_reached(run)).flatten().copied().collect()
    }

    fn pointers_from(&self, roots: &[u64]) -> BTreeSet<u64> {
        let mut pointers: BTreeSet<_> = roots.iter().copied().collect();
        let word_bytes = self.0.convention().word_bytes();
        for _ in 0..MAX_DEPTH {
            let fields = pointers
                .iter()
                .flat_map(|pointer| (0..FIELDS).map(move |index| pointer.wrapping_add(word_bytes as u64 * index)));
            let words: Vec<_> = fields.filter_map(|field| self.0.read(field, word_bytes)).collect();
            pointers.extend(words);
        }
        pointers
    }

    fn is_tainted(&self, address: u64) -> bool {
        self.0.read_word(address, 1).is_some_and(|byte| byte.tags != 0)
    }
}
