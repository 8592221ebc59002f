//! Finds operands, allocates registers for results, and reads and writes guest registers.
//!
//! Operands are used where they are, or loaded into a scratch register. Only results take temporaries, and
//! [`define`](Emitter::define) never changes a register that holds an operand, so an operation finds its operands
//! first and then defines its result. The result may share a register with any of them.

use std::cmp::Reverse;

use sysemu_ir::{Reg, Value, Width};

use super::{Emitter, Progress};
use crate::x64::abi;
use crate::x64::assembler::{Alu, HostReg, Mem, RAX, Rm, XMM0, vex};
use crate::x64::output::Section;
use crate::x64::patterns::FlagsSource;
use crate::x64::places::Backing;
use crate::x64::plan::Task;

/// So many tasks are searched for the next use of a value.
const LOOKAHEAD: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operand {
    Reg(HostReg),
    /// Only this many bits are there, and the rest are zero.
    Mem(Mem, Width),
    Imm(u64),
    Literal(u128),
}

impl Operand {
    /// As an immediate of an instruction at `width`.
    pub fn as_imm(self, width: Width) -> Option<i32> {
        let Self::Imm(imm) = self else { return None };
        i32::try_from(width.signed(imm)).ok()
    }
}

fn scratch_like(vector: bool) -> HostReg {
    if vector { XMM0 } else { RAX }
}

