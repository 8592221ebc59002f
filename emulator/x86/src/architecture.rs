//! The x86 CPU as the engine sees it.

use sysemu_core::{
    Access, Addressing, Architecture, Context, Fault, Halt, Layout, LiftError, Memory, NamedRegister, Paging, Poll,
    Privilege, Registers, Revision, VirtAddr, Walk,
};
use sysemu_ir::{Builder, Lifted};

use crate::cpu::{Cpu, privilege_of};
use crate::dispatch::Frontend;
use crate::level::CpuLevel;
use crate::mode::Mode;
use crate::registers::{self as reg, *};
use crate::{events, fpu_registers, paging};

/// An x86-64 CPU. A new register file needs [`reset`](crate::setup::reset) before it runs.
pub struct X86 {
    frontend: Frontend,
    layout: Layout,
}

impl X86 {
    /// A CPU with the instructions of `level`.
    pub fn new(level: CpuLevel) -> Self {
        Self::of_revision(level, Revision::NEWEST)
    }

    /// The same, as it behaved in `revision`.
    pub fn of_revision(level: CpuLevel, revision: Revision) -> Self {
        let layout = Layout {
            pc: PC,
            stack_pointer: RSP,
            flags: Some(FLAGS),
            arguments: vec![RDI, RSI, RDX, RCX, R8, R9],
            results: vec![RAX, RDX],
            general_bytes: usize::from(TAGGED_FLAGS.offset) + TAGGED_FLAGS.width.bytes(),
            hot: vec![RAX, RSP, RDX, RDI, RBX, RSI, RCX, RBP, R12, R8, R13, R14, R15, R9, R10, R11],
            registers: named_registers(),
            lookahead: 0,
            one_tick_each: true,
            runs_long: true,
            data_page: None,
        };
        Self { frontend: Frontend::new(level, revision), layout }
    }

    /// The same, as one of `count` on a board.
    pub fn among(mut self, count: u8) -> Self {
        self.frontend.has_other_cpus = count > 1;
        self
    }
}

fn named_registers() -> Vec<NamedRegister> {
    let plain = reg::NAMES.iter().flat_map(|group| group.iter());
    let mut named: Vec<_> =
        plain.map(|&(name, register)| NamedRegister::new(name.to_ascii_lowercase(), register)).collect();
    let segments = [("es", ES), ("cs", CS), ("ss", SS), ("ds", DS), ("fs", FS), ("gs", GS), ("ldtr", LDTR), ("tr", TR)];
    for (name, SegmentRegister { selector, attributes, limit, base }) in segments {
        let fields = [("", selector), ("_attributes", attributes), ("_limit", limit), ("_base", base)];
        named.extend(fields.map(|(suffix, field)| NamedRegister::new(format!("{name}{suffix}"), field)));
    }
    named.extend(fpu_registers::named());
    named
}

impl Addressing for X86 {
    fn walk(
        &self,
        registers: &Registers,
        memory: &Memory,
        address: VirtAddr,
        access: Access,
        privilege: Privilege,
    ) -> Result<Walk, Fault> {
        paging::walk(registers, memory, address, access, privilege)
    }

    fn paging(&self, registers: &Registers) -> Paging {
        paging::of(registers)
    }
}

impl Architecture for X86 {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn mode(&self, registers: &Registers) -> sysemu_core::Mode {
        let mode = Mode::of(|register| registers.get(register));
        sysemu_core::Mode { privilege: privilege_of(mode.cpl()), bits: mode.0 }
    }

    fn lift(&self, builder: &mut Builder, mode: sysemu_core::Mode, pc: u64, code: &[u8]) -> Result<Lifted, LiftError> {
        self.frontend.lift(builder, Mode(mode.bits), pc, code)
    }

    fn poll(&self, context: &mut Context<'_>) -> Result<Poll, Halt> {
        events::poll(&mut Cpu { context })
    }

    fn enter_exception(&self, context: &mut Context<'_>, fault: Fault) -> Result<u16, Halt> {
        let fault = crate::stack_fault::refine(context.state, fault);
        if self.frontend.revision >= Revision::Two {
            // A trap that waited for the faulting instruction would otherwise hit the handler's first.
            context.registers_mut().set(DEBUG_DEFERRED, 0);
        }
        events::enter_exception(&mut Cpu { context }, fault).map(|()| 1)
    }
}
