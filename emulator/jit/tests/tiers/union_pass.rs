//! A pass that exercises tracked code: each result has the union of its operands' tags.

use std::cell::Cell;

use sysemu_core::{Form, Pass, Privilege, Subject};
use sysemu_ir::{Address, Block, Builder, KEY_DIGITS, Op, Shift, Space, Value, VectorOp, Width};

#[derive(Default)]
pub struct UnionPass {
    /// Whether it also fills tags and logs.
    pub makes_tags: bool,
    pub has_untagged_form: bool,
    /// Whether each load is followed by the check of a key. It must then make tags, so that no code is plain.
    pub checks_keys: bool,
    /// Whether it assumes that a register or a load is clean, where that is usual.
    pub speculates: bool,
}

thread_local! {
    /// How often a pass has assumed that, and how often in a later round of a loop.
    pub static ASSUMPTIONS: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
}

fn speculate(subject: Subject<'_>, out: &mut Builder, index: usize, tags: Value) {
    if subject.usual(out, index, |out| out.any_bit(tags)) == Some(0) {
        let clean = out.literal(0);
        out.expect(tags, clean);
        let is_unrolled = out.block().instructions.iter().filter(|it| it.address == subject.pc).count() > 1;
        ASSUMPTIONS.set([ASSUMPTIONS.get()[0] + 1, ASSUMPTIONS.get()[1] + usize::from(is_unrolled)]);
    }
}

fn step_if_any(out: &mut Builder, tags: Value) {
    let is_tagged = out.any_bit(tags);
    out.step_if(is_tagged);
}

/// Checks `key`, and then tags the byte at `address` if the instruction should not have gone on.
fn check_key(out: &mut Builder, source: &Block, address: Address, key: Value) {
    out.append(source, Op::CheckKey { address, key });
    let byte = out.add_imm(Width::W64, address.base, i64::from(address.offset) as u64);
    let word = out.and_imm(Width::W64, byte, !7);
    let word = out.load(Width::W64, word);
    let [colours, key] = [out.loaded_tags(word), key].map(|tags| out.extract_lane(Width::W64, 0, tags));
    let colours = out.shl_imm(Width::W64, colours, 4);
    let difference = out.xor(Width::W64, colours, key);
    let [differs, has_key] =
        [(difference, KEY_DIGITS), (key, 0xf0)].map(|(bits, mask)| out.and_imm(Width::W64, bits, mask));
    let len = out.select(differs, Value::ONE, Value::ZERO);
    let len = out.select(has_key, len, Value::ZERO);
    out.fill_tags(byte, len, 0xff);
}

impl Pass for UnionPass {
    fn rewrite(&self, subject: Subject<'_>, out: &mut Builder, values: &mut Vec<Value>) {
        let (instruction, is_untagged) = (subject.ir, subject.form == Form::Untagged);
        for &op in instruction.ops.iter().filter(|_| is_untagged) {
            match op {
                Op::Get(reg) if usize::from(reg.offset) >= subject.layout.general_bytes => {
                    let tags = out.get(reg.tags());
                    step_if_any(out, tags);
                }
                Op::Call { .. } => out.step_if(Value::ONE),
                _ => {}
            }
        }
        for (index, &op) in instruction.ops.iter().enumerate().filter(|_| self.speculates) {
            if let Op::Get(reg) = op {
                let tags = out.get(reg.tags());
                speculate(subject, out, index, tags);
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
                    step_if_any(out, loaded);
                    union
                }
                Op::Get(_) | Op::Load { .. } if is_untagged => union,
                Op::Get(reg) => out.get(reg.tags()),
                Op::Load { address, .. } if self.checks_keys && subject.form != Form::Alone => {
                    let loaded = out.loaded_tags(value);
                    let half = out.constant(4);
                    let own_colours = out.vector_shift(Shift::Left, Width::W64, loaded, half);
                    check_key(
                        out,
                        instruction,
                        address,
                        if values.len().is_multiple_of(2) { own_colours } else { union },
                    );
                    loaded
                }
                Op::Load { space: Space::Memory, .. } if self.speculates => {
                    let loaded = out.loaded_tags(value);
                    speculate(subject, out, values.len() - 1, loaded);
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
