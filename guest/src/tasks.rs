//! A mote's tasks, each with a stack of its own. They are known by what the firmware does to the stack pointer.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use sysemu_avr::decode::{self, Instruction, Place};
use sysemu_avr::map::FLASH_BYTES;
use sysemu_core::{Event, Interest, Step};

use crate::abi::{Cpu, Isa};
use crate::firmware::{SPL, find_frames};
use crate::freertos::FreeRtos;
use crate::tracker::{ModuleId, ShadowStack, Threads};

const SPH: u16 = SPL + 1;
/// The two halves of the stack pointer are written within so many bytes of code.
const PAIR_REACH: u64 = 12;

/// One task. The first is the main program.
#[derive(Default)]
pub struct Task {
    /// From its top, when it last stopped running, to the highest top that it has had.
    stack: Range<u64>,
    /// The lowest address that its stack may use, if that is known.
    pub limit: Option<u64>,
    /// Whether a handler has ever switched away from it.
    pub is_preempted: bool,
    calls: ShadowStack,
}

/// Gives each task its own shadow stack. A probe passes it each step, before the tracker gets that.
pub struct Tasks {
    tasks: Vec<Task>,
    current: usize,
    first_switch: u64,
    /// Each write of half of the stack pointer that another follows, with that other's address.
    pairs: BTreeMap<u64, u64>,
    /// Those that only make or drop a frame.
    frames: BTreeSet<u64>,
    /// While the stack pointer is half written: the write that completes it, and the top before.
    pending: Option<(u64, u64)>,
    pub freertos: Option<FreeRtos>,
}

impl Tasks {
    /// `None` for anything but a mote.
    pub fn new(threads: &Threads, cpu: Cpu) -> Option<Self> {
        let flash = cpu.state.memory.bytes().get(..FLASH_BYTES as usize).filter(|_| cpu.isa() == Isa::Avr)?;
        let (pairs, calculated) = (find_pairs(flash), find_frames(flash));
        let is_frame = |&(first, second): &(&u64, &u64)| calculated.contains(first) || calculated.contains(second);
        let frames = pairs.iter().filter(is_frame).map(|(_, &second)| second).collect();
        let freertos = FreeRtos::find(&threads.modules[ModuleId::RESIDENT]);
        let first = Task { stack: 0..cpu.stack_top(), ..Task::default() };
        Some(Self { tasks: vec![first], current: 0, first_switch: u64::MAX, pairs, frames, pending: None, freertos })
    }

    pub fn add_to(&self, interest: &mut Interest) {
        interest.addresses.extend(self.pairs.iter().flat_map(|(&first, &second)| [first, second]));
    }

    /// The running task's number, in the order in which they first ran.
    pub fn current(&self) -> usize {
        self.current
    }

    /// The instruction count at which a second task first ran.
    pub fn first_switch(&self) -> u64 {
        self.first_switch
    }

    pub fn all(&self) -> &[Task] {
        &self.tasks
    }

    /// The first address above the running task's stack.
    pub fn stack_end(&self) -> u64 {
        self.tasks[self.current].stack.end
    }

    /// Whether only one half of the stack pointer has its new value.
    pub fn is_switching(&self) -> bool {
        self.pending.is_some()
    }

    pub fn before(&mut self, step: &Step<'_>, cpu: Cpu) {
        if let Some(&second) = self.pairs.get(&step.pc) {
            self.pending = Some((second, cpu.stack_top()));
        }
    }

    pub fn after(&mut self, threads: &mut Threads, step: &Step<'_>, cpu: Cpu) {
        let top = cpu.stack_top();
        match (step.event, self.pending) {
            (Event::Interrupt(0), _) => (self.current, self.pending) = (0, None),
            (Event::Instruction { .. }, Some((second, old_top))) if second == step.pc => {
                self.pending = None;
                self.follow_move(threads, old_top, self.frames.contains(&second), cpu);
            }
            // A branch has led past the second half.
            (_, Some((second, _))) if second.wrapping_sub(step.pc) > PAIR_REACH => self.pending = None,
            (_, Some(_)) => return,
            (_, None) => {}
        }
        let stack = &mut self.tasks[self.current].stack;
        stack.end = stack.end.max(top);
    }

    fn follow_move(&mut self, threads: &mut Threads, old_top: u64, is_frame: bool, cpu: Cpu) {
        let (top, current) = (cpu.stack_top(), self.current);
        self.tasks[current].stack.start = old_top;
        // The stack pointer is 0 until the start-up code sets it.
        let is_first = old_top < Isa::Avr.data_start();
        let holds = |task: &Task| (task.stack.start..=task.stack.end).contains(&top);
        if is_frame || is_first || holds(&self.tasks[current]) {
            return;
        }
        self.first_switch = self.first_switch.min(cpu.state.counts.instructions);
        self.current = self.tasks.iter().position(holds).unwrap_or_else(|| {
            self.tasks.push(Task { stack: top..top, ..Task::default() });
            self.tasks.len() - 1
        });
        self.tasks[self.current].limit = self.limit(threads, top, cpu);
        let calls = std::mem::take(&mut self.tasks[self.current].calls);
        let left = &mut self.tasks[current];
        left.calls = std::mem::replace(&mut threads.current.stack, calls);
        left.is_preempted |= left.calls.innermost().is_some_and(|activation| activation.vector.is_some());
    }

    /// FreeRTOS says where a stack ends. Any other ends with the variable that holds it, or at the next stack in that.
    fn limit(&self, threads: &Threads, top: u64, cpu: Cpu) -> Option<u64> {
        let stated = self.freertos.as_ref().and_then(|kernel| kernel.stack_limit(cpu));
        stated.or_else(|| {
            let variable = threads.modules[ModuleId::RESIDENT].symbol_at(Isa::Avr.to_elf(self.stack_end() - 1))?;
            let below = self.tasks.iter().map(|task| task.stack.end).filter(|&end| end < top.min(self.stack_end()));
            below.chain([Isa::Avr.dereference(variable.address)]).max().filter(|_| variable.size > 0)
        })
    }
}

fn find_pairs(flash: &[u8]) -> BTreeMap<u64, u64> {
    let (mut pairs, mut first, mut address) = (BTreeMap::new(), None, 0);
    while let Some(&[a, b, c, d]) = flash.get(address as usize..).and_then(<[u8]>::first_chunk) {
        let words = [[a, b], [c, d]].map(u16::from_le_bytes);
        if let Some(Instruction::Store(Place::Io(half @ (SPL | SPH)) | Place::Direct(half @ (SPL | SPH)), _)) =
            Instruction::decode(address as u32, words)
        {
            match first.take().filter(|&(at, other)| other != half && address - at <= PAIR_REACH) {
                Some((at, _)) => _ = pairs.insert(at, address),
                None => first = Some((address, half)),
            }
        }
        address += u64::from(decode::length(words[0]));
    }
    pairs
}
