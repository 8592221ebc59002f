//! A program that has a processor to itself, as far as its ELF file explains it.

use std::ops::Range;
use std::sync::Arc;

use sysemu_avr::map;
use sysemu_core::{Access, Architecture, Machine, PhysAddr, Privilege, State, VirtAddr};
use sysemu_micaz::Network;
use sysemu_symbols::{Binary, Symbol, SymbolKind, SymbolTable, demangle};

use crate::owner::{OwnedAddress, Owner, OwnerKind, Region};
use crate::stack_scan::{StackScan, Word};
use sysemu_linux::{Frame, Gap};

/// A bare kernel or a mote's firmware.
pub struct Program {
    pub(crate) mote: Option<u32>,
    /// If it is a Linux after all, why it is not read as one.
    pub(crate) unreadable_linux: Option<Gap>,
    architecture: Arc<dyn Architecture>,
    binary: Option<Arc<Binary>>,
}

impl Program {
    pub(crate) fn new(
        machine: &dyn Machine,
        processor: usize,
        binary: Option<Arc<Binary>>,
        unreadable_linux: Option<Gap>,
    ) -> Self {
        let mote = Network::of(machine).map(|network| network.motes[processor].id.into());
        Self { mote, unreadable_linux, architecture: machine.processors()[processor].architecture().clone(), binary }
    }

    fn symbol_table(&self) -> Option<&SymbolTable> {
        self.binary.as_deref().map(Binary::symbols)
    }

    /// Its ELF file, if the recording has it.
    pub fn binary(&self) -> Option<&Binary> {
        self.binary.as_deref()
    }

    /// The same, to keep.
    pub fn shared_binary(&self) -> Option<Arc<Binary>> {
        self.binary.clone()
    }

    /// The functions and variables that a user may mean by `name`.
    pub fn symbols<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Symbol<'a>> {
        self.binary.iter().flat_map(move |binary| binary.symbols().matching(name))
    }

    /// Where the byte that the ELF file puts at `address` is in memory.
    pub fn physical(&self, state: &State, address: u64) -> Option<PhysAddr> {
        if self.is_avr() {
            return map::of_elf_address(address);
        }
        let walk = self.architecture.walk(
            state.registers(),
            &state.memory,
            VirtAddr(address),
            Access::Read,
            Privilege::Supervisor,
        );
        walk.ok().map(|walk| walk.physical)
    }

    pub(crate) fn owner(&self) -> Owner {
        let kind = match &self.binary {
            _ if self.is_avr() => OwnerKind::Process,
            Some(_) => OwnerKind::Kernel,
            None => OwnerKind::Unknown,
        };
        Owner { kind, ..Owner::default() }
    }

    fn is_avr(&self) -> bool {
        self.mote.is_some()
    }

    /// In avr-libc's layout, the heap follows the variables and the rest of SRAM is stack.
    fn region_without_symbol(&self, state: &State, address: u64) -> Option<Region> {
        let place = |name| self.physical(state, self.symbol_table()?.address(name)?);
        let heap_end = place("__brkval").and_then(|variable| map::sram(state.memory.read_number(variable, 2)? as u16));
        match address {
            _ if !self.is_avr() || !(map::SRAM.0..map::EEPROM.0).contains(&address) => None,
            _ if place("__heap_start").or_else(|| place("__bss_end")).is_some_and(|end| address < end.0) => {
                Some(Region::Data)
            }
            _ if heap_end.is_some_and(|end| address < end.0) => Some(Region::Heap),
            _ => Some(Region::Stack),
        }
    }

    /// Each variable and where it starts in memory, in order. Of several at one place, the program's own is last.
    fn variables(&self, state: &State) -> Vec<(u64, Symbol<'_>)> {
        let mut placed = Vec::new();
        let symbols = self.binary.iter().flat_map(|binary| binary.symbols().iter());
        for symbol in symbols.filter(|it| it.kind != SymbolKind::Function && it.size > 0) {
            // The linker's `_end` seems to reach over all of a mote's stack.
            if !self.is_avr() || self.physical(state, symbol.range().end - 1).is_some() {
                let places = [Some(symbol.address), self.initial_value(symbol.address)].into_iter().flatten();
                placed.extend(places.filter_map(|address| Some((self.physical(state, address)?.0, symbol))));
            }
        }
        placed.sort_by_key(|(start, symbol)| (*start, !symbol.name.starts_with('_')));
        placed
    }

    /// Where a mote's flash holds the first value of the variable at `address`.
    fn initial_value(&self, address: u64) -> Option<u64> {
        let symbols = self.symbol_table().filter(|_| self.is_avr())?;
        let data = symbols.address("__data_start")?..symbols.address("__data_end")?;
        symbols.address("_etext").filter(|_| data.contains(&address))?.checked_add(address - data.start)
    }

    pub(crate) fn owners_of(&self, state: &State, addresses: &[u64]) -> Vec<OwnedAddress> {
        let placed = self.variables(state);
        let holder = |&address: &u64| {
            let before = placed[..placed.partition_point(|(start, _)| *start <= address)].last();
            let Some((start, symbol)) = before.filter(|(start, symbol)| address - start < symbol.size) else {
                let owner = Owner { region: self.region_without_symbol(state, address), ..self.owner() };
                return OwnedAddress { owner, virtual_address: None };
            };
            let owner =
                Owner { region: Some(Region::Data), symbol: Some(demangle(symbol.name).into()), ..self.owner() };
            OwnedAddress { owner, virtual_address: Some(symbol.address.wrapping_add(address - start)) }
        };
        addresses.iter().map(holder).collect()
    }

    pub(crate) fn call_stack(&self, state: &State) -> Vec<Frame> {
        let pc = state.registers().get(self.architecture.layout().pc);
        let bare = |address: u64| Frame { function: format!("{address:#x}"), address, ..Frame::default() };
        let Some(binary) = &self.binary else { return vec![bare(pc)] };
        let describe = |address: u64| {
            let frames = binary.frames(address).into_iter();
            let frames: Vec<_> = frames
                .map(|it| Frame { function: it.function, file: it.file, line: it.line, module: None, address })
                .collect();
            if frames.is_empty() { vec![bare(address)] } else { frames }
        };
        std::iter::once(pc).chain(self.calls(state).iter().map(|call| call.start)).flat_map(describe).collect()
    }

    /// The bytes of each call that is under way, innermost first.
    pub(crate) fn calls(&self, state: &State) -> Vec<Range<u64>> {
        let Some(binary) = &self.binary else { return Vec::new() };
        let scan = StackScan {
            architecture: &*self.architecture,
            state,
            symbols: binary.symbols(),
            word: if self.is_avr() { Word::Avr } else { Word::X86 },
        };
        scan.calls(state.registers().get(self.architecture.layout().pc))
    }
}
