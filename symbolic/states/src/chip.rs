//! Runs one event on a model of the chip, until the firmware waits again.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use sysemu_avr::registers::SP;
use sysemu_avr::{link, map};
use sysemu_core::{Registers, VirtAddr};
use sysemu_ir::{Kind, Reg, Space, Width};
use sysemu_symbolic::{Abort, Expr, Gap, Host, Instruction, InstructionCache, Model, Path, execute};

use crate::abstraction::{Abstraction, ChipState, has_input};
use crate::condition::FIRST_INPUT;
use crate::devices::{
    self, ADCH, ADCL, ADCSRA, ADEN, ADFR, ADIE, ADIF, ADMUX, ADSC, Bits, Interrupt, MCUCR, Operation,
};
use crate::firmware::{Byte, Firmware, Owner, Trigger};
use crate::graph::{Node, Writes, note_write};

/// A third of a second of the chip's time, or more.
const MAX_INSTRUCTIONS: usize = 2_500_000;
const MAX_DECISIONS: usize = 2000;
const VECTORS_END: u64 = 4 * 35;
const SLEEP_ENABLE: u8 = 0x20;
const SLEEP_MODE: u8 = 0x1c;
const NOISE_REDUCTION: u8 = 0x08;
const ADLAR: u8 = 0x20;

/// What is the same for every event.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub firmware: &'a Firmware,
    pub abstraction: &'a Abstraction,
    pub idle_starts_adc: bool,
}

/// What an event has done.
#[derive(Default)]
pub struct Effect {
    /// Absent if the run was given up. With it, values for the free cells that fit it.
    pub end: Option<(ChipState, Model)>,
    pub read: BTreeSet<u16>,
    pub changed: BTreeSet<u16>,
    /// The cells that it has left depending on something free.
    pub freed: BTreeSet<u16>,
    /// Which of its decisions are the firmware's own branches.
    pub branches: std::ops::Range<usize>,
    pub writes: Writes,
    /// The entries of the component's functions that it has called.
    pub calls: BTreeSet<u64>,
    pub touches_component: bool,
    /// Whether its idle sleep starts a conversion that is left out.
    pub omits_conversion: bool,
    /// The variables that the interrupt's handler has written.
    pub written_by_handler: BTreeSet<u16>,
    /// Those that a task has read and then written, with interrupts enabled in between. Each has the write's address.
    pub updated_by_task: BTreeMap<u16, u64>,
}

/// What is known at the head of a loop.
#[derive(Clone, Copy)]
struct Round {
    inputs: u64,
    open_steps: usize,
}

pub struct Chip<'a> {
    setting: Setting<'a>,
    start: &'a ChipState,
    model: &'a Model,
    pub path: Path,
    effect: Effect,
    /// The cells that have been read or written, and the core's other registers.
    cells: FxHashMap<u16, Expr>,
    core: FxHashMap<u16, Expr>,
    /// Stands for all that has been written, whatever input it came from.
    signature: u64,
    pending: u8,
    /// How often each register has given input.
    reads: FxHashMap<u16, u64>,
    inputs: u64,
    /// How many handlers have been entered and not left.
    handlers: u32,
    /// How many instructions have ended with interrupts enabled, in all and when a task last read each variable.
    open_steps: usize,
    read_by_task: FxHashMap<u16, usize>,
    is_asleep: bool,
    interrupt_flag: Reg,
}

impl<'a> Chip<'a> {
    pub fn new(setting: Setting<'a>, start: &'a ChipState, model: &'a Model) -> Self {
        let (path, effect, cells, core, reads) = Default::default();
        let layout = setting.firmware.lifter.architecture.layout();
        let flag = layout.registers.iter().find(|it| it.name == "sreg.i").expect("an AVR has it").bytes.start;
        let (interrupt_flag, pending) = (Reg::new(flag, Width::W8), start.pending);
        let (signature, inputs, is_asleep) = Default::default();
        Self {
            setting,
            start,
            model,
            path,
            effect,
            cells,
            core,
            signature,
            pending,
            reads,
            inputs,
            handlers: 0,
            open_steps: 0,
            read_by_task: FxHashMap::default(),
            is_asleep,
            interrupt_flag,
        }
    }

