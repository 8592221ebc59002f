//! The routine that fills tags. It calls Rust only for a range that is not within one page of the TLB.

use std::mem::offset_of;

use sysemu_core::{PAGE_BYTES, Privilege, TlbEntry};
use sysemu_ir::Cond;
use sysemu_ir::Width::{W8, W32, W64};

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
    asm.alu_imm(Alu::Cmp, W32, RDX, 64);
    let is_short = asm.jump_ahead(Cond::Below);
    asm.raw(&[0xc4, 0xe3, 0x7d, 0x18, 0xc0, 0x01]); // vinsertf128 ymm0, ymm0, xmm0, 1
    fill_in_steps(asm, 64, |asm, to| [0, 32].into_iter().for_each(|at| asm.store_ymm(to.plus(at), XMM0)));
    asm.raw(&[0xc5, 0xf8, 0x77]); // vzeroupper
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
    start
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
