//! A firmware's code and the names of its places.

use std::fmt;
use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use serde::Serialize;
use sysemu_avr::decode::{self, Instruction};
use sysemu_avr::map::{ELF_DATA, ELF_EEPROM, SRAM_ADDRESSES};
use sysemu_images::Firmware;

use crate::error::Error;

/// An address in flash, with the function that it lies in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    pub address: u32,
    pub function: Option<String>,
    pub offset: u32,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.function {
            Some(function) => write!(f, "{}+{:#x}", function.escape_debug(), self.offset),
            None => write!(f, "{:#x}", self.address),
        }
    }
}

pub struct Program<'a> {
    pub firmware: &'a Firmware,
    pub(crate) elf: &'a [u8],
    file: object::File<'a>,
    /// Each function's start, size and name, in order.
    functions: Vec<(u32, u32, &'a str)>,
}

impl<'a> Program<'a> {
    pub fn new(firmware: &'a Firmware) -> Result<Self, Error> {
        let elf = firmware.elf.as_deref().ok_or(Error::NotElf)?;
        let file = object::File::parse(elf).map_err(|error| Error::DamagedElf(error.to_string()))?;
        // Routines written in assembly have a size and no type.
        let code =
            file.symbols().filter(|it| it.address() < ELF_DATA && it.size() > 0 && it.kind() != SymbolKind::Data);
        let mut functions: Vec<_> =
            code.filter_map(|it| Some((it.address() as u32, it.size() as u32, it.name().ok()?))).collect();
        functions.sort_unstable();
        Ok(Self { firmware, elf, file, functions })
    }

    pub fn place(&self, address: u32) -> Place {
        let before = &self.functions[..self.functions.partition_point(|function| function.0 <= address)];
        match before.iter().rev().find(|&&(start, size, _)| address - start < size) {
            Some(&(start, _, name)) => Place { address, function: Some(name.to_owned()), offset: address - start },
            None => Place { address, function: None, offset: 0 },
        }
    }

    /// The address that a user means by `0x1a4`, `main` or `main+0x12`.
    pub fn resolve(&self, text: &str) -> Result<u32, Error> {
        let term = |term: &str| match term.strip_prefix("0x").or(term.strip_prefix("0X")) {
            Some(digits) => u32::from_str_radix(digits, 16).ok(),
            None => term.parse().ok().or_else(|| Some(self.functions.iter().find(|function| function.2 == term)?.0)),
        };
        let sum = text.split('+').try_fold(0u32, |sum, part| sum.checked_add(term(part.trim())?));
        sum.ok_or_else(|| Error::NoSuchPlace(text.to_owned()))
    }

    /// The addresses of each function, as far as they lie within the firmware.
    pub fn functions(&self) -> impl Iterator<Item = Range<u32>> {
        let end = self.firmware.flash.len() as u32;
        let ranges = self.functions.iter().map(move |&(start, size, _)| start..start.saturating_add(size).min(end));
        ranges.filter(|range| !range.is_empty() && range.start.is_multiple_of(2))
    }

    pub(crate) fn has_function(&self, name: &str) -> bool {
        self.functions.iter().any(|function| function.2 == name)
    }

    pub(crate) fn section(&self, name: &str) -> Option<&'a [u8]> {
        self.file.section_by_name(name)?.data().ok()
    }

    /// The first data address after the firmware's variables.
    pub(crate) fn end_of_variables(&self) -> u16 {
        let in_ram = self.file.sections().filter(|it| (ELF_DATA..ELF_EEPROM).contains(&it.address()));
        let ends = in_ram
            .filter(|it| it.kind() != SectionKind::Metadata)
            .map(|it| (it.address() - ELF_DATA).saturating_add(it.size()));
        ends.max().unwrap_or(0).clamp(SRAM_ADDRESSES.start.into(), SRAM_ADDRESSES.end.into()) as u16
    }

    /// The two words at `address`, if the first is within the firmware.
    pub(crate) fn words(&self, address: u32) -> Option<[u16; 2]> {
        let word = |at: u32| Some(u16::from_le_bytes(*self.firmware.flash.get(at as usize..)?.first_chunk()?));
        Some([word(address)?, word(address + 2).unwrap_or(0xffff)])
    }

    /// The instruction at `address`, and the address after it.
    pub(crate) fn decode(&self, address: u32) -> Option<(Instruction, u32)> {
        let words = self.words(address)?;
        Some((Instruction::decode(address, words)?, address + u32::from(decode::length(words[0]))))
    }

    /// Where control goes from the instruction at `address`.
    pub fn flow(&self, address: u32) -> Option<Flow> {
        use decode::Target::{Absolute, Indirect, Relative};
        let (instruction, next) = self.decode(address)?;
        let cycles = u32::from(instruction.cycles()) + halted_cycles(instruction);
        let way = match instruction {
            // Compilers reserve two bytes of stack by calling the next instruction.
            Instruction::Call(Relative(target)) if target == next => Way::On,
            Instruction::Call(Relative(target) | Absolute(target)) => Way::Call(Some(target)),
            Instruction::Call(Indirect) => Way::Call(None),
            Instruction::Jump(Relative(target) | Absolute(target)) => Way::Jump(Some(target)),
            Instruction::Jump(Indirect) => Way::Jump(None),
            Instruction::Ret | Instruction::Reti => Way::Return,
            Instruction::Branch { target, .. } => Way::Either { target, cycles: cycles + 1 },
            Instruction::Skip(_) => {
                let skipped = u32::from(decode::length(self.words(next)?[0]));
                Way::Either { target: next + skipped, cycles: cycles + skipped / 2 }
            }
            _ => Way::On,
        };
        Some(Flow { instruction, next, cycles, way })
    }
}

/// Reading the EEPROM halts the CPU for four cycles, and starting a write for two.
fn halted_cycles(instruction: Instruction) -> u32 {
    const EECR: u16 = 0x3c;
    const EERE: u8 = 0;
    const EEWE: u8 = 1;
    match instruction {
        Instruction::SetIo { address: EECR, bit: EERE, set: true } => 4,
        Instruction::SetIo { address: EECR, bit: EEWE, set: true } => 2,
        _ => 0,
    }
}

#[derive(Clone, Copy)]
pub struct Flow {
    pub instruction: Instruction,
    /// The address after it.
    pub next: u32,
    pub cycles: u32,
    pub way: Way,
}

/// A target of `None` is computed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    On,
    Jump(Option<u32>),
    Call(Option<u32>),
    Return,
    /// On, or else to `target` in this many cycles.
    Either {
        target: u32,
        cycles: u32,
    },
}

impl Way {
    pub fn is_computed(self) -> bool {
        matches!(self, Self::Jump(None) | Self::Call(None))
    }
}
