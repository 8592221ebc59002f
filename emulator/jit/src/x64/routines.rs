//! The code that all blocks share: to enter and leave them, to find the next, and to call Rust.
#![allow(unsafe_code)]

use std::mem::offset_of;

use sysemu_core::{CpuState, Early, Layout, PAGE_BYTES, Privilege, TlbEntry};
use sysemu_ir::Width::{W8, W16, W32, W64, W128};
use sysemu_ir::Cond;

use super::abi::{self, COUNTER, FRAME_BIAS, Near, Pinning, Reason, STACK_SPANS, Scratch, TLB_INDEX_FILL};
use super::assembler::{Alu, Assembler, HostReg, Mem, Position, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP, Rm, Rotation};
use super::callbacks::{Pair, Session, apply_function, read_port, resolve_miss, run_helper, write_port};
use super::space::CodeSpace;

const CALLEE_SAVED: [HostReg; 6] = [RBX, RBP, HostReg(12), HostReg(13), HostReg(14), HostReg(15)];
const CALLER_SAVED: [HostReg; 7] = [RCX, RSI, RDI, HostReg(8), HostReg(9), HostReg(10), HostReg(11)];

type Enter = unsafe extern "sysv64" fn(*mut CpuState, *const u8, u64) -> Pair;

/// Shared code for blocks of one [`Pinning`].
#[derive(Clone, Copy)]
pub struct Routines {
    enter: Position,
    /// Leaves for the address in `rax`, with a [`Reason`] in `edx`.
    pub leave: Position,
    /// Leaves for the address in `rax`, as a jump.
    pub leave_by_jump: Position,
    /// Where a block sends a computed jump that was not meant for it. See [`load_candidate`].
    pub next_candidate: Position,
    /// Where a return goes that no call has foreseen. It forgets the calls, and jumps to the address in `rax`.
    pub unforeseen: Position,
    /// Takes an address in `rax` and a request in `edx`. Returns the addend in `rdx`, or sets the zero flag.
    pub miss: Position,
    /// The same for a range that several accesses share.
    pub shared_miss: Position,
    /// The same for the stack, by privilege. It also sets [`Near::StackAddend`].
    pub stack_miss: [Position; 2],
    /// Reads a byte from the port in `rax`, at the tick in `rdx`, into `rdx`. Keeps no temporary. The flags say "below"
    /// if the access was refused, "equal" if the block may go on, and "above" if it must poll.
    pub read_port: Position,
    /// Writes likewise. `rax` holds the byte, and above it the port.
    pub write_port: Position,
    /// Calls the function in `rax` on [`Scratch::Arguments`], keeping no temporary. Returns its result in `rax` and
    /// `rdx`, and its status in place of the first argument.
    pub apply: Position,
    /// Calls the helper in `rax` on [`Scratch::Arguments`], keeping no temporary. Returns its result in `rdx`, or
    /// sets the zero flag.
    pub helper: Position,
}

