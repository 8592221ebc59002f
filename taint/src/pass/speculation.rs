//! Lets a trace assume that an input has the kind of tags that it usually had, and fall back where it has not.
//!
//! Two kinds repay the check: clean tags, with which most rules vanish, and those of a [saturated](super::saturation)
//! value.

use smallvec::{SmallVec, smallvec};
use sysemu_core::Subject;
use sysemu_ir::{Function, Op, Space, TagRule, UnaryOp, Value, Width};

use super::instruction::Rewriter;
use super::position::ADDRESS_END;
use super::shadow::Operand;

/// What [`classify`] gives for clean tags, and for those of neither kind. Anything else is a saturated value's labels.
const CLEAN: u16 = 0;
const MIXED: u16 = 0x100;

static CLASSIFY: Function = Function {
    name: "classify_tags",
    eval: |&[tags, value, mask, _]| (classify(tags, value as u64, mask as u64).into(), 0),
    result: Width::W16,
    tags: TagRule::Cut,
};

/// The kind of the `tags` of a `value`, of which only the bits of `mask` count.
fn classify(tags: u128, value: u64, mask: u64) -> u16 {
    let labels = tags as u8;
    let saturated = u64::from_le_bytes((value & mask).to_le_bytes().map(|byte| if byte == 0 { 0 } else { labels }));
    // Sums of such numbers would fall back.
    let may_be_address = mask == u64::MAX && value < ADDRESS_END;
    if tags == 0 || tags == saturated.into() && !may_be_address { labels.into() } else { MIXED }
}

/// What an instruction does with the tags of a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    None,
    Moved,
    /// A rule looks at them.
    Examined,
    /// They go into arithmetic of this width, which a saturated value simplifies.
    Computed(Width),
}

impl Rewriter<'_> {
    /// For each operation before the first that has an effect, the most that is done with the tags of its result.
    pub fn early_uses(&self) -> SmallVec<[Use; 32]> {
        let ops = &self.source.ops;
        let mut uses: SmallVec<[Use; 32]> = smallvec![Use::None; ops.len()];
        for (index, &op) in ops.iter().enumerate().rev() {
            let own = uses[index];
            let mut note = |value: Value, how: Use| {
                if let Some(at) = value.op_index() {
                    uses[at] = uses[at].max(how);
                }
            };
            match op {
                Op::Put(reg, _) if reg == self.layout.stack_pointer => {}
                Op::Put(_, value) => note(value, Use::Moved),
                Op::Store { width, address, value, .. } => {
                    note(value, if self.may_unmark(width, address.base) { Use::Examined } else { Use::Moved })
                }
                Op::Load { width, space, address } if self.indexing_width(width, space).is_some() => {
                    note(address.base, Use::Examined)
                }
                _ if own == Use::None || matches!(op, Op::Load { .. }) => {}
                Op::Unary { op: UnaryOp::ZeroExtend, width, .. } | Op::Binary { width, .. }
                    if width >= Width::W32 && own != Use::Examined && self.shadow.policy.zero_output =>
                {
                    op.for_each_operand(|operand| note(operand, Use::Computed(width)))
                }
                Op::Unary { op: UnaryOp::ZeroExtend, .. } | Op::Insert { .. } | Op::Permute { .. } => {
                    op.for_each_operand(|operand| note(operand, own.min(Use::Examined)))
                }
                Op::Select { then, otherwise, .. } => [then, otherwise].into_iter().for_each(|it| note(it, own)),
                _ => op.for_each_operand(|operand| note(operand, Use::Examined)),
            }
        }
        uses.truncate(ops.iter().position(|&op| has_effect(op)).unwrap_or(ops.len()));
        uses
    }

    /// The tags to go on with, for the `input` that the operation at `index` has just read.
    pub fn speculate(&mut self, subject: Subject<'_>, index: usize, how: Use, input: Operand) -> Value {
        let (shadow, Operand { value, tags, .. }) = (&mut self.shadow, input);
        let width = if let Use::Computed(width) = how { Some(width) } else { None };
        if how < Use::Examined
            || self.layout.flags.is_some_and(|flags| self.source.ops[index] == Op::Get(flags))
            || shadow.is_clean(tags)
            || shadow.saturating_labels(width.unwrap_or(Width::W8), input).is_some()
        {
            return tags;
        }
        let usual = subject.usual(shadow.ir, index, |ir| {
            let mask = ir.constant(width.map_or(0, Width::mask));
            ir.apply(&CLASSIFY, &[tags, value, mask])
        });
        let expected = match (usual, width) {
            (Some(CLEAN), _) => shadow.clean(),
            (Some(labels @ ..MIXED), Some(width)) => shadow.saturated(width, labels as u8, value),
            _ => return tags,
        };
        shadow.ir.expect(tags, expected);
        expected
    }
}

/// Whether an instruction can no longer be abandoned after `op`.
fn has_effect(op: Op) -> bool {
    use Op::*;
    matches!(op, Put(..) | Store { .. } | Call { .. } | Float { .. } | Load { space: Space::Port, .. })
}
