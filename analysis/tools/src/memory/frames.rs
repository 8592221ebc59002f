//! Makes a new stack frame undefined, whatever earlier calls left there.

use std::cell::RefCell;
use std::ops::Range;

use sysemu_core::{Helper, HelperTags, Privilege, Subject};
use sysemu_ir::Width::W64;
use sysemu_ir::{BinaryOp, Builder, Cond, Kind, Op, Value};

use super::tags::{KERNEL_UNDEFINED, UNDEFINED};

/// x86-64 code may keep data this far below the stack pointer.
const RED_ZONE: u64 = 128;
/// Pushes move the red zone down unseen, so this much more is made undefined ahead of them.
const PUSHED: u64 = 64;
/// A larger step is a switch to another stack.
const LARGEST_FRAME: u64 = 8 << 20;
/// So is a larger one to an address that was computed earlier, which is how Clang makes an array of variable length.
const LARGEST_COPIED_STEP: u64 = 4096;

/// With this many logged frames, the next instruction that makes one runs alone, so that they are read.
const FULL: usize = 4096;

thread_local! {
    /// The bytes of each new frame, and an instruction of its function.
    static LOGGED: RefCell<Vec<(Range<u64>, u64)>> = const { RefCell::new(Vec::new()) };
}

/// Takes the start of a frame, its length and the instruction.
static LOG_FRAME: Helper = Helper {
    name: "log_frame",
    run: |context, [start, len, owner, _]| {
        LOGGED.with_borrow_mut(|logged| {
            // A probe is not shown the end of a CPU's turn.
            if logged.len() >= FULL || context.state.cpu_count() > 1 {
                context.run_alone()?;
            }
            logged.push((start..start.saturating_add(len), owner));
            Ok(0)
        })
    },
    tags: HelperTags::Clean { writes: &[] },
    uses_floats: false,
};

/// An instruction that may move the stack pointer down.
pub(super) struct Growth {
    pub new_top: Value,
    /// How far, if that is always the same.
    step: Option<u64>,
    tag: u8,
    largest: u64,
    below_old: u64,
    below_new: u64,
}

impl Growth {
    pub fn of(Subject { layout, ir, lifted, privilege, .. }: Subject<'_>) -> Option<Self> {
        let new_top = ir.ops.iter().find_map(|&op| match op {
            Op::Put(register, value) if register == layout.stack_pointer => Some(value),
            _ => None,
        })?;
        let is_top = |value| ir.definition(value) == Some(Op::Get(layout.stack_pointer));
        let is_pushing = ir.ops.iter().any(|op| matches!(op, Op::Store { .. }));
        let step = match ir.definition(new_top)? {
            Op::Binary { op: BinaryOp::Add, width, a, b } if is_top(a) => {
                ir.constant(b).map(|it| it.wrapping_neg() & width.mask())
            }
            _ => None,
        };
        let is_user = privilege == Privilege::User;
        let tag = if is_user { UNDEFINED } else { KERNEL_UNDEFINED };
        let growth = |largest, below_old, below_new| Some(Self { new_top, step, tag, largest, below_old, below_new });
        match ir.definition(new_top)? {
            Op::Binary { width: W64, .. } if lifted.kind == Kind::Call && is_user => growth(8, 8, RED_ZONE + PUSHED),
            _ if is_pushing => None,
            Op::Binary { op: BinaryOp::Add, width, b, .. }
                if ir.constant(b).is_some_and(|it| width.signed(it) >= 0) =>
            {
                None
            }
            // The kernel has no red zone, and its stacks lie close together.
            Op::Binary { a, .. } if !is_user && is_top(a) => growth(LARGEST_COPIED_STEP, 0, 0),
            _ if !is_user => None,
            Op::Binary { width, a, b, .. } if is_top(a) => match (width, ir.constant(b)) {
                // A function may have stored to its red zone already, unless its frame has a variable size.
                (W64, Some(_)) => growth(LARGEST_FRAME, RED_ZONE, RED_ZONE + PUSHED),
                (W64, None) => growth(LARGEST_FRAME, 0, RED_ZONE + PUSHED),
                _ => growth(LARGEST_FRAME, 0, 0),
            },
            Op::Get(_) => growth(LARGEST_COPIED_STEP, 0, 0),
            _ => None,
        }
    }

    /// With the `owner`, an instruction of the frame's function, it is logged too.
    pub fn emit(&self, ir: &mut Builder, old: Value, new: Value, owner: Option<Value>) {
        let step = self.step.map(|it| ir.constant(it)).unwrap_or_else(|| ir.sub(W64, old, new));
        let (less_one, len) = (ir.sub_imm(W64, step, 1), ir.add_imm(W64, step, self.below_new - self.below_old));
        let is_frame = ir.compare_imm(Cond::Below, W64, less_one, self.largest);
        let (start, len) = (ir.sub_imm(W64, new, self.below_new), ir.select(is_frame, len, Value::ZERO));
        if let Some(owner) = owner {
            ir.call(&LOG_FRAME, &[start, len, owner]);
        }
        ir.fill_tags(start, len, self.tag);
    }
}

/// The frames that have been logged since the last call, in order, without most of those that later ones cover.
pub(super) fn take_logged() -> Vec<(Range<u64>, u64)> {
    let mut covered = 0..0;
    let is_visible = |(bytes, _): &(Range<u64>, u64)| {
        if bytes.is_empty() || covered.start <= bytes.start && bytes.end <= covered.end {
            return false;
        }
        let touches = bytes.start <= covered.end && covered.start <= bytes.end;
        covered = if touches { covered.start.min(bytes.start)..covered.end.max(bytes.end) } else { bytes.clone() };
        true
    };
    let mut visible = LOGGED.with_borrow_mut(|logged| Vec::from_iter(logged.drain(..).rev().filter(is_visible)));
    visible.reverse();
    visible
}
