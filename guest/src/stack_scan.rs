//! Recovers a call stack without unwind tables.
//!
//! A word on the stack counts as a return address only if the instruction before it calls the function that is
//! known to be running, so stale words from earlier calls are passed over.

use std::ops::Range;

use sysemu_core::{Access, Architecture, Privilege, State, VirtAddr};
use sysemu_ir::{Builder, Kind, Next};
use sysemu_symbols::{Symbol, SymbolTable};

/// How much of the stack is searched.
const DEPTH_BYTES: u64 = 4096;
const LONGEST_CALL: u8 = 7;
/// How much of a function is searched for a tail call.
const LONGEST_FUNCTION: u64 = 4096;

/// How return addresses lie on a stack.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    X86,
    /// Two big-endian bytes that count words, above the stack pointer and not aligned.
    Avr,
}

pub(crate) struct StackScan<'a> {
    pub architecture: &'a dyn Architecture,
    pub state: &'a State,
    pub symbols: &'a SymbolTable,
    pub word: Word,
}

struct Decoded {
    length: u8,
    kind: Kind,
    /// Where it jumps to, if that is fixed.
    target: Option<u64>,
}

impl StackScan<'_> {
    /// The bytes of each call that led to `pc`, innermost first.
    pub fn calls(&self, pc: u64) -> Vec<Range<u64>> {
        let mut calls = Vec::new();
        let mut running = self.symbols.containing(pc);
        for address in self.candidates() {
            let Some(callee) = running else { break };
            if let Some(call) =
                self.symbols.containing(address.wrapping_sub(1)).and_then(|_| self.call_before(address, callee))
            {
                calls.push(call..address);
                running = self.symbols.containing(call);
            }
        }
        calls
    }

    /// Everything on the stack that might be a return address.
    fn candidates(&self) -> Vec<u64> {
        let top = self.state.registers().get(self.architecture.layout().stack_pointer);
        match self.word {
            Word::Avr => {
                let stack = self.read(self.architecture.data_address(top + 1).0, DEPTH_BYTES);
                stack.windows(2).map(|bytes| 2 * u64::from(u16::from_be_bytes([bytes[0], bytes[1]]))).collect()
            }
            Word::X86 => {
                let stack = self.read(top, DEPTH_BYTES);
                // A 32-bit kernel pushes four bytes, and one in the upper half needs all eight.
                let words =
                    stack.windows(8).step_by(4).map(|bytes| u64::from_le_bytes(bytes.try_into().unwrap_or_default()));
                words
                    .map(|word| if self.symbols.containing(word).is_some() { word } else { word & u64::from(u32::MAX) })
                    .collect()
            }
        }
    }

    fn call_before(&self, return_address: u64, callee: Symbol<'_>) -> Option<u64> {
        (2..=LONGEST_CALL).rev().find_map(|length| {
            let address = return_address.checked_sub(length.into())?;
            let call = self.decode(address).filter(|it| it.kind == Kind::Call && it.length == length)?;
            // A routine in assembly may have a second entry, as avr-libc's `eeprom_write_byte` does.
            call.target
                .is_none_or(|target| callee.range().contains(&target) || self.jumps_into(target, callee))
                .then_some(address)
        })
    }

    /// Whether the function that starts at `entry` ends in a tail call of `callee`.
    fn jumps_into(&self, entry: u64, callee: Symbol<'_>) -> bool {
        let Some(function) = self.symbols.containing(entry).filter(|it| it.address == entry && entry != callee.address)
        else {
            return false;
        };
        let mut address = entry;
        while let Some(instruction) =
            self.decode(address).filter(|_| address - entry < function.size.min(LONGEST_FUNCTION))
        {
            if instruction.kind != Kind::Call && instruction.target == Some(callee.address) {
                return true;
            }
            address = address.saturating_add(instruction.length.into());
        }
        false
    }

    fn decode(&self, address: u64) -> Option<Decoded> {
        let (mut builder, mode) = (Builder::default(), self.architecture.mode(self.state.registers()));
        let lifted = self.architecture.lift(&mut builder, mode, address, &self.read(address, 16)).ok()?;
        let target = match lifted.next {
            Next::Jump(target) | Next::JumpAndPoll(target) => builder.block().constant(target),
            Next::Branch { target, .. } => Some(target),
            Next::Continue | Next::PollIf(_) => None,
        };
        Some(Decoded { length: lifted.length.max(1), kind: lifted.kind, target })
    }

    /// Up to `length` bytes of virtual memory.
    fn read(&self, start: u64, length: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < length {
            let (address, memory) = (VirtAddr(start) + bytes.len() as u64, &self.state.memory);
            let walk =
                self.architecture.walk(self.state.registers(), memory, address, Access::Read, Privilege::Supervisor);
            let wanted = address.left_in_page().min(length as usize - bytes.len());
            let Some(part) = walk.ok().and_then(|walk| memory.read(walk.physical, wanted)) else { break };
            bytes.extend(part);
        }
        bytes
    }
}
