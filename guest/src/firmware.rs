//! How avr-gcc and avr-libc lay out a firmware's memory.

use std::collections::BTreeSet;

use sysemu_avr::decode::{self, Binary, Instruction, Place};
use sysemu_avr::map::FLASH_BYTES;

use crate::abi::{Cpu, Isa};
use crate::software::Guest;

/// The data address of the stack pointer's low byte, which a frame sets last.
pub(crate) const SPL: u16 = 0x5d;
/// How many instructions before a write of the stack pointer are searched for where its value came from.
const LOOK_BACK: usize = 8;

/// Memory in which nothing keeps the stack from growing down into the data. Addresses are virtual.
pub struct UnguardedStack {
    /// The first address after the variables.
    pub variables_end: u64,
    /// The instructions that make or drop a frame.
    pub frame_setters: BTreeSet<u64>,
    /// The variable that holds the end of the heap.
    heap_end: Option<u64>,
}

impl UnguardedStack {
    /// The first address after the heap, or 0 while there is none.
    pub fn heap_end(&self, cpu: Cpu) -> u64 {
        self.heap_end.and_then(|variable| cpu.read(variable, 2)).map_or(0, |end| Isa::Avr.dereference(end))
    }
}

impl Guest {
    /// `None` for anything but a mote with symbols.
    pub fn unguarded_stack(&self, processor: usize, cpu: Cpu) -> Option<UnguardedStack> {
        let binary = self.binary(processor).filter(|_| cpu.isa() == Isa::Avr)?;
        let address = |name| binary.symbols().address(name).map(|address| Isa::Avr.dereference(address));
        Some(UnguardedStack {
            variables_end: ["__heap_start", "_end", "__bss_end"].into_iter().find_map(address)?,
            frame_setters: find_frames(cpu.state.memory.bytes().get(..FLASH_BYTES as usize)?),
            heap_end: address("__brkval"),
        })
    }
}

/// The instructions that set the stack pointer to a value that was calculated, not loaded.
pub(crate) fn find_frames(flash: &[u8]) -> BTreeSet<u64> {
    let (mut frames, mut earlier, mut address) = (BTreeSet::new(), Vec::new(), 0);
    while let Some(&[a, b, c, d]) = flash.get(address..).and_then(<[u8]>::first_chunk) {
        let words = [[a, b], [c, d]].map(u16::from_le_bytes);
        let instruction = Instruction::decode(address as u32, words);
        if let Some(Instruction::Store(Place::Io(SPL), from)) = instruction
            && earlier.iter().rev().take(LOOK_BACK).find_map(|&it| calculates(it, from)) == Some(true)
        {
            frames.insert(address as u64);
        }
        earlier.extend(instruction);
        address += usize::from(decode::length(words[0]));
    }
    frames
}

/// If `instruction` sets `register`, whether it does so by adding or subtracting.
fn calculates(instruction: Instruction, register: u8) -> Option<bool> {
    match instruction {
        Instruction::Binary(Binary::Add | Binary::Sub, to, _) if to == register => Some(true),
        Instruction::Adiw(to, _) | Instruction::Sbiw(to, _) if to == register => Some(true),
        Instruction::Binary(Binary::Mov, to, _) | Instruction::Load(to, _) | Instruction::Movw(to, _)
            if to == register =>
        {
            Some(false)
        }
        _ => None,
    }
}
