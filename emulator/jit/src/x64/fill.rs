//! The routine that fills tags. It calls Rust only for a long range, or for a page that the TLB lacks.

use std::mem::offset_of;

use sysemu_core::{Privilege, TlbEntry};
use sysemu_ir::Cond;
use sysemu_ir::Width::{W8, W32, W64, W128};

use super::abi::{self, PAGE, Scratch};
use super::assembler::{Alu, Assembler, Mem, Position, RAX, RCX, RDX, RSI, XMM0, vex_long};
use super::misses::load_tlb_index;

/// It takes an address in `rax`, a length in `rdx` and a vector of the tag in `xmm0`. So does `ask_engine`.
pub fn emit(asm: &mut Assembler, privilege: Privilege, ask_engine: Position) -> Position {
    let field = |offset| abi::tlb_entry(privilege, offset, RCX);
    let give_back = |asm: &mut Assembler| [RSI, RCX].into_iter().for_each(|reg| asm.pop(reg));
    let start = asm.here();
    [RCX, RSI].into_iter().for_each(|reg| asm.push(reg));
    load_tlb_index(asm, RCX, RAX);
    asm.copy(RSI, RAX);
    asm.alu(Alu::Sub, W64, RSI, field(offset_of!(TlbEntry, write_page)));
    asm.alu(Alu::Add, W64, RSI, RDX);
    let below_page = asm.jump_ahead(Cond::Below);
    asm.alu_imm(Alu::Cmp, W64, RSI, PAGE);
    let above_page = asm.jump_ahead(Cond::Above);
    asm.alu(Alu::Add, W64, RAX, field(offset_of!(TlbEntry, addend)));
    asm.alu(Alu::Add, W64, RAX, abi::scratch(Scratch::TagDistance, 0));
    give_back(asm);
    asm.alu_imm(Alu::Cmp, W32, RDX, 64);
    let is_short = asm.jump_ahead(Cond::Below);
    asm.vex_imm(vex_long(0x660f_3a18), XMM0, XMM0, XMM0, 1); // vinsertf128
    fill_in_steps(asm, 64, |asm, to| [0, 32].into_iter().for_each(|at| asm.store_ymm(to.plus(at), XMM0)));
    asm.clear_upper_halves();
    asm.ret();
    asm.land(is_short);
    for width in [W64, W8] {
        asm.alu_imm(Alu::Cmp, W32, RDX, width.bytes() as i32);
        let is_shorter = asm.jump_ahead(Cond::Below);
        fill_in_steps(asm, width.bytes() as i32, |asm, to| asm.store(width, to, XMM0));
        asm.ret();
        asm.land(is_shorter);
    }
    asm.ret();

    [below_page, above_page].into_iter().for_each(|jump| asm.land(jump));
    asm.alu_imm(Alu::Cmp, W64, RDX, PAGE);
    let is_long = asm.jump_ahead(Cond::Above);
    asm.copy(RSI, RAX);
    asm.alu_imm(Alu::And, W32, RSI, PAGE - 1);
    asm.alu(Alu::Add, W32, RSI, RDX);
    asm.alu_imm(Alu::Sub, W32, RSI, PAGE);
    let is_in_one_page = asm.jump_ahead(Cond::BelowOrEqual);
    fill_first_part(asm, start);
    give_back(asm);
    asm.jump(None, start);

    [is_long, is_in_one_page].into_iter().for_each(|jump| asm.land(jump));
    give_back(asm);
    asm.jump(None, ask_engine);
    start
}

/// Has the routine at `start` fill all but the last `rsi` bytes, and sets up the arguments for those.
fn fill_first_part(asm: &mut Assembler, start: Position) {
    asm.alu(Alu::Sub, W32, RDX, RSI);
    asm.lea(W64, RCX, Mem::at(RAX, 0).indexed(RDX, 0));
    asm.store(W128, abi::scratch(Scratch::Arguments, 1), XMM0);
    // With the two registers that the routine has pushed, this keeps the stack's alignment.
    asm.push(RCX);
    asm.call(start);
    asm.pop(RAX);
    asm.copy(RDX, RSI);
    asm.load(W128, XMM0, abi::scratch(Scratch::Arguments, 1));
}

/// Fills `rdx` bytes, which are at least the `step` that one `store` covers.
fn fill_in_steps(asm: &mut Assembler, step: i32, store: impl Fn(&mut Assembler, Mem)) {
    let again = asm.here();
    store(asm, Mem::at(RAX, -step).indexed(RDX, 0));
    asm.alu_imm(Alu::Sub, W32, RDX, step);
    asm.alu_imm(Alu::Cmp, W32, RDX, step);
    asm.jump(Some(Cond::Above), again);
    store(asm, Mem::at(RAX, 0));
}
