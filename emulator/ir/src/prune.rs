//! Dead code removal. Above all it drops flags that are overwritten before anything can observe them.

use smallvec::SmallVec;

use crate::block::Block;
use crate::op::Op;
use crate::value::Value;

/// Something for each operation. Most blocks are short, and lifting one should not wait for the allocator.
type PerOp<T> = SmallVec<[T; 128]>;

impl Block {
    pub(crate) fn prune(&mut self) {
        let live = self.live_ops();
        // Where each operation moves to; for a dead one, where the next live one does.
        let mut moved = PerOp::<u16>::with_capacity(self.ops.len() + 1);
        let mut kept = 0;
        for (index, live) in live.iter().copied().enumerate() {
            moved.push(kept as u16);
            if live {
                // The host would stall on copying one whose operands have just been written.
                self.ops[kept] = self.ops[index];
                self.ops[kept].map_operands(|operand| {
                    if let Some(index) = operand.op_index() {
                        *operand = Value::of_op(moved[index].into());
                    }
                });
                kept += 1;
            }
        }
        moved.push(kept as u16);
        self.ops.truncate(kept);
        for instruction in &mut self.instructions {
            instruction.first_op = moved[usize::from(instruction.first_op)];
        }
    }

    fn live_ops(&self) -> PerOp<bool> {
        let mut all = PerOp::from_elem(false, self.ops.len());
        let (live, mut overwritten) = (&mut all[..], SmallVec::<[u16; 32]>::new());
        for (index, &op) in self.ops.iter().enumerate().rev() {
            match op {
                Op::Put(reg, _) if !overwritten.contains(&reg.offset) => {
                    overwritten.push(reg.offset);
                    live[index] = true;
                }
                Op::Get(reg) if live[index] => overwritten.retain(|&mut offset| offset != reg.offset),
                Op::Float { .. } => live[index] = true,
                _ if op.serves_probe() => live[index] = true,
                _ if op.may_leave() => {
                    overwritten.clear();
                    live[index] = true;
                }
                _ => {}
            }
            if live[index] {
                op.for_each_operand(|operand| {
                    if let Some(index) = operand.op_index() {
                        live[index] = true;
                    }
                });
            }
        }
        all
    }
}
