//! The few things that the analyses need to know of a CPU.

use std::sync::Arc;

use sysemu_avr::map;
use sysemu_core::{Access, Architecture, PhysAddr, Privilege, State, VirtAddr};

#[derive(Clone)]
pub(crate) struct Cpu(pub Arc<dyn Architecture>);

impl Cpu {
    pub fn is_avr(&self) -> bool {
        self.0.layout().stack_pointer == sysemu_avr::registers::SP
    }

    pub fn pc(&self, state: &State) -> u64 {
        state.registers().get(self.0.layout().pc)
    }

    pub fn privilege(&self, state: &State) -> Privilege {
        self.0.mode(state.registers()).privilege
    }

    pub fn argument(&self, state: &State, index: usize) -> u64 {
        state.registers().get(self.0.layout().arguments[index])
    }

    pub fn result(&self, state: &State) -> u64 {
        state.registers().get(self.0.layout().results[0])
    }

    /// The virtual address of the lowest byte of the stack that is in use.
    pub fn stack_top(&self, state: &State) -> u64 {
        let pointer = state.registers().get(self.0.layout().stack_pointer);
        if self.is_avr() { map::data(pointer as u16).0 + 1 } else { pointer }
    }

    pub fn physical(&self, state: &State, address: u64) -> Option<PhysAddr> {
        let walk =
            self.0.walk(state.registers(), &state.memory, VirtAddr(address), Access::Read, Privilege::Supervisor);
        walk.ok().map(|walk| walk.physical)
    }

    /// Up to eight bytes of memory within one page, as a little-endian number.
    pub fn read(&self, state: &State, address: u64, length: usize) -> Option<u64> {
        let physical = self.physical(state, address).filter(|_| length <= VirtAddr(address).left_in_page())?;
        state.memory.read_number(physical, length)
    }

    /// The code address that the bytes of a saved return address stand for.
    pub fn return_target(&self, saved: u64) -> u64 {
        if self.is_avr() { 2 * u64::from((saved as u16).swap_bytes()) } else { saved }
    }

    /// A virtual address of data, as a programmer knows it.
    pub fn data_address(&self, address: u64) -> u64 {
        if self.is_avr() { map::data_address(VirtAddr(address)).into() } else { address }
    }

    /// The same, as an ELF file has it.
    pub fn to_elf(&self, address: u64) -> u64 {
        self.data_address(address) + if self.is_avr() { map::ELF_DATA } else { 0 }
    }

    /// The virtual address of an ELF file's data address.
    pub fn resolve_elf(&self, address: u64) -> u64 {
        if self.is_avr() { map::data(address as u16).0 } else { address }
    }
}
