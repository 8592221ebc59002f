//! The routines for a lookup that has missed. They settle the usual cases without calling Rust.

use std::mem::offset_of;

use sysemu_core::{PAGE_BYTES, Privilege, TlbEntry};
use sysemu_ir::Cond;
use sysemu_ir::Width::{W16, W32, W64};

use super::abi::{self, MISS_SHARED, MISS_WRITE, Near, PAGE, STACK_SPANS, Scratch, TLB_INDEX_FILL};
use super::assembler::{Alu, Assembler, HostReg, Mem, Position, RAX, RBP, RCX, RDI, RDX, RSI, RSP, UNUSED, XMM0, vex};

const BORROWED: [HostReg; 3] = [RCX, RSI, RDI];

/// Each takes an address in `rax` and a request in `edx`. It returns the addend in `rdx`, or sets the zero flag.
#[derive(Clone, Copy)]
pub struct Misses {
    pub usual: Position,
    /// It also sets [`Near::StackAddend`].
    pub stack: Position,
}

impl Misses {
    /// `resolve` asks the engine in the same way.
    pub fn emit(asm: &mut Assembler, privilege: Privilege, resolve: Position) -> Self {
        let usual = emit_usual(asm, privilege, resolve);
        Self { usual, stack: emit_stack(asm, privilege, usual) }
    }
}

/// Puts in `to` what [`abi::tlb_entry`] needs for the address in `from`.
pub fn load_tlb_index(asm: &mut Assembler, to: HostReg, from: HostReg) {
    asm.rotate_into(W32, to, from, PAGE_BYTES.ilog2() - size_of::<TlbEntry>().ilog2());
    asm.alu_imm(Alu::Or, W64, to, TLB_INDEX_FILL);
}

pub fn forget_stack_page(asm: &mut Assembler) {
    (0..STACK_SPANS.len()).for_each(|index| asm.store_imm(W64, abi::near(Near::StackLimits, index), 0));
}

/// Does so if the TLB no longer has it, through `rcx` and `rsi`.
pub fn review_stack_page(asm: &mut Assembler) {
    let field = |offset: usize| Mem::at(RBP, offset as i32).indexed(RCX, 0);
    asm.load(W64, RCX, abi::scratch(Scratch::StackEntry, 0));
    asm.load(W64, RSI, field(offset_of!(TlbEntry, write_page)));
    asm.load(W64, RCX, field(offset_of!(TlbEntry, addend)));
    asm.alu(Alu::Xor, W64, RSI, abi::scratch(Scratch::StackEntry, 0).plus(8));
    asm.alu(Alu::Xor, W64, RCX, abi::near(Near::StackAddend, 0));
    asm.alu(Alu::Or, W64, RCX, RSI);
    let is_same = asm.jump_ahead(Cond::Equal);
    forget_stack_page(asm);
    asm.land(is_same);
}

/// Frees three registers, and puts the TLB's index in `rcx` and the length in `rdi`.
fn begin(asm: &mut Assembler) -> Position {
    let start = asm.here();
    BORROWED.into_iter().for_each(|reg| asm.push(reg));
    load_tlb_index(asm, RCX, RAX);
    asm.load(W16, RDI, RDX);
    start
}

fn give_back(asm: &mut Assembler) {
    BORROWED.into_iter().rev().for_each(|reg| asm.pop(reg));
}

