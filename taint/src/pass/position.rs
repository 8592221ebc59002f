//! The rules for positions in memory: where a search found a tainted byte, and where a tainted offset leads.
//!
//! A tag has no bit to spare, so both kinds are marked by a tag on a zero byte, which no other computation leaves.

use sysemu_ir::VectorOp::{And, AndNot, Equal, Greater, Or, Xor};
use sysemu_ir::Width::{W8, W16, W64, W128};
use sysemu_ir::{Cond, Shift, Value};

use super::shadow::{Operand, Shadow};

/// Where 64-bit processes have their memory.
pub(super) const LOWEST_ADDRESS: u64 = 0x40_0000;
pub(super) const ADDRESS_END: u64 = 1 << 47;
/// The stack that is in use: from the red zone below the stack pointer to the frames of the nearest callers.
const RED_ZONE: u64 = 128;
const STACK_REACH: u64 = 0x1_0000;

impl Shadow<'_> {
    /// The tags of a comparison of bytes with `operand`, if that is a needle: one byte, repeated. Unlike those of a
    /// haystack, they go to the lanes that do not match as well.
    pub fn needle(&mut self, operand: Operand) -> Value {
        if self.is_clean(operand.tags) {
            return operand.tags;
        }
        let first = self.gather(W128, operand.value, |_| Some(0));
        let differences = self.ir.vector(Xor, W8, operand.value, first);
        let (varies, clean) = (self.ir.any_bit(differences), self.clean());
        self.ir.select(varies, clean, operand.tags)
    }

    /// The tags of the `mask` of the signs of `matches`: those of a [`needle`](Self::needle), and no others.
    pub fn found_positions(&mut self, matches: Operand, mask: Value) -> Value {
        let zero = self.ir.literal(0);
        let misses = self.ir.vector(Equal, W8, matches.value, zero);
        let needles = self.ir.vector(And, W8, misses, matches.tags);
        let tags = self.mix(W128, W16, needles);
        self.computed(W16, tags, mask)
    }

    /// The tags of a 64-bit `result`, given the union of those of its `operands`. They are `usual`, unless it is a
    /// clean pointer moved by a much smaller tainted offset. Such an address is marked in its lowest and top bytes.
    pub fn unless_address(&mut self, operands: Value, labels: Value, usual: Value, result: Value) -> Value {
        if self.is_clean(operands) {
            return usual;
        }
        let [zero, below_mark, lowest, end] =
            [0, u64::MAX >> 8, LOWEST_ADDRESS - 1, ADDRESS_END].map(|bits| self.ir.literal(bits.into()));
        let clean = self.ir.vector(Equal, W8, operands, zero);
        let largest_offset = self.ir.vector(AndNot, W8, clean, below_mark);
        let margin = self.ir.constant(2);
        let reach = self.ir.vector_shift(Shift::Left, W64, largest_offset, margin);
        let (floor, result) = (self.ir.vector(Or, W8, reach, lowest), self.as_vector(result));
        let (above, below) = (self.ir.vector(Greater, W64, result, floor), self.ir.vector(Greater, W64, end, result));
        let is_address = self.ir.vector(And, W8, above, below);

        let mark = self.gather(W64, labels, |at| matches!(at, 0 | 7).then_some(7));
        let marked = self.union(operands, mark);
        let (marked, usual) =
            (self.ir.vector(And, W8, is_address, marked), self.ir.vector(AndNot, W8, is_address, usual));
        let tags = self.union(marked, usual);
        self.ir.keep_low(W64, tags)
    }

    /// The tags that `stored` leaves at `address`. A marked address is clean once it is in a data structure, or one
    /// tainted length would taint every pointer that the allocator returns. On the stack it is still a local variable.
    pub fn without_addresses(&mut self, stored: Operand, address: Value, stack_pointer: Value) -> Value {
        let in_both_lanes = |lane: u64| u128::from(lane) << 64 | u128::from(lane);
        let [zero, telling, unmarked, top] =
            [0, 0xffff << 48 | 0xff, 0xff << 48, 0xffff << 48].map(|lane| self.ir.literal(in_both_lanes(lane)));
        let clean = self.ir.vector(Equal, W8, stored.tags, zero);
        let surprises = self.ir.vector(Xor, W8, clean, unmarked);
        let (surprises, value) = (self.ir.vector(And, W8, surprises, telling), self.as_vector(stored.value));
        let too_high = self.ir.vector(And, W8, value, top);
        let objections = self.union(surprises, too_high);
        let is_address = self.ir.vector(Equal, W64, objections, zero);
        let others = self.ir.vector(AndNot, W8, is_address, stored.tags);

        let height = self.ir.sub(W64, address, stack_pointer);
        let height = self.ir.add_imm(W64, height, RED_ZONE);
        let is_local = self.ir.compare_imm(Cond::Below, W64, height, STACK_REACH);
        self.ir.select(is_local, stored.tags, others)
    }
}
