//! Our CPU, under a kernel just big enough to show it the machine of [`crate::state`].
//!
//! A case runs in ring 3 with paging on. Each exception goes through the IDT to a `hlt` of its own, so the vector,
//! error code and return address that are compared are the ones that a guest would see.

mod data;

use std::sync::Arc;

use sysemu_core::{Halt, Limit, NoDevices, PhysAddr, Processor, Registers, Stop};
use sysemu_ir::{Builder, Cost};
use sysemu_x86::bits::{cr0, efer};
use sysemu_x86::fpu_registers::YMM;
use sysemu_x86::{CpuLevel, Selector, X86, registers as reg, setup};

pub use self::data::Data;
use crate::state::{
    CODE, Case, DATA, ENTRY, Exception, FXSAVE_SIZE, Fpu, GS_BASE, Outcome, PAGE, PAGE_FAULT, READ_ONLY,
    READ_ONLY_FILL, State,
};

/// Linux's, since the host's show in `mov eax, cs`.
const USER_CODE: Selector = Selector(0x33);
const USER_DATA: Selector = Selector(0x2b);

/// The kernel's page, and what is in it.
const KERNEL: u64 = 0x3000_0000;
const IDT: u64 = KERNEL;
const GDT: u64 = KERNEL + 0x200;
const TSS: u64 = KERNEL + 0x280;
const HANDLERS: u64 = KERNEL + 0x300;
const STACK_TOP: u64 = KERNEL + 0x800;
/// `fxrstor [rax]` and `fxsave [rax]`, and a page for their operand.
const RESTORE_FPU: u64 = KERNEL + PAGE;
const SAVE_FPU: u64 = RESTORE_FPU + 3;
const FPU_IMAGE: u64 = KERNEL + 2 * PAGE;

const WRITABLE: u64 = 2;
const USER: u64 = 4;
const NO_EXECUTE: u64 = 1 << 63;
/// Each lies in the physical page of its index.
const PAGES: [(u64, u64); 7] = [
    (CODE, USER),
    (DATA, USER | WRITABLE | NO_EXECUTE),
    (DATA + PAGE, USER | WRITABLE | NO_EXECUTE),
    (READ_ONLY, USER | NO_EXECUTE),
    (KERNEL, WRITABLE),
    (RESTORE_FPU, USER),
    (FPU_IMAGE, USER | WRITABLE),
];
/// The top-level table. Two more levels follow, then a page table for each 256 MiB.
const TABLES: usize = PAGES.len();

#[derive(Clone, Copy)]
pub enum Engine {
    Interpreter,
    /// Compiles each block after so many runs.
    Jit(u32),
}

pub struct Subject {
    processor: Processor,
    user_mode: Registers,
}

fn physical(address: u64) -> PhysAddr {
    PhysAddr::of_page(PAGES.iter().position(|page| page.0 == address & !(PAGE - 1)).unwrap()) + address % PAGE
}

impl Subject {
    pub fn new(level: CpuLevel, engine: Engine) -> Self {
        let mut processor = Processor::new(0, Arc::new(X86::new(level)), (TABLES + 7) * PAGE as usize).unwrap();
        if let Engine::Jit(threshold) = engine {
            assert_eq!(
                sysemu_jit::install(&mut processor, sysemu_jit::Settings::after(threshold)),
                cfg!(target_arch = "x86_64")
            );
        }
        let mut subject = Self { processor, user_mode: user_mode(level) };
        subject.map_pages();
        subject.write_kernel();
        subject
    }

    fn map_pages(&mut self) {
        let table = |level: u64| PhysAddr::of_page(TABLES) + level * PAGE;
        let mut set = |table: PhysAddr, index: u64, target: PhysAddr, flags: u64| {
            self.processor.state.memory.write(table + 8 * (index % 512), &(target.0 | flags | 1).to_le_bytes());
        };
        set(table(0), 0, table(1), USER | WRITABLE);
        set(table(1), 0, table(2), USER | WRITABLE);
        for (address, flags) in PAGES {
            let leaf = table(3 + (address >> 28));
            set(table(2), address >> 21, leaf, USER | WRITABLE);
            set(leaf, address >> 12, physical(address), flags);
        }
    }

    fn write_kernel(&mut self) {
        for vector in 0..32 {
            // As under Linux, ring 3 may use `int3`.
            let (handler, kind) = (HANDLERS + vector, if vector == 3 { 0xee } else { 0x8e });
            self.write(
                IDT + 16 * vector,
                &(handler >> 16 << 48 | kind << 40 | 8 << 16 | handler & 0xffff).to_le_bytes(),
            );
        }
        self.write(GDT + 8, &0x00af_9b00_0000_ffff_u64.to_le_bytes());
        self.write(TSS + 4, &STACK_TOP.to_le_bytes());
        self.write(TSS + 102, &[0xff, 0xff]);
        self.write(HANDLERS, &[0xf4; 32]);
        self.write(RESTORE_FPU, &[0x0f, 0xae, 0x08, 0x0f, 0xae, 0x00]);
        self.write(READ_ONLY, &[READ_ONLY_FILL; PAGE as usize]);
    }

    fn write(&mut self, address: u64, bytes: &[u8]) {
        self.processor.state.memory.write(physical(address), bytes).unwrap();
    }

    fn read(&self, address: u64, len: usize) -> &[u8] {
        self.processor.state.memory.read(physical(address), len).unwrap()
    }