/// Lets an access through to clean bytes of a page that has tags.
fn emit_usual(asm: &mut Assembler, privilege: Privilege, resolve: Position) -> Position {
    let (start, field) = (begin(asm), |offset| abi::tlb_entry(privilege, offset, RCX));
    asm.load(W32, RSI, RAX);
    asm.alu_imm(Alu::And, W32, RSI, PAGE - 1);
    asm.alu(Alu::Add, W32, RSI, RDI);
    asm.alu_imm(Alu::Cmp, W32, RSI, PAGE);
    let straddles = asm.jump_ahead(Cond::Above);
    asm.test_imm(W32, RDX, MISS_WRITE as i32);
    asm.load(W64, RSI, field(offset_of!(TlbEntry, read_page)));
    asm.move_if(Cond::NotEqual, RSI, field(offset_of!(TlbEntry, write_page)));
    asm.push(RDX);
    asm.copy(RDX, RAX);
    asm.alu_imm(Alu::And, W64, RDX, -PAGE);
    asm.alu(Alu::Sub, W64, RDX, RSI);
    asm.alu_imm(Alu::Cmp, W64, RDX, PAGE);
    let other_page = asm.jump_ahead(Cond::Above);

    asm.load(W64, RCX, field(offset_of!(TlbEntry, addend)));
    asm.lea(W64, RSI, Mem::at(RAX, 0).indexed(RCX, 0));
    asm.alu(Alu::Add, W64, RSI, abi::scratch(Scratch::TagDistance, 0));
    let next_tags = asm.here();
    asm.vex(vex(0x660f_00ef), XMM0, XMM0, XMM0); // vpxor
    asm.vex(vex(0x660f_0074), XMM0, XMM0, Mem::at(RSI, 0)); // vpcmpeqb
    asm.vex(vex(0x660f_00d7), RDX, UNUSED, XMM0); // vpmovmskb
    asm.alu_imm(Alu::Xor, W32, RDX, -1);
    asm.op(W32, 0x0fbc, RDX, RDX); // bsf: so many are clean, up to 16
    asm.alu(Alu::Add, W64, RSI, RDX);
    asm.alu(Alu::Sub, W32, RDI, RDX);
    let is_clean = asm.jump_ahead(Cond::LessOrEqual);
    asm.alu_imm(Alu::Cmp, W32, RDX, 16);
    asm.jump(Some(Cond::Equal), next_tags);
    asm.land(other_page);
    asm.pop(RDX);
    give_back(asm);
    asm.jump(None, resolve);

    asm.land(is_clean);
    asm.pop(RDX);
    asm.copy(RDX, RCX);
    give_back(asm);
    asm.test(W64, RSP, RSP);
    asm.ret();

    // A shared range is refused here: walking its second page, which may never be accessed, would mark that.
    asm.land(straddles);
    give_back(asm);
    asm.test_imm(W32, RDX, MISS_SHARED as i32);
    asm.jump(Some(Cond::Equal), resolve);
    asm.alu(Alu::Xor, W32, RAX, RAX);
    asm.ret();
    start
}

/// Takes the stack's page from the TLB.
fn emit_stack(asm: &mut Assembler, privilege: Privilege, usual: Position) -> Position {
    let (start, field) = (begin(asm), |offset| abi::tlb_entry(privilege, offset, RCX));
    asm.copy(RSI, RAX);
    asm.alu(Alu::Sub, W64, RSI, field(offset_of!(TlbEntry, write_page)));
    asm.alu(Alu::Add, W64, RSI, RDI);
    let below_page = asm.jump_ahead(Cond::Below);
    asm.alu_imm(Alu::Cmp, W64, RSI, PAGE);
    let above_page = asm.jump_ahead(Cond::Above);
    asm.copy(RSI, RAX);
    asm.alu_imm(Alu::And, W64, RSI, -PAGE);
    asm.store(W64, abi::near(Near::StackPage, 0), RSI);
    // The entry is lower than the page by as many bytes as may have tags.
    asm.load(W64, RDI, field(offset_of!(TlbEntry, write_page)));
    asm.store(W64, abi::scratch(Scratch::StackEntry, 0).plus(8), RDI);
    asm.lea(W64, RDX, Mem::at(RCX, field(0).offset));
    asm.store(W64, abi::scratch(Scratch::StackEntry, 0), RDX);
    asm.alu(Alu::Sub, W64, RDI, RSI);
    asm.load_imm(RSI, 0);
    for (index, span) in STACK_SPANS.into_iter().enumerate() {
        asm.copy(RDX, RDI);
        asm.alu_imm(Alu::Add, W64, RDX, PAGE - span as i32 + 1);
        asm.move_if(Cond::Less, RDX, RSI);
        asm.store(W64, abi::near(Near::StackLimits, index), RDX);
    }
    asm.load(W64, RDX, field(offset_of!(TlbEntry, addend)));
    asm.test(W64, RSP, RSP);
    give_back(asm);
    let finish = asm.here();
    asm.store(W64, abi::near(Near::StackAddend, 0), RDX);
    asm.ret();

    [below_page, above_page].into_iter().for_each(|jump| asm.land(jump));
    give_back(asm);
    forget_stack_page(asm);
    asm.call(usual);
    asm.jump(None, finish);
    start
}
