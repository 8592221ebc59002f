//! Finds where an access leads, and whether it is ordinary.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Context, Piece};
use crate::address::{PAGE_BYTES, PhysAddr, VirtAddr};
use crate::bytes::all_zero;
use crate::mmu::TlbEntry;
use crate::trap::Trap;
use crate::walk::{Access, Privilege};

impl Context<'_> {
    /// Faults as an access of up to a page's worth of bytes would, but makes none.
    #[inline]
    pub fn check(&mut self, address: VirtAddr, len: usize, access: Access) -> Result<(), Trap> {
        if self.is_cached(address, len, access) { Ok(()) } else { self.pieces(address, len, access).map(drop) }
    }

    /// Where an ordinary access lands in memory, or `None` for any other. It fills the TLB for as much of the
    /// page as is ordinary. Generated code calls this on a miss.
    pub fn ordinary_access(&mut self, address: VirtAddr, len: usize, access: Access) -> Option<PhysAddr> {
        let watches = self.state.mmu.watches_begun;
        let physical = if len <= address.left_in_page() {
            self.piece(address, len, access).ok()?.physical
        } else {
            match self.pieces(address, len, access).ok()?[..] {
                [first, second] if first.physical + first.len as u64 == second.physical => first.physical,
                _ => {
                    self.state.needs_interpreter = true;
                    return None;
                }
            }
        };
        // The block may still hold a pointer for writing to a page that has just turned out to be a page table.
        self.state.needs_interpreter = self.state.mmu.watches_begun != watches;
        (!self.state.needs_interpreter).then_some(physical)
    }

    /// Whether a write could be prepared without the guest seeing it, should it never be made.
    pub fn may_guess_write(&self, address: VirtAddr) -> bool {
        let memory = &self.state.memory;
        let walk = || self.addressing.walk(self.registers(), memory, address, Access::Write, self.privilege);
        self.tlb_entry(address).translates(address, true)
            || !self.state.is_parallel && walk().is_ok_and(|walk| !walk.entries.iter().any(|it| it.lacks_mark(memory)))
    }

    /// Whether such an access would hit in the TLB.
    pub fn is_cached(&mut self, address: VirtAddr, len: usize, access: Access) -> bool {
        self.cached(address, len, access).is_some()
    }

    #[inline]
    pub(super) fn tlb_hit(&mut self, address: VirtAddr, len: usize, access: Access) -> Option<Range<usize>> {
        self.cached(address, len, access).filter(|_| self.log.is_none()).map(|start| start..start + len)
    }

    #[inline]
    fn tlb_entry(&self, address: VirtAddr) -> &TlbEntry {
        &self.state.frame.tlb[self.privilege as usize][TlbEntry::index(address)]
    }

    #[inline]
    pub(super) fn cached(&mut self, address: VirtAddr, len: usize, access: Access) -> Option<usize> {
        let entry = *self.tlb_entry(address);
        let page = if access == Access::Write { entry.write_page } else { entry.read_page };
        (address.0.wrapping_sub(page) <= (PAGE_BYTES - len.max(1)) as u64)
            .then(|| (address.0.wrapping_add(entry.addend) - self.state.memory.host_address()) as usize)
    }

    pub(super) fn pieces(
        &mut self,
        address: VirtAddr,
        len: usize,
        access: Access,
    ) -> Result<SmallVec<[Piece; 2]>, Trap> {
        let mut pieces = SmallVec::new();
        let first = len.min(address.left_in_page());
        for (address, len) in [(address, first), (address + first as u64, len - first)] {
            if len > 0 {
                pieces.push(self.piece(address, len, access)?);
            }
        }
        Ok(pieces)
    }

    fn piece(&mut self, address: VirtAddr, len: usize, access: Access) -> Result<Piece, Trap> {
        if let Some(start) = self.cached(address, len, access) {
            return Ok(Piece { address, physical: PhysAddr(start as u64), len });
        }
        let (entry, state) = (*self.tlb_entry(address), &mut *self.state);
        let physical = if entry.translates(address, access == Access::Write) {
            PhysAddr(address.0.wrapping_add(entry.addend) - state.memory.host_address())
        } else {
            let walk = self.addressing.walk(state.registers(), &state.memory, address, access, self.privilege)?;
            // A mark may change the block's code, or what this instruction has read and would read again if abandoned.
            if state.is_parallel && !state.mapping().may_adopt_in_parallel(&walk)
                || !self.alone && walk.entries.iter().any(|entry| entry.lacks_mark(&state.memory))
            {
                return Err(Trap::Step);
            }
            state.mapping().adopt(address, &walk);
            walk.physical
        };
        let piece = Piece { address, physical, len };
        if !self.admit(piece, access == Access::Write) {
            self.run_alone()?;
        }
        Ok(piece)
    }

    /// Whether the access is ordinary. If so, prepares its page to be used directly.
    fn admit(&mut self, Piece { address, physical, len }: Piece, write: bool) -> bool {
        let (state, page) = (&mut *self.state, physical.page_number());
        let Some(range) = state.memory.range(physical, len) else { return false };
        if self.privilege == Privilege::User {
            if state.is_parallel && !state.mmu.claim(page, write) || state.is_trapped(physical) {
                return false;
            }
            state.mmu.claims.iter_mut().for_each(|claims| claims.borrow(page, write));
        }
        let clean = if state.guards_tags() { state.memory.clean_start(page) } else { PAGE_BYTES };
        let has_tags = physical.page_offset() + len > clean && !all_zero(&state.memory.tags()[range]);
        state.tag_misses += u64::from(has_tags);
        let watches = |address, physical, len| {
            [false, write].into_iter().any(|write| state.interest.watches_range(address, physical, len, write))
        };
        if has_tags || write && state.mmu.depends_on(physical, len) || watches(address, physical, len) {
            return false;
        }
        let clean = Some(clean).filter(|_| !watches(address.page_start(), physical.page_start(), PAGE_BYTES));
        if write {
            state.memory.touch_by_instruction(page);
            if !state.guards_tags() {
                state.memory.touch_tags(page);
            }
        }
        state.mapping().fill(address, self.privilege, physical, write, clean);
        true
    }
}
