//! A bare CPU with a port that collects a program's verdict, and two that ask for interrupts.

use std::sync::Arc;

use sysemu_core::{Bus, BusAccess, Limit, Memory, PhysAddr, Processor, Stop, Tagged, Target};
use sysemu_x86::{CpuLevel, Selector, X86, registers, setup};

pub const LOAD_ADDRESS: u64 = 0x10_0000;
const MEMORY_BYTES: usize = 16 << 20;
const VERDICT_PORT: u64 = 0xe9;
/// Takes the number of ticks after which `TIMER_VECTOR` becomes pending.
const TIMER_PORT: u64 = 0xe0;
const NMI_PORT: u64 = 0xe4;
const TIMER_VECTOR: u8 = 0x20;
const MAX_INSTRUCTIONS: u64 = 2_000_000;

#[derive(Clone, Copy, Debug)]
pub enum Engine {
    Interpreter,
    Jit,
    /// Stops every few instructions and forgets every translation and block, which no guest may notice.
    Forgetful,
}

#[derive(Default)]
pub struct Devices {
    pub verdict: Vec<u8>,
    deadline: Option<u64>,
    pending: bool,
    nmi: bool,
}

impl Bus for Devices {
    fn read(&mut self, access: BusAccess<'_>) -> Tagged {
        Tagged::clean(access.width.mask())
    }

    fn write(&mut self, access: BusAccess<'_>, data: Tagged) {
        match access.target {
            Target::Port(VERDICT_PORT) => self.verdict.push(data.value as u8),
            Target::Port(TIMER_PORT) => self.deadline = Some(access.now + data.value as u64),
            Target::Port(NMI_PORT) => self.nmi = true,
            _ => {}
        }
    }

    fn advance(&mut self, now: u64, _: &mut Memory) -> u64 {
        self.pending |= self.deadline.take_if(|deadline| *deadline <= now).is_some();
        self.deadline.unwrap_or(u64::MAX)
    }

    fn needs_board(&self) -> bool {
        false
    }

    fn interrupt_pending(&self) -> bool {
        self.pending
    }

    fn acknowledge_interrupt(&mut self, _: u64) -> u8 {
        self.pending = false;
        TIMER_VECTOR
    }

    fn nonmaskable_interrupt(&mut self, accept: bool) -> bool {
        let pending = self.nmi;
        self.nmi &= !accept;
        pending
    }
}

pub struct Board {
    pub processor: Processor,
    pub devices: Devices,
}

impl Board {
    /// A CPU that is about to run `image` as a Multiboot loader would leave it.
    pub fn new(level: CpuLevel, image: &[u8]) -> Self {
        let mut processor = Processor::new(0, Arc::new(X86::new(level)), MEMORY_BYTES).unwrap();
        processor.state.memory.write(PhysAddr(LOAD_ADDRESS), image).unwrap();
        let registers = processor.state.registers_mut();
        setup::reset(registers);
        setup::enter_protected_mode(registers, Selector(0x08), Selector(0x10));
        registers.set(registers::PC, LOAD_ADDRESS);
        Self { processor, devices: Devices::default() }
    }

    pub fn run(&mut self, engine: Engine) -> Stop {
        match engine {
            Engine::Interpreter => {}
            Engine::Jit => drop(sysemu_jit::install(&mut self.processor, sysemu_jit::Settings::after(0))),
            Engine::Forgetful => {
                for limit in (0..MAX_INSTRUCTIONS).step_by(7) {
                    match self.processor.run(&mut self.devices, Limit::instructions(limit), None) {
                        Stop::Limit => self.processor.state.flush_tlb(),
                        stop => return stop,
                    }
                    if limit % 5 == 0 {
                        self.processor.discard_code();
                    }
                }
            }
        }
        self.processor.run(&mut self.devices, Limit::instructions(MAX_INSTRUCTIONS), None)
    }
}
