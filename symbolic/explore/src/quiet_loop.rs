//! Finds the loops in which firmware waits, so that they can run compiled and unwatched.
//!
//! Such a loop uses no formula and no memory. However often it goes round, it can then neither make nor destroy one.

use std::collections::BTreeMap;

use sysemu_core::{Event, Step};
use sysemu_ir::Op;

const MAX_INSTRUCTIONS: usize = 8;
/// Changing what a probe sees discards all compiled code, which is worth it after so many steps.
const MIN_STEPS: u32 = 2000;

#[derive(Default)]
pub struct QuietLoop {
    members: Vec<u64>,
    /// Where each member can go, with the path that is under way then.
    successors: BTreeMap<u64, Option<usize>>,
    /// The members that have run in the last rounds.
    seen: Vec<u64>,
    steps: u32,
}

impl QuietLoop {
    /// Follows a step after which the path `prefix` is under way. Returns whether the rest of a loop can be skipped.
    pub fn follow(&mut self, step: &Step<'_>, is_quiet: bool, prefix: Option<usize>) -> bool {
        let is_quiet = is_quiet && step.accesses.iter().all(|access| access.port && !access.write);
        let Event::Instruction { ir, .. } = step.event else { return self.reset() };
        if !is_quiet || self.members.len() > MAX_INSTRUCTIONS {
            return self.reset();
        }
        if !self.members.contains(&step.pc) {
            self.members.push(step.pc);
            self.steps = 0;
        }
        self.steps += 1;
        // Only the last rounds matter, so a short loop costs nothing.
        if self.steps + 2 * MAX_INSTRUCTIONS as u32 >= MIN_STEPS {
            for op in &ir.ops {
                let Op::ExitIf { target, .. } = *op else { continue };
                let Some(address) = ir.constant(target) else { return self.reset() };
                self.successors.insert(address, prefix);
            }
            self.seen.push(step.pc);
        }
        self.steps >= MIN_STEPS
    }

    pub fn reset(&mut self) -> bool {
        self.members.clear();
        self.seen.clear();
        self.successors.clear();
        false
    }

    /// The first instructions after the loop, each with the path that leads there.
    pub fn exits(&self) -> BTreeMap<u64, Option<usize>> {
        self.successors.iter().filter(|(address, _)| !self.seen.contains(address)).map(|(&at, &it)| (at, it)).collect()
    }
}
