//! The places that a user can ask about.

use std::ops::Range;
use std::str::FromStr;

use sysemu_core::{AddressSpace, Machine, PAGE_BYTES, PhysAddr, VirtAddr};
use sysemu_linux::{Gap, Process};

use crate::software::Guest;
use crate::swap::swapped_page;

/// A physical address, `PID:ADDRESS`, `PID:SYMBOL` or a symbol.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    /// The process whose memory is meant.
    pub pid: Option<u32>,
    /// Where in it.
    pub name: Name,
}

/// How a [`Place`] is called.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Name {
    /// Virtual in a process, and else physical.
    Address(u64),
    /// A variable or a function.
    Symbol(String),
}

/// Why a place cannot be found.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PlaceError {
    /// It is not written as one.
    #[error("{0:?} is not a place: use a physical address such as 0x29eef32, PID:ADDRESS, or a symbol")]
    Malformed(String),
    /// The physical address lies outside the machine.
    #[error("{0:#x} is not an address in RAM; for a virtual address, write PID:ADDRESS")]
    OutsideMemory(u64),
    /// A process was named, and the guest has none.
    #[error("this guest is not a Linux whose processes can be read; use a physical address or a symbol")]
    NoProcesses,
    /// A process was named, and the kernel does not let us find it.
    #[error("{0}")]
    Unreadable(Gap),
    /// No such process has memory.
    #[error("no process with ID {0} has memory at that moment; `query --processes` lists them")]
    NoProcess(u32),
    /// The virtual address has no page behind it.
    #[error("{0:#x} is not mapped to RAM at that moment")]
    Unmapped(u64),
    /// Nothing is called that.
    #[error("no symbol is called {0:?} at that moment; a program's symbols exist only while it runs")]
    NoSymbol(String),
}

impl FromStr for Place {
    type Err = PlaceError;

    fn from_str(text: &str) -> Result<Self, PlaceError> {
        let malformed = || PlaceError::Malformed(text.to_owned());
        let with_pid = text.trim().split_once(':').and_then(|(pid, rest)| Some((Some(pid.parse().ok()?), rest)));
        let (pid, word) = with_pid.unwrap_or((None, text.trim()));
        let name = match word.get(..2).filter(|prefix| prefix.eq_ignore_ascii_case("0x")) {
            Some(_) => Name::Address(u64::from_str_radix(&word[2..], 16).map_err(|_| malformed())?),
            None if word.starts_with(|c: char| !c.is_ascii_digit()) => Name::Symbol(word.to_owned()),
            None => Name::Address(word.parse().map_err(|_| malformed())?),
        };
        Ok(Self { pid, name })
    }
}

/// The start of a place, and how to follow it into memory.
struct Found<'a> {
    start: u64,
    size: Option<u64>,
    translate: Box<dyn Fn(u64) -> Option<PhysAddr> + 'a>,
    process: Option<Process>,
}

impl Guest {
    /// The parts of a processor's memory that hold `length` bytes at `place`. Without a length, that is a whole symbol,
    /// or `default_length` bytes at an address. The parts end early where the mapping does.
    pub fn locate(
        &self,
        machine: &dyn Machine,
        processor: usize,
        place: &Place,
        length: Option<u64>,
        default_length: u64,
    ) -> Result<Vec<Range<usize>>, PlaceError> {
        let Found { start, size, translate, .. } = self.find(machine, processor, place)?;
        let memory = machine.memories()[processor];
        let (mut parts, mut address) = (Vec::new(), VirtAddr(start));
        let mut left =
            length.or(size.filter(|&size| size > 0)).unwrap_or(default_length).min(memory.bytes().len() as u64)
                as usize;
        while left > 0 {
            let Some(physical) = translate(address.0) else { break };
            let Some(part) = memory.range(physical, left.min(physical.left_in_page())) else { break };
            (address, left) = (address + part.len() as u64, left - part.len());
            parts.push(part);
        }
        match place {
            _ if left == 0 || !parts.is_empty() => Ok(parts),
            Place { pid: None, name: Name::Address(_) } => Err(PlaceError::OutsideMemory(start)),
            _ => Err(PlaceError::Unmapped(start)),
        }
    }

