//! Recognises data that only lies elsewhere in a twin. One block whose size depends on the secret moves all the later ones.

use super::difference::{Difference, WORD};
use crate::observe::snapshot::Snapshot;

/// So many differing words in a row match at some distance only if they have moved.
const CERTAIN_WORDS: usize = 32;
const MAX_DISTANCE: usize = 64 << 10;
/// With more, single words would match by chance.
const MAX_SHIFTS: usize = 16;

/// Forgets the words of `difference` that `twin` has at another address.
pub fn forget_moved(difference: &mut Difference, twin: &Snapshot) {
    let differs = difference.differs.as_chunks::<WORD>().0.iter();
    let differing: Vec<_> = differs.enumerate().filter(|(_, word)| word.contains(&true)).map(|it| it.0).collect();
    let Some(start) = difference.address.checked_sub(MAX_DISTANCE as u64) else { return };
    if differing.len() < CERTAIN_WORDS {
        return;
    }
    let words = |bytes: &[u8]| bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect::<Vec<_>>();
    let ours = words(&difference.bytes);
    let theirs = words(&twin.read(difference.container, start, difference.bytes.len() + 2 * MAX_DISTANCE));
    // A shift is an index into `theirs`. A pointer into what has moved differs by the same distance.
    let matches = |index: usize, shift: usize| {
        let distance = (shift * WORD).wrapping_sub(MAX_DISTANCE) as u64;
        [0, distance].contains(&theirs[index + shift].wrapping_sub(ours[index]))
    };
    let has_moved = |index: usize, shifts: &[usize]| {
        let with_neighbours = index.saturating_sub(1)..ours.len().min(index + 2);
        shifts.iter().any(|&shift| with_neighbours.clone().all(|index| matches(index, shift)))
    };

    let (mut shifts, mut failures) = (Vec::new(), 0_usize);
    for window in differing.windows(CERTAIN_WORDS) {
        if shifts.len() == MAX_SHIFTS || has_moved(window[0], &shifts) {
            continue;
        }
        failures += 1;
        // Searching ever more seldom keeps the time down for a large copy.
        let fits = |&shift: &usize| (window[0]..=window[CERTAIN_WORDS - 1]).all(|index| matches(index, shift));
        if let Some(shift) = failures.is_power_of_two().then(|| (0..=2 * MAX_DISTANCE / WORD).find(fits)).flatten() {
            failures = if shifts.contains(&shift) { failures } else { 0 };
            shifts.push(shift);
        }
    }
    for index in differing.into_iter().filter(|&index| has_moved(index, &shifts)) {
        difference.differs[index * WORD..][..WORD].fill(false);
    }
}
