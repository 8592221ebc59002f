//! The operations on the tags of memory that only a pass makes.

use sysemu_ir::{Address, Cond, KEY_DIGITS, Value, Width};

use super::Emitter;
use super::flags::TEST_BITS;
use super::memory::{NEAR_TAGS, REACH};
use super::operands::Operand;
use crate::x64::abi::{self, Near, STACK_SPANS};
use crate::x64::assembler::{Alu, HostReg, Mem, RAX, RDX, Rm, UNUSED, XMM0, XMM1, vex, vex_long};
use crate::x64::output::Section;
use crate::x64::plan::Task;
use crate::x64::sharing::{is_stack_pointer, root_of};

/// The bytes of one store.
const STEP: usize = 32;

impl Emitter<'_> {
    /// Fills a new stack frame in place, and anything else through [the routine](crate::x64::fill).
    pub(super) fn fill_tags(&mut self, address: Address, len: Value, tag: u8) {
        let (base, distance) = (self.operand(address.base), self.around.home.tag_distance);
        let tags = u128::from_le_bytes([tag; 16]);
        let call = |emitter: &mut Self| {
            emitter.guest_address(base, address.offset.into());
            emitter.move_to(RDX, emitter.operand(len));
            emitter.move_to(XMM0, Operand::Literal(tags));
            let routine = emitter.around.routines.fill_tags[emitter.around.home.mode.privilege as usize];
            emitter.asm().call(routine);
        };
        let is_frame = is_stack_pointer(self.block, root_of(self.block, address).0, self.around.stack_pointer);
        let is_in_reach = distance < NEAR_TAGS && u64::from(address.offset.unsigned_abs()) < REACH;
        let lengths = STEP..=STACK_SPANS[STACK_SPANS.len() - 1];
        let len = self.block.constant(len).map(|it| it as usize).filter(|it| lengths.contains(it));
        let (Some(len), Operand::Reg(top), true) = (len, base, is_frame && is_in_reach) else { return call(self) };

        let elsewhere = self.out.sections[Section::Cold as usize].here();
        self.check_stack_page(base, address.offset.into(), len, elsewhere);
        let (literal, asm, middle) = (self.out.literal(tags), self.asm(), len as i32 / 2);
        asm.vex(vex_long(0x660f_381a), XMM0, UNUSED, Rm::Relative(literal)); // vbroadcastf128
        // Offsets from the middle take one byte.
        asm.load(Width::W64, RAX, abi::near(Near::StackAddend, 0));
        asm.lea(Width::W64, RAX, Mem::at(top, address.offset + distance as i32 + middle).indexed(RAX, 0));
        for start in (0..len).step_by(STEP) {
            asm.store_ymm(Mem::at(RAX, start.min(len - STEP) as i32 - middle), XMM0);
        }
        asm.clear_upper_halves();
        asm.note_change(RDX);
        let done = asm.here();
        self.aside(Section::Cold, |cold| {
            call(cold);
            cold.asm().jump(None, done);
        });
    }

    pub(super) fn check_key(&mut self, task: &Task, address: Address, key: Value) {
        let byte = self.translate(task, address);
        let (tags, key) = (self.tags_of(byte), self.operand(key));
        let key = self.reg(key, XMM1);
        let [all, first] = [KEY_DIGITS, KEY_DIGITS & 0xff].map(|it| Rm::Relative(self.out.literal(it.into())));
        let (differs, asm) = (self.out.sections[Section::Cold as usize].here(), self.asm());
        asm.lea(Width::W64, RAX, tags);
        asm.alu_imm(Alu::And, Width::W64, RAX, -8);
        asm.load(Width::W64, XMM0, Mem::at(RAX, 0));
        asm.vex_imm(vex(0x660f_0073), HostReg(6), XMM0, XMM0, 4); // vpsllq
        asm.vex(vex(0x660f_00ef), XMM0, XMM0, key); // vpxor
        asm.vex(TEST_BITS, XMM0, UNUSED, all);
        asm.jump(Some(Cond::NotEqual), differs);
        let onward = asm.here();
        self.aside(Section::Cold, |cold| {
            cold.asm().vex(TEST_BITS, key, UNUSED, first);
            cold.asm().jump(Some(Cond::Equal), onward);
            cold.step(task);
        });
    }
}
