//! Notices control going where tainted input says.

use sysemu_core::{Event, State, Step};
use sysemu_ir::{Block, Kind, Op, Value};

use sysemu_guest::tracker::Threads;
use sysemu_guest::{Cpu, Isa, little_endian};

/// Without symbols, a computed jump that stays this near is taken for a `switch`.
const SWITCH_REACH: u64 = 64 << 10;

/// Where an instruction takes its target from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Clean,
    Memory,
    /// With its value.
    TaintedRegister(u64),
}

/// A call, jump or return that is about to run. One to an impossible address faults, and never completes.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub pc: u64,
    pub kind: Kind,
    source: Source,
}

impl Transfer {
    pub fn of(step: &Step<'_>, state: &State) -> Option<Self> {
        let Event::Instruction { kind, ir, .. } = step.event else { return None };
        let kind = Isa::of(step.architecture).effect_on_stack(kind);
        matches!(kind, Kind::Call | Kind::Return | Kind::IndirectJump).then_some(())?;
        let target =
            ir.ops.iter().rev().find_map(|op| if let Op::ExitIf { target, .. } = op { Some(*target) } else { None });
        Some(Self { pc: step.pc, kind, source: target.map_or(Source::Clean, |target| source(ir, target, state)) })
    }

    /// Where it went or tried to go, if that is tainted. `step` is its completion, or the exception that it raised.
    pub fn tainted_target(self, threads: &mut Threads, step: &Step<'_>, state: &State) -> Option<u64> {
        let value = match self.source {
            Source::Clean => return None,
            Source::Memory => little_endian(&step.accesses.iter().find(|it| !it.write && it.touches_tags())?.bytes),
            Source::TaintedRegister(value) => value,
        };
        let target = if let Event::Exception(_) = step.event { value } else { Cpu::at(step, state).pc() };
        (self.kind != Kind::IndirectJump || !is_switch(threads, state, self.pc, target)).then_some(target)
    }
}

fn source(ir: &Block, value: Value, state: &State) -> Source {
    let registers = state.registers();
    match ir.definition(value) {
        Some(Op::Get(register)) if registers.get_wide(register.tags()) != 0 => {
            Source::TaintedRegister(registers.get_wide(register) as u64)
        }
        Some(Op::Load { .. }) => Source::Memory,
        Some(op) => {
            let mut found = Source::Clean;
            op.for_each_operand(|operand| found = found.max(source(ir, operand, state)));
            found
        }
        None => Source::Clean,
    }
}

/// Whether a jump stays within its function, as one through a `switch`'s table does.
fn is_switch(threads: &mut Threads, state: &State, pc: u64, target: u64) -> bool {
    // On the AVR, a library routine makes the jump for the function that was called last.
    let entry = threads.current.stack.innermost().map_or(pc, |activation| activation.entry);
    let [from, called, to] = [pc, entry, target].map(|address| threads.code(state, address)).map(|code| {
        let symbol = threads.modules[code.module].symbol_at(code.address);
        // A compiler names the parts of a function `f.cold` and so on.
        symbol.and_then(|symbol| symbol.name.split('.').next())
    });
    match from {
        Some(name) => to == from || to == called || name.starts_with("__tablejump") && to.is_some(),
        None => pc.abs_diff(target) < SWITCH_REACH,
    }
}