impl Routines {
    pub fn emit(asm: &mut Assembler, layout: &Layout, pinning: &Pinning) -> Self {
        let load_pinned = |asm: &mut Assembler| {
            pinning.pinned.iter().for_each(|&(reg, host)| asm.load(reg.width, host, abi::register(reg)));
        };
        let store_pinned = |asm: &mut Assembler| {
            pinning.pinned.iter().for_each(|&(reg, host)| asm.store(reg.width, abi::register(reg), host));
        };

        let leave_by_jump = asm.here();
        asm.load_imm(RDX, Reason::Jump.encode());
        let leave = asm.here();
        asm.store(W64, abi::register(layout.pc), RAX);
        store_pinned(asm);
        asm.copy(RAX, COUNTER);
        asm.load(W64, RSP, abi::scratch(Scratch::StackBase, 0));
        CALLEE_SAVED.into_iter().rev().for_each(|reg| asm.pop(reg));
        asm.ret();

        let next_candidate = asm.here();
        asm.shift_imm(Rotation::Shr, W64, RCX, 32);
        load_candidate(asm);
        asm.jump_register(RDX);

        let unforeseen = asm.here();
        asm.load(W64, RSP, abi::scratch(Scratch::StackBase, 0));
        asm.lea(W64, RSI, Rm::Relative(leave_by_jump));
        asm.load(W16, RCX, RAX);
        asm.lea(W64, RCX, Mem::at(RSI, 0).indexed(RCX, 3));
        asm.alu(Alu::Add, W64, RCX, abi::scratch(Scratch::JumpTable, 0));
        asm.load(W64, RCX, Mem::at(RCX, 0));
        load_candidate(asm);
        // A return with no call before it comes back here.
        let call_first = asm.here();
        asm.call_register(RDX);
        asm.jump(None, unforeseen);

        let enter = asm.here();
        CALLEE_SAVED.into_iter().for_each(|reg| asm.push(reg));
        asm.lea(W64, RBP, Mem::at(RDI, FRAME_BIAS));
        asm.store(W64, abi::scratch(Scratch::StackBase, 0), RSP);
        asm.copy(COUNTER, RDX);
        forget_stack_page(asm);
        load_pinned(asm);
        asm.copy(RDX, RSI);
        asm.jump(None, call_first);

        let helper = asm.here();
        store_pinned(asm);
        asm.lea(W64, RDX, abi::scratch(Scratch::Arguments, 0));
        call_rust(asm, run_helper as *const ());
        load_pinned(asm);
        asm.test(W32, RAX, RAX);
        asm.ret();

        // Walking a second page, which may never be accessed, would mark it.
        let shared_miss = asm.here();
        asm.push(RAX);
        asm.alu_imm(Alu::And, W32, RAX, PAGE_BYTES as i32 - 1);
        asm.alu(Alu::Add, W32, RAX, RDX);
        asm.alu_imm(Alu::Cmp, W16, RAX, PAGE_BYTES as i32);
        asm.pop(RAX);
        let fits = asm.jump(Some(Cond::BelowOrEqual), asm.here());
        asm.alu(Alu::Xor, W32, RAX, RAX);
        asm.ret();
        asm.land(fits);
        let miss = asm.here();
        call_preserving(asm, resolve_miss as *const (), |_| true);
        asm.test(W32, RAX, RAX);
        asm.ret();

        let stack_miss = [Privilege::Supervisor, Privilege::User].map(|it| emit_stack_miss(asm, it, miss, shared_miss));

        let [read_port, write_port] = [read_port as *const (), write_port as *const ()].map(|function| {
            let start = asm.here();
            call_preserving(asm, function, |reg| !pinning.temporaries.contains(&reg));
            asm.alu_imm(Alu::Cmp, W8, RAX, Early::Calm as i32);
            asm.ret();
            start
        });

        let apply = asm.here();
        asm.lea(W64, RDX, abi::scratch(Scratch::Arguments, 0));
        call_preserving(asm, apply_function as *const (), |reg| !pinning.temporaries.contains(&reg));
        asm.ret();

        Self { enter, leave, leave_by_jump, next_candidate, unforeseen, miss, shared_miss, stack_miss, read_port, write_port, apply, helper }
    }

    /// Runs the block at `entry`, and returns the counter and the encoded [`Reason`].
    pub fn run(&self, space: &CodeSpace, entry: Position, jump_table: Position, session: &mut Session<'_, '_>, counter: u64) -> Pair {
        let frame = session.context.state.frame_pointer();
        // SAFETY: `enter` was emitted above with this signature. The block and those linked to it were compiled for
        // a processor with this one's layout and size of memory, and touch only its frame and the guest memory that its
        // TLB or `resolve_miss` points to. The session outlives the call, and only the functions below use it.
        unsafe {
            (*frame).scratch[Scratch::LastTick as usize] = session.last_tick.into();
            (*frame).scratch[Scratch::JumpTable as usize] = (jump_table.0 - self.leave_by_jump.0).into();
            (*frame).scratch[Scratch::Session as usize] = std::ptr::from_mut(session).expose_provenance() as u128;
            std::mem::transmute::<*const u8, Enter>(space.pointer(self.enter))(frame, space.pointer(entry), counter)
        }
    }
}

/// Puts `rsi + ecx` in `rdx`. The upper half of `rcx` holds the candidate after that, and then zero.
pub fn load_candidate(asm: &mut Assembler) {
    asm.load(W32, RDX, RCX);
    asm.alu(Alu::Add, W64, RDX, RSI);
}

/// Puts in `to` what [`abi::tlb_entry`] needs for the address in `from`.
pub fn load_tlb_index(asm: &mut Assembler, to: HostReg, from: HostReg) {
    asm.rotate_into(W32, to, from, PAGE_BYTES.ilog2() - size_of::<TlbEntry>().ilog2());
    asm.alu_imm(Alu::Or, W64, to, TLB_INDEX_FILL);
}

