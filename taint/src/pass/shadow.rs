//! The primitives from which every rule is built. Each emits nothing for tags that are known to be clean.

use sysemu_ir::{Builder, Shift, Value, VectorOp, Width, ZERO_BYTE};

use crate::policy::Policy;

/// An operand in the tracked code.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub value: Value,
    pub tags: Value,
    /// Its bits, if the instruction itself fixes them.
    pub constant: Option<u128>,
}

/// Emits the operations that compute tags.
pub(super) struct Shadow<'a> {
    pub ir: &'a mut Builder,
    pub policy: Policy,
    /// Whether the instruction may speculate, and has had no effect yet.
    pub may_fall_back: bool,
}

impl Shadow<'_> {
    pub fn clean(&mut self) -> Value {
        self.ir.literal(0)
    }

    pub fn is_clean(&self, tags: Value) -> bool {
        self.ir.maybe_set(tags) == 0
    }

    pub fn union(&mut self, a: Value, b: Value) -> Value {
        self.ir.vector(VectorOp::Or, Width::W8, a, b)
    }

    /// Byte `i` takes the tag of byte `from(i)`, where 16 to 31 are the bytes of `b`.
    pub fn gather_two(&mut self, a: Value, b: Value, from: impl Fn(usize) -> Option<usize>) -> Value {
        self.ir.permute(a, b, std::array::from_fn(|at| from(at).map_or(ZERO_BYTE, |index| index as u8)))
    }

    /// Each of the low `width` bytes takes the tag of byte `from(i)`.
    pub fn gather(&mut self, width: Width, tags: Value, from: impl Fn(usize) -> Option<usize>) -> Value {
        self.gather_two(tags, tags, |at| if at < width.bytes() { from(at) } else { None })
    }

    /// Each byte also takes the tags of the bytes below it in its lane, as a carry would spread them.
    pub fn carry(&mut self, lane: Width, mut tags: Value) -> Value {
        for step in steps(lane) {
            let raised = self.shift(Shift::Left, lane, tags, step);
            tags = self.union(tags, raised);
        }
        tags
    }

    /// Each byte takes the tags of its whole lane.
    pub fn mix_lanes(&mut self, lane: Width, mut tags: Value) -> Value {
        for step in steps(lane) {
            let swapped = self.gather(Width::W128, tags, |at| Some(at ^ step));
            tags = self.union(tags, swapped);
        }
        tags
    }

    /// Each of the low `to` bytes takes the tags of all the low `from` bytes.
    pub fn mix(&mut self, from: Width, to: Width, tags: Value) -> Value {
        let all = self.fold(from, tags);
        self.gather(to, all, |_| Some(0))
    }

    /// The lowest byte takes the tags of all the low `from` bytes. The others mean nothing.
    pub fn fold(&mut self, from: Width, mut tags: Value) -> Value {
        let possible = self.ir.maybe_set(tags);
        for step in steps(from).filter(|step| possible >> step != 0) {
            let lowered = match step {
                8 => self.gather(Width::W64, tags, |at| Some(at + step)),
                _ => self.shift(Shift::Right, Width::W64, tags, step),
            };
            tags = self.union(tags, lowered);
        }
        tags
    }

    /// Clears the tags of the bytes at which `constant` holds `absorbing`, and so decides the result alone.
    pub fn unless_absorbed(&mut self, tags: Value, constant: Option<u128>, absorbing: u8) -> Value {
        let Some(constant) = constant else { return tags };
        let kept = constant.to_le_bytes().map(|byte| if byte == absorbing { 0 } else { 0xff });
        let kept = self.ir.literal(u128::from_le_bytes(kept));
        self.ir.vector(VectorOp::And, Width::W8, tags, kept)
    }

    /// The tags of `a & b`: their union, except where either byte is a clean zero.
    pub fn conjunction(&mut self, a: Operand, b: Operand) -> Value {
        let mut tags = self.union(a.tags, b.tags);
        for operand in [a, b] {
            if operand.constant.is_some() {
                tags = self.unless_absorbed(tags, operand.constant, 0);
            } else if !self.policy.zero_output && !self.is_clean(tags) {
                let bytes = self.as_vector(operand.value);
                let nonzero_or_tagged = self.union(bytes, operand.tags);
                tags = self.unless_zero(tags, nonzero_or_tagged);
            }
        }
        tags
    }

    /// The final tags of a `result` of `width` that was computed rather than moved.
    pub fn computed(&mut self, width: Width, tags: Value, result: Value) -> Value {
        if self.policy.zero_output && !self.is_clean(tags) {
            // The result is zero beyond its width, so this trims the tags as well.
            let bytes = self.as_vector(result);
            self.unless_zero(tags, bytes)
        } else {
            self.ir.keep_low(width, tags)
        }
    }

    /// Shifts the tags of each lane as its bits shift by the scalar `count`: a byte may straddle two.
    pub fn shift_by_variable(&mut self, direction: Shift, lane: Width, tags: Value, count: Value) -> Value {
        if self.is_clean(tags) {
            return tags;
        }
        let rounded_up = self.ir.add_imm(Width::W64, count, 7);
        let [near, far] = [count, rounded_up].map(|bits| {
            let whole_bytes = self.ir.and_imm(Width::W64, bits, !7);
            self.ir.vector_shift(direction, lane, tags, whole_bytes)
        });
        self.union(near, far)
    }

    /// The same for a known count, over the low `width` bytes. A signed shift repeats each lane's top byte.
    pub fn shift_by_constant(&mut self, direction: Shift, lane: Width, width: Width, tags: Value, count: u32) -> Value {
        let size = lane.bytes();
        let [near, far] = [count / 8, count.div_ceil(8)].map(|distance| {
            self.gather(width, tags, |at| {
                let (start, index) = (at - at % size, at % size);
                let from = match direction {
                    Shift::Left => index.checked_sub(distance as usize),
                    Shift::Right => Some(index + distance as usize).filter(|&from| from < size),
                    Shift::RightSigned => Some((index + distance as usize).min(size - 1)),
                };
                from.map(|from| start + from)
            })
        });
        if count.is_multiple_of(8) { near } else { self.union(near, far) }
    }

    fn shift(&mut self, direction: Shift, lane: Width, tags: Value, bytes: usize) -> Value {
        let count = self.ir.constant(bytes as u64 * 8);
        self.ir.vector_shift(direction, lane, tags, count)
    }

    fn unless_zero(&mut self, tags: Value, bytes: Value) -> Value {
        let zero = self.ir.literal(0);
        let is_zero = self.ir.vector(VectorOp::Equal, Width::W8, bytes, zero);
        self.ir.vector(VectorOp::AndNot, Width::W8, is_zero, tags)
    }

    pub fn as_vector(&mut self, value: Value) -> Value {
        if self.ir.block().is_vector(value) { value } else { self.ir.pair(value, Value::ZERO) }
    }
}

/// The distances, in bytes, by which repeated doubling covers a lane.
fn steps(lane: Width) -> impl Iterator<Item = usize> {
    [8, 4, 2, 1].into_iter().filter(move |&step| step < lane.bytes())
}
