//! Calls to functions and helpers.

use sysemu_core::Helper;
use sysemu_ir::{Address, Cond, Function, Op, Routine, Space, Value, Width};

use super::Emitter;
use super::operands::Operand;
use crate::x64::abi::{self, Scratch};
use crate::x64::assembler::{Alu, RAX, RDX};
use crate::x64::output::Section;
use crate::x64::places::Backing;
use crate::x64::plan::Task;
use crate::x64::routines::distance_to;

impl Emitter<'_> {
    pub(super) fn apply(&mut self, task: &Task, function: &'static Function, args: [Value; 4]) {
        let result = Value::of_op(task.index);
        if self.standard_function(result, function, args) {
            return;
        }
        for (index, arg) in args.into_iter().enumerate() {
            let slot = abi::scratch(Scratch::Arguments, index);
            if self.block.is_vector(arg) {
                self.store_operand(Width::W128, slot, self.operand(arg));
            } else {
                self.store_operand(Width::W64, slot, self.operand(arg));
                self.asm().store_imm(Width::W64, slot.plus(8), 0);
            }
        }
        self.spill_temporaries(task);
        let routine = self.around.routines.apply;
        self.asm().load_imm(RAX, distance_to(function));
        self.asm().call(routine);
        let to = self.define(result, None);
        self.asm().load(function.result.min(Width::W64), to, RAX);
        if function.result == Width::W128 {
            self.asm().insert_lane(Width::W64, to, to, RDX, 1);
        }
        if let Some(status) = self.second_result(result) {
            let to = self.define(status, None);
            self.asm().load(Width::W64, to, abi::scratch(Scratch::Arguments, 0));
        }
    }

    pub(super) fn call(&mut self, task: &Task, routine: &'static dyn Routine, args: [Value; 4]) {
        for (index, arg) in args.into_iter().enumerate() {
            self.store_operand(Width::W64, abi::scratch(Scratch::Arguments, index), self.operand(arg));
        }
        self.spill_all();
        let entry = self.around.routines.helper;
        self.asm().load_imm(RAX, distance_to(Helper::of(routine)));
        self.asm().call(entry);
        self.step_on(task, Cond::Equal);
        let to = self.define(Value::of_op(task.index), None);
        self.asm().copy(to, RDX);
    }

    /// The port at `address`, if a byte of it can be accessed in place. Any other access is left to the interpreter.
    pub(super) fn early_port(&self, task: &Task, address: Address) -> Option<i32> {
        let port = self.block.constant(address.base)?.wrapping_add_signed(address.offset.into());
        let ops = &self.block.ops[self.block.instruction_at(task.index).first_op.into()..=task.index];
        let writes = ops.iter().filter_map(|op| match op {
            Op::Load { space: Space::Port, .. } => Some(false),
            Op::Store { space: Space::Port, .. } => Some(true),
            _ => None,
        });
        // The engine remembers one read, and one write after it.
        let is_remembered = writes.is_sorted_by(|earlier, later| earlier < later);
        (is_remembered && !self.around.home.tracked && port < 1 << 23).then_some(port as i32)
    }

    pub(super) fn port(&mut self, task: &Task, port: i32, written: Option<Value>) {
        self.load_tick(task, RDX);
        let routine = match written {
            Some(value) => {
                self.extend_to(RAX, self.operand(value), Width::W8, false);
                self.asm().alu_imm(Alu::Or, Width::W32, RAX, port << 8);
                self.around.routines.write_port
            }
            None => {
                self.asm().load_imm(RAX, port as u64);
                self.around.routines.read_port
            }
        };
        self.spill_temporaries(task);
        self.asm().call(routine);
        let next = self.block.instructions.iter().find(|next| usize::from(next.first_op) > task.index);
        // A write that ends its instruction need not be abandoned.
        if let Some(&next) = next.filter(|next| written.is_some() && usize::from(next.first_op) == task.index + 1) {
            let leave_by_poll = self.around.routines.leave_by_poll;
            let disturbed = self.aside(Section::Warm, |warm| warm.leave_before(task, next, leave_by_poll));
            self.asm().jump(Some(Cond::Above), disturbed);
        }
        self.step_on(task, Cond::NotEqual);
        if written.is_none() {
            let to = self.define(Value::of_op(task.index), None);
            self.asm().copy(to, RDX);
        }
    }

    /// Empties the temporaries, keeping whatever is live or in the task's tail. It leaves `rax` and `rdx` alone.
    fn spill_temporaries(&mut self, task: &Task) {
        for &reg in &self.around.pinning.temporaries {
            let Some(value) = self.places.content(reg) else { continue };
            self.places.set_content(reg, None);
            if self.must_survive(task, value) && !self.places.has(value) {
                self.spill(value, Operand::Reg(reg));
            }
        }
    }

    fn must_survive(&self, task: &Task, value: Value) -> bool {
        self.is_live(value) || !task.tail.is_empty()
    }

    /// Moves every live value to a spill slot: a helper keeps no temporary, and may change any guest register.
    fn spill_all(&mut self) {
        let values: Vec<Value> = self.places.held().chain(self.places.backed.iter().map(|&(value, _)| value)).collect();
        for value in values {
            let is_spilled =
                self.places.backed.iter().any(|entry| matches!(*entry, (it, Backing::Spill(_)) if it == value));
            if self.is_live(value) && !is_spilled {
                self.spill(value, self.operand(value));
            }
        }
        self.places.empty_registers();
        self.places.backed.retain(|(_, backing)| matches!(backing, Backing::Spill(_)));
    }
}