impl Emitter<'_> {
    pub(super) fn operand(&self, value: Value) -> Operand {
        if let Some(imm) = self.block.constant(value) {
            Operand::Imm(imm)
        } else if let Some(reg) = self.places.holder(value) {
            Operand::Reg(reg)
        } else if let Some(bits) = self.block.literal(value) {
            Operand::Literal(bits)
        } else {
            let backing = self.places.backing(value).expect("a live value is somewhere");
            let (mem, width) = backing.locate(self.block.is_vector(value));
            Operand::Mem(mem, width)
        }
    }

    /// Whether all of a scalar lies in its low `width` bits.
    pub(super) fn fits(&self, value: Value, width: Width) -> bool {
        self.block.maybe_set(&self.maybe_set, value) & !width.mask() == 0
    }

    /// Copies the whole operand.
    pub(super) fn move_to(&mut self, to: HostReg, from: Operand) {
        match from {
            Operand::Reg(from) => self.asm().copy(to, from),
            Operand::Mem(mem, width) => self.asm().load(width, to, mem),
            Operand::Imm(imm) => self.asm().load_imm(to, imm),
            Operand::Literal(0) => self.asm().vex(vex(0x660f_00ef), to, to, to),
            Operand::Literal(bits) => {
                let literal = self.out.literal(bits);
                self.asm().load(Width::W128, to, Rm::Relative(literal));
            }
        }
    }

    /// Copies the low `width` bits of a scalar, extended to 64.
    pub(super) fn extend_to(&mut self, to: HostReg, from: Operand, width: Width, signed: bool) {
        match from {
            Operand::Imm(imm) => {
                self.asm().load_imm(to, if signed { width.signed(imm) as u64 } else { imm & width.mask() })
            }
            Operand::Mem(mem, stored) if stored < width => self.asm().load(stored, to, mem),
            _ if width == Width::W64 => self.move_to(to, from),
            _ => {
                let from = self.rm(from, width, to);
                if signed { self.asm().load_signed(width, to, from) } else { self.asm().load(width, to, from) }
            }
        }
    }

    /// The operand in a register, which is `scratch` if it was in none.
    pub(super) fn reg(&mut self, operand: Operand, scratch: HostReg) -> HostReg {
        if let Operand::Reg(reg) = operand {
            return reg;
        }
        self.move_to(scratch, operand);
        scratch
    }

    /// The operand in a form from which an instruction can read `width` bits.
    pub(super) fn rm(&mut self, operand: Operand, width: Width, scratch: HostReg) -> Rm {
        match operand {
            Operand::Mem(mem, stored) if stored >= width => Rm::Mem(mem),
            // The host clears a vector register for less than a load costs.
            Operand::Literal(bits) if bits != 0 || !scratch.is_vector() => Rm::Relative(self.out.literal(bits)),
            _ => Rm::Reg(self.reg(operand, scratch)),
        }
    }

    /// `to = to ∘ from`.
    pub(super) fn alu(&mut self, alu: Alu, width: Width, to: HostReg, from: Operand, scratch: HostReg) {
        if let Some(imm) = from.as_imm(width) {
            return self.asm().alu_imm(alu, width, to, imm);
        }
        let from = self.rm(from, width, scratch);
        self.asm().alu(alu, width, to, from);
    }

    /// Stores the low `width` bits of an operand, through `rax` or `xmm0` if need be.
    pub(super) fn store_operand(&mut self, width: Width, to: Mem, from: Operand) {
        let from = match from {
            Operand::Literal(bits) if width < Width::W128 => Operand::Imm(bits as u64),
            Operand::Mem(mem, stored) => Operand::Mem(mem, stored.min(width)),
            _ => from,
        };
        if let Some(imm) = from.as_imm(width) {
            return self.asm().store_imm(width, to, imm);
        }
        let from = self.reg(from, scratch_like(width == Width::W128));
        self.asm().store(width, to, from);
    }

    /// Chooses the register for a result. `near` is an operand whose register would save a move.
    pub(super) fn define(&mut self, result: Value, near: Option<Operand>) -> HostReg {
        let reg =
            self.plan.targets[result.slot()].unwrap_or_else(|| self.temporary(self.block.is_vector(result), near));
        self.vacate(reg);
        self.places.set_content(reg, Some(result));
        reg
    }

    /// The temporary that is cheapest to take.
    fn temporary(&self, vector: bool, near: Option<Operand>) -> HostReg {
        let all = self.around.pinning.temporaries_for(vector);
        let is_spent = |reg: &HostReg| self.places.content(*reg).is_some_and(|value| !self.is_live(value));
        let near = all.iter().find(|&&reg| near == Some(Operand::Reg(reg))).filter(|reg| is_spent(reg));
        let free = near.copied().or_else(|| self.free_temporary(vector));
        let price = |&&reg: &&HostReg| {
            let value = self.places.content(reg).filter(|&value| self.is_live(value))?;
            let has_copy = self.places.backing(value).is_some() || self.places.holder(value) != Some(reg);
            Some((!has_copy, Reverse(self.next_use(value))))
        };
        free.or_else(|| all.iter().min_by_key(price).copied()).expect("each kind has temporaries")
    }

    /// Where the main path next needs a live `value`. Further ahead, its last use must do.
    fn next_use(&self, value: Value) -> usize {
        let last = self.plan.last_use[value.slot()];
        let Progress::Main(place) = self.progress else { return last };
        (place + 1..last).take(LOOKAHEAD).find(|&it| self.plan.main[it].inputs.contains(&value)).unwrap_or(last)
    }

    /// Saves what `reg` holds, if it is live and has no other copy. The register itself is not changed.
    fn vacate(&mut self, reg: HostReg) {
        let Some(value) = self.places.content(reg) else { return };
        self.places.set_content(reg, None);
        if self.is_live(value) && !self.places.has(value) {
            self.rescue(value, Operand::Reg(reg));
        }
    }

    pub(super) fn free_temporary(&self, vector: bool) -> Option<HostReg> {
        self.around.pinning.temporaries_for(vector).iter().copied().find(|&reg| self.places.content(reg).is_none())
    }

    /// Moves a value whose only copy is about to be overwritten to a free temporary, or else to a spill slot.
    fn rescue(&mut self, value: Value, from: Operand) {
        let is_free = |&reg: &HostReg| self.places.content(reg).is_none() && from != Operand::Reg(reg);
        let free = self.around.pinning.temporaries_for(self.block.is_vector(value)).iter().copied().find(is_free);
        match free {
            Some(free) => {
                self.move_to(free, from);
                self.places.set_content(free, Some(value));
            }
            None => {
                self.spills += usize::from(self.section == Section::Main && !self.block.is_vector(value));
                self.spill(value, from);
            }
        }
    }

    pub(super) fn spill(&mut self, value: Value, from: Operand) {
        let (slot, width) = self.places.reserve_spill(value).locate(self.block.is_vector(value));
        self.store_operand(width, slot, from);
    }

    pub(super) fn get(&mut self, result: Value, reg: Reg) {
        match self.around.pinning.host(reg) {
            Some(host) => {
                self.vacate(host);
                self.places.set_content(host, Some(result));
            }
            None => self.places.backed.push((result, Backing::Register(reg))),
        }
    }

    pub(super) fn put(&mut self, task: &Task, reg: Reg, value: Value) {
        if let Some(host) = self.around.pinning.host(reg) {
            if self.places.content(host) != Some(value) {
                let from = self.operand(value);
                self.vacate(host);
                self.move_to(host, from);
                self.places
                    .set_content(host, value.op_index().filter(|_| self.block.literal(value).is_none()).map(|_| value));
            }
        } else if task.flags == FlagsSource::Packed {
            let from = self.operand(value);
            self.vacate_guest_register(reg);
            self.store_operand(reg.width, abi::register(reg), from);
            if matches!(from, Operand::Reg(_)) && self.places.backing(value).is_none() {
                self.places.backed.push((value, Backing::Register(reg)));
            }
        } else {
            self.set_host_flags(task, value);
            self.vacate_guest_register(reg);
            self.capture_host_flags();
            if reg.width > Width::W16 {
                self.asm().load(Width::W16, RAX, RAX);
            }
            self.asm().store(reg.width, abi::register(reg), RAX);
        }
    }

    /// Saves what a guest register in the frame holds, if it is live and has no other copy.
    fn vacate_guest_register(&mut self, reg: Reg) {
        let Some(at) = self.places.backed.iter().position(|&(_, backing)| backing == Backing::Register(reg)) else {
            return;
        };
        let (value, _) = self.places.backed.swap_remove(at);
        if self.is_live(value) && !self.places.has(value) {
            self.rescue(value, Operand::Mem(abi::register(reg), reg.width));
        }
    }
}
