//! A pass that exercises tracked code: each result has the union of its operands' tags.

use sysemu_core::{Pass, Subject};
use sysemu_ir::{Builder, Op, Value, VectorOp, Width};

pub struct UnionPass {
    /// Whether it also fills tags and logs.
    pub makes_tags: bool,
}

impl Pass for UnionPass {
    fn rewrite(&self, Subject { ir: instruction, .. }: Subject<'_>, out: &mut Builder, values: &mut Vec<Value>) {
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
            let value = out.append(instruction, op);
            if self.makes_tags
                && let Op::Store { address, value, width, .. } = op
            {
                let scalar = if width == Width::W128 { address.base } else { value };
                let len = out.and_imm(Width::W64, scalar, [0, 3, 0x1f, 0xff, 0x1fff][width as usize]);
                out.fill_tags(address.base, len, 1 << width as u8);
            }
            if self.makes_tags
                && let Op::Binary { a, b, .. } = op
            {
                out.log(a, [b, value, Value::ONE, a]);
            }
            values.push(value);
            tags.push(match op {
                Op::Get(reg) => out.get(reg.tags()),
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
}
