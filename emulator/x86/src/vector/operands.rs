//! The operands of a vector instruction, whatever its encoding.

use iced_x86::{EncodingKind, Instruction, Mnemonic, OpKind, Register};
use sysemu_core::Revision;
use sysemu_ir::Width::{W8, W32, W64, W128};
use sysemu_ir::{Builder, Value, VectorOp, Width};

use crate::exception::Exception;
use crate::fpu_registers::YMM;
use crate::lifter::{Intent, Lifter};
use crate::mode::Mode;
use crate::x87;

/// The low and high 128 bits of an operand. What lies beyond a shorter operand is zero.
pub(super) type Halves = [Value; 2];

/// What writing an MMX register puts in the sign and exponent of the x87 register that holds it.
const MMX_EXPONENT: u128 = 0xffff << 64;

pub(super) struct Operands<'l, 'a> {
    pub l: &'l mut Lifter<'a>,
    /// The size of the longest vector operand: 8 for MMX, else 16 or 32.
    bytes: usize,
    /// The x87's registers in physical order, if the instruction uses MMX.
    mmx: Option<[Value; 8]>,
    /// Which of them hold values afterwards.
    mmx_valid: u8,
    /// Floating-point exception flags that have not yet reached MXCSR.
    pub raised: Value,
}

fn registers(instruction: &Instruction) -> impl Iterator<Item = Register> {
    (0..instruction.op_count()).map(|operand| instruction.op_register(operand))
}

impl<'l, 'a> Operands<'l, 'a> {
    /// Begins an instruction with the faults of a unit that is switched off (Intel SDM volume 2, 2.5).
    pub fn new(l: &'l mut Lifter<'a>) -> Self {
        use Mnemonic::{Cvtpd2pi, Cvtps2pi, Cvttpd2pi, Cvttps2pi, Emms};
        let (instruction, mode) = (l.instruction, l.mode);
        let uses_mmx = instruction.mnemonic() == Emms || registers(instruction).any(Register::is_mm);
        let uses_sse = !uses_mmx
            || registers(instruction).any(Register::is_xmm)
            || matches!(instruction.mnemonic(), Cvtps2pi | Cvttps2pi | Cvtpd2pi | Cvttpd2pi);
        let enabled = match instruction.encoding() {
            EncodingKind::VEX => mode.has(Mode::AVX),
            _ => !mode.has(Mode::CR0_EM) && (!uses_sse || mode.has(Mode::OSFXSR)),
        };
        if !enabled {
            l.fault(Exception::InvalidOpcode);
        } else if mode.has(Mode::CR0_TS) {
            l.fault(Exception::DeviceNotAvailable);
        } else if uses_mmx {
            x87::deliver_pending(l);
        }
        let long = registers(instruction).any(Register::is_ymm) || instruction.memory_size().size() == 32;
        let bytes = if uses_mmx { 8 } else { 16 << usize::from(long) };
        let mmx = uses_mmx.then(|| x87::physical_registers(l.ir));
        Self { l, bytes, mmx, mmx_valid: u8::MAX, raised: Value::ZERO }
    }

    /// Any use of MMX takes over the x87's stack.
    pub fn finish(self) {
        if let Some(physical) = self.mmx {
            x87::reset_top(self.l.ir, physical, self.mmx_valid);
        }
    }

    /// `emms`.
    pub fn leave_mmx(&mut self) {
        self.mmx_valid = 0;
    }

    pub fn ir(&mut self) -> &mut Builder {
        self.l.ir
    }

    pub fn is_vex(&self) -> bool {
        self.l.instruction.encoding() == EncodingKind::VEX
    }

    /// The number of lanes in one half, or in an MMX register.
    pub fn lanes(&self, lane: Width) -> usize {
        self.bytes.min(16) / lane.bytes()
    }

    pub fn register(&self, operand: u32) -> Register {
        self.l.instruction.op_register(operand)
    }

    pub fn is_memory(&self, operand: u32) -> bool {
        self.l.instruction.op_kind(operand) == OpKind::Memory
    }

    pub fn has_memory(&self) -> bool {
        self.l.instruction.op_kinds().any(|kind| kind == OpKind::Memory)
    }

    pub fn is_vector(&self, operand: u32) -> bool {
        !self.is_memory(operand) && !self.register(operand).is_gpr()
    }

    pub fn operand_bytes(&self, operand: u32) -> usize {
        if self.is_memory(operand) { self.l.instruction.memory_size().size() } else { self.register(operand).size() }
    }

    pub fn has_immediate(&self) -> bool {
        self.l.instruction.op_kinds().any(|kind| kind == OpKind::Immediate8)
    }

    /// The immediate, or zero if there is none.
    pub fn immediate(&self) -> usize {
        if self.has_immediate() { self.l.instruction.immediate8().into() } else { 0 }
    }

    /// The operand that is the last source. The mask of a variable blend comes after it.
    pub fn last(&self) -> u32 {
        (self.l.instruction.op_count() - u32::from(self.has_immediate())).min(3) - 1
    }

    pub fn source(&mut self) -> Halves {
        self.read(self.last())
    }

    /// The two sources. Without VEX the first is also the destination.
    pub fn sources(&mut self) -> (Halves, Halves) {
        (self.read(self.last() - 1), self.source())
    }

