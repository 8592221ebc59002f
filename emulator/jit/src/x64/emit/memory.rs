//! Loads and stores. Anything but ordinary memory is left to the interpreter.

use std::mem::offset_of;
use std::ops::Range;

use sysemu_core::{PAGE_BYTES, TLB_ENTRIES, TlbEntry, VirtAddr};
use sysemu_ir::{Address, Cond, Value, Width};

use super::Emitter;
use super::operands::Operand;
use crate::x64::abi::{self, MISS_SHARED, MISS_WRITE, Reason};
use crate::x64::assembler::{Alu, HostReg, Mem, Position, RAX, RDX};
use crate::x64::output::Section;
use crate::x64::plan::Task;
use crate::x64::sharing::Lookup;
use Width::{W32, W64};

const ENTRY_SHIFT: u32 = size_of::<TlbEntry>().ilog2();

impl Emitter<'_> {
    pub(super) fn load(&mut self, task: &Task, width: Width, address: Address) {
        let result = Value::of_op(task.index);
        let source = self.translate(task, address);
        if let Some(tags) = self.second_result(result) {
            let (to, source) = (self.define(tags, None), self.tags_of(source));
            self.asm().load(width, to, source);
        }
        let to = self.define(result, None);
        self.asm().load(width, to, source);
    }

    pub(super) fn store(&mut self, task: &Task, width: Width, address: Address, value: Value, tags: Option<Value>) {
        let target = self.translate(task, address);
        self.store_operand(width, target, self.operand(value));
        if self.around.home.tracked {
            let tags = match tags.map_or(Operand::Literal(0), |tags| self.operand(tags)) {
                Operand::Literal(0) => Operand::Literal(0),
                tags => Operand::Reg(self.reg(tags, HostReg::xmm(0))),
            };
            let target = self.tags_of(target);
            self.store_operand(width, target, tags);
        }
    }

    /// Returns the host address of an access. It does not involve `rax`.
    fn translate(&mut self, task: &Task, Address { base, offset }: Address) -> Mem {
        let addend = match self.plan.lookups[task.index] {
            Lookup::Own { ref span, write, result, speculative } => {
                self.look_up(task, Address { base, offset }, span, write, speculative);
                result.into_iter().for_each(|result| self.keep(result, RDX));
                RDX
            }
            Lookup::Shared(addend) => self.reg(self.operand(addend), RDX),
            // A port that cannot be accessed in place. What follows is never reached.
            Lookup::None => {
                self.step_if(task, Value::ONE);
                RDX
            }
        };
        let base = self.operand(base);
        // Leaves room for the distance to the tags.
        let near = |offset: i64| i32::try_from(offset).ok().filter(|offset| offset.unsigned_abs() < 1 << 29);
        match (base, near(offset.into())) {
            (Operand::Reg(base), Some(offset)) => return Mem::at(base, offset).indexed(addend, 0),
            (Operand::Imm(base), _) if let Some(offset) = near((base as i64).wrapping_add(offset.into())) => {
                return Mem::at(addend, offset);
            }
            _ => {}
        }
        let base = self.reg(base, RAX);
        self.asm().lea(W64, RDX, Mem::at(base, offset).indexed(addend, 0));
        Mem::at(RDX, 0)
    }

    /// Puts the addend for `span` in `rdx`.
    fn look_up(&mut self, task: &Task, address: Address, span: &Range<i64>, write: bool, speculative: bool) {
        let privilege = self.around.home.mode.privilege;
        let page_field = if write { offset_of!(TlbEntry, write_page) } else { offset_of!(TlbEntry, read_page) };
        let (base, len) = (self.operand(address.base), (span.end - span.start) as usize);
        let offset = i64::from(address.offset) + span.start;
        let miss = self.out.sections[Section::Cold as usize].here();
        match base {
            Operand::Imm(base) if VirtAddr(base.wrapping_add_signed(offset)).left_in_page() >= len => {
                let page = VirtAddr(base.wrapping_add_signed(offset)).page_start();
                let field = abi::tlb_for(privilege, page_field, page);
                match Operand::Imm(page.0).as_imm(W64) {
                    Some(page) => self.asm().alu_imm(Alu::Cmp, W64, field, page),
                    None => {
                        self.asm().load_imm(RAX, page.0);
                        self.asm().alu(Alu::Cmp, W64, RAX, field);
                    }
                }
                self.asm().jump(Some(Cond::NotEqual), miss);
                self.asm().load(W64, RDX, abi::tlb_for(privilege, offset_of!(TlbEntry, addend), page));
            }
            _ => {
                self.guest_address(base, offset);
                let asm = self.asm();
                asm.rotate_into(W32, RDX, RAX, PAGE_BYTES.ilog2() - ENTRY_SHIFT);
                asm.alu_imm(Alu::And, W32, RDX, (TLB_ENTRIES as i32 - 1) << ENTRY_SHIFT);
                asm.alu(Alu::Sub, W64, RAX, abi::tlb(privilege, page_field).indexed(RDX, 0));
                asm.alu_imm(Alu::Cmp, W64, RAX, (PAGE_BYTES - len) as i32);
                asm.jump(Some(Cond::Above), miss);
                asm.load(W64, RDX, abi::tlb(privilege, offset_of!(TlbEntry, addend)).indexed(RDX, 0));
            }
        }
        let request = len as u64 | if write { MISS_WRITE } else { 0 } | if speculative { MISS_SHARED } else { 0 };
        let hit = self.asm().here();
        self.aside(Section::Cold, |cold| cold.on_miss(task, base, offset, request, hit));
    }

    fn on_miss(&mut self, task: &Task, base: Operand, offset: i64, request: u64, hit: Position) {
        self.guest_address(base, offset);
        let (routine, block) = (self.around.routines.miss, self.around.index);
        let asm = self.asm();
        asm.load_imm(RDX, request);
        asm.call(routine);
        asm.jump(Some(Cond::NotEqual), hit);
        self.step(task, if request & MISS_SHARED == 0 { Reason::Step } else { Reason::SharedStep(block) });
    }

    /// Puts `base + offset` in `rax`.
    pub(super) fn guest_address(&mut self, base: Operand, offset: i64) {
        match (base, i32::try_from(offset)) {
            (Operand::Imm(base), _) => self.asm().load_imm(RAX, base.wrapping_add_signed(offset)),
            (_, Ok(0)) => self.move_to(RAX, base),
            (_, Ok(offset)) => {
                let base = self.reg(base, RAX);
                self.asm().lea(W64, RAX, Mem::at(base, offset));
            }
            (_, Err(_)) => {
                self.asm().load_imm(RAX, offset as u64);
                self.alu(Alu::Add, W64, RAX, base, RDX);
            }
        }
    }

    /// The host address of the tags of the bytes at `bytes`. It may involve `rax`.
    fn tags_of(&mut self, bytes: Mem) -> Mem {
        let distance = self.around.home.tag_distance;
        if distance < 3 << 29 {
            return bytes.plus(distance as i32);
        }
        self.asm().load_imm(RAX, distance as u64);
        self.asm().alu(Alu::Add, W64, RAX, bytes.base);
        Mem { base: RAX, ..bytes }
    }
}
