//! A Linux guest at one moment.

use sysemu_core::{Registers, State};

use crate::kernel::Kernel;
use crate::raw::{AddressSpace, KernelSpace};

/// Virtual machine introspection: a Linux guest at one moment.
#[derive(Clone, Copy)]
pub struct Vmi<'a> {
    pub(crate) kernel: &'a Kernel,
    pub(crate) space: KernelSpace<'a>,
    pub(crate) registers: &'a Registers,
}

impl Kernel {
    /// The guest as it is in `state`.
    pub fn guest<'a>(&'a self, state: &'a State) -> Vmi<'a> {
        let mut guest = Vmi::new(self, state.memory.bytes(), state.registers());
        guest.space.tags = state.memory.tags();
        guest
    }
}

impl<'a> Vmi<'a> {
    /// The guest that has this RAM and these x86-64 registers.
    pub fn new(kernel: &'a Kernel, ram: &'a [u8], registers: &'a Registers) -> Self {
        Self { kernel, space: kernel.space(ram), registers }
    }

    /// The kernel's half of every address space.
    pub fn kernel_memory(&self) -> AddressSpace<'a> {
        self.space.memory
    }
}
