//! The blocks of one page of code.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sysemu_ir::Block;

use crate::address::{PhysAddr, VirtAddr};
use crate::architecture::Mode;
use crate::compiler::{Code, CodePage};
use crate::engine::translate::{Head, Tagging};

/// Which of the blocks at one address is meant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::engine) enum Variant {
    Long(Tagging),
    /// One instruction, for where a longer block would pass a deadline.
    Short(Tagging),
    /// One instruction to run alone. It is tracked if there is a pass, and never compiled.
    Single,
}

impl Variant {
    /// Different for each, and below eight.
    #[inline]
    pub(super) fn number(self) -> u8 {
        match self {
            Self::Long(tagging) => tagging as u8,
            Self::Short(tagging) => 3 + tagging as u8,
            Self::Single => 6,
        }
    }
}

pub(in crate::engine) enum Body {
    Interpreted {
        block: Arc<Block>,
        runs: u32,
    },
    Compiled(Code),
    /// The probe wants the first instruction.
    Probed,
}

pub(in crate::engine) struct Entry {
    pub body: Body,
    pub head: Head,
    pub max_ticks: u16,
    pub(super) next_page: Option<CodePage>,
}

impl Entry {
    /// About how many bytes it takes.
    pub(super) fn weight(&self) -> usize {
        let ir = match &self.body {
            Body::Interpreted { block, .. } => size_of::<Block>() + size_of_val(&block.ops[..]) * 2,
            _ => 0,
        };
        2 * size_of::<Self>() + ir
    }
}

/// The blocks of one [`CodePage`].
pub(in crate::engine) struct Page {
    pub(super) address: VirtAddr,
    pub(super) physical: PhysAddr,
    pub(super) entries: FxHashMap<u64, u32>,
    pub(super) weight: usize,
    pub blocks: Vec<Entry>,
    /// For each branch by its offset, how much more often the interpreter saw it taken than not.
    pub bias: FxHashMap<u16, i32>,
}

/// Tells apart the blocks of one page.
#[inline]
pub(super) fn key(mode: Mode, pc: VirtAddr, variant: Variant) -> u64 {
    u64::from(mode.bits) << 16
        | u64::from(variant.number()) << 13
        | (mode.privilege as u64) << 12
        | pc.page_offset() as u64
}
