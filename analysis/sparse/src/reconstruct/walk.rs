//! Follows the instrumented code from one hook to the next, along every way that the trace allows.

use rustc_hash::FxHashMap;
use sysemu_avr::decode::Instruction;

use crate::log::{Epoch, Event};
use crate::map::{Hook, Map};
use crate::program::{Flow, Program, Way};

/// No way between two hooks is longer, unless the firmware's map is damaged.
pub const MAX_STEPS: usize = 1 << 17;

/// A stack of return addresses. Equal stacks have equal numbers, and the empty one is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack(usize);

#[derive(Default)]
struct Stacks {
    frames: Vec<(Stack, u32)>,
    numbers: FxHashMap<(Stack, u32), Stack>,
}

impl Stacks {
    fn push(&mut self, stack: Stack, address: u32) -> Stack {
        *self.numbers.entry((stack, address)).or_insert_with(|| {
            self.frames.push((stack, address));
            Stack(self.frames.len())
        })
    }

    fn pop(&self, stack: Stack) -> Option<(Stack, u32)> {
        self.frames.get(stack.0.checked_sub(1)?).copied()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Position {
    pub pc: u32,
    pub time: u32,
    pub stack: Stack,
    /// How many of the epoch's events lie behind.
    pub events: usize,
}

/// The way to the next hook.
pub struct Leg {
    /// Just before the clock starts again.
    pub end: Position,
    /// The block that the hook counts, if it is of that kind.
    pub block: Option<u16>,
    /// The instructions on the way that stand for original ones.
    pub instructions: Vec<u32>,
}

pub struct Walker<'a> {
    map: &'a Map,
    /// By word address: the instruction, and whether it stands for an original one.
    code: Vec<Option<(Flow, bool)>>,
    /// By block: where its function starts.
    functions: Vec<u32>,
    stacks: Stacks,
}

impl<'a> Walker<'a> {
    pub fn new(program: &Program<'_>, map: &'a Map) -> Self {
        let addresses = (0..program.firmware.flash.len() as u32).step_by(2);
        let code = addresses.map(|address| Some((program.flow(address)?, map.origins.contains_key(&address))));
        let functions = map.blocks.iter().map(|&block| block - program.place(block).offset).collect();
        Self { map, code: code.collect(), functions, stacks: Stacks::default() }
    }

    /// The legs from `start` that agree with the epoch's events. Counts are for the caller to check.
    pub fn legs(&mut self, epoch: &Epoch, start: Position) -> Vec<Leg> {
        let (mut legs, mut pending, mut steps) = (Vec::new(), vec![(start, Vec::new())], 0..MAX_STEPS);
        while let Some((mut at, mut instructions)) = pending.pop() {
            let event = epoch.events.get(at.events).copied();
            let mut has_slept = false;
            while steps.next().is_some() && event.is_none_or(|(time, _)| at.time <= time) {
                if let Some((time, Event::Interrupt { vector, resume })) = event
                    && resume == at.pc
                    && let Some(taken) = time.checked_sub(self.map.interrupt_cycles)
                    // How long a sleep lasted is known only from the interrupt that ended it.
                    && (taken == at.time || has_slept && taken > at.time)
                {
                    let entered = Position { time: taken + 4, ..self.interrupt(at, vector) };
                    pending.push((entered, instructions.clone()));
                }
                if let Some(&(hook, restart)) = self.map.stops.get(&at.pc) {
                    let noted = event.filter(|&(time, _)| time == at.time).map(|(_, event)| event);
                    at.pc = restart;
                    legs.extend(self.at_hook(hook, at, noted).map(|(end, block)| Leg { end, block, instructions }));
                    break;
                }
                let Some((flow, is_original)) = self.code_at(at.pc) else { break };
                instructions.extend(is_original.then_some(at.pc));
                has_slept = flow.instruction == Instruction::Sleep;
                if let Way::Either { target, cycles } = flow.way {
                    pending.push((Position { pc: target, time: at.time + cycles, ..at }, instructions.clone()));
                }
                let Some(next) = self.follow(at, flow) else { break };
                at = next;
            }
        }
        legs
    }

    /// The instruction at `pc`, and whether it stands for an original one.
    pub fn code_at(&self, pc: u32) -> Option<(Flow, bool)> {
        *self.code.get(pc as usize / 2)?
    }

    /// Where the running function returns to.
    pub fn caller(&self, at: Position) -> Option<u32> {
        self.stacks.pop(at.stack).map(|(_, caller)| caller)
    }

    pub fn interrupt(&mut self, at: Position, vector: u8) -> Position {
        Position { pc: 4 * u32::from(vector), stack: self.stacks.push(at.stack, at.pc), ..at }
    }

    /// What the hook of a computed jump does to the stack.
    pub fn redirect(&mut self, at: Position, target: u32) -> Option<Position> {
        let (below, caller) = self.stacks.pop(at.stack)?;
        let with_target = match self.map.entry_points.get(&target) {
            Some(&copy) => self.stacks.push(below, copy),
            None => self.stacks.push(self.unwound(below, target)?, target),
        };
        Some(Position { stack: self.stacks.push(with_target, caller), ..at })
    }

    pub fn follow(&mut self, at: Position, flow: Flow) -> Option<Position> {
        let (stack, pc) = match flow.way {
            Way::On | Way::Either { .. } => (at.stack, flow.next),
            Way::Jump(target) => (at.stack, target?),
            Way::Call(target) => (self.stacks.push(at.stack, flow.next), target?),
            Way::Return => self.stacks.pop(at.stack)?,
        };
        Some(Position { pc, time: at.time + flow.cycles, stack, ..at })
    }

    /// What a hook does to the position, and the block that it counts. `noted` is the event of this very cycle.
    fn at_hook(&mut self, hook: Hook, at: Position, noted: Option<Event>) -> Option<(Position, Option<u16>)> {
        let (block, past_event) = (self.map.block_at(self.caller(at)?), Position { events: at.events + 1, ..at });
        match (hook, noted) {
            (Hook::Block, None) => Some((at, Some(block?))),
            (Hook::LoggedBlock, Some(Event::Block(logged))) if block == Some(logged) => Some((past_event, block)),
            (Hook::Interrupt, Some(Event::Interrupt { .. }))
            | (Hook::Sleep, Some(Event::Sleep))
            | (Hook::Halt, Some(Event::Halt)) => Some((past_event, None)),
            (Hook::Indirect, Some(Event::Indirect(target))) => Some((self.redirect(past_event, target)?, None)),
            _ => None,
        }
    }

    /// The stack after a jump to a saved return address, which is how `setjmp` and `longjmp` return.
    fn unwound(&self, stack: Stack, target: u32) -> Option<Stack> {
        let function = self.functions[usize::from(*self.map.copies.get(&target)?)];
        let is_inside =
            |address| self.map.block_at(address).is_some_and(|it| self.functions[usize::from(it)] == function);
        let mut frames = std::iter::successors(self.stacks.pop(stack), |&(below, _)| self.stacks.pop(below));
        frames.find(|&(_, address)| is_inside(address)).map(|(below, _)| below)
    }
}
