//! The ways into and out of a block, and the counter that they keep.

use std::mem::offset_of;

use sysemu_core::{CodePage, TlbEntry, VirtAddr};
use sysemu_ir::{Cond, Cost, Ending, Instruction, Value, Width};

use super::Emitter;
use super::operands::Operand;
use crate::x64::abi::{self, COUNTER, Reason, Scratch};
use crate::x64::assembler::{Alu, Assembler, HostReg, Mem, Position, RAX, RCX, RDX, RSI, Rm, Rotation};
use crate::x64::output::{Entries, Family, Guard, Section, Site};
use crate::x64::plan::Task;
use crate::x64::routines::load_candidate;
use Width::{W16, W64};

/// No code page has this id, so a site that compares with it is not linked.
const NO_PAGE: u32 = u32::MAX;

impl Emitter<'_> {
    pub(super) fn entries(&mut self) -> Entries {
        let (pc, routines, home) = (self.block.instructions[0].address, self.around.routines, self.around.home);
        let mut refused = Position::default();
        let out_of_ticks = self.aside(Section::Cold, |cold| {
            cold.settle(Cost::default());
            refused = cold.asm().here();
            // The block that fell back to this one would do so again.
            cold.leave(pc, if home.variant == home.successors { Reason::Jump } else { Reason::Step });
        });
        let computed = self.asm().here();
        self.alu(Alu::Cmp, W64, RAX, Operand::Imm(pc), RDX);
        self.asm().jump(Some(Cond::NotEqual), routines.next_candidate);
        self.check_page(home.page, routines.next_candidate);
        let direct = self.asm().here();
        if let Some(page) = home.next_page {
            self.check_page(page, refused);
        }
        self.alu(Alu::Sub, W64, COUNTER, Operand::Imm(self.around.counter.charge(self.prepaid) as u64), RAX);
        self.asm().jump(Some(Cond::Less), out_of_ticks);
        for &(reg, host) in &self.around.pinning.unpinned {
            self.asm().store(reg.width, abi::register(reg), host);
        }
        Entries { computed, direct }
    }

    /// Returns the position of the id in the code.
    fn check_page(&mut self, page: CodePage, otherwise: Position) -> Position {
        let field = abi::tlb_for(self.around.home.mode.privilege, offset_of!(TlbEntry, code), page.address);
        let asm = self.asm();
        asm.compare_imm32(field, page.id);
        let id = Position(asm.here().0 - 4);
        asm.jump(Some(Cond::NotEqual), otherwise);
        id
    }

    pub(super) fn now(&mut self, task: &Task, result: Value) {
        let to = self.define(result, None);
        self.load_tick(task, to);
    }

    /// Puts the tick at which the task's instruction begins in `to`, through `rax`.
    pub(super) fn load_tick(&mut self, task: &Task, to: HostReg) {
        let ahead = self.prepaid.ticks - self.block.instruction_at(task.index).before.ticks;
        let shift = self.around.counter.tick_shift;
        let asm = self.asm();
        asm.copy(RAX, COUNTER);
        asm.shift_imm(Rotation::Shr, W64, RAX, shift);
        asm.load(W64, to, abi::scratch(Scratch::LastTick, 0));
        asm.alu(Alu::Sub, W64, to, RAX);
        asm.alu_imm(Alu::Sub, W64, to, ahead.into());
    }

    pub(super) fn step_if(&mut self, task: &Task) {
        let cond = self.condition(task);
        self.step_on(task, cond);
    }

    /// Steps if the host's flags meet `cond`.
    pub(super) fn step_on(&mut self, task: &Task, cond: Cond) {
        let stub = self.aside(Section::Cold, |cold| cold.step(task));
        self.asm().jump(Some(cond), stub);
    }

    /// Abandons the task's instruction, for the engine to run alone.
    pub(super) fn step(&mut self, task: &Task) {
        self.leave_before(task, self.block.instruction_at(task.index), self.around.routines.abandon);
    }

    /// Leaves through `routine`, at the start of `instruction`. No register may change between there and the task.
    pub(super) fn leave_before(&mut self, task: &Task, instruction: Instruction, routine: Position) {
        self.tail(task, Value::ZERO);
        self.settle(instruction.before);
        self.asm().load_imm(RAX, instruction.address);
        self.asm().jump(None, routine);
    }

    pub(super) fn fall_back_if(&mut self, task: &Task) {
        let cond = self.condition(task);
        let stub = self.aside(Section::Cold, |cold| cold.fall_back(task));
        self.asm().jump(Some(cond), stub);
    }

    /// Goes on at the task's instruction, in a block that assumes nothing about that and shares none of its lookups.
    pub(super) fn fall_back(&mut self, task: &Task) {
        let (instruction, home) = (self.block.instruction_at(task.index), self.around.home);
        self.tail(task, Value::ZERO);
        self.settle(instruction.before);
        let (site, target) = (self.next_site(), instruction.address);
        let asm = self.asm();
        let displacement = asm.jump(None, asm.here());
        asm.land(displacement);
        self.leave(target, Reason::Unlinked(site));
        let family = Family::of(home, home.fallback.expect("only such a block speculates"));
        self.out.sites.push(Site {
            target,
            family,
            displacement,
            guard: Guard::SamePage(home.page.id),
            is_fallback: true,
        });
    }

    pub(super) fn exit_if(&mut self, task: &Task, condition: Value, target: Value, exit: u16) {
        let exit = self.block.exits[usize::from(exit)];
        let is_last = self.block.instructions.last().is_some_and(|last| usize::from(last.first_op) <= task.index);
        let ending = if is_last { self.block.ending } else { Ending::Jump };
        let go = |emitter: &mut Self| {
            let target = emitter.tail(task, target);
            emitter.settle(exit.cost);
            if exit.poll {
                emitter.move_to(RAX, target);
                let routine = emitter.around.routines.leave_by_poll;
                emitter.asm().jump(None, routine);
            } else {
                emitter.transfer(target, ending);
            }
        };
        if condition == Value::ONE {
            return go(self);
        }
        let cond = self.condition(task);
        let is_bare =
            task.tail.is_empty() && self.around.pinning.unpinned.is_empty() && exit.cost == self.prepaid && !exit.poll;
        match self.block.constant(target).filter(|&target| is_bare && self.is_in_page(target)) {
            Some(target) => self.link(target, |asm, to| asm.jump(Some(cond), to)),
            None => {
                let stub = self.aside(Section::Warm, go);
                self.asm().jump(Some(cond), stub);
            }
        }
    }

    /// A guest's call and return are the host's too. Where a return lands, it is checked to be the one that was meant.
    fn transfer(&mut self, target: Operand, ending: Ending) {
        match (target, ending) {
            (_, Ending::Return) => {
                self.move_to(RAX, target);
                self.asm().ret();
            }
            (Operand::Imm(target), Ending::Jump) => self.link(target, |asm, to| asm.jump(None, to)),
            (Operand::Imm(target), Ending::Call(_)) => self.link(target, Assembler::call),
            (_, Ending::Jump) => self.find_computed(target).jump_register(RDX),
            (_, Ending::Call(_)) => self.find_computed(target).call_register(RDX),
        }
        if let Ending::Call(after) = ending {
            let unforeseen = self.around.routines.unforeseen;
            self.alu(Alu::Cmp, W64, RAX, Operand::Imm(after), RDX);
            if self.is_in_page(after) {
                self.link(after, |asm, to| asm.jump(Some(Cond::Equal), to));
                self.asm().jump(None, unforeseen);
            } else {
                self.asm().jump(Some(Cond::NotEqual), unforeseen);
                self.link(after, |asm, to| asm.jump(None, to));
            }
        }
    }

    fn is_in_page(&self, target: u64) -> bool {
        VirtAddr(target).page_start() == self.around.home.page.address
    }

    fn next_site(&self) -> u32 {
        (self.out.earlier_sites + self.out.sites.len()) as u32
    }

    /// Emits a `jump` that is patched to lead to the target's block, once there is one.
    fn link(&mut self, target: u64, jump: impl FnOnce(&mut Assembler, Position) -> Position) {
        let (home, site) = (self.around.home, self.next_site());
        let unlinked = self.aside(Section::Cold, |cold| cold.leave(target, Reason::Unlinked(site)));
        let guard = if self.is_in_page(target) {
            Guard::SamePage(home.page.id)
        } else {
            Guard::Id(self.check_page(CodePage { address: VirtAddr(target), id: NO_PAGE }, unlinked))
        };
        let (displacement, family) = (jump(self.asm(), unlinked), Family::of(home, home.successors));
        self.out.sites.push(Site { target, family, displacement, guard, is_fallback: false });
    }

    /// Puts in `rdx` the first of the two blocks that the table offers. That block checks that it was meant.
    fn find_computed(&mut self, target: Operand) -> &mut Assembler {
        self.move_to(RAX, target);
        let (origin, table) = (self.around.routines.exits.leave_by_jump, self.around.jump_table);
        let asm = self.asm();
        asm.load(W16, RCX, RAX);
        // Entries count from the routine that leaves, so that an empty one leads there.
        asm.lea(W64, RSI, Rm::Relative(origin));
        asm.load(W64, RCX, Mem::at(RSI, table.0.wrapping_sub(origin.0) as i32).indexed(RCX, 3));
        load_candidate(asm);
        asm
    }

    /// Corrects the counter from what the entry took to `cost`.
    fn settle(&mut self, cost: Cost) {
        let refund = self.around.counter.charge(self.prepaid) - self.around.counter.charge(cost);
        if refund != 0 {
            self.alu(Alu::Add, W64, COUNTER, Operand::Imm(refund as u64), RAX);
        }
    }

    fn leave(&mut self, pc: u64, reason: Reason) {
        self.asm().load_imm(RAX, pc);
        let routine = self.around.routines.leave;
        self.asm().load_imm(RDX, reason.encode());
        self.asm().jump(None, routine);
    }
}
