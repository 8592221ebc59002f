//! What a helper knows of its string instruction. It travels as the helper's arguments.

use sysemu_ir::Width::{self, W8, W16, W32, W64};

use crate::mode::Mode;
use crate::registers as reg;

const WIDTHS: &[Width; 4] = &[W8, W16, W32, W64];
/// A bit of the first argument.
const FLAT_REPEAT: u64 = 1 << 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeat {
    Once,
    /// `rep`, which for a comparison is `repe`.
    WhileEqual,
    WhileDifferent,
}

#[derive(Clone, Copy)]
pub(super) struct Form {
    pub width: Width,
    pub address_width: Width,
    /// The index of the source's segment register.
    pub segment: usize,
    pub repeat: Repeat,
    pub mode: Mode,
}

impl Form {
    /// Whether its pointers are its addresses, with nothing to check.
    #[inline]
    pub fn is_flat(self) -> bool {
        let is_based = [reg::FS, reg::GS].contains(&reg::SEGMENTS[self.segment]);
        self.address_width == W64 && !is_based && !self.mode.has(Mode::DEBUGGING | Mode::ALIGNMENT_CHECK)
    }

    /// The width of a flat, repeated one, from its first argument alone.
    #[inline]
    pub fn width_if_flat_repeat(widths: u64) -> Option<Width> {
        (widths & FLAT_REPEAT != 0).then_some(WIDTHS[widths as usize % 4])
    }

    pub fn to_arguments(self) -> [u64; 4] {
        let flat_repeat = if self.is_flat() && self.repeat != Repeat::Once { FLAT_REPEAT } else { 0 };
        [
            self.width as u64 | (self.address_width as u64) << 2 | flat_repeat,
            self.segment as u64,
            self.repeat as u64,
            self.mode.0.into(),
        ]
    }

    #[inline]
    pub fn from_arguments([widths, segment, repeat, mode]: [u64; 4]) -> Self {
        const REPEATS: &[Repeat; 3] = &[Repeat::Once, Repeat::WhileEqual, Repeat::WhileDifferent];
        let (width, repeat) = (|index: u64| WIDTHS[index as usize % 4], REPEATS[repeat as usize % 3]);
        Self {
            width: width(widths),
            address_width: width(widths >> 2),
            segment: segment as usize % 6,
            repeat,
            mode: Mode(mode as u32),
        }
    }
}