    fn run_stub(&mut self, stub: u64) {
        let registers = self.processor.state.registers_mut();
        registers.set(reg::PC, stub);
        registers.set(reg::RAX, FPU_IMAGE);
        let limit = Limit::instructions(self.processor.state.counts.instructions + 1);
        self.processor.run(&mut NoDevices, limit, None);
        assert_eq!(self.processor.pc(), stub + 3, "fxsave or fxrstor faulted");
    }

    /// Runs a case in slices of at most `slice` instructions. The error says why it ended in no exception.
    pub fn run(&mut self, case: &Case, slice: u64) -> Result<Outcome, String> {
        self.load(case);
        self.run_to_halt(slice).map(|()| self.outcome())
    }

    fn run_to_halt(&mut self, slice: u64) -> Result<(), String> {
        let give_up = self.processor.state.counts.instructions + 100_000;
        loop {
            let limit = self.processor.state.counts.instructions.saturating_add(slice).min(give_up);
            match self.processor.run(&mut NoDevices, Limit::instructions(limit), None) {
                Stop::Halt(Halt::Asleep) => return Ok(()),
                Stop::Limit if limit < give_up => {}
                stop => return Err(format!("{stop:?} at {:#x}", self.processor.pc())),
            }
        }
    }

    /// The instructions and taken branches of the last run.
    pub fn counts(&self) -> sysemu_core::Counts {
        self.processor.state.counts
    }

    fn load(&mut self, case: &Case) {
        let state = &case.state;
        self.processor.state.registers_mut().clone_from(&self.user_mode);
        self.processor.state.counts = Default::default();
        self.write(CODE, &case.code_page());
        self.write(DATA, &state.memory);
        self.write(FPU_IMAGE, &state.fpu.to_fxsave());
        self.run_stub(RESTORE_FPU);
        let registers = self.processor.state.registers_mut();
        reg::GENERAL.iter().zip(state.gpr).for_each(|(&register, value)| registers.set(register, value));
        YMM.iter().zip(state.ymm_high).for_each(|(&[_, high], value)| registers.set_wide(high, value));
        registers.set(reg::PC, state.rip);
        setup::set_rflags(registers, state.rflags);
    }

    fn outcome(&mut self) -> Outcome {
        let at_halt = self.processor.state.registers().clone();
        let vector = (self.processor.pc() - HANDLERS - 1) as u8;
        let frame =
            |from_top: u64| self.processor.state.memory.read_number(physical(STACK_TOP - 8 * from_top), 8).unwrap();
        let (rsp, rflags, rip) = (frame(2), frame(3), frame(5));
        let error_code = Some(if at_halt.get(reg::RSP) == STACK_TOP - 48 { frame(6) } else { 0 });
        let exception =
            Exception { vector, error_code, address: (vector == PAGE_FAULT).then(|| at_halt.get(reg::CR2)) };
        let gpr = reg::GENERAL.map(|register| if register == reg::RSP { rsp } else { at_halt.get(register) });
        let ymm_high = YMM.map(|[_, high]| at_halt.get_wide(high));

        // Back to ring 3 and awake, keeping only the floating-point registers.
        let registers = self.processor.state.registers_mut();
        registers.clone_from(&self.user_mode);
        registers.bytes_mut()[reg::FLOATING_POINT_AREA].copy_from_slice(&at_halt.bytes()[reg::FLOATING_POINT_AREA]);
        self.run_stub(SAVE_FPU);
        let fpu = Fpu::from_fxsave(self.read(FPU_IMAGE, FXSAVE_SIZE));
        let memory = self.read(DATA, 2 * PAGE as usize).to_vec();
        Outcome { exception, state: State { gpr, rip, rflags, fpu, ymm_high, memory } }
    }

    /// The IR of each instruction of a case.
    pub fn ir(&mut self, case: &Case) -> String {
        self.load(case);
        let architecture = self.processor.architecture();
        let (mode, mut builder) = (architecture.mode(self.processor.state.registers()), Builder::default());
        for instruction in case.instructions().take(40) {
            builder.begin_instruction(instruction.ip(), Cost::default());
            let _ = architecture.lift(
                &mut builder,
                mode,
                instruction.ip(),
                &case.code[(instruction.ip() - ENTRY) as usize..],
            );
        }
        builder.block().to_string()
    }
}

fn user_mode(level: CpuLevel) -> Registers {
    let mut registers = Registers::default();
    setup::reset(&mut registers);
    setup::enter_long_mode(&mut registers, PhysAddr::of_page(TABLES), USER_CODE, USER_DATA);
    setup::enable_floating_point(&mut registers, level >= CpuLevel::V3);
    let values = [
        (reg::CR0, registers.get(reg::CR0) | cr0::WP),
        (reg::EFER, registers.get(reg::EFER) | efer::NXE),
        (reg::IDT_BASE, IDT),
        (reg::IDT_LIMIT, 0x1ff),
        (reg::GDT_BASE, GDT),
        (reg::TR.base, TSS),
        (reg::TR.limit, 103),
        (reg::GS.base, GS_BASE),
    ];
    let null_selectors = [reg::DS, reg::ES, reg::FS, reg::GS].map(|segment| (segment.selector, 0));
    for (register, value) in values.into_iter().chain(null_selectors) {
        registers.set(register, value);
    }
    registers
}
