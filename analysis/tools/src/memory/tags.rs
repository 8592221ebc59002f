//! What a tag means here: each of its bits says that the same bit of the byte is undefined.

use sysemu_ir::{Reg, Width};

pub(super) const DEFINED: u8 = 0;
pub(super) const UNDEFINED: u8 = 0xff;
/// The one pattern that stands for a byte of the heap that is in no block.
pub(super) const UNADDRESSABLE: u8 = 0xa5;
/// A byte that the kernel has never set. The kernel only moves tags, so the pattern lasts until it reaches a program.
pub(super) const KERNEL_UNDEFINED: u8 = 0x5a;

/// Turns undefined bits into tags. A byte that would look unaddressable gets one undefined bit more, or one less.
#[derive(Clone, Copy)]
pub(super) struct Encoder {
    flipped_bit: u8,
    pub has_flipped: bool,
}

impl Encoder {
    /// It misses nothing, but may raise a false alarm.
    pub const ADDING: Self = Self { flipped_bit: 0x02, has_flipped: false };
    /// They raise none, and each follows the bit that the other drops.
    pub const DROPPING: [Self; 2] =
        [Self { flipped_bit: 0x04, has_flipped: false }, Self { flipped_bit: 0x20, has_flipped: false }];

    pub fn tags(&mut self, bits: u128) -> u128 {
        let mut bytes = bits.to_le_bytes();
        for byte in bytes.iter_mut().filter(|byte| **byte == UNADDRESSABLE) {
            (*byte, self.has_flipped) = (UNADDRESSABLE ^ self.flipped_bit, true);
        }
        u128::from_le_bytes(bytes)
    }
}

/// Where the tags of `register` are. The `flags` have a byte for each flag.
pub(super) fn tags_of(register: Reg, flags: Option<Reg>) -> Reg {
    if Some(register) == flags { Reg { width: Width::W64, ..register }.tags() } else { register.tags() }
}