    /// Without a trigger, it only runs on, as it does at the end of the boot.
    pub fn run(mut self, trigger: Option<Trigger>, cache: &mut InstructionCache) -> (Path, Effect) {
        self.put(SP, Expr::constant(16, self.start.stack));
        for (index, &holds) in self.start.node.valuation.iter().enumerate() {
            let condition = self.predicate(index);
            self.path.assume(if holds { condition } else { condition.not() });
        }
        // The boot has left each cell with one known value.
        for &cell in self.setting.abstraction.free.iter().filter(|_| trigger.is_none()) {
            self.path.assume(self.first_value(cell).is(self.setting.firmware.data[usize::from(cell)]));
        }
        let interrupt = trigger.map(|trigger| &devices::INTERRUPTS[usize::from(trigger.event) - 1]);
        let pc = interrupt.map_or(Some(self.start.pc), |interrupt| self.enter(interrupt));
        let first = self.path.decisions.len();
        let end = pc.and_then(|pc| self.run_until_idle(pc, cache));
        self.effect.branches = first..self.path.decisions.len().max(first);
        self.effect.end = end.map(|(pc, can_wake)| self.abstract_state(pc, can_wake));
        (self.path, self.effect)
    }

    fn enter(&mut self, interrupt: &Interrupt) -> Option<u64> {
        self.is_enabled(interrupt).then_some(())?;
        let runs_freely = interrupt.ends == Some(Operation::Conversion) && self.has(ADCSRA, ADFR);
        self.pending &= !interrupt.ends.filter(|_| !runs_freely).map_or(0, Operation::bit);
        let (stack, word) = (self.start.stack as u16, (self.start.pc / 2) as u16);
        self.store(Space::Memory, map::data(stack.wrapping_sub(1)).0, Expr::constant(16, word.swap_bytes())).ok()?;
        self.put(SP, Expr::constant(16, stack.wrapping_sub(2)));
        self.put(self.interrupt_flag, Expr::constant(8, 0_u8));
        self.handlers = 1;
        Some(4 * u64::from(interrupt.vector))
    }

    /// Returns where the firmware waits, and whether an interrupt can end that.
    fn run_until_idle(&mut self, mut pc: u64, cache: &mut InstructionCache) -> Option<(u64, bool)> {
        let (firmware, mut rounds) = (self.setting.firmware, FxHashMap::<_, Round>::default());
        for _ in 0..MAX_INSTRUCTIONS {
            // An opcode that the chip lacks stops the machine.
            let Some(instruction) = firmware.instruction(cache, pc) else {
                return Some((pc, false));
            };
            self.begin(pc, &instruction);
            let target = execute(&instruction.block, self).ok().filter(|_| self.path.decisions.len() < MAX_DECISIONS);
            let Some(next) = target.map(|target| self.path.pin(&target)) else { break };
            let is_open = self.get(self.interrupt_flag).low() != 0;
            if self.is_asleep {
                return Some((next, is_open));
            }
            self.open_steps += usize::from(is_open);
            self.handlers -= u32::from(instruction.kind == Kind::SystemReturn && self.handlers > 0);
            if !instruction.may_continue && pc >= VECTORS_END && firmware.is_component_entry(next) {
                self.effect.calls.insert(next);
            }
            if next <= pc && instruction.kind == Kind::Plain {
                let round = Round { inputs: self.inputs, open_steps: self.open_steps };
                match rounds.insert((next, self.get(SP).low(), self.signature), round) {
                    Some(last) if last.inputs == round.inputs => {
                        return Some((next, self.handlers == 0 && self.open_steps > last.open_steps));
                    }
                    // It waits for a device, and another round would have the same choices as this one had.
                    Some(_) => return None,
                    None => {}
                }
            }
            pc = next;
        }
        self.path.note(Gap::LongRun);
        None
    }

    fn begin(&mut self, pc: u64, instruction: &Instruction) {
        let (firmware, owner) = (self.setting.firmware, self.setting.firmware.owner(pc));
        (self.path.pc, self.path.context) = (pc, self.get(SP).low());
        if owner != Owner::Runtime {
            self.path.origin = pc;
        }
        self.effect.touches_component |= owner == Owner::Component;
        // A `switch` looks its case up in flash, and that is a branch on what it switches on.
        let opcode = firmware.opcode(pc);
        let is_lookup = owner == Owner::Runtime && (opcode & 0xfe0c == 0x9004 || opcode & 0xffef == 0x95c8);
        if instruction.kind == Kind::IndirectJump || is_lookup {
            let pointer = self.cell(31).concat(&self.cell(30));
            if !pointer.is_free() {
                self.path.branch(&pointer.equal(&pointer.concrete()));
            }
        }
    }

