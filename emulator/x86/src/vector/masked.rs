//! Accesses to chosen lanes of memory. A lane that is not chosen never faults.

use iced_x86::Register;
use sysemu_core::{Access, Context, Helper, HelperTags, Tagged, Trap, VirtAddr};
use sysemu_ir::Width::{W8, W32, W64};
use sysemu_ir::{Value, Width};

use super::lanes;
use super::operands::{Halves, Operands};
use crate::fpu_registers::{ST, X87_TOP, YMM};
use crate::lifter::Intent;
use crate::registers as reg;

static MASKED_STORE: Helper = Helper { name: "maskmov", run: store_lanes, tags: HelperTags::Moves, uses_floats: false };

/// Numbers from here up name MMX registers to [`MASKED_STORE`].
const FIRST_MMX: u64 = 16;

/// Stores those lanes of register `number` whose bit is set in `chosen`: all of them, or none.
fn store_lanes(context: &mut Context<'_>, [address, number, lane_bytes, chosen]: [u64; 4]) -> Result<u64, Trap> {
    let registers = context.registers();
    let halves = match number.checked_sub(FIRST_MMX) {
        Some(physical) => [ST[physical.wrapping_sub(registers.get(X87_TOP)) as usize % 8]; 2],
        None => YMM[number as usize],
    };
    let (halves, lane) = (halves.map(|half| registers.get_tagged(half)), Width::from_bytes(lane_bytes as usize));
    let lane = lane.unwrap_or(W8);
    let offsets = (0..32 / lane_bytes).filter(|index| chosen >> index & 1 == 1).map(|index| index * lane_bytes);
    for offset in offsets.clone() {
        context.check(VirtAddr(address) + offset, lane.bytes(), Access::Write)?;
    }
    for offset in offsets {
        let Tagged { value, tags } = halves[offset as usize / 16];
        let [value, tags] = [value, tags].map(|bits| bits >> (offset % 16 * 8) & lane.wide_mask());
        context.store(VirtAddr(address) + offset, lane, Tagged { value, tags })?;
    }
    Ok(0)
}

impl Operands<'_, '_> {
    /// `maskmovq`, `maskmovdqu`.
    pub fn store_chosen_bytes(&mut self) {
        use iced_x86::OpKind::{MemorySegDI, MemorySegEDI};
        let width = match self.l.instruction.op0_kind() {
            MemorySegDI => Width::W16,
            MemorySegEDI => W32,
            _ => W64,
        };
        let offset = self.ir().get(reg::RDI);
        let offset = self.ir().zero_extend(width, offset);
        let address = self.l.linear(self.l.data_segment(), offset, self.lanes(W8), Intent::Write);
        let mask = self.read(2);
        self.store_chosen(W8, address, self.register(1), mask);
    }

    /// `vmaskmovps` and its kin.
    pub fn masked_move(&mut self, lane: Width) {
        let mask = self.read(1);
        if self.is_memory(0) {
            let address = self.l.address(Intent::Write);
            return self.store_chosen(lane, address, self.register(2), mask);
        }
        let (address, zero) = (self.l.address(Intent::Read), self.ir().literal(0));
        let count = self.operand_bytes(0) / lane.bytes();
        let chosen = self.signs(lane, mask);
        let result = self.load_chosen(lane, count, chosen, [zero; 2], |v, index| {
            v.ir().add_imm(W64, address, (index * lane.bytes()) as u64)
        });
        self.write(result);
    }

    fn store_chosen(&mut self, lane: Width, address: Value, source: Register, mask: Halves) {
        let number = source.number() as u64 + if source.is_mm() { FIRST_MMX } else { 0 };
        let [number, lane_bytes] = [number, lane.bytes() as u64].map(|constant| self.ir().constant(constant));
        let chosen = self.signs(lane, mask);
        self.ir().call(&MASKED_STORE, &[address, number, lane_bytes, chosen]);
    }

    /// The first `count` lanes, from memory where `signs` has a bit and from `otherwise` elsewhere.
    pub fn load_chosen(
        &mut self,
        lane: Width,
        count: usize,
        signs: Value,
        otherwise: Halves,
        address_of: impl Fn(&mut Self, usize) -> Value,
    ) -> Halves {
        // Lanes that are not chosen read the instruction's own page, which cannot fault. That keeps the loads in
        // the IR, where the policies for tainted addresses apply to them.
        let harmless = self.l.ir.constant(self.l.instruction.ip() & !7);
        let mut result = [self.ir().literal(0); 2];
        for index in 0..count {
            let (chosen, wanted) = (self.ir().and_imm(W32, signs, 1 << index), address_of(self, index));
            let address = self.ir().select(chosen, wanted, harmless);
            let (loaded, kept) = (self.l.load(lane, address), self.lane(lane, otherwise, index));
            let (value, half) = (self.ir().select(chosen, loaded, kept), index / lanes::count(lane));
            result[half] = self.ir().insert_lane(lane, (index % lanes::count(lane)) as u8, result[half], value);
        }
        result
    }

    pub fn lane(&mut self, lane: Width, vector: Halves, index: usize) -> Value {
        let count = lanes::count(lane);
        self.ir().extract_lane(lane, (index % count) as u8, vector[index / count])
    }
}