    pub fn read(&mut self, operand: u32) -> Halves {
        let (zero, bytes) = (self.ir().literal(0), self.operand_bytes(operand));
        if self.is_memory(operand) && bytes >= 16 {
            let [low, high] = self.addresses(Intent::Read);
            [self.l.load(W128, low), if bytes == 32 { self.l.load(W128, high) } else { zero }]
        } else if self.is_vector(operand) {
            self.read_register(self.register(operand))
        } else {
            let scalar = self.l.read(operand);
            [self.ir().pair(scalar, Value::ZERO), zero]
        }
    }

    pub fn read_register(&mut self, register: Register) -> Halves {
        let (zero, [low, high]) = (self.ir().literal(0), YMM[register.number() % YMM.len()]);
        match self.mmx {
            Some(physical) if register.is_mm() => [self.ir().keep_low(W64, physical[register.number()]), zero],
            _ => [self.ir().get(low), if register.is_ymm() { self.ir().get(high) } else { zero }],
        }
    }

    /// Sets as much of the destination as there is.
    pub fn write(&mut self, value: Halves) {
        let bytes = self.operand_bytes(0);
        if self.is_memory(0) && bytes >= 16 {
            let [low, high] = self.addresses(Intent::Write);
            let may_split = bytes == 32 && !self.must_align();
            if may_split && self.l.revision >= Revision::Two {
                // Neither half is written if one faults, and the fault names the lowest byte that cannot be.
                self.l.load_for_update(W128, low);
                self.l.store(W128, high, value[1]);
                return self.l.store(W128, low, value[0]);
            }
            if may_split {
                let last = self.ir().add_imm(W64, low, 31);
                self.l.load_for_update(W8, last);
            }
            self.l.store(W128, low, value[0]);
            if bytes == 32 {
                self.l.store(W128, high, value[1]);
            }
        } else if self.is_vector(0) {
            self.write_register(self.register(0), value);
        } else {
            let scalar = self.ir().extract_lane(W64, 0, value[0]);
            self.l.write(0, scalar);
        }
    }

    pub fn write_low(&mut self, low: Value) {
        let zero = self.ir().literal(0);
        self.write([low, zero]);
    }

    /// Writing an XMM register clears the high half under VEX, and otherwise keeps it.
    pub fn write_register(&mut self, register: Register, [low, high]: Halves) {
        let (is_vex, ir) = (self.is_vex(), &mut *self.l.ir);
        if let Some(physical) = self.mmx.as_mut().filter(|_| register.is_mm()) {
            let (significand, exponent) = (ir.keep_low(W64, low), ir.literal(MMX_EXPONENT));
            physical[register.number()] = ir.vector(VectorOp::Or, W8, significand, exponent);
            return;
        }
        let halves = YMM[register.number() % YMM.len()];
        ir.put(halves[0], low);
        if is_vex {
            let high = if register.is_ymm() { high } else { ir.literal(0) };
            ir.put(halves[1], high);
        }
    }

    /// Computes each half that the instruction has.
    pub fn each_half(&mut self, mut compute: impl FnMut(&mut Self, usize) -> Value) -> Halves {
        [compute(self, 0), if self.bytes == 32 { compute(self, 1) } else { self.ir().literal(0) }]
    }

    /// Sets each half of the destination, given its number.
    pub fn write_halves(&mut self, compute: impl Fn(&mut Builder, usize) -> Value) {
        let result = self.each_half(|v, half| compute(v.ir(), half));
        self.write(result);
    }

    /// Sets each half of the destination from the same half of the source.
    pub fn unary(&mut self, compute: impl Fn(&mut Builder, Value, usize) -> Value) {
        let source = self.source();
        self.write_halves(|ir, half| compute(ir, source[half], half));
    }

    /// Sets each half of the destination from the same half of both sources.
    pub fn binary(&mut self, compute: impl Fn(&mut Builder, Value, Value, usize) -> Value) {
        let (a, b) = self.sources();
        self.write_halves(|ir, half| compute(ir, a[half], b[half], half));
    }

    /// The top bit of each lane, as a scalar.
    pub fn signs(&mut self, lane: Width, [low, high]: Halves) -> Value {
        let low = self.ir().sign_mask(lane, low);
        if self.bytes < 32 {
            return low;
        }
        let (count, high) = (self.lanes(lane), self.ir().sign_mask(lane, high));
        let high = self.ir().shl_imm(W32, high, count as u64);
        self.ir().or(W32, low, high)
    }

    /// Where the halves of a memory operand of 16 or 32 bytes are.
    fn addresses(&mut self, intent: Intent) -> Halves {
        let address = self.l.address(intent);
        if self.must_align() {
            let size = self.l.instruction.memory_size().size();
            self.l.require_alignment(address, size as u64, Exception::GeneralProtection);
        }
        [address, self.ir().add_imm(W64, address, 16)]
    }

    /// Whether a whole vector in memory must be aligned (Intel SDM volume 1, 14.9).
    fn must_align(&self) -> bool {
        use Mnemonic::*;
        match self.l.instruction.mnemonic() {
            Vmovaps | Vmovapd | Vmovdqa | Vmovntps | Vmovntpd | Vmovntdq | Vmovntdqa => true,
            Movups | Movupd | Movdqu | Lddqu => false,
            Pcmpistri | Pcmpistrm | Pcmpestri | Pcmpestrm | Pcmpestri64 | Pcmpestrm64 => false,
            _ => !self.is_vex(),
        }
    }
}
