//! A moment inside `rep movs` or `rep stos`.
//!
//! The engine runs up to a page of elements as one instruction, so no count names such a moment. It is shown by laying
//! the elements that are done, and those that are not, over the machine before or after the chunk.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions};
use sysemu_core::{Event, State, Step};
use sysemu_guest::Cpu;
use sysemu_x86::bits::rflags;
use sysemu_x86::registers::{RCX, RDI, RSI, SYSTEM_FLAGS};

use crate::subject::{Register, Subject};
use crate::traps::{Traps, Watchpoint};

#[derive(Clone, Debug)]
pub(crate) struct Chunk {
    /// The instruction count before it.
    pub count: u64,
    pub elements: u64,
    pc: u64,
    /// What each element adds to the pointers.
    stride: i64,
    /// These three are as the whole chunk leaves them. `stos` has no source.
    remaining: u64,
    source: Option<u64>,
    target: u64,
    /// The lowest address that it writes, and the bytes from there on, before and after.
    start: u64,
    old: Vec<u8>,
    new: Vec<u8>,
}

impl Chunk {
    /// `None` unless `step`, which has completed, wrote several elements of a string.
    pub fn of(step: &Step<'_>, state: &State, bits: u32) -> Option<Self> {
        let Event::Instruction { length, .. } = step.event else { return None };
        let byte = |index: u8| Some(Cpu::at(step, state).read(step.pc.wrapping_add(index.into()), 1)? as u8);
        let code: Vec<_> = (0..length).map(byte).collect::<Option<_>>()?;
        let instruction =
            Some(Decoder::new(bits, &code, DecoderOptions::NONE).decode()).filter(|it| it.is_string_instruction())?;
        let writes = || step.accesses.iter().filter(|access| access.write && !access.port);
        let old: Vec<_> = writes().flat_map(|access| access.old_bytes.clone()).collect();
        let new: Vec<_> = writes().flat_map(|access| access.bytes.clone()).collect();
        let (size, registers) = (instruction.memory_size().size(), state.registers());
        (new.len() > size && old.len() == new.len() && step.accesses.iter().all(|access| !access.port)).then_some(())?;
        Some(Self {
            count: step.counts.instructions,
            elements: new.len().checked_div(size)? as u64,
            pc: step.pc,
            stride: if registers.get(SYSTEM_FLAGS) & rflags::DF == 0 { size as i64 } else { -(size as i64) },
            remaining: registers.get(RCX),
            source: step.accesses.iter().any(|access| !access.write).then(|| registers.get(RSI)),
            target: registers.get(RDI),
            start: writes().next()?.address.0,
            old,
            new,
        })
    }

    /// The watchpoint that an element sets off.
    pub fn watchpoint(&self, element: u64, traps: &Traps) -> Option<Watchpoint> {
        let sees = |point: &Watchpoint, last: u64, is_write| {
            point.sees(self.pointer(last, element), self.stride.unsigned_abs(), is_write)
        };
        let is_hit = |point: &&Watchpoint| {
            sees(point, self.target, true) || self.source.is_some_and(|source| sees(point, source, false))
        };
        traps.watchpoints.iter().find(is_hit).cloned()
    }

    /// Where a pointer that ends at `last` stands once so many elements are `done`.
    fn pointer(&self, last: u64, done: u64) -> u64 {
        last.wrapping_add_signed(-self.stride * (self.elements - done) as i64)
    }
}

/// A chunk of which some elements are done.
pub(crate) struct Partial {
    pub chunk: Chunk,
    pub done: u64,
}

impl Partial {
    pub fn adjust_registers(&self, subject: &dyn Subject, registers: &mut [Register]) {
        let (Self { chunk, done }, roles) = (self, subject.roles());
        let [source, target] = [chunk.source, Some(chunk.target)].map(|last| Some(chunk.pointer(last?, *done)));
        let values = [Some(chunk.remaining.wrapping_add(chunk.elements - done)), source, target];
        for (number, value) in roles.strings.into_iter().flatten().zip(values).chain([(roles.pc, Some(chunk.pc))]) {
            registers[number].value = value.map(u128::from).or(registers[number].value);
        }
    }

    /// The address and the bytes of all that the chunk writes, as they are now.
    pub fn memory(&self) -> (u64, Vec<u8>) {
        let Chunk { start, old, new, stride, .. } = &self.chunk;
        let length = (self.done * stride.unsigned_abs()) as usize;
        let done: Range<usize> = if *stride > 0 { 0..length } else { new.len() - length..new.len() };
        let mut bytes = old.clone();
        bytes[done.clone()].copy_from_slice(&new[done]);
        (*start, bytes)
    }

    /// Corrects `bytes`, which were read at `address`.
    pub fn adjust_memory(&self, address: u64, bytes: &mut [u8]) {
        let (start, own) = self.memory();
        for (at, byte) in (0..).map(|index| address.wrapping_add(index)).zip(bytes) {
            *byte = own.get(at.wrapping_sub(start) as usize).copied().unwrap_or(*byte);
        }
    }
}
