//! Lets the first of a row of untagged loads that share their lookup check the tags of all, as for the pops of an epilogue.

use std::borrow::Cow;

use sysemu_ir::{Block, Op, Space, Value, Width};

use super::sharing::{Lookup, root_of};

/// Bytes whose tags an earlier load checks.
#[derive(Clone, Copy)]
pub struct EarlyCheck {
    /// The index of that load.
    pub by: usize,
    /// From its address.
    pub distance: i32,
    pub width: Width,
}

/// Makes the later loads of each row ordinary ones, and returns their checks in order.
pub fn merge_tag_checks(block: &mut Cow<'_, Block>, lookups: &[Lookup]) -> Vec<EarlyCheck> {
    let (mut checks, mut first) = (Vec::new(), None::<(usize, Option<Value>, (Value, i64))>);
    for (index, lookup) in lookups.iter().enumerate() {
        match block.ops[index] {
            Op::Load { width, space: Space::UntaggedMemory, address } => {
                let (addend, place) = (lookup.addend(), root_of(block, address));
                match first {
                    Some((by, shared @ Some(_), (root, offset))) if (shared, root) == (addend, place.0) => {
                        checks.push(EarlyCheck { by, distance: place.1.wrapping_sub(offset) as i32, width });
                        block.to_mut().ops[index] = Op::Load { width, space: Space::Memory, address };
                    }
                    _ => first = Some((index, addend, place)),
                }
            }
            // Each may change tags, or keep the later loads from being made.
            Op::Store { .. } | Op::FillTags { .. } | Op::Call { .. } | Op::ExitIf { .. } => first = None,
            _ => {}
        }
    }
    checks
}
