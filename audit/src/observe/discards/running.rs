//! A thread of the program, as it stands.

use std::ops::Range;

use sysemu_guest::Cpu;
use sysemu_linux::{FrameExtent, Vmi};

use super::excerpt::{Excerpt, SecretIndex};
use crate::observe::user_memory::resident_parts;

#[derive(Clone, Copy)]
pub struct Running<'a> {
    pub cpu: Cpu<'a>,
    pub guest: Vmi<'a>,
    pub pid: u32,
    pub thread: u32,
    pub secrets: &'a SecretIndex,
}

impl Running<'_> {
    pub(super) fn instructions(&self) -> u64 {
        self.cpu.state.counts.instructions
    }

    /// The bytes at `addresses`, with zeros for those that are not in RAM.
    pub(super) fn bytes(&self, addresses: Range<u64>) -> Vec<u8> {
        let (memory, first) = (&self.cpu.state.memory, addresses.start);
        let mut bytes = vec![0; addresses.end.saturating_sub(first).min(memory.bytes().len() as u64) as usize];
        for (address, part) in resident_parts(memory, |address| self.cpu.physical(address), addresses) {
            bytes[(address - first) as usize..][..part.len()].copy_from_slice(&memory.bytes()[part]);
        }
        bytes
    }

    /// All at `addresses` that is tainted, or that is a copy without tags.
    pub(super) fn excerpts(&self, addresses: Range<u64>) -> Vec<Excerpt> {
        let memory = &self.cpu.state.memory;
        self.secrets.excerpts(memory, resident_parts(memory, |address| self.cpu.physical(address), addresses))
    }

    /// Whether the call of `frame` is still under way. An exception or `longjmp` ends one with no return.
    pub(super) fn is_in_call(&self, frame: &FrameExtent) -> bool {
        self.cpu.read(frame.top, 4) == Some(frame.return_address & u64::from(u32::MAX))
    }
}
