//! Instructions, or parts of them, that are written in Rust.

use std::any::Any;

use sysemu_ir::{Reg, Routine};

use crate::context::Context;
use crate::trap::Trap;

/// A routine for [`Builder::call`](sysemu_ir::Builder::call). Declare it as a `static`.
///
/// It may be abandoned at any memory access and run again, so it must finish those before it changes a register.
/// The program counter and the counters are not up to date while it runs: pass what it needs as arguments.
pub struct Helper {
    pub name: &'static str,
    pub run: fn(&mut Context<'_>, [u64; 4]) -> Result<u64, Trap>,
    pub tags: HelperTags,
    /// Whether it may use the host's floating point, or the status register of a [`Float`](sysemu_ir::Op::Float). Calling
    /// it from compiled code is quicker if not.
    pub uses_floats: bool,
}

/// How tags flow through a [`Helper`].
#[derive(Clone, Copy, Debug)]
pub enum HelperTags {
    /// It moves tags itself, through the tagged accessors of [`Context`] and the registers. Its arguments are
    /// addresses, counts or control values, and its result is clean.
    Moves,
    /// It computes machine state. Its result and the registers in `writes` are clean afterwards.
    Clean { writes: &'static [Reg] },
    /// Its result and `writes` take the tags of all its arguments and of `reads`.
    Mix { reads: &'static [Reg], writes: &'static [Reg] },
}

impl Routine for Helper {
    fn name(&self) -> &'static str {
        self.name
    }
}

impl Helper {
    /// The helper that a block names.
    #[inline]
    pub fn of(routine: &'static dyn Routine) -> &'static Self {
        (routine as &dyn Any).downcast_ref().expect("lifters call only helpers")
    }
}

impl Context<'_> {
    /// Runs a helper, and undoes any change that it makes to the privilege of accesses.
    #[inline]
    pub fn call(&mut self, helper: &Helper, args: [u64; 4]) -> Result<u64, Trap> {
        let privilege = self.privilege;
        let result = (helper.run)(self, args);
        self.privilege = privilege;
        result
    }
}
