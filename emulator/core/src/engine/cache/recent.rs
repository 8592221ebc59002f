//! What has been found lately, for a look-up that takes one cache line rather than five.

use std::sync::Arc;

use sysemu_ir::Block;

use super::page::{Variant, key, kind_of};
use crate::address::VirtAddr;
use crate::architecture::Mode;
use crate::compiler::Code;
use crate::context::Context;
use crate::engine::translate::Head;
use crate::mmu::TlbEntry;

const COMPILED_SLOTS: usize = 4096;
const INTERCEPTED_SLOTS: usize = 512;

/// Each table is empty, or has all its slots.
#[derive(Default)]
pub(in crate::engine) struct Recent {
    compiled: Vec<Option<(Place, Code, u16)>>,
    intercepted: Vec<Option<(Place, Arc<Block>, Head)>>,
}

/// Where a block within one page begins.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, packed(4))]
pub(in crate::engine) struct Place {
    key: u64,
    pc: u64,
    /// That of the page which is mapped there.
    id: u32,
}

impl Place {
    #[inline]
    pub fn of(context: &Context<'_>, mode: Mode, pc: VirtAddr, variant: Variant) -> Self {
        Self { key: key(mode, pc, variant), pc: pc.0, id: mapped_id(context, pc) }
    }

    #[inline]
    fn hash(self) -> usize {
        (self.pc ^ self.pc >> 12 ^ kind_of(self.key) << 7) as usize
    }
}

impl Recent {
    /// The code of a block, if it takes no more than `ticks`.
    #[inline]
    pub fn code(&self, place: Place, ticks: u64) -> Option<Code> {
        let (known, code, max_ticks) = self.compiled.get(place.hash() % COMPILED_SLOTS)?.as_ref()?;
        (*known == place && u64::from(*max_ticks) <= ticks).then_some(*code)
    }

    #[inline]
    pub(super) fn note_code(&mut self, place: Place, code: Code, max_ticks: u16) {
        self.compiled.resize(COMPILED_SLOTS, None);
        self.compiled[place.hash() % COMPILED_SLOTS] = Some((place, code, max_ticks));
    }

    /// A single instruction that the probe has intercepted.
    #[inline]
    pub fn intercepted(&self, place: Place) -> Option<(&Block, Head)> {
        let (known, ir, head) = self.intercepted.get(place.hash() % INTERCEPTED_SLOTS)?.as_ref()?;
        (*known == place).then(|| (&**ir, *head))
    }

    pub fn note_intercepted(&mut self, place: Place, ir: Arc<Block>, head: Head) {
        self.intercepted.resize(INTERCEPTED_SLOTS, None);
        self.intercepted[place.hash() % INTERCEPTED_SLOTS] = Some((place, ir, head));
    }
}

#[inline]
pub(super) fn mapped_id(context: &Context<'_>, address: VirtAddr) -> u32 {
    context.state.frame.tlb[context.privilege as usize][TlbEntry::index(address)].code
}