    /// The bytes that [`locate`](Self::locate) finds, and their tags. It also reads a process's pages that are in swap.
    pub fn read(
        &self,
        machine: &dyn Machine,
        processor: usize,
        place: &Place,
        length: Option<u64>,
        default_length: u64,
    ) -> Result<(Vec<u8>, Vec<u8>), PlaceError> {
        let (state, found) = (&machine.processors()[processor].state, self.find(machine, processor, place)?);
        let (Self::Linux(kernel), Some(process)) = (self, &found.process) else {
            let parts = self.locate(machine, processor, place, length, default_length)?;
            let gather = |layer: &[u8]| parts.iter().flat_map(|part| &layer[part.clone()]).copied().collect();
            return Ok((gather(state.memory.bytes()), gather(state.memory.tags())));
        };
        let wanted = length.or(found.size.filter(|&size| size > 0)).unwrap_or(default_length) as usize;
        let (wanted, mut bytes, mut tags) = (wanted.min(state.memory.bytes().len()), Vec::new(), Vec::new());
        while bytes.len() < wanted {
            let address = VirtAddr(found.start) + bytes.len() as u64;
            let in_ram = (found.translate)(address.page_start().0)
                .and_then(|start| state.memory.read(start, PAGE_BYTES).zip(state.memory.read_tags(start, PAGE_BYTES)));
            let Some(page) = in_ram.or_else(|| swapped_page(machine, kernel.guest(state), process, address)) else {
                break;
            };
            let part = address.page_offset()..PAGE_BYTES.min(address.page_offset() + wanted - bytes.len());
            bytes.extend(&page.0[part.clone()]);
            tags.extend(&page.1[part]);
        }
        if bytes.is_empty() && wanted > 0 { Err(PlaceError::Unmapped(found.start)) } else { Ok((bytes, tags)) }
    }

    fn find<'a>(&'a self, machine: &'a dyn Machine, processor: usize, place: &Place) -> Result<Found<'a>, PlaceError> {
        let state = &machine.processors()[processor].state;
        match (self, place.pid, &place.name) {
            (_, None, &Name::Address(start)) => {
                let mut regions = machine.regions();
                regions.retain(|region| region.processor == processor && region.space == AddressSpace::Ram);
                let translate = move |address: u64| {
                    regions.iter().find_map(|region| {
                        let offset =
                            address.checked_sub(region.first_address).filter(|&it| it < region.bytes.len() as u64)?;
                        Some(PhysAddr(region.bytes.start as u64 + offset))
                    })
                };
                Ok(Found { start, size: None, translate: Box::new(translate), process: None })
            }
            (Self::Bare(programs), Some(_), _) => Err(programs[processor]
                .unreadable_linux
                .clone()
                .map_or(PlaceError::NoProcesses, PlaceError::Unreadable)),
            (Self::Bare(programs), None, Name::Symbol(name)) => {
                let program = &programs[processor];
                let symbol = program.symbols(name).next().ok_or_else(|| PlaceError::NoSymbol(name.clone()))?;
                Ok(Found {
                    start: symbol.address,
                    size: Some(symbol.size),
                    translate: Box::new(move |at| program.physical(state, at)),
                    process: None,
                })
            }
            (Self::Linux(kernel), pid, name) => {
                let guest = kernel.guest(state);
                let found = |space: sysemu_linux::AddressSpace<'a>, process: Option<&Process>, start, size| Found {
                    start,
                    size,
                    translate: Box::new(move |at| space.translate(VirtAddr(at))),
                    process: process.cloned(),
                };
                let processes = guest.processes().into_iter().rev().filter(|it| pid.is_none_or(|pid| pid == it.pid));
                let spaces: Vec<_> = processes.filter_map(|it| Some((guest.address_space(&it)?, it))).collect();
                match (pid, name, spaces.first()) {
                    (Some(pid), _, None) => Err(PlaceError::NoProcess(pid)),
                    (_, &Name::Address(start), space) => {
                        Ok(found(space.map_or(guest.kernel_memory(), |it| it.0), space.map(|it| &it.1), start, None))
                    }
                    (_, Name::Symbol(name), _) => {
                        let in_program = spaces.iter().find_map(|(space, it)| {
                            guest.symbol(it, name).map(|(at, size)| found(*space, Some(it), at.0, Some(size)))
                        });
                        let in_kernel = || {
                            kernel
                                .symbols()
                                .get(name)
                                .map(|it| found(guest.kernel_memory(), None, it.address, Some(it.size)))
                        };
                        in_program.or_else(in_kernel).ok_or_else(|| PlaceError::NoSymbol(name.clone()))
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_an_address_or_a_symbol_with_an_optional_process() {
        let place = |pid, name| Ok(Place { pid, name });
        assert_eq!("0X29eEf32".parse(), place(None, Name::Address(0x29eef32)));
        assert_eq!(" 42:4096".parse(), place(Some(42), Name::Address(4096)));
        assert_eq!("vault::KEY".parse(), place(None, Name::Symbol("vault::KEY".into())));
        assert_eq!("7:é".parse(), place(Some(7), Name::Symbol("é".into())));
        for malformed in ["", "0x", "0xg", "12ab", "5:", "0x10000000000000000"] {
            assert_eq!(malformed.parse::<Place>(), Err(PlaceError::Malformed(malformed.into())));
        }
    }
}
