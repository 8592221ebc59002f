//! Formulas for the registers and the memory of a real machine, kept by a probe that sees every instruction.

use rustc_hash::FxHashMap;
use sysemu_core::{Access, Event, Helper, MemoryAccess, PhysAddr, State, Step, VirtAddr};
use sysemu_guest::Cpu;
use sysemu_ir::{Block, Kind, Op, Reg, Space, Width};
use sysemu_solver::Expr;

use crate::execute::{Abort, Host, execute};
use crate::formulas::{Bytes, Registers};
use crate::helpers;
use crate::path::{Gap, Path};

/// The inner part of a probe. That calls [`before`](Self::before) and [`after`](Self::after) for every instruction of
/// one processor, and `after` for every entry into a handler.
pub struct Shadow {
    pub path: Path,
    memory: Bytes,
    registers: Registers,
    reads_formula: bool,
    /// The running instruction, if it may fault because of the input.
    attempt: Option<Block>,
    /// The flags that handlers have interrupted, by the program counter and the stack pointer then.
    interrupted: FxHashMap<(u64, u64), Expr>,
}

impl Shadow {
    pub fn new(path: Path) -> Self {
        let (memory, registers, interrupted) = Default::default();
        Self { path, memory, registers, reads_formula: false, attempt: None, interrupted }
    }

    /// Says that the byte at `address` is `byte`.
    pub fn set_byte(&mut self, address: PhysAddr, byte: Expr) {
        self.memory.set(address.0, byte);
    }

    pub fn before(&mut self, step: &Step<'_>, state: &State) {
        let Event::Instruction { ir, .. } = step.event else { return };
        self.registers.begin_instruction();
        self.reads_formula = false;
        let mut may_fault = false;
        for op in &ir.ops {
            match *op {
                Op::Get(register) => self.keep_operand(register, state),
                Op::FaultIf { .. } => may_fault = true,
                Op::Call { routine, .. } => {
                    let helper = Helper::of(ir.routines[usize::from(routine)]);
                    let (steering, data) = helpers::registers_read(helper);
                    steering.iter().chain(data).for_each(|&register| self.keep_operand(register, state));
                    (may_fault, self.reads_formula) = (true, true);
                }
                _ => {}
            }
        }
        let accesses = || ir.ops.iter().any(|op| matches!(op, Op::Load { .. } | Op::Store { .. }));
        self.attempt = (may_fault || self.reads_formula && accesses()).then(|| ir.clone());
    }

    fn keep_operand(&mut self, register: Reg, state: &State) {
        self.reads_formula |= self.registers.keep_operand(register, state.registers().get_wide(register));
    }

    /// `input` is a formula for what the instruction has read from a device. Returns whether any formula was used.
    pub fn after(&mut self, step: &Step<'_>, state: &State, input: Option<Expr>) -> bool {
        self.path.pc = step.pc;
        let attempt = self.attempt.take();
        let Event::Instruction { ir, kind, .. } = step.event else {
            if let Some(block) = attempt.filter(|_| matches!(step.event, Event::Exception(_))) {
                // Only its decisions count, such as that a divisor is zero.
                let _ = execute(&block, &mut Follower::new(self, step, state, None, false));
            }
            self.enter_handler(step, state);
            return false;
        };
        let reads_memory = || step.accesses.iter().any(|it| !it.write && self.memory.touches(it));
        let is_symbolic = self.reads_formula || input.is_some() || reads_memory();
        let outcome = is_symbolic.then(|| {
            let mut follower = Follower::new(self, step, state, input, true);
            (execute(ir, &mut follower), follower.next, follower.puts)
        });
        let (done_accesses, done_puts) = outcome.as_ref().map_or((0, 0), |it| (it.1, it.2));
        if let Some((Ok(target), ..)) = &outcome {
            self.path.pin(target);
        } else {
            let written =
                ir.ops.iter().filter_map(|op| if let Op::Put(register, _) = op { Some(register) } else { None });
            written.skip(done_puts).for_each(|&register| drop(self.registers.take(register)));
        }
        step.accesses[done_accesses..].iter().for_each(|access| self.memory.clear(access));
        if kind == Kind::SystemReturn && !self.interrupted.is_empty() {
            self.leave_handler(step, state);
        }
        is_symbolic
    }

    /// An x86 saves its flags by itself, with no instruction that could be followed.
    fn enter_handler(&mut self, step: &Step<'_>, state: &State) {
        step.accesses.iter().for_each(|access| self.memory.clear(access));
        let Some(flags) = step.architecture.layout().flags else { return };
        let saved_stack = helpers::interrupted_stack(Cpu::at(step, state), step.event);
        if let Some((formula, stack)) = self.registers.take(flags).zip(saved_stack) {
            self.interrupted.insert((step.pc, stack), formula);
        }
    }