    fn abstract_state(&mut self, pc: u64, can_wake: bool) -> (ChipState, Model) {
        let Setting { firmware, abstraction, .. } = self.setting;
        let changed = self.cells.iter().filter(|&(&cell, value)| *value != self.first_value(cell));
        let changed: Vec<_> = changed.map(|(&cell, value)| (cell, value.is_free())).collect();
        self.effect.changed.extend(changed.iter().map(|it| it.0));
        self.effect.freed.extend(changed.iter().filter(|it| it.1).map(|it| it.0));
        self.path.pc = u64::MAX;
        let mut enabled = 0;
        for interrupt in devices::INTERRUPTS.iter().filter(|_| can_wake) {
            enabled |= u64::from(self.is_enabled(interrupt)) << interrupt.vector;
        }
        let mut valuation = Vec::new();
        for index in 0..abstraction.predicates.len() {
            let condition = self.predicate(index);
            valuation.push(self.path.branch(&condition));
        }
        let (mut cells, mut witness) = (BTreeMap::new(), Model::new());
        for &cell in abstraction.read.intersection(&abstraction.changed) {
            let value = self.cells.get(&cell).map_or_else(|| self.first_value(cell).low(), Expr::low);
            if abstraction.free.contains(&cell) {
                witness.insert(cell.into(), value);
            } else if value != u64::from(firmware.data[usize::from(cell)]) {
                cells.insert(cell, value as u8);
            }
        }
        (
            ChipState {
                pc,
                stack: self.get(SP).low(),
                pending: self.pending,
                cells,
                node: Node { valuation, enabled },
            },
            witness,
        )
    }

    fn predicate(&mut self, index: usize) -> Expr {
        let condition = &self.setting.abstraction.predicates[index].condition;
        condition.substitute(&mut |variable| self.cell(variable.id as u16))
    }

    fn is_enabled(&mut self, interrupt: &Interrupt) -> bool {
        interrupt.ends.is_none_or(|operation| self.pending & operation.bit() != 0)
            && interrupt.needs.iter().all(|&(register, bits)| self.has(register, bits))
    }

    /// Whether an I/O register has one of `bits`. That is no branch of the firmware's.
    fn has(&mut self, register: u16, bits: u8) -> bool {
        let value = self.cell(register);
        self.test(&value, bits)
    }

    fn test(&mut self, value: &Expr, bits: u8) -> bool {
        let condition = value.and(&value.like(bits)).is_nonzero();
        if condition.is_free() { self.path.branch(&condition) } else { condition.low() != 0 }
    }

    fn first_value(&self, cell: u16) -> Expr {
        let Setting { firmware, abstraction, .. } = self.setting;
        let value = self.start.cells.get(&cell).or(firmware.data.get(usize::from(cell))).copied().unwrap_or(0);
        match abstraction.is_live(cell) {
            true if abstraction.free.contains(&cell) => Expr::variable(cell.into(), 8, self.model),
            true => Expr::fixed(cell.into(), 8, value.into()),
            false => Expr::constant(8, value),
        }
    }

    fn cell(&mut self, cell: u16) -> Expr {
        self.cells.get(&cell).cloned().unwrap_or_else(|| {
            let value = self.first_value(cell);
            self.effect.read.insert(cell);
            self.cells.insert(cell, value.clone());
            value
        })
    }

    fn set_cell(&mut self, cell: u16, value: Expr) {
        let old = self.cells.insert(cell, value.clone()).unwrap_or_else(|| self.first_value(cell));
        for value in [old, value] {
            let is_input = self.inputs > 0 && value.is_free() && (value.depth() > 32 || has_input(&value));
            let shape = if value.is_free() { value.digest() } else { value.value() };
            self.signature ^= FxBuildHasher.hash_one((cell, if is_input { u128::MAX } else { shape })).rotate_left(29);
        }
    }

    fn input(&mut self, register: u16, width: u32, is_last_part: bool) -> Expr {
        let count = self.reads.entry(register).or_default();
        let id = FIRST_INPUT * (1 + *count) + u64::from(register);
        (*count, self.inputs) = (*count + u64::from(is_last_part), self.inputs + 1);
        Expr::variable(id, width, self.model)
    }

    /// Whether an address is in the SRAM, below the stack.
    fn is_variable(&mut self, address: u16) -> bool {
        (map::SRAM_ADDRESSES.start..(self.get(SP).low() as u16).saturating_sub(2)).contains(&address)
    }

