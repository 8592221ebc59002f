//! A whole PC, seen through the page tables that are in use.

use object::{Architecture, Object};
use sysemu_core::{Access, PhysAddr, Privilege, Processor, VirtAddr};
use sysemu_linux::UserContext;
use sysemu_x86::bits::efer;
use sysemu_x86::registers::EFER;

use super::x86_registers::{RegisterSet, Source};
use super::{File, RegisterByte, Subject};

const SYMBOL_FILE: &str = "/kernel";

pub(crate) struct Pc {
    flavour: RegisterSet,
    symbols: Option<File>,
}

impl Pc {
    /// gdb keeps one architecture for a session. It is that of the kernel's ELF file, or else the one in use now.
    pub fn new(processor: &Processor, symbols: Option<File>) -> Self {
        let of_file =
            symbols.as_ref().and_then(|file| object::File::parse((**file).as_ref()).ok().map(|elf| elf.architecture()));
        let long_mode = processor.state.registers().get(EFER) & efer::LMA != 0;
        let flavour = if long_mode || of_file == Some(Architecture::X86_64) {
            RegisterSet::Machine64
        } else {
            RegisterSet::Machine32
        };
        // A Multiboot kernel is a 32-bit file even if it runs 64-bit code, and gdb would refuse that pair.
        let fits = flavour == RegisterSet::Machine32 || of_file == Some(Architecture::X86_64);
        Self { flavour, symbols: symbols.filter(|_| fits) }
    }
}

impl Subject for Pc {
    fn description(&self) -> Option<String> {
        Some(self.flavour.description())
    }

    fn registers(&self, processor: &Processor, _: u32) -> Option<Vec<RegisterByte>> {
        let file = processor.state.registers();
        Some(self.flavour.values(&Source { context: UserContext::live(file), file }))
    }

    fn physical(&self, processor: &Processor, address: u64) -> Option<PhysAddr> {
        let (state, architecture) = (&processor.state, processor.architecture());
        let walk =
            architecture.walk(state.registers(), &state.memory, VirtAddr(address), Access::Read, Privilege::Supervisor);
        walk.ok().map(|walk| walk.physical)
    }

    fn executable(&self, _: &Processor) -> Option<String> {
        self.symbols.as_ref().map(|_| SYMBOL_FILE.into())
    }

    fn file(&self, _: &Processor, name: &str) -> Option<File> {
        self.symbols.clone().filter(|_| name == SYMBOL_FILE)
    }
}
