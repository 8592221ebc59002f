//! The shape of a register file.

use std::ops::Range;

use sysemu_ir::Reg;

use crate::address::VirtAddr;

/// What the shared code needs to know about a register file.
pub struct Layout {
    /// A 64-bit register with the virtual address of the next instruction.
    pub pc: Reg,
    pub stack_pointer: Reg,
    /// The register with packed [`flags`](sysemu_ir::flags), if there is one. It is named together with the six bytes
    /// after it, which stay zero and make room for a tag for each flag.
    pub flags: Option<Reg>,
    /// So many bytes at the start of the file hold the general registers, and any packed flags.
    pub general_bytes: usize,
    /// Where the usual calling convention passes arguments, in order.
    pub arguments: Vec<Reg>,
    /// Where it returns results.
    pub results: Vec<Reg>,
    /// Scalar registers that are worth keeping in host registers, most used first.
    pub hot: Vec<Reg>,
    /// All architectural state. It is what checkpoints save and hash, and the only place that may hold tags between
    /// instructions. Anything else in the file must be scratch, or be set anew by every poll.
    pub registers: Vec<NamedRegister>,
    /// How many bytes past a conditional branch the lifter may look at.
    pub lookahead: usize,
    /// Whether every instruction takes exactly one tick.
    pub one_tick_each: bool,
    /// Whether code mostly runs long between two polls. Only then does it pay to predict returns and to keep the
    /// stack's page at hand, which make entering and leaving compiled code slower.
    pub runs_long: bool,
    /// The page that nearly every 16-bit pointer leads to, if there is one. It lies in the first 2 GiB.
    pub data_page: Option<VirtAddr>,
}

impl Layout {
    /// How much of the file the named registers reach into.
    pub fn used_bytes(&self) -> usize {
        self.registers.iter().map(|register| register.bytes.end).max().unwrap_or(0)
    }

    /// The bytes of `register` that can be other than zero.
    pub fn value_bytes(&self, register: &NamedRegister) -> Range<usize> {
        match self.flags.filter(|flags| usize::from(flags.offset) == register.bytes.start) {
            Some(flags) => register.bytes.start..register.bytes.start + flags.width.bytes(),
            None => register.bytes.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedRegister {
    pub name: String,
    /// Its place in the register file.
    pub bytes: Range<usize>,
}

impl NamedRegister {
    pub fn new(name: impl Into<String>, reg: Reg) -> Self {
        let start = usize::from(reg.offset);
        Self { name: name.into(), bytes: start..start + reg.width.bytes() }
    }
}