    fn read(&mut self, address: u16) -> Expr {
        if self.handlers == 0 && self.is_variable(address) {
            self.read_by_task.insert(address, self.open_steps);
        }
        if !(0x20..map::SRAM_ADDRESSES.start).contains(&address) {
            return if address < map::SRAM_ADDRESSES.end { self.cell(address) } else { Expr::constant(8, 0_u8) };
        }
        if let ADCL | ADCH = address {
            let steps = self.input(ADCL, 10, address == ADCH);
            let word = if self.has(ADMUX, ADLAR) { steps.concat(&Expr::constant(6, 0_u8)) } else { steps.resize(16) };
            return word.extract(8 * u32::from(address - ADCL), 8);
        }
        let (mut bits, byte) = (Bits::of(address), |bits: u8| Expr::constant(8, bits));
        if address == ADCSRA && self.pending & Operation::Conversion.bit() != 0 {
            bits.ones = if self.has(ADCSRA, ADIE) { ADSC } else { ADIF };
        }
        self.pending &= !if address == devices::SPDR { Operation::Spi.bit() } else { 0 };
        let stored = if bits.stored() == 0 { byte(0) } else { self.cell(address).and(&byte(bits.stored())) };
        let outside = if bits.inputs == 0 { byte(0) } else { self.input(address, 8, true).and(&byte(bits.inputs)) };
        stored.or(&outside).or(&byte(bits.ones))
    }

    fn write(&mut self, address: u16, value: Expr) {
        if self.handlers > 0 && self.is_variable(address) {
            self.effect.written_by_handler.insert(address);
        } else if self.read_by_task.get(&address).is_some_and(|&then| then < self.open_steps) {
            self.effect.updated_by_task.insert(address, self.path.origin);
        }
        if !(0x20..map::SRAM_ADDRESSES.start).contains(&address) {
            return if address < map::SRAM_ADDRESSES.end {
                self.set_cell(address, value)
            };
        }
        self.pending = devices::after_write(self.pending, address, &mut |bits| self.test(&value, bits));
        if self.setting.firmware.owner(self.path.origin) == Owner::Component && address != MCUCR {
            note_write(&mut self.effect.writes, address, &value);
        }
        self.set_cell(address, value.and(&value.like(Bits::of(address).stored())));
    }

    fn sleep(&mut self) {
        self.is_asleep = self.has(MCUCR, SLEEP_ENABLE);
        let (is_quiet, conversion) = (!self.has(MCUCR, SLEEP_MODE & !NOISE_REDUCTION), Operation::Conversion.bit());
        if self.is_asleep && is_quiet && self.has(ADCSRA, ADEN) && self.has(ADCSRA, ADIE) {
            if self.setting.idle_starts_adc || self.has(MCUCR, NOISE_REDUCTION) {
                self.pending |= conversion;
            }
            self.effect.omits_conversion = self.pending & conversion == 0;
        }
    }
}

impl Host for Chip<'_> {
    fn path(&mut self) -> &mut Path {
        &mut self.path
    }

    fn get(&mut self, register: Reg) -> Expr {
        let at_boot = |registers: &Registers| Expr::constant(register.width.bits(), registers.get(register));
        match register.offset {
            cell @ ..32 => self.cell(cell),
            offset => self.core.get(&offset).cloned().unwrap_or_else(|| at_boot(&self.setting.firmware.registers)),
        }
    }

    fn put(&mut self, register: Reg, value: Expr) {
        match register.offset {
            cell @ ..32 => self.set_cell(cell, value),
            // The stack pointer is where it is, even if it has been through a free register.
            _ if register == SP => drop(self.core.insert(SP.offset, value.like(self.path.pin(&value)))),
            offset => drop(self.core.insert(offset, value)),
        }
    }

    fn load(&mut self, space: Space, address: u64, width: Width) -> Result<Expr, Abort> {
        let byte = |index: u64| match self.setting.firmware.byte_at(space, address.wrapping_add(index)) {
            Byte::Flash(byte) => Expr::constant(8, byte),
            Byte::Cell(cell) => self.read(cell),
        };
        Ok(Expr::from_parts((0..width.bytes() as u64).map(byte)))
    }

    fn peek(&mut self, address: u64, width: Width) -> Option<Expr> {
        let is_in_sram = map::sram(map::data_address(VirtAddr(address))).is_some();
        let is_memory = address < map::FLASH_BYTES.into() || is_in_sram;
        is_memory.then(|| self.load(Space::Memory, address, width).ok()).flatten()
    }

    fn store(&mut self, space: Space, address: u64, value: Expr) -> Result<(), Abort> {
        match (space, address) {
            (Space::Port, link::SLEEP) => self.sleep(),
            (Space::Port, link::WATCHDOG | link::START) => {}
            (Space::Port, link::STORE_PROGRAM) => return Err(Abort::Unfinished),
            (Space::Port, _) => self.write(address as u16, value),
            _ => {
                let first = map::data_address(VirtAddr(address));
                (0..).zip(value.parts(8)).for_each(|(index, byte)| self.write(first.wrapping_add(index), byte));
            }
        }
        Ok(())
    }
}
