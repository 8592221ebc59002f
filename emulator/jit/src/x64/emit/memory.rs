//! Loads and stores. Anything but ordinary memory is left to the interpreter.

use std::mem::offset_of;

use smallvec::SmallVec;
use sysemu_core::{LOG_ENTRIES, PAGE_BYTES, TlbEntry, VirtAddr};
use sysemu_ir::{Address, Cond, Op, Space, Value, Width};

use super::operands::Operand;
use super::{Emitter, Progress};
use crate::x64::abi::{self, MISS_LATER_WRITE, MISS_SHARED, MISS_WRITE, Near, STACK_SPANS};
use crate::x64::assembler::{Alu, HostReg, Mem, Position, RAX, RDX, Rotation};
use crate::x64::misses::load_tlb_index;
use crate::x64::output::Section;
use crate::x64::places::Backing;
use crate::x64::plan::Task;
use crate::x64::sharing::{Lookup, OwnLookup};
use Width::W64;

/// Offsets stay below this, which leaves room for the distance to the tags.
pub const REACH: u64 = 1 << 29;
/// Tags that are nearer than this are reached by an offset.
pub const NEAR_TAGS: usize = 3 << 29;

impl Emitter<'_> {
    pub(super) fn load(&mut self, task: &Task, width: Width, space: Space, address: Address) {
        let result = Value::of_op(task.index);
        let source = self.translate(task, address);
        if space == Space::UntaggedMemory {
            self.step_if_tagged(task, width, source);
        }
        if let Some(tags) = self.second_result(result) {
            if width <= W64 && self.is_only_tested_next(tags) {
                let source = self.tags_of(source);
                self.asm().alu_imm(Alu::Cmp, width, source, 0);
                self.compared_tags = Some(tags);
            } else {
                let (to, source) = (self.define(tags, None), self.tags_of(source));
                self.asm().load(width, to, source);
            }
        }
        if self.is_live(result) {
            let to = self.define(result, None);
            self.asm().load(width, to, source);
        }
    }

    /// Whether nothing needs `tags` but the next task, which falls back if there are any.
    fn is_only_tested_next(&self, tags: Value) -> bool {
        let Progress::Main(place) = self.progress else { return false };
        let next = &self.plan.main[place + 1];
        matches!(self.block.ops[next.index], Op::FallBackIf(it) if self.block.definition(it) == Some(Op::AnyBit(tags)))
            && self.plan.last_use[tags.slot()] == place + 1
            && self.plan.tails[next.tail.clone()].iter().all(|task| !task.inputs.contains(&tags))
    }

    /// Looks at the bytes of the task's load, and at those of the loads that it checks for.
    fn step_if_tagged(&mut self, task: &Task, width: Width, source: Mem) {
        let (tags, count) =
            (self.tags_of(source), self.early_checks.iter().take_while(|it| it.by == task.index).count());
        let later = self.early_checks.split_off(..count).unwrap_or_default();
        if later.is_empty() {
            self.asm().alu_imm(Alu::Cmp, width, tags, 0);
        } else {
            let mut all: SmallVec<[_; 8]> =
                later.iter().map(|it| (it.width, it.distance)).chain([(width, 0)]).collect();
            // The last sets the flags.
            all.sort_unstable();
            self.asm().load(all[0].0, RAX, tags.plus(all[0].1));
            all[1..].iter().for_each(|&(width, distance)| self.asm().alu(Alu::Or, width, RAX, tags.plus(distance)));
        }
        self.step_on(task, Cond::NotEqual);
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

    pub(super) fn log(&mut self, index: Value, words: [Value; 4]) {
        self.move_to(RDX, self.operand(index));
        self.asm().alu_imm(Alu::And, Width::W32, RDX, LOG_ENTRIES as i32 - 1);
        self.asm().shift_imm(Rotation::Shl, Width::W32, RDX, size_of::<[u64; 4]>().ilog2());
        for (offset, word) in (0..).step_by(8).zip(words) {
            self.store_operand(W64, abi::log().plus(offset).indexed(RDX, 0), self.operand(word));
        }
    }

    /// Returns the host address of an access. It does not involve `rax`.
    pub(super) fn translate(&mut self, task: &Task, Address { base, offset }: Address) -> Mem {
        let addend = match &self.plan.lookups[task.index] {
            Lookup::Own(own) => {
                let free = own.result.filter(|_| !own.is_stack).and_then(|_| self.free_temporary(false));
                let to = free.unwrap_or(RDX);
                self.look_up(task, Address { base, offset }, own, to);
                match own.result {
                    Some(result) if own.is_stack => self.places.backed.push((result, Backing::StackAddend)),
                    Some(result) if free.is_some() => self.places.set_content(to, Some(result)),
                    Some(result) => self.spill(result, Operand::Reg(RDX)),
                    None => {}
                }
                self.hold_addend(own.result.filter(|_| free.is_none()));
                to
            }
            &Lookup::Shared(addend) => match self.operand(addend) {
                Operand::Reg(reg) => reg,
                _ if self.last_addend == Some(addend) && !self.asm().may_have_changed(RDX) => RDX,
                operand => {
                    self.move_to(RDX, operand);
                    self.hold_addend(Some(addend))
                }
            },
            // A port that cannot be accessed in place. What follows is never reached.
            Lookup::None => {
                let stub = self.aside(Section::Cold, |cold| cold.step(task));
                self.asm().jump(None, stub);
                RDX
            }
        };
        let base = match self.operand(base) {
            Operand::Imm(base) => {
                let address = base.wrapping_add_signed(offset.into());
                return Mem::at(addend, (address - anchor(address)) as i32);
            }
            Operand::Reg(base) if u64::from(offset.unsigned_abs()) < REACH => {
                return Mem::at(base, offset).indexed(addend, 0);
            }
            Operand::Mem(base, W64) if u64::from(offset.unsigned_abs()) < REACH => {
                if addend == RDX {
                    self.asm().alu(Alu::Add, W64, RDX, base);
                    return Mem::at(RDX, offset);
                }
                self.asm().load(W64, RDX, base);
                return Mem::at(RDX, offset).indexed(addend, 0);
            }
            base => self.reg(base, RAX),
        };
        self.asm().lea(W64, RDX, Mem::at(base, offset).indexed(addend, 0));
        Mem::at(RDX, 0)
    }

    fn hold_addend(&mut self, addend: Option<Value>) -> HostReg {
        self.last_addend = addend;
        self.asm().watch(RDX);
        RDX
    }

    /// Puts the addend in `to`. That for a constant address includes its [`anchor`].
    fn look_up(&mut self, task: &Task, address: Address, own: &OwnLookup, to: HostReg) {
        let privilege = self.around.home.mode.privilege;
        let page_field = if own.write { offset_of!(TlbEntry, write_page) } else { offset_of!(TlbEntry, read_page) };
        let (base, len) = (self.operand(address.base), (own.span.end - own.span.start) as usize);
        let offset = i64::from(address.offset) + own.span.start;
        let miss = self.out.sections[Section::Cold as usize].here();
        let anchor = if let Operand::Imm(base) = base { anchor(base.wrapping_add_signed(offset)) } else { 0 };
        match base {
            Operand::Imm(base) if VirtAddr(base.wrapping_add_signed(offset)).left_in_page() >= len => {
                let page = VirtAddr(base.wrapping_add_signed(offset)).page_start();
                let [field, addend] =
                    [page_field, offset_of!(TlbEntry, addend)].map(|it| abi::tlb_for(privilege, it, page));
                let asm = self.asm();
                if anchor == 0 {
                    asm.alu_imm(Alu::Cmp, W64, field, page.0 as i32);
                    asm.jump(Some(Cond::NotEqual), miss);
                    asm.load(W64, to, addend);
                } else {
                    asm.load_imm(to, anchor);
                    asm.alu(Alu::Cmp, W64, to, field);
                    asm.jump(Some(Cond::NotEqual), miss);
                    asm.alu(Alu::Add, W64, to, addend);
                }
            }
            // It straddles two pages.
            Operand::Imm(_) => _ = self.asm().jump(None, miss),
            _ if own.is_stack => {
                self.check_stack_page(base, offset, len, miss);
                self.asm().load(W64, to, abi::near(Near::StackAddend, 0));
            }
            // Nothing here waits for the address, but for the jump that is predicted.
            _ if let Some(page) = self.around.data_page.filter(|_| self.fits(address.base, Width::W16)) => {
                let [field, addend] =
                    [page_field, offset_of!(TlbEntry, addend)].map(|it| abi::tlb_for(privilege, it, page));
                self.guest_address(base, offset.wrapping_sub_unsigned(page.0));
                let asm = self.asm();
                asm.alu_imm(Alu::Cmp, W64, RAX, (PAGE_BYTES - len) as i32);
                asm.jump(Some(Cond::Above), miss);
                asm.alu_imm(Alu::Cmp, W64, field, page.0 as i32);
                asm.jump(Some(Cond::NotEqual), miss);
                asm.load(W64, to, addend);
            }
            _ => {
                self.guest_address(base, offset);
                let asm = self.asm();
                load_tlb_index(asm, RDX, RAX);
                asm.alu(Alu::Sub, W64, RAX, abi::tlb_entry(privilege, page_field, RDX));
                asm.alu_imm(Alu::Cmp, W64, RAX, (PAGE_BYTES - len) as i32);
                asm.jump(Some(Cond::Above), miss);
                asm.load(W64, to, abi::tlb_entry(privilege, offset_of!(TlbEntry, addend), RDX));
            }
        }
        let hit = self.asm().here();
        self.aside(Section::Cold, |cold| {
            cold.guest_address(base, offset);
            cold.resolve(own, anchor, to);
            cold.asm().jump(Some(Cond::NotEqual), hit);
            if own.is_speculative { cold.fall_back(task) } else { cold.step(task) }
        });
    }

    /// Jumps to `otherwise` unless `len` bytes from `base + offset` are in the stack's page.
    pub(super) fn check_stack_page(&mut self, base: Operand, offset: i64, len: usize, otherwise: Position) {
        self.guest_address(base, offset);
        let asm = self.asm();
        asm.alu(Alu::Sub, W64, RAX, abi::near(Near::StackPage, 0));
        asm.alu(Alu::Cmp, W64, RAX, abi::near(Near::StackLimits, STACK_SPANS.partition_point(|&it| it < len)));
        asm.jump(Some(Cond::AboveOrEqual), otherwise);
    }

    /// Makes the lookup for the address in `rax` after a miss. The zero flag says that it was refused.
    fn resolve(&mut self, own: &OwnLookup, anchor: u64, to: HostReg) {
        let bits = [(own.write, MISS_WRITE), (own.is_speculative, MISS_SHARED), (own.writes_later, MISS_LATER_WRITE)];
        let request: u64 = bits.into_iter().filter_map(|(is_set, bit)| is_set.then_some(bit)).sum();
        let misses = self.around.routines.misses[self.around.home.mode.privilege as usize];
        let routine = if own.is_stack { misses.stack } else { misses.usual };
        let asm = self.asm();
        asm.load_imm(RDX, request | (own.span.end - own.span.start) as u64);
        asm.call(routine);
        if anchor == 0 {
            asm.copy(to, RDX);
        } else {
            asm.load_imm(RAX, anchor);
            asm.lea(W64, to, Mem::at(RDX, 0).indexed(RAX, 0));
        }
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
    pub(super) fn tags_of(&mut self, bytes: Mem) -> Mem {
        let distance = self.around.home.tag_distance;
        if distance < NEAR_TAGS {
            return bytes.plus(distance as i32);
        }
        self.asm().load_imm(RAX, distance as u64);
        self.asm().alu(Alu::Add, W64, RAX, bytes.base);
        Mem { base: RAX, ..bytes }
    }
}

/// What a constant address is counted from, so that the rest fits an offset.
fn anchor(address: u64) -> u64 {
    let page = VirtAddr(address).page_start().0;
    if (page as i64).unsigned_abs() < REACH { 0 } else { page }
}