fn emit_stack_miss(asm: &mut Assembler, privilege: Privilege, miss: Position, shared_miss: Position) -> Position {
    let (start, field) = (asm.here(), |offset| abi::tlb_entry(privilege, offset, RCX));
    [RCX, RSI, RDI].into_iter().for_each(|reg| asm.push(reg));
    load_tlb_index(asm, RCX, RAX);
    asm.copy(RSI, RAX);
    asm.alu(Alu::Sub, W64, RSI, field(offset_of!(TlbEntry, write_page)));
    asm.load(W16, RDI, RDX);
    asm.alu(Alu::Add, W64, RSI, RDI);
    let below_page = asm.jump(Some(Cond::Below), asm.here());
    asm.alu_imm(Alu::Cmp, W64, RSI, PAGE_BYTES as i32);
    let above_page = asm.jump(Some(Cond::Above), asm.here());
    // The entry is lower than the page by as many bytes as cannot be used.
    asm.copy(RSI, RAX);
    asm.alu_imm(Alu::And, W64, RSI, -(PAGE_BYTES as i32));
    asm.store(W64, abi::near(Near::StackPage, 0), RSI);
    asm.load(W64, RDI, field(offset_of!(TlbEntry, write_page)));
    asm.alu(Alu::Sub, W64, RDI, RSI);
    asm.load_imm(RSI, 0);
    for (index, span) in STACK_SPANS.into_iter().enumerate() {
        asm.copy(RDX, RDI);
        asm.alu_imm(Alu::Add, W64, RDX, (PAGE_BYTES - span + 1) as i32);
        asm.move_if(Cond::Less, RDX, RSI);
        asm.store(W64, abi::near(Near::StackLimits, index), RDX);
    }
    asm.load(W64, RDX, field(offset_of!(TlbEntry, addend)));
    asm.test(W64, RSP, RSP);
    [RDI, RSI, RCX].into_iter().for_each(|reg| asm.pop(reg));
    let finish = asm.here();
    asm.store(W64, abi::near(Near::StackAddend, 0), RDX);
    asm.ret();

    [below_page, above_page].into_iter().for_each(|jump| asm.land(jump));
    [RDI, RSI, RCX].into_iter().for_each(|reg| asm.pop(reg));
    forget_stack_page(asm);
    asm.test_imm(W32, RDX, abi::MISS_SHARED as i32);
    let is_shared = asm.jump(Some(Cond::NotEqual), asm.here());
    asm.call(miss);
    asm.jump(None, finish);
    asm.land(is_shared);
    asm.call(shared_miss);
    asm.jump(None, finish);
    start
}

fn forget_stack_page(asm: &mut Assembler) {
    (0..STACK_SPANS.len()).for_each(|index| asm.store_imm(W64, abi::near(Near::StackLimits, index), 0));
}

/// Calls `function(session, rax, rdx)`.
fn call_rust(asm: &mut Assembler, function: *const ()) {
    asm.load(W64, RDI, abi::scratch(Scratch::Session, 0));
    asm.copy(RSI, RAX);
    asm.load_imm(RAX, function.expose_provenance() as u64);
    asm.store(W64, abi::scratch(Scratch::StackTop, 0), RSP);
    asm.alu_imm(Alu::And, W64, RSP, -16);
    asm.call_register(RAX);
    asm.load(W64, RSP, abi::scratch(Scratch::StackTop, 0));
    forget_stack_page(asm);
}

/// Calls `function` likewise, and keeps the chosen registers. Scratch ones are never kept.
fn call_preserving(asm: &mut Assembler, function: *const (), chosen: impl Fn(HostReg) -> bool) {
    let vectors = (2..16).map(|number| (W128, HostReg::xmm(number)));
    let all = vectors.chain(CALLER_SAVED.map(|reg| (W64, reg)));
    let saved: Vec<_> = all.filter(|&(_, reg)| chosen(reg)).zip((0..).step_by(16)).collect();
    let size = saved.len() as i32 * 16;
    asm.alu_imm(Alu::Sub, W64, RSP, size);
    saved.iter().for_each(|&((width, reg), offset)| asm.store(width, Mem::at(RSP, offset), reg));
    call_rust(asm, function);
    saved.iter().for_each(|&((width, reg), offset)| asm.load(width, reg, Mem::at(RSP, offset)));
    asm.alu_imm(Alu::Add, W64, RSP, size);
}
