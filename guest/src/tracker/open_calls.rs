//! Pairs each followed call of one thread with its return.
//!
//! A call is over when its return address is reached with its frame gone. That holds through tail calls, and needs no
//! look at any other return. A call that `longjmp` or an exception skips is dropped when its frame is used again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::heap::HeapCall;
use super::subscription::Call;

/// What was called.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Callee {
    Function(Call),
    /// The resolver at this address.
    Resolver(u64),
    Allocator(HeapCall),
    /// Whatever has its return address at this address.
    Awaited(u64),
}

/// The calls that share one return address on the stack. There are several after a tail call.
#[derive(Clone, Serialize, Deserialize)]
struct OpenFrame {
    return_address: u64,
    callees: Vec<Callee>,
}

/// By the stack's top on entry.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct OpenCalls(BTreeMap<u64, OpenFrame>);

impl OpenCalls {
    /// The calls that are under way in the frame of a function that is being entered.
    pub fn in_frame(&mut self, stack_top: u64, return_address: u64) -> &mut Vec<Callee> {
        let frame = self.0.entry(stack_top).or_insert(OpenFrame { return_address, callees: Vec::new() });
        if frame.return_address != return_address {
            *frame = OpenFrame { return_address, callees: Vec::new() };
        }
        &mut frame.callees
    }

    /// Ends the calls that return to `pc`, innermost first.
    pub fn leave(&mut self, pc: u64, stack_top: u64) -> impl Iterator<Item = Callee> + use<> {
        let top = self.0.range(..stack_top).rev().find(|(_, frame)| frame.return_address == pc).map(|(&top, _)| top);
        top.and_then(|top| self.0.remove(&top)).into_iter().flat_map(|frame| frame.callees.into_iter().rev())
    }

    /// The stack's top on entry to the nearest call into the allocator that `stack_top` may lie within, and where that
    /// call returns to.
    pub fn allocator_above(&self, stack_top: u64) -> Option<(u64, u64)> {
        let (&top, frame) = self.0.range(stack_top..).next()?;
        frame.callees.iter().any(|it| matches!(it, Callee::Allocator(_))).then_some((top, frame.return_address))
    }
}
