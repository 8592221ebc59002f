//! What shapes the traces of one page: where its branches have led while they were interpreted, and where traces begin.

use rustc_hash::FxHashMap;

use crate::mmu::ByteSet;

/// Each branch is known by the offset of its first byte.
#[derive(Clone, Default)]
pub(super) struct BranchHistory {
    usually_taken: ByteSet,
    /// The last target of each computed jump, and whether that has mostly been the same.
    targets: FxHashMap<u16, (u64, bool)>,
    trace_starts: ByteSet,
}

impl BranchHistory {
    #[inline]
    pub fn usually_takes(&self, branch: usize) -> bool {
        self.usually_taken.overlaps(branch..branch + 1)
    }

    #[inline]
    pub fn set_usually_taken(&mut self, branch: usize, is_usual: bool) {
        let note = if is_usual { ByteSet::insert } else { ByteSet::remove };
        note(&mut self.usually_taken, branch..branch + 1);
    }

    #[inline]
    pub fn starts_trace(&self, offset: usize) -> bool {
        self.trace_starts.overlaps(offset..offset + 1)
    }

    pub fn note_trace(&mut self, start: usize) {
        self.trace_starts.insert(start..start + 1);
    }

    pub fn usual_target(&self, jump: usize) -> Option<u64> {
        self.targets.get(&(jump as u16)).and_then(|&(target, is_usual)| is_usual.then_some(target))
    }

    /// Notes that `jump` has led to `target`. `is_usual` is told whether it did so the last time too.
    pub fn note_target(&mut self, jump: usize, target: u64, is_usual: impl FnOnce(bool) -> bool) {
        let known = self.targets.entry(jump as u16).or_insert((target, false));
        *known = (target, is_usual(known.0 == target));
    }
}
