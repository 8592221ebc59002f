//! Floating-point arithmetic, comparison and conversion on lanes.

use sysemu_ir::Width::{W8, W16, W32, W64};
use sysemu_ir::{FloatKind, FloatOp, Value, Width, flags};

use super::lanes;
use super::operands::Operands;

/// The format of an instruction's lanes, and whether it works on the lowest alone.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    format: Width,
    scalar: bool,
}

pub(super) const PS: Shape = Shape { format: W32, scalar: false };
pub(super) const PD: Shape = Shape { format: W64, scalar: false };
pub(super) const SS: Shape = Shape { format: W32, scalar: true };
pub(super) const SD: Shape = Shape { format: W64, scalar: true };

impl Shape {
    fn with(self, kind: FloatKind, option: u8) -> FloatOp {
        FloatOp { kind, format: self.format, option, scalar: self.scalar }
    }
}

/// Options of [`FloatKind::MulAdd`].
pub(super) const NEGATE_ADDEND: u8 = 1;
pub(super) const NEGATE_PRODUCT: u8 = 2;
pub(super) const NEGATE_BOTH: u8 = 3;

/// The signs of a fused multiply-add.
#[derive(Clone, Copy)]
pub(super) enum Signs {
    Uniform(u8),
    /// For the even lanes, and for the odd ones.
    Alternating(u8, u8),
}

const EVEN_LANES: usize = 0b0101;
const ODD_LANES: usize = 0b1010;

fn packed(kind: FloatKind, format: Width) -> FloatOp {
    FloatOp { kind, format, option: 0, scalar: false }
}

impl Operands<'_, '_> {
    /// An operation on the two sources, with the immediate as its option.
    pub fn arithmetic(&mut self, kind: FloatKind, shape: Shape) {
        let significant_bits = match kind {
            FloatKind::Compare if self.is_vex() => 31,
            FloatKind::Compare => 7,
            _ => 15,
        };
        let op = shape.with(kind, self.immediate() as u8 & significant_bits);
        let (a, b) = self.sources();
        self.write_floats(|v, half| v.compute(op, [a[half], b[half], b[half]]));
    }

    /// `comiss` and its kin.
    pub fn order(&mut self, format: Width, signalling: bool) {
        let op = FloatOp { kind: FloatKind::Order, format, option: signalling.into(), scalar: true };
        let ([a, _], [b, _]) = self.sources();
        let order = self.compute(op, [a, b, b]);
        self.report_exceptions();
        // The mask changes no flag. It shows taint that the others are constant.
        let packed = self.l.ir.and_imm(W16, order, flags::FILLER | flags::ZERO | flags::PARITY | flags::CARRY);
        self.l.set_flags(packed);
    }

    pub fn horizontal_float(&mut self, kind: FloatKind, format: Width) {
        let (a, b) = self.sources();
        self.write_floats(|v, half| {
            let [even, odd] = lanes::deinterleave(v.ir(), format, lanes::count(format), a[half], b[half]);
            v.compute(packed(kind, format), [even, odd, odd])
        });
    }

    pub fn subtract_and_add(&mut self, format: Width) {
        let (a, b) = self.sources();
        let ops = [FloatKind::Sub, FloatKind::Add].map(|kind| packed(kind, format));
        self.write_floats(|v, half| v.alternate(ops, [a[half], b[half], b[half]]));
    }

    pub fn fused(&mut self, signs: Signs, shape: Shape) {
        let operands = [0, 1, 2].map(|operand| self.read(operand));
        // The opcode's high digit (9, A or B) says which operands are the factors and the addend: 132, 213, 231.
        let roles = match self.l.instruction.op_code().op_code() >> 4 {
            0x9 => [0, 2, 1],
            0xa => [1, 0, 2],
            _ => [1, 2, 0],
        };
        let op = |option| shape.with(FloatKind::MulAdd, option);
        self.write_floats(|v, half| {
            let arguments = roles.map(|role| operands[role][half]);
            let result = match signs {
                Signs::Uniform(option) => v.compute(op(option), arguments),
                Signs::Alternating(even, odd) => v.alternate([op(even), op(odd)], arguments),
            };
            let keeps_other_lanes = shape.scalar && roles[0] != 0;
            if keeps_other_lanes { lanes::blend(v.ir(), shape.format, operands[0][0], result, 1) } else { result }
        });
    }

