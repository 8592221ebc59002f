//! Moves the stack pointer once for a row of pushes or pops that share their lookup, since nothing can see it in between.

use std::borrow::Cow;

use sysemu_ir::{BinaryOp, Block, Op, Reg, Value, Width};

use super::sharing::Lookup;

/// Each operation keeps its index, and each access its address.
pub fn merge_stack_steps(merged: &mut Cow<'_, Block>, lookups: &[Lookup], stack_pointer: Reg) {
    let mut last_put = None;
    for (index, lookup) in lookups.iter().enumerate() {
        match merged.ops[index] {
            Op::Put(reg, _) if reg == stack_pointer => {
                if let Some(put) = last_put.replace(index)
                    && let Op::Put(_, top) = merged.ops[put]
                    && let Some((old_top, step)) = as_step(merged, merged.definition(top))
                {
                    let merged = merged.to_mut();
                    (put + 1..index).for_each(|between| rebase(merged, between, top, old_top, step));
                    // A literal that nothing uses is no task.
                    merged.ops[put] = Op::Literal(merged.literals.len() as u16);
                    merged.literals.push(0);
                }
            }
            op if lookup.may_leave(op) => last_put = None,
            _ => {}
        }
    }
}

/// The value to which `op` adds a constant, and that.
fn as_step(block: &Block, op: Option<Op>) -> Option<(Value, i32)> {
    let Op::Binary { op: BinaryOp::Add, width: Width::W64, a, b } = op? else { return None };
    Some((a, i32::try_from(block.constant(b)? as i64).ok()?))
}

/// Has the operation at `index` count from `old_top`, if it counts from `top`, which lies `step` past that.
fn rebase(block: &mut Block, index: usize, top: Value, old_top: Value, step: i32) {
    if let Some((_, offset)) = as_step(block, Some(block.ops[index])).filter(|&(base, _)| base == top) {
        let b = block.add_constant((i64::from(offset) + i64::from(step)) as u64);
        block.ops[index] = Op::Binary { op: BinaryOp::Add, width: Width::W64, a: old_top, b };
    } else if let Op::Load { address, .. } | Op::Store { address, .. } | Op::FillTags { address, .. } =
        &mut block.ops[index]
        && let Some(offset) = address.offset.checked_add(step).filter(|_| address.base == top)
    {
        (address.base, address.offset) = (old_top, offset);
    }
}
