//! A thread of the program, as it stands.

use std::ops::Range;

use sysemu_flows::DiscardKind;
use sysemu_guest::Cpu;
use sysemu_linux::{FrameExtent, Vmi};

use super::excerpt::{Excerpt, SecretIndex};
use super::list::Origin;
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

    /// What `addresses` hold, but for pages of zeros.
    pub(super) fn excerpts(&self, addresses: Range<u64>) -> Vec<Excerpt> {
        let memory = &self.cpu.state.memory;
        Excerpt::all(memory, resident_parts(memory, |address| self.cpu.physical(address), addresses))
    }

    /// Whether the call of `frame` is still under way. An exception or `longjmp` ends one with no return.
    pub(super) fn is_in_call(&self, frame: &FrameExtent) -> bool {
        self.has_return_address(frame.top, frame.return_address)
    }

    pub(super) fn has_return_address(&self, stack_top: u64, return_address: u64) -> bool {
        self.cpu.read(stack_top, 4) == Some(return_address & u64::from(u32::MAX))
    }

    /// The origin of what it lets go of now.
    pub(super) fn origin(&self, how: DiscardKind) -> Origin {
        Origin { how, pid: self.pid, instructions: self.instructions(), stack_top: 0, return_address: 0 }
    }
}
