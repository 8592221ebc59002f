//! A pass that exercises tracked code: each result has the union of its operands' tags.

use sysemu_core::{Form, Pass, Privilege, Subject};
use sysemu_ir::{Builder, Op, Space, Value, VectorOp, Width};

pub struct UnionPass {
    /// Whether it also fills tags and logs.
    pub makes_tags: bool,
    pub has_untagged_form: bool,
    /// Whether each load is followed by a check of its address's tags as a key. It must then make tags, so that no code
    /// is plain.
    pub checks_keys: bool,
}

/// Abandons the instruction if there are `tags`, through a condition of one of three shapes.
fn step_if_any(out: &mut Builder, tags: Value, shape: usize) {
    let low_bits = out.literal(shape as u128);
    let more = out.vector(VectorOp::Or, Width::W8, tags, low_bits);
    let [exact, wider] = [tags, more].map(|vector| out.any_bit(vector));
    let (first, second) = [(exact, exact), (exact, wider), (wider, exact)][shape % 3];
    let condition = out.and(Width::W64, first, second);
    out.step_if(condition);
}

impl Pass for UnionPass {
    fn rewrite(&self, subject: Subject<'_>, out: &mut Builder, values: &mut Vec<Value>) {
        let (instruction, is_untagged) = (subject.ir, subject.form == Form::Untagged);
        for (index, &op) in instruction.ops.iter().enumerate().filter(|_| is_untagged) {
            match op {
                Op::Get(reg) if usize::from(reg.offset) >= subject.layout.general_bytes => {
                    let tags = out.get(reg.tags());
                    step_if_any(out, tags, index);
                }
                Op::Call { .. } => out.step_if(Value::ONE),
                _ => {}
            }
        }
        let mut tags = Vec::new();
        for &(mut op) in &instruction.ops {
            let mut union = out.literal(0);
            op.map_operands(|operand| {
                if let Some(index) = operand.op_index() {
                    union = out.vector(VectorOp::Or, Width::W8, union, tags[index]);
                }
                *operand = instruction.constant(*operand).map_or_else(|| values[operand.slot()], |n| out.constant(n));
            });
            if let Op::Store { tags, .. } = &mut op {
                *tags = Some(union);
            }
            if let Op::Load { width, space: space @ Space::Memory, .. } = &mut op
                && is_untagged
                && *width != Width::W128
            {
                *space = Space::UntaggedMemory;
            }
            let value = out.append(instruction, op);
            if self.makes_tags
                && let Op::Store { address, value, width, .. } = op
            {
                let scalar = if width == Width::W128 { address.base } else { value };
                let len = out.and_imm(Width::W64, scalar, [0, 3, 0x1f, 0xff, 0x1fff][width as usize]);
                let len = if address.offset % 3 == 0 { out.constant(address.offset as u64 % 350) } else { len };
                let start = out.sub_imm(Width::W64, address.base, address.offset as u64 % 5 * 40);
                out.fill_tags(start, len, 1 << width as u8);
            }
            if self.makes_tags
                && let Op::Binary { a, b, .. } = op
            {
                out.log(a, [b, value, Value::ONE, a]);
            }
            values.push(value);
            tags.push(match op {
                Op::Load { space: Space::Memory | Space::MemoryForUpdate, .. } if is_untagged => {
                    let loaded = out.loaded_tags(value);
                    step_if_any(out, loaded, values.len());
                    union
                }
                Op::Get(_) | Op::Load { .. } if is_untagged => union,
                Op::Get(reg) => out.get(reg.tags()),
                Op::Load { address, .. } if self.checks_keys => {
                    let loaded = out.loaded_tags(value);
                    out.append(instruction, Op::CheckKey { address, key: union });
                    loaded
                }
                Op::Load { .. } => out.loaded_tags(value),
                Op::Put(reg, _) => {
                    out.put(reg.tags(), union);
                    union
                }
                _ => union,
            });
        }
    }

    fn makes_tags(&self) -> bool {
        self.makes_tags
    }

    fn has_untagged_form(&self, _: Privilege) -> bool {
        self.has_untagged_form
    }
}