    /// One operation on the even lanes and another on the odd. Each sees zeros elsewhere, which raise nothing.
    fn alternate(&mut self, ops: [FloatOp; 2], arguments: [Value; 3]) -> Value {
        let format = ops[0].format;
        let [even, odd] = [(ops[0], EVEN_LANES), (ops[1], ODD_LANES)].map(|(op, mask)| {
            let arguments = arguments.map(|argument| lanes::keep(self.ir(), format, argument, mask));
            self.compute(op, arguments)
        });
        lanes::blend(self.ir(), format, even, odd, ODD_LANES)
    }

    /// `dpps`, `dppd`: chosen products are summed pairwise, and the sum goes to chosen lanes.
    pub fn dot_product(&mut self, format: Width) {
        let ((a, b), control) = (self.sources(), self.immediate());
        let mut sums = self.each_half(|v, half| {
            let [a, b] = [a, b].map(|source| lanes::keep(v.ir(), format, source[half], control >> 4));
            v.compute(packed(FloatKind::Mul, format), [a, b, b])
        });
        for distance in 1..=lanes::count(format) / 2 {
            self.report_exceptions();
            sums = self.each_half(|v, half| {
                let other = lanes::rearrange(v.ir(), format, sums[half], |index| index ^ distance);
                // The order decides between NaNs. This is Intel's.
                let [a, b] = if format == W32 && distance == 1 { [other, sums[half]] } else { [sums[half], other] };
                v.compute(packed(FloatKind::Add, format), [a, b, b])
            });
        }
        self.write_floats(|v, half| lanes::keep(v.ir(), format, sums[half], control));
    }

    pub fn convert(&mut self, kind: FloatKind, format: Width) {
        let source = self.source();
        self.convert_lanes(FloatOp { option: self.immediate() as u8 & 7, ..packed(kind, format) }, source);
    }

    pub fn convert_to_integers(&mut self, format: Width, truncate: bool) {
        let mut source = self.source();
        if format == W32 && self.lanes(W32) == 2 {
            // An MMX register takes two results, and the other lanes must raise nothing.
            source[0] = self.ir().keep_low(W64, source[0]);
        }
        self.convert_lanes(FloatOp { option: truncate.into(), ..packed(FloatKind::ToI32, format) }, source);
    }

    fn convert_lanes(&mut self, op: FloatOp, source: [Value; 2]) {
        let widens = op.operand_lane() < op.result_lane();
        let [low, high] = self.each_half(|v, half| {
            let operand = match half {
                1 if widens => lanes::rearrange(v.ir(), W8, source[0], |byte| byte + 8),
                _ => source[half],
            };
            v.compute(op, [operand; 3])
        });
        self.report_exceptions();
        if op.operand_lane() > op.result_lane() {
            let joined = lanes::join_low(self.ir(), low, high);
            self.write_low(joined);
        } else {
            self.write([low, high]);
        }
    }

    /// `cvtpi2ps`, which leaves the upper two lanes alone.
    pub fn singles_from_mmx(&mut self) {
        let ([old, _], [integers, _]) = self.sources();
        let singles = self.compute(packed(FloatKind::FromI32, W32), [integers; 3]);
        self.write_floats(|v, _| lanes::blend(v.ir(), W64, old, singles, 1));
    }

    pub fn convert_from_integer(&mut self, format: Width) {
        let kind = if self.operand_bytes(self.last()) == 8 { FloatKind::FromI64 } else { FloatKind::FromI32 };
        let (integer, [old, _]) = (self.l.read(self.last()), self.read(self.last() - 1));
        self.write_floats(|v, _| v.compute(FloatOp { kind, format, option: 0, scalar: true }, [old, integer, old]));
    }

    pub fn convert_to_integer(&mut self, format: Width, truncate: bool) {
        let kind = if self.operand_bytes(0) == 8 { FloatKind::ToI64 } else { FloatKind::ToI32 };
        let [source, _] = self.source();
        let integer = self.compute(FloatOp { kind, format, option: truncate.into(), scalar: true }, [source; 3]);
        self.report_exceptions();
        self.l.write(0, integer);
    }

    /// Computes every half before any exception is taken, and writes only if none is.
    fn write_floats(&mut self, compute: impl FnMut(&mut Self, usize) -> Value) {
        let result = self.each_half(compute);
        self.report_exceptions();
        self.write(result);
    }
}
