//! Gathers. One that is going to fault runs in two parts, each an instruction: it loads the lanes before the bad one
//! and takes them out of its mask, and then starts again and faults at once.

use sysemu_core::{Access, Revision, VirtAddr};
use sysemu_ir::Width::{W32, W64};
use sysemu_ir::{Value, VectorOp, Width};

use super::operands::{Halves, Operands};
use crate::cpu::helper;
use crate::fpu_registers::YMM;
use crate::lifter::Intent;
use crate::registers as reg;

// The chosen lanes that come before the first to fault. If there are none, it gives them all, for the loads to fault.
helper!(READABLE_LANES, |cpu, [base, chosen, shape, _]| {
    // In a block a fault abandons the instruction, which then comes here again.
    if cpu.context.run_alone().is_err() {
        return Ok(chosen);
    }
    let [indices, index_bytes, scale, lane_bytes, address_bytes, segment, ..] = shape.to_le_bytes().map(usize::from);
    let [index_lane, address_width] = [index_bytes, address_bytes].map(|bytes| Width::from_bytes(bytes).unwrap_or(W64));
    let (indices, segment) = (YMM[indices].map(|half| cpu.context.registers().get_wide(half)), reg::SEGMENTS[segment]);
    let is_based = !cpu.is_64_bit() || segment == reg::FS || segment == reg::GS;
    let (segment_base, linear) =
        (if is_based { cpu.get(segment.base) } else { 0 }, if cpu.is_64_bit() { W64 } else { W32 });
    let first_bad = (0..32 / index_bytes).filter(|lane| chosen >> lane & 1 == 1).find(|lane| {
        let at = lane * index_bytes;
        let index = index_lane.signed((indices[at / 16] >> (at % 16 * 8)) as u64) as u64;
        let offset = base.wrapping_add(index.wrapping_mul(scale as u64)) & address_width.mask();
        let address = VirtAddr(segment_base.wrapping_add(offset) & linear.mask());
        cpu.context.check(address, lane_bytes, Access::Read).is_err()
    });
    Ok(first_bad.map(|lane| chosen & ((1 << lane) - 1)).filter(|&before| before != 0).unwrap_or(chosen))
});

impl Operands<'_, '_> {
    pub fn gather(&mut self, index_lane: Width, lane: Width) {
        let instruction = self.l.instruction;
        let (index_register, scale) = (instruction.memory_index(), instruction.memory_index_scale());
        let count = (self.operand_bytes(0) / lane.bytes()).min(index_register.size() / index_lane.bytes());
        let (old, indices, mask) = (self.read(0), self.read_register(index_register), self.read(2));
        let (base, width) = (self.l.effective_address(), self.l.address_width());
        let signs = self.signs(lane, mask);
        let chosen = self.ir().and_imm(W32, signs, (1 << count) - 1);
        let loaded = if self.l.revision >= Revision::Two {
            let segment = instruction.memory_segment().number();
            let shape = [
                index_register.number(),
                index_lane.bytes(),
                scale as usize,
                lane.bytes(),
                width.bytes(),
                segment,
                0,
                0,
            ];
            let shape = self.ir().constant(u64::from_le_bytes(shape.map(|field| field as u8)));
            self.ir().call(&READABLE_LANES, &[base, chosen, shape])
        } else {
            chosen
        };
        let result = self.load_chosen(lane, count, loaded, old, |v, position| {
            let index = v.lane(index_lane, indices, position);
            let index = v.ir().sign_extend(index_lane, index);
            let scaled = v.ir().mul_imm(width, index, scale.into());
            let offset = v.ir().add(width, base, scaled);
            v.l.linear(v.l.data_segment(), offset, lane.bytes(), Intent::Read)
        });
        self.write(result);
        let left = self.ir().xor(W32, chosen, loaded);
        let mask = self.lane_mask(lane, left);
        self.write_register(self.register(2), mask);
        if left != Value::ZERO {
            self.l.repeat_if(left);
        }
    }

    /// All ones in each lane whose bit is set in `lanes`.
    fn lane_mask(&mut self, lane: Width, lanes: Value) -> Halves {
        let ir = self.ir();
        let twice = ir.mul_imm(W64, lanes, 0x1_0000_0001);
        let everywhere = ir.pair(twice, twice);
        [0, 16].map(|half| {
            let bits = (0..16).step_by(4).map(|at| 1 << ((half + at) / lane.bytes()) << (8 * at)).sum();
            let bits = ir.literal(bits);
            let set = ir.vector(VectorOp::And, W32, everywhere, bits);
            ir.vector(VectorOp::Equal, W32, set, bits)
        })
    }
}
