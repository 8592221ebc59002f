//! The register file: all of a CPU's state, with a tag for each byte.

use std::ops::Range;

use bytemuck::Zeroable;
use sysemu_ir::{REGISTER_BYTES, REGISTER_TAG_DISTANCE, Reg};

use crate::bytes::{all_zero, from_little_endian, to_little_endian};
use crate::memory::Tagged;

/// Room to read a whole vector at the last register's tags.
const SLACK: usize = 16;

/// Little-endian bytes, laid out by the architecture.
#[derive(Clone, Zeroable)]
#[repr(transparent)]
pub struct Registers([u8; REGISTER_TAG_DISTANCE + REGISTER_BYTES + SLACK]);

impl Default for Registers {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl Registers {
    /// The value of a register of up to 64 bits.
    #[inline]
    pub fn get(&self, reg: Reg) -> u64 {
        from_little_endian(&self.0[usize::from(reg.offset)..][..8]) as u64 & reg.width.mask()
    }

    #[inline(always)]
    pub fn get_wide(&self, reg: Reg) -> u128 {
        from_little_endian(&self.0[usize::from(reg.offset)..][..reg.width.bytes()])
    }

    /// Like [`get_wide`](Self::get_wide), for a width that the host could not predict.
    #[inline(always)]
    pub(crate) fn get_any(&self, reg: Reg) -> u128 {
        from_little_endian(&self.0[usize::from(reg.offset)..][..16]) & reg.width.wide_mask()
    }

    /// Sets a register's value, and leaves its tags as they are.
    #[inline(always)]
    pub fn set(&mut self, reg: Reg, value: u64) {
        self.set_wide(reg, value.into());
    }

    /// Like [`set`](Self::set), for a register of any width up to 64 bits that the host could not predict.
    #[inline(always)]
    pub(crate) fn merge(&mut self, reg: Reg, value: u64) {
        let (word, mask) = (&mut self.0[usize::from(reg.offset)..][..8], reg.width.mask());
        let merged = from_little_endian(word) as u64 & !mask | value & mask;
        word.copy_from_slice(&merged.to_le_bytes());
    }

    #[inline(always)]
    pub fn set_wide(&mut self, reg: Reg, value: u128) {
        to_little_endian(&mut self.0[usize::from(reg.offset)..][..reg.width.bytes()], value);
    }

    #[inline(always)]
    pub fn get_tagged(&self, reg: Reg) -> Tagged {
        Tagged { value: self.get_wide(reg), tags: self.get_wide(reg.tags()) }
    }

    #[inline(always)]
    pub fn set_tagged(&mut self, reg: Reg, tagged: Tagged) {
        self.set_wide(reg, tagged.value);
        self.set_wide(reg.tags(), tagged.tags);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0[..REGISTER_BYTES]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.0[..REGISTER_BYTES]
    }

    pub fn tags(&self) -> &[u8] {
        &self.0[REGISTER_TAG_DISTANCE..][..REGISTER_BYTES]
    }

    pub fn tags_mut(&mut self) -> &mut [u8] {
        &mut self.0[REGISTER_TAG_DISTANCE..][..REGISTER_BYTES]
    }

    /// Copies the first `len` bytes of `other`, with their tags.
    pub(crate) fn copy_first(&mut self, len: usize, other: &Self) {
        self.bytes_mut()[..len].copy_from_slice(&other.bytes()[..len]);
        self.tags_mut()[..len].copy_from_slice(&other.tags()[..len]);
    }

    pub(crate) fn any_tagged(&self, range: Range<usize>) -> bool {
        !all_zero(&self.tags()[range])
    }
}
