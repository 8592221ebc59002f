//! Which thread may use which page while CPUs run in parallel: many read it, or one writes it.
//!
//! This is the CREW protocol of SMP-ReVirt (Dunlap and others, VEE 2008). The TLB stands for its page protection.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustc_hash::{FxHashMap, FxHashSet};

/// Beside the bit of the one holder that may write.
const EXCLUSIVE: u32 = 1 << 31;

/// For each page, a bit for each thread that holds a right. During a parallel run, rights are only gained.
pub(crate) struct Rights(Box<[AtomicU32]>);

impl Rights {
    pub fn new(pages: usize) -> Arc<Self> {
        Arc::new(Self(std::iter::repeat_with(AtomicU32::default).take(pages).collect()))
    }

    /// Gives `thread` a right between two runs. Returns a bit for each other thread that loses all of its own, or, if
    /// this one is only to read, the right to write.
    pub fn transfer(&self, page: usize, thread: usize, write: bool) -> u32 {
        let (own, old) = (1 << thread, self.0[page].load(Relaxed));
        let others = old & !(own | EXCLUSIVE);
        if write {
            self.0[page].store(own | EXCLUSIVE, Relaxed);
            return others;
        }
        self.0[page].store(own | if others == 0 { old } else { others }, Relaxed);
        if old & EXCLUSIVE == 0 { 0 } else { others }
    }
}

/// One thread's side of the protocol.
pub(crate) struct Claims {
    rights: Arc<Rights>,
    own: u32,
    /// The pages that it could not get, and whether it wants to write them.
    pub wanted: FxHashMap<usize, bool>,
    /// The pages that it has used without a right, between parallel runs. It may have run any thread's CPU then.
    pub borrowed: FxHashSet<usize>,
    /// The pages from which it has begun to derive translations or code.
    pub newly_watched: Option<Vec<usize>>,
}

impl Claims {
    /// Thread 0 also runs the machine between parallel runs, and must hear what the others watch.
    pub fn new(rights: &Arc<Rights>, thread: usize) -> Self {
        let (newly_watched, (wanted, borrowed)) = ((thread > 0).then(Vec::new), Default::default());
        Self { rights: Arc::clone(rights), own: 1 << thread, wanted, borrowed, newly_watched }
    }

    pub fn borrow(&mut self, page: usize, write: bool) {
        let needed = self.needed(write);
        if self.rights.0[page].load(Relaxed) & needed != needed {
            self.borrowed.insert(page);
        }
    }

    /// Takes a right unless another thread's is in the way. A page outside memory needs none.
    pub fn claim(&mut self, page: usize, write: bool) -> bool {
        let Some(holders) = self.rights.0.get(page) else { return true };
        let needed = self.needed(write);
        let is_free = |old: u32| old & !(self.own | EXCLUSIVE) == 0 || !write && old & EXCLUSIVE == 0;
        let is_granted = holders.load(Relaxed) & needed == needed
            || holders.fetch_update(Relaxed, Relaxed, |old| is_free(old).then_some(old | needed)).is_ok();
        if !is_granted {
            *self.wanted.entry(page).or_default() |= write;
        }
        is_granted
    }

    fn needed(&self, write: bool) -> u32 {
        self.own | if write { EXCLUSIVE } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_read_or_one_writes() {
        let rights = Rights::new(1);
        let [mut first, mut second] = [0, 1].map(|thread| Claims::new(&rights, thread));
        assert!(first.claim(0, false) && second.claim(0, false) && !second.claim(0, true));
        assert_eq!((second.wanted[&0], rights.transfer(0, 1, true)), (true, 0b01));
        assert!(second.claim(0, true) && !first.claim(0, false));
        assert_eq!((first.wanted[&0], rights.transfer(0, 0, false)), (false, 0b10));
        assert!(first.claim(0, false) && second.claim(0, false) && !second.claim(0, true));
    }
}
