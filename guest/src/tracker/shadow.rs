//! One thread's shadow call stack.
//!
//! Calls and returns do not pair up: `longjmp` and exceptions skip returns, and signal handlers and new threads return
//! without a call. So an activation is known by where its return address lies. It ends when that place is returned
//! through, or is seen to be below the stack pointer.

use serde::{Deserialize, Serialize};
use sysemu_core::Privilege;

use super::call_tree::Node;

/// The size of a kernel's stack. A stack pointer that is further above a frame belongs to another stack.
const SUPERVISOR_STACK_BYTES: u64 = 16 << 10;
/// Deeper than any real stack. A guest that goes on calling without returning loses its oldest half.
const MAX_DEPTH: usize = 1 << 20;
/// How many activations one return may skip.
const MAX_SKIPPED: usize = 256;

#[derive(Serialize, Deserialize)]
#[serde(remote = "Privilege")]
enum SavedPrivilege {
    Supervisor,
    User,
}

/// A call, or an entry into a handler or the kernel, that has not ended.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Activation {
    /// Where its return address lies. An entry on x86 has none that we guard, and acts as a barrier.
    pub slot: Option<Slot>,
    /// The instruction that made it.
    pub site: u64,
    /// The first instruction within it.
    pub entry: u64,
    /// The instruction count just after it began.
    pub born: u64,
    #[serde(with = "SavedPrivilege")]
    pub privilege: Privilege,
    /// The vector of the innermost handler that it is, or runs under.
    pub vector: Option<u8>,
    /// The call stack inside it.
    pub node: Node,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Slot {
    pub address: u64,
    pub length: usize,
    /// The bytes that were written there, as a little-endian number.
    pub saved: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ShadowStack(Vec<Activation>);

impl ShadowStack {
    #[inline]
    pub fn innermost(&self) -> Option<&Activation> {
        self.0.last()
    }

    /// The outermost first.
    pub fn activations(&self) -> &[Activation] {
        &self.0
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn node(&self) -> Node {
        self.innermost().map_or(Node::ROOT, |activation| activation.node)
    }

    pub(super) fn vector(&self) -> Option<u8> {
        self.innermost()?.vector
    }

    #[inline]
    pub(super) fn push(&mut self, activation: Activation) {
        if self.0.len() == MAX_DEPTH {
            self.0.drain(..MAX_DEPTH / 2);
        }
        self.0.push(activation);
    }

    /// Ends the activations whose return addresses lie below `top`.
    pub(super) fn unwind_to(&mut self, top: u64, privilege: Privilege) {
        let reach = if privilege == Privilege::User { u64::MAX } else { SUPERVISOR_STACK_BYTES };
        let is_dead = |slot: Slot| slot.address < top && top - slot.address < reach;
        while self.0.pop_if(|it| it.privilege == privilege && it.slot.is_some_and(is_dead)).is_some() {}
    }

    /// Ends the activation whose return address lies at `address`, or else the innermost if its address was `found`
    /// there: Linux's entry code moves its own down the stack.
    pub(super) fn return_through(&mut self, address: u64, found: u64) {
        let slots = self.0.iter().rev().take(MAX_SKIPPED).map_while(|activation| activation.slot);
        let is_moved = || slots.clone().next().is_some_and(|slot| slot.saved == found && address < slot.address);
        if let Some(skipped) =
            slots.clone().position(|slot| slot.address == address).or_else(|| is_moved().then_some(0))
        {
            self.0.truncate(self.0.len() - skipped - 1);
        }
    }

    /// Whether an activation will return to `address`.
    pub fn returns_to(&self, address: u64) -> bool {
        self.0.iter().rev().any(|activation| activation.slot.is_some_and(|slot| slot.saved == address))
    }

    pub(super) fn truncate(&mut self, depth: usize) {
        self.0.truncate(depth);
    }

    /// Ends the innermost barrier, and all within it.
    pub(super) fn leave_handler(&mut self) {
        if let Some(barrier) = self.0.iter().rposition(|activation| activation.slot.is_none()) {
            self.0.truncate(barrier);
        }
    }

    pub(super) fn leave_supervisor(&mut self) {
        while self.0.pop_if(|activation| activation.privilege != Privilege::User).is_some() {}
    }
}
