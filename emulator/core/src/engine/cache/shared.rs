//! Lets processors that run the same program share its blocks.
//!
//! Their copies of a page may differ in a few bytes, such as a mote's ID, as long as no block is lifted from those.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::address::{PAGE_BYTES, PhysAddr, VirtAddr};
use crate::mmu::ByteSet;

/// A copy that differs in more bytes than this is taken for another program's.
const MAX_DIFFERENCES: usize = 64;
/// So many of the latest pages at one address are compared with a new copy.
const MAX_CANDIDATES: usize = 64;

/// The code pages that several processors may use, by their ids.
#[derive(Default)]
pub(super) struct SharedPages {
    pages: FxHashMap<u32, SharedPage>,
    by_place: FxHashMap<(VirtAddr, PhysAddr), Vec<u32>>,
    /// Where a difference has turned out to be code. Only equal copies are shared there.
    strict: FxHashSet<PhysAddr>,
}

struct SharedPage {
    /// The first processor's copy.
    content: Box<[u8]>,
    lifted: ByteSet,
    /// The bytes in which some other copy differs.
    disputed: ByteSet,
}

impl SharedPages {
    /// About how many bytes it keeps for each page.
    pub const PAGE_WEIGHT: usize = size_of::<SharedPage>() + PAGE_BYTES;

    /// The id of a page whose blocks hold for `content` too. If there is none, `content` becomes page `new_id`.
    pub fn join(&mut self, place: (VirtAddr, PhysAddr), content: &[u8], new_id: u32) -> u32 {
        let allowed = if self.strict.contains(&place.1) { 0 } else { MAX_DIFFERENCES };
        let candidates = self.by_place.entry(place).or_default();
        for id in candidates.iter().rev().take(MAX_CANDIDATES) {
            let page = self.pages.get_mut(id).expect("each candidate is a page");
            let differing = (0..content.len()).filter(|&at| content[at] != page.content[at]);
            let differences: Vec<_> = differing.take(allowed + 1).map(|at| at..at + 1).collect();
            if differences.len() <= allowed && !differences.iter().any(|byte| page.lifted.overlaps(byte.clone())) {
                differences.into_iter().for_each(|byte| page.disputed.insert(byte));
                return *id;
            }
        }
        candidates.push(new_id);
        let (lifted, disputed) = Default::default();
        self.pages.insert(new_id, SharedPage { content: content.into(), lifted, disputed });
        new_id
    }

    /// Notes that a block was lifted from `bytes` of page `id` at `physical`. Returns whether all copies agree on them.
    /// If not, every page must be forgotten.
    pub fn claim(&mut self, id: u32, physical: PhysAddr, bytes: Range<usize>) -> bool {
        let page = self.pages.get_mut(&id).expect("the page was joined");
        page.lifted.insert(bytes.clone());
        let is_disputed = page.disputed.overlaps(bytes);
        self.strict.extend(is_disputed.then_some(physical));
        !is_disputed
    }

    pub fn forget_pages(&mut self) {
        self.pages.clear();
        self.by_place.clear();
    }
}
