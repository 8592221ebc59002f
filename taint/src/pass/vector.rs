//! The rules for vector operations and for functions.

use sysemu_ir::{FloatOp, Shift, TagRule, Value, VectorOp, Width};

use super::shadow::{Operand, Shadow};

impl Shadow<'_> {
    pub fn vector(&mut self, op: VectorOp, lane: Width, a: Operand, b: Operand, result: Value) -> Value {
        use VectorOp::*;
        let both = self.union(a.tags, b.tags);
        let tags = match op {
            Xor | Or => both,
            And => self.conjunction(a, b),
            AndNot => {
                let ones = self.ir.literal(u128::MAX);
                let value = self.ir.vector(Xor, lane, a.value, ones);
                self.conjunction(Operand { value, constant: a.constant.map(|bits| !bits), ..a }, b)
            }
            Add | Sub | Mul => self.carry(lane, both),
            MulWideSigned | MulWideUnsigned => {
                let halves = self.gather(Width::W128, both, |at| (at % 8 < 4).then_some(at));
                self.carry(lane, halves)
            }
            PackSigned | PackUnsigned => {
                let [low, high] = [0, lane.bytes()]
                    .map(|half| self.gather_two(a.tags, b.tags, |at| Some(at * 2 - at % lane.bytes() + half)));
                let halves = self.union(low, high);
                self.mix_lanes(lane, halves)
            }
            Lookup => {
                let moved = self.ir.vector(Lookup, lane, a.tags, b.value);
                let chosen = self.computed(Width::W128, b.tags, result);
                return self.union(moved, chosen);
            }
            AddSaturateSigned | AddSaturateUnsigned | SubSaturateSigned | SubSaturateUnsigned | Equal | Greater
            | MinSigned | MinUnsigned | MaxSigned | MaxUnsigned | Average | MulHighSigned | MulHighUnsigned
            | MulAddPairs | MulAddBytes | MulHighRounded | ShiftLeft | ShiftRight | ShiftRightSigned
            | SumOfDifferences => self.mix_lanes(lane, both),
        };
        // Lifters clear the upper part of a register with a constant mask, and that moves the rest.
        if op == And && b.constant.is_some_and(|mask| mask.to_le_bytes().iter().all(|byte| matches!(byte, 0 | 0xff))) {
            return tags;
        }
        match op {
            // It gives a tagged zero only from a tagged zero, such as a needle leaves.
            Or if self.policy.follows_positions() => tags,
            Equal if lane == Width::W8 && self.policy.follows_positions() => {
                [a, b].into_iter().fold(self.computed(Width::W128, tags, result), |all, operand| {
                    let needle = self.needle(operand);
                    self.union(all, needle)
                })
            }
            _ => self.computed(Width::W128, tags, result),
        }
    }

    pub fn vector_shift(&mut self, op: Shift, lane: Width, vector: Value, count: Operand, result: Value) -> Value {
        let tags = match count.constant {
            Some(count) => {
                let count = count.min(lane.bits().into()) as u32;
                let tags = self.shift_by_constant(op, lane, Width::W128, vector, count);
                if count.is_multiple_of(8) && op != Shift::RightSigned {
                    return tags;
                }
                tags
            }
            None => {
                let shifted = match op {
                    Shift::RightSigned => self.mix_lanes(lane, vector),
                    Shift::Left | Shift::Right => self.shift_by_variable(op, lane, vector, count.value),
                };
                let from_count = self.mix(Width::W64, Width::W128, count.tags);
                self.union(shifted, from_count)
            }
        };
        self.computed(Width::W128, tags, result)
    }

    /// `base` with `width` bytes from byte `at` replaced by the low bytes of `part`.
    pub fn insert(&mut self, width: Width, at: usize, base: Value, part: Value) -> Value {
        self.gather_two(base, part, |to| Some(if (at..at + width.bytes()).contains(&to) { 16 + to - at } else { to }))
    }

    /// The tags of a function's result, given the union of the tags of its vector and of its scalar arguments.
    pub fn function(&mut self, rule: TagRule, width: Width, vectors: Value, scalars: Value, result: Value) -> Value {
        let tags = match rule {
            TagRule::Cut => return self.clean(),
            TagRule::Mix => {
                let all = self.union(vectors, scalars);
                self.mix(Width::W128, width, all)
            }
            TagRule::Lanes(lane) => {
                let (lanes, everywhere) = (self.mix_lanes(lane, vectors), self.mix(Width::W64, width, scalars));
                self.union(lanes, everywhere)
            }
        };
        self.computed(width, tags, result)
    }

    /// Each lane that is computed mixes that lane of the `operands`. The lanes that are kept come from `first`.
    pub fn float(&mut self, op: FloatOp, first: Value, operands: Value, result: Value) -> Value {
        let (from, to) = (op.operand_lane(), op.result_lane().bytes());
        let mixed = self.mix_lanes(from, operands);
        let lanes = self.gather(Width::W128, mixed, |at| (at / to < op.lane_count()).then_some(at / to * from.bytes()));
        let (computed, kept) = (self.computed(Width::W128, lanes, result), self.ir.literal(op.kept_bits()));
        let kept = self.ir.vector(VectorOp::And, Width::W8, first, kept);
        self.union(computed, kept)
    }
}
