//! The routine that fills tags. It calls Rust only for a range that is not within one page of the TLB.

use std::mem::offset_of;

use sysemu_core::{PAGE_BYTES, Privilege, TlbEntry};
use sysemu_ir::Cond;
use sysemu_ir::Width::{self, W8, W32, W64, W128};

use super::abi::{self, Scratch};
use super::assembler::{Alu, Assembler, Mem, Position, RAX, RCX, RDX, RSI, XMM0};
use super::misses::load_tlb_index;

/// It takes an address in `rax`, a length in `rdx` and a vector of the tag in `xmm0`. So does `ask_engine`.
pub fn emit(asm: &mut Assembler, privilege: Privilege, ask_engine: Position) -> Position {
    let field = |offset| abi::tlb_entry(privilege, offset, RCX);
    let give_back = |asm: &mut Assembler| [RSI, RCX].into_iter().for_each(|reg| asm.pop(reg));
    let missed = asm.here();
    give_back(asm);
    asm.jump(None, ask_engine);

    let start = asm.here();
    [RCX, RSI].into_iter().for_each(|reg| asm.push(reg));
    load_tlb_index(asm, RCX, RAX);
    asm.copy(RSI, RAX);
    asm.alu(Alu::Sub, W64, RSI, field(offset_of!(TlbEntry, write_page)));
    asm.alu(Alu::Add, W64, RSI, RDX);
    asm.jump(Some(Cond::Below), missed);
    asm.alu_imm(Alu::Cmp, W64, RSI, PAGE_BYTES as i32);
    asm.jump(Some(Cond::Above), missed);
    asm.alu(Alu::Add, W64, RAX, field(offset_of!(TlbEntry, addend)));
    asm.alu(Alu::Add, W64, RAX, abi::scratch(Scratch::TagDistance, 0));
    give_back(asm);
    for (width, count) in [(W128, 4), (W64, 1), (W8, 1)] {
        fill_in_steps(asm, width, count);
    }
    asm.ret();
    start
}

/// Returns once it has filled all `rdx` bytes, unless they are fewer than one step of `count` stores.
fn fill_in_steps(asm: &mut Assembler, width: Width, count: i32) {
    let (size, step) = (width.bytes() as i32, width.bytes() as i32 * count);
    let store = |asm: &mut Assembler, to: Mem| (0..count).for_each(|at| asm.store(width, to.plus(at * size), XMM0));
    asm.alu_imm(Alu::Cmp, W32, RDX, step);
    let is_shorter = asm.jump_ahead(Cond::Below);
    let again = asm.here();
    store(asm, Mem::at(RAX, -step).indexed(RDX, 0));
    asm.alu_imm(Alu::Sub, W32, RDX, step);
    asm.alu_imm(Alu::Cmp, W32, RDX, step);
    asm.jump(Some(Cond::Above), again);
    store(asm, Mem::at(RAX, 0));
    asm.ret();
    asm.land(is_shorter);
}
