//! A set of instructions that every entry of a log is looked up in. It may forget any of them.

use sysemu_core::PAGE_BYTES;

const PAGES: usize = 256;
const WORDS: usize = PAGE_BYTES / 64;
const NO_PAGE: u64 = u64::MAX;

/// A bit for each byte of code, so that a program's hot part stays in the host's nearest cache.
pub(super) struct CodeSet {
    pages: [u64; PAGES],
    bits: Box<[[u64; WORDS]; PAGES]>,
}

impl Default for CodeSet {
    fn default() -> Self {
        Self { pages: [NO_PAGE; PAGES], bits: Box::new([[0; WORDS]; PAGES]) }
    }
}

impl CodeSet {
    pub fn clear(&mut self) {
        self.pages.fill(NO_PAGE);
    }

    pub fn insert(&mut self, pc: u64) {
        let (page, slot, word) = place(pc);
        if std::mem::replace(&mut self.pages[slot], page) != page {
            self.bits[slot].fill(0);
        }
        self.bits[slot][word] |= 1 << (pc % 64);
    }

    #[inline(always)]
    pub fn contains(&self, pc: u64) -> bool {
        let (page, slot, word) = place(pc);
        self.pages[slot] == page && self.bits[slot][word] >> (pc % 64) & 1 != 0
    }
}

#[inline(always)]
fn place(pc: u64) -> (u64, usize, usize) {
    let page = pc / PAGE_BYTES as u64;
    (page, page as usize % PAGES, pc as usize / 64 % WORDS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_does_not_inherit_the_bits_of_the_one_in_its_slot() {
        let (mut set, apart) = (CodeSet::default(), (PAGES * PAGE_BYTES) as u64);
        set.insert(0x1234);
        assert!(set.contains(0x1234) && !set.contains(0x1235) && !set.contains(0x1234 + apart));
        set.insert(0x1300 + apart);
        assert!(set.contains(0x1300 + apart) && !set.contains(0x1234 + apart));
        set.clear();
        set.insert(0x1400 + apart);
        assert!(!set.contains(0x1300 + apart));
    }
}
