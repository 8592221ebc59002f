//! Notices a stack growing into the data below it.

use std::collections::BTreeSet;

use sysemu_core::{Interest, Watch};
use sysemu_guest::tracker::{ModuleId, Threads};
use sysemu_guest::{Cpu, Tasks, UnguardedStack};
use sysemu_symbols::demangle;

use super::report::StackProblem;

/// No function or handler pushes more between two calls.
const MOST_PUSHED: u64 = 64;

pub(super) struct Depth {
    layout: UnguardedStack,
    last_top: u64,
    /// Whether the stack was among the data then. It may have been put there, as a scheduler does for its tasks.
    was_in_data: bool,
    /// The tasks that are beyond their own stacks.
    overflowing: BTreeSet<usize>,
}

impl Depth {
    pub fn new(layout: UnguardedStack, cpu: Cpu) -> Self {
        Self { layout, last_top: cpu.stack_top(), was_in_data: true, overflowing: BTreeSet::new() }
    }

    /// Without a call or a frame, the stack can only get into the data by a push over its last byte.
    pub fn add_to(&self, interest: &mut Interest) {
        let last_byte = self.layout.variables_end - 1..self.layout.variables_end;
        interest.watches.push(Watch { range: last_byte, physical: false, reads: false, writes: true });
        interest.addresses.extend(&self.layout.frame_setters);
    }

    /// The overflow that begins with the instruction at `pc`, if one does.
    pub fn check(&mut self, threads: &Threads, tasks: &Tasks, pc: u64, cpu: Cpu) -> Option<StackProblem> {
        if tasks.is_switching() {
            return None;
        }
        let (isa, top, variables_end) = (cpu.isa(), cpu.stack_top(), self.layout.variables_end);
        // Memory holds anything until the start-up code has cleared it.
        let end = variables_end.max(if threads.current.stack.depth() > 0 { self.layout.heap_end(cpu) } else { 0 });
        let has_grown = self.layout.frame_setters.contains(&pc) || self.last_top.saturating_sub(top) <= MOST_PUSHED;
        let overflows = top < end && !self.was_in_data && has_grown;
        (self.last_top, self.was_in_data) = (top, top < end);
        let (overflows, end) = match tasks.all()[tasks.current()].limit {
            Some(limit) if top < limit => (self.overflowing.insert(tasks.current()), limit),
            Some(_) => {
                self.overflowing.remove(&tasks.current());
                return None;
            }
            None => (overflows, end),
        };
        overflows.then(|| {
            let variable =
                threads.modules[ModuleId::RESIDENT].symbol_at(isa.to_elf(top)).filter(|_| top < variables_end);
            StackProblem::StackOverflow {
                address: isa.pointer_to(top),
                data_end: isa.pointer_to(end),
                variable: variable.map(|symbol| demangle(symbol.name).into()),
                task: Some(tasks.current()).filter(|&task| task > 0),
            }
        })
    }
}
