//! Pairs each followed call of one thread with its return.
//!
//! A call is over when its return address is reached with its frame gone. That holds through tail calls, and needs no
//! look at any other return. A call that `longjmp` or an exception skips is dropped when its frame is used again.

use serde::{Deserialize, Serialize};

use super::heap::HeapCall;
use super::subscription::{Call, Family};

/// What was called.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Callee {
    Function(Call),
    /// The resolver at this address.
    Resolver(u64),
    Allocator(HeapCall),
    /// Whatever has its return address at this address.
    Awaited(u64),
    /// An `operator new` that has found no memory. It may try again, by a call with the stack's top here.
    FailedNew(Family, u64),
}

/// A call, with where its return address lies and what that is. After a tail call, several have the same.
#[derive(Clone, Serialize, Deserialize)]
struct OpenCall {
    stack_top: u64,
    return_address: u64,
    callee: Callee,
}

/// From the highest on the stack to the lowest, and so with the innermost last.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct OpenCalls(Vec<OpenCall>);

impl OpenCalls {
    /// Adds a call that is being entered, unless one in its frame `is_same`. Returns whether it has.
    pub fn open(
        &mut self,
        stack_top: u64,
        return_address: u64,
        callee: Callee,
        is_same: impl Fn(&Callee) -> bool,
    ) -> bool {
        if self.0.last().is_none_or(|innermost| innermost.stack_top > stack_top) {
            self.0.push(OpenCall { stack_top, return_address, callee });
            return true;
        }
        let mut frame = self.above(stack_top.saturating_add(1))..self.above(stack_top);
        if self.0[frame.clone()].iter().any(|call| call.return_address != return_address) {
            self.0.drain(frame.clone());
            frame.end = frame.start;
        }
        let is_new = !self.0[frame.clone()].iter().any(|call| is_same(&call.callee));
        if is_new {
            self.0.insert(frame.end, OpenCall { stack_top, return_address, callee });
        }
        is_new
    }

    /// The place of the nearest frame below `stack_top` that returns to `pc`.
    pub fn returning_to(&self, pc: u64, stack_top: u64) -> Option<u64> {
        self.0[self.above(stack_top)..].iter().find(|call| call.return_address == pc).map(|call| call.stack_top)
    }

    /// Ends the innermost call in the frame at `stack_top`.
    pub fn leave(&mut self, stack_top: u64) -> Option<Callee> {
        let index = self.above(stack_top).checked_sub(1).filter(|&it| self.0[it].stack_top == stack_top)?;
        Some(self.0.remove(index).callee)
    }

    /// Ends the call in the frame at `stack_top`, if it is the allocator's and the only one there.
    pub fn leave_allocator(&mut self, stack_top: u64, return_address: u64) -> Option<Callee> {
        let (nearest, outer) = self.0[..self.above(stack_top)].split_last()?;
        let is_only = (nearest.stack_top, nearest.return_address) == (stack_top, return_address)
            && outer.last().is_none_or(|call| call.stack_top > stack_top);
        if is_only && matches!(nearest.callee, Callee::Allocator(_)) { self.leave(stack_top) } else { None }
    }

    /// Takes the `operator new` that `stack_top` lies within for code like any other from now on. Returns whether there is one.
    pub fn fail_new(&mut self, stack_top: u64) -> bool {
        let nearest = self.above(stack_top).checked_sub(1).map(|index| &mut self.0[index].callee);
        let Some(callee) = nearest else { return false };
        let Callee::Allocator(HeapCall { family: family @ (Family::New | Family::NewArray), .. }) = *callee else {
            return false;
        };
        *callee = Callee::FailedNew(family, stack_top);
        true
    }

    /// The family of a failed `operator new` whose next try would begin at `stack_top`, where its return address lies,
    /// and what that is.
    pub fn retried_at(&self, stack_top: u64) -> Option<(Family, u64, u64)> {
        let nearest = self.0[..self.above(stack_top.saturating_add(1))].last()?;
        match nearest.callee {
            Callee::FailedNew(family, at) if at == stack_top => {
                Some((family, nearest.stack_top, nearest.return_address))
            }
            _ => None,
        }
    }

    /// The stack's top on entry to the nearest call into the allocator that `stack_top` may lie within, and where that
    /// call returns to.
    pub fn allocator_above(&self, stack_top: u64) -> Option<(u64, u64)> {
        let outer = &self.0[..self.above(stack_top)];
        let nearest = outer.last()?;
        let mut frame = outer.iter().rev().take_while(|call| call.stack_top == nearest.stack_top);
        frame
            .any(|call| matches!(call.callee, Callee::Allocator(_)))
            .then_some((nearest.stack_top, nearest.return_address))
    }

    /// How many calls lie at or above `stack_top`.
    fn above(&self, stack_top: u64) -> usize {
        self.0.partition_point(|call| call.stack_top >= stack_top)
    }
}