    fn leave_handler(&mut self, step: &Step<'_>, state: &State) {
        let (cpu, flags) = (Cpu::at(step, state), step.architecture.layout().flags);
        if let Some((flags, formula)) = flags.zip(self.interrupted.remove(&(cpu.pc(), cpu.stack_top()))) {
            self.registers.set(flags, formula);
        }
    }
}

/// Repeats an instruction that the machine has just run, taking its accesses from the log.
struct Follower<'a> {
    shadow: &'a mut Shadow,
    step: &'a Step<'a>,
    state: &'a State,
    input: Option<Expr>,
    has_completed: bool,
    /// How many accesses, and how many writes of registers, have been repeated.
    next: usize,
    puts: usize,
}

impl<'a> Follower<'a> {
    fn new(
        shadow: &'a mut Shadow,
        step: &'a Step<'a>,
        state: &'a State,
        input: Option<Expr>,
        has_completed: bool,
    ) -> Self {
        Self { shadow, step, state, input, has_completed, next: 0, puts: 0 }
    }

    /// The one or two accesses that make up the next load or store.
    fn take(&mut self, address: u64, length: usize, write: bool) -> Result<&'a [MemoryAccess], Abort> {
        let rest = &self.step.accesses[self.next..];
        let first = rest.first().filter(|it| it.address.0 == address && it.write == write);
        let pieces = first.and_then(|first| rest.get(..if first.bytes.len() < length { 2 } else { 1 }));
        let pieces = pieces.filter(|pieces| pieces.iter().map(|it| it.bytes.len()).sum::<usize>() == length);
        if pieces.is_none() && self.has_completed {
            self.shadow.path.note(Gap::Opaque("an unusual access to memory"));
        }
        self.next += pieces.map_or(0, <[_]>::len);
        pieces.ok_or(Abort::Fault)
    }

    fn is_device(&self, access: &MemoryAccess) -> bool {
        access.port || self.state.memory.range(access.physical, access.bytes.len()).is_none()
    }
}

impl Host for Follower<'_> {
    fn path(&mut self) -> &mut Path {
        &mut self.shadow.path
    }

    fn get(&mut self, register: Reg) -> Expr {
        self.shadow.registers.operand(register)
    }

    fn put(&mut self, register: Reg, value: Expr) {
        if self.has_completed {
            self.shadow.registers.set(register, value);
            self.puts += 1;
        }
    }

    fn load(&mut self, _: Space, address: u64, width: Width) -> Result<Expr, Abort> {
        let pieces = self.take(address, width.bytes(), false)?;
        if self.is_device(&pieces[0]) {
            let actual = Expr::from_parts(pieces.iter().flat_map(|it| &it.bytes).map(|&it| Expr::constant(8, it)));
            return Ok(self.input.take().filter(|it| it.concrete() == actual).unwrap_or(actual));
        }
        Ok(Expr::from_parts(pieces.iter().flat_map(|piece| self.shadow.memory.read(piece))))
    }

    fn peek(&mut self, address: u64, width: Width) -> Option<Expr> {
        let (architecture, state) = (self.step.architecture, self.state);
        let byte = |index: u64| {
            let (address, access) = (VirtAddr(address.wrapping_add(index)), Access::Read);
            let walk =
                architecture.walk(state.registers(), &state.memory, address, access, self.step.privilege).ok()?;
            Some(self.shadow.memory.get(walk.physical.0, state.memory.read(walk.physical, 1)?[0]))
        };
        (0..width.bytes() as u64).map(byte).collect::<Option<Vec<_>>>().map(Expr::from_parts)
    }

    fn store(&mut self, _: Space, address: u64, value: Expr) -> Result<(), Abort> {
        if !self.has_completed {
            return Err(Abort::Fault);
        }
        let pieces = self.take(address, value.width() as usize / 8, true)?;
        if self.is_device(&pieces[0]) {
            self.shadow.path.concretise(&value, Gap::Device);
            return Ok(());
        }
        let addresses = pieces.iter().flat_map(|it| (it.physical.0..).take(it.bytes.len()));
        addresses.zip(value.parts(8)).for_each(|(address, byte)| self.shadow.memory.set(address, byte));
        Ok(())
    }

    fn call(&mut self, helper: &'static Helper, arguments: [u64; 4]) -> Result<u64, Abort> {
        let Shadow { path, memory, registers, .. } = self.shadow;
        helpers::registers_read(helper).0.iter().for_each(|&register| _ = path.pin(&registers.operand(register)));
        if self.has_completed {
            helpers::follow(helper, arguments, &self.step.accesses[self.next..], (path, memory, registers));
            self.next = self.step.accesses.len();
        }
        Err(Abort::Unfinished)
    }

    fn now(&self) -> u64 {
        self.step.counts.ticks
    }
}
