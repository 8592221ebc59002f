//! The code that all blocks share: to enter and leave them, to find the next, and to call Rust.
#![allow(unsafe_code)]

use sysemu_core::{CpuState, Early, Layout, Privilege};
use sysemu_ir::Cond;
use sysemu_ir::Width::{W8, W16, W32, W64, W128};

use super::abi::{self, COUNTER, FRAME_BIAS, JUMP_TABLES, Pinning, Reason, Scratch};
use super::assembler::{
    Alu, Assembler, HostReg, Mem, Position, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP, Rm, Rotation, XMM0,
};
use super::callbacks::{Pair, apply_function, fill_tags, intercept, read_port, resolve_miss, run_helper, write_port};
use super::fill;
use super::misses::{Misses, forget_stack_page, review_stack_page};
use super::session::{Exits, Session};

const CALLEE_SAVED: [HostReg; 6] = [RBX, RBP, HostReg(12), HostReg(13), HostReg(14), HostReg(15)];
const CALLER_SAVED: [HostReg; 7] = [RCX, RSI, RDI, HostReg(8), HostReg(9), HostReg(10), HostReg(11)];

/// Blocks name a static by its distance from this one, which is the same wherever the program is loaded.
static ANCHOR: u8 = 0;

type Enter = unsafe extern "sysv64" fn(*mut CpuState, *const u8, u64) -> Pair;

/// Shared code for blocks of one [`Pinning`].
#[derive(Clone, Copy)]
pub struct Routines {
    enter: Position,
    /// Leaves for the address in `rax`, with a [`Reason`] in `edx`.
    pub leave: Position,
    /// Does so to poll.
    pub leave_by_poll: Position,
    pub exits: Exits,
    /// Leaves before the instruction at the address in `rax`, unless the session's interceptor has other code go on.
    pub abandon: Position,
    /// Where a block sends a computed jump that was not meant for it. See [`load_candidate`].
    pub next_candidate: Position,
    /// Where a return goes that no call has foreseen. It forgets the calls, and jumps to the address in `rax`.
    pub unforeseen: Position,
    /// By privilege.
    pub misses: [Misses; 2],
    /// By privilege. See [`fill::emit`].
    pub fill_tags: [Position; 2],
    /// Reads a byte from the port in `rax`, at the tick in `rdx`, into `rdx`. Keeps no temporary. The flags say "below"
    /// if the access was refused, "equal" if the block may go on, and "above" if it must poll.
    pub read_port: Position,
    /// Writes likewise. `rax` holds the byte, and above it the port.
    pub write_port: Position,
    /// Calls the function at the [distance](distance_to) in `rax` on [`Scratch::Arguments`], keeping no temporary. Returns its result in `rax` and
    /// `rdx`, and its status in place of the first argument.
    pub apply: Position,
    /// Calls the helper at the distance in `rax` on [`Scratch::Arguments`], keeping no temporary. Returns its result in `rdx`, or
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

        let leave = asm.here();
        asm.store(W64, abi::register(layout.pc), RAX);
        store_pinned(asm);
        asm.copy(RAX, COUNTER);
        if layout.runs_long {
            asm.load(W64, RSP, abi::scratch(Scratch::StackBase, 0));
        }
        CALLEE_SAVED.into_iter().rev().for_each(|reg| asm.pop(reg));
        asm.ret();

        let [leave_by_jump, leave_by_poll, leave_by_step] = [Reason::Jump, Reason::Poll, Reason::Step].map(|reason| {
            let start = asm.here();
            asm.load_imm(RDX, reason.encode());
            asm.jump(None, leave);
            start
        });

        let next_candidate = asm.here();
        asm.shift_imm(Rotation::Shr, W64, RCX, 32);
        load_candidate(asm);
        asm.jump_register(RDX);

        let barriers = asm.here();
        asm.raw(&[0x90; JUMP_TABLES]); // nop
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
        asm.copy(COUNTER, RDX);
        load_pinned(asm);
        if layout.runs_long {
            asm.store(W64, abi::scratch(Scratch::StackBase, 0), RSP);
            forget_stack_page(asm);
            asm.copy(RDX, RSI);
            asm.jump(None, call_first);
        } else {
            asm.jump_register(RSI);
        }

        let abandon = if layout.runs_long { asm.here() } else { leave_by_step };
        if layout.runs_long {
            asm.alu_imm(Alu::Cmp, W8, abi::scratch(Scratch::Intercepts, 0), 0);
            asm.jump(Some(Cond::Equal), leave_by_step);
            asm.store(W64, abi::register(layout.pc), RAX);
            store_pinned(asm);
            asm.copy(RAX, COUNTER);
            call_rust(asm, layout, intercept as *const ());
            load_pinned(asm);
            asm.copy(COUNTER, RDX);
            asm.copy(RDX, RAX);
            asm.load(W64, RAX, abi::register(layout.pc));
            change_family(asm);
        }

        let helper = asm.here();
        add_anchor(asm);
        store_pinned(asm);
        asm.lea(W64, RDX, abi::scratch(Scratch::Arguments, 0));
        call_rust(asm, layout, run_helper as *const ());
        load_pinned(asm);
        asm.test(W32, RAX, RAX);
        asm.ret();

        let resolve = asm.here();
        call_preserving(asm, layout, resolve_miss as *const (), |_| true);
        asm.test(W32, RAX, RAX);
        asm.ret();
        let misses = [Privilege::Supervisor, Privilege::User].map(|privilege| Misses::emit(asm, privilege, resolve));

        let ask_to_fill = asm.here();
        asm.store(W8, abi::scratch(Scratch::Arguments, 0), XMM0);
        call_preserving(asm, layout, fill_tags as *const (), |_| true);
        asm.ret();
        let fill_tags = [Privilege::Supervisor, Privilege::User].map(|it| fill::emit(asm, it, ask_to_fill));

        let [read_port, write_port] = [read_port as *const (), write_port as *const ()].map(|function| {
            let start = asm.here();
            call_preserving(asm, layout, function, |reg| !pinning.temporaries.contains(&reg));
            asm.alu_imm(Alu::Cmp, W8, RAX, Early::Calm as i32);
            asm.ret();
            start
        });

        let apply = asm.here();
        add_anchor(asm);
        asm.lea(W64, RDX, abi::scratch(Scratch::Arguments, 0));
        call_preserving(asm, layout, apply_function as *const (), |reg| !pinning.temporaries.contains(&reg));
        asm.ret();

        Self {
            enter,
            leave,
            leave_by_poll,
            exits: Exits { leave_by_jump, leave_by_step, barriers },
            abandon,
            next_candidate,
            unforeseen,
            misses,
            fill_tags,
            read_port,
            write_port,
            apply,
            helper,
        }
    }

    /// Runs the block at `entry` for as long as the `session` allows.
    #[inline]
    pub fn run(&self, entry: Position, session: &mut Session<'_, '_>) -> Reason {
        session.set_scratch(Scratch::TagDistance, 0, session.context.state.memory.tag_distance() as u64);
        session.set_scratch(Scratch::Intercepts, 0, session.interceptions.is_some().into());
        session.float_flags.arm(session.context.registers());
        let (space, counter) = (session.space, session.start());
        let frame = session.context.state.frame_pointer();
        // SAFETY: `enter` was emitted above with this signature. The block and those linked to it were compiled for
        // a processor with this one's layout and size of memory, and touch only its frame and the guest memory that its
        // TLB or `resolve_miss` points to. The session outlives the call, and only the functions below use it.
        let Pair(counter, reason) = unsafe {
            (*frame).scratch[Scratch::Session as usize] = std::ptr::from_mut(session).expose_provenance() as u128;
            std::mem::transmute::<*const u8, Enter>(space.pointer(self.enter))(frame, space.pointer(entry), counter)
        };
        session.stop(counter);
        Reason::decode(reason)
    }
}

pub fn distance_to<T>(item: &'static T) -> u64 {
    std::ptr::from_ref(item).expose_provenance().wrapping_sub((&raw const ANCHOR).addr()) as u64
}

/// Turns the distance in `rax` into an address, through `rdx`.
fn add_anchor(asm: &mut Assembler) {
    asm.load_imm(RDX, (&raw const ANCHOR).addr() as u64);
    asm.alu(Alu::Add, W64, RAX, RDX);
}

/// Jumps to `rdx`. The first two of [`Scratch::Arguments`] are the [barriers](Exits::barriers) of the old family and
/// the new. A family that comes back finds its own on top, unless the calls in between have not all returned.
fn change_family(asm: &mut Assembler) {
    asm.load(W64, RCX, abi::scratch(Scratch::Arguments, 0));
    asm.load(W64, RSI, abi::scratch(Scratch::Arguments, 1));
    asm.alu(Alu::Cmp, W64, RSI, RCX);
    let is_same = asm.jump_ahead(Cond::Equal);
    asm.alu(Alu::Cmp, W64, RSI, Mem::at(RSP, 0));
    let comes_back = asm.jump_ahead(Cond::Equal);
    asm.push(RCX);
    asm.land(is_same);
    asm.jump_register(RDX);
    asm.land(comes_back);
    asm.pop(RCX);
    asm.jump_register(RDX);
}

/// Puts `rsi + ecx` in `rdx`. The upper half of `rcx` holds the candidate after that, and then zero.
pub fn load_candidate(asm: &mut Assembler) {
    asm.load(W32, RDX, RCX);
    asm.alu(Alu::Add, W64, RDX, RSI);
}

/// Calls `function(session, rax, rdx)`. Where code does not [run long](Layout::runs_long), blocks run with the stack 8
/// bytes off alignment, so that a routine they call finds it aligned.
fn call_rust(asm: &mut Assembler, layout: &Layout, function: *const ()) {
    asm.load(W64, RDI, abi::scratch(Scratch::Session, 0));
    asm.copy(RSI, RAX);
    asm.load_imm(RAX, function.expose_provenance() as u64);
    if !layout.runs_long {
        return asm.call_register(RAX);
    }
    asm.store(W64, abi::scratch(Scratch::StackTop, 0), RSP);
    asm.alu_imm(Alu::And, W64, RSP, -16);
    asm.call_register(RAX);
    asm.load(W64, RSP, abi::scratch(Scratch::StackTop, 0));
    review_stack_page(asm);
}

/// Calls `function` likewise, and keeps the chosen registers. Scratch ones are never kept.
fn call_preserving(asm: &mut Assembler, layout: &Layout, function: *const (), chosen: impl Fn(HostReg) -> bool) {
    let vectors = (2..16).map(|number| (W128, HostReg::xmm(number)));
    let all = vectors.chain(CALLER_SAVED.map(|reg| (W64, reg)));
    let saved: Vec<_> = all.filter(|&(_, reg)| chosen(reg)).zip((0..).step_by(16)).collect();
    let size = saved.len() as i32 * 16;
    asm.alu_imm(Alu::Sub, W64, RSP, size);
    saved.iter().for_each(|&((width, reg), offset)| asm.store(width, Mem::at(RSP, offset), reg));
    call_rust(asm, layout, function);
    saved.iter().for_each(|&((width, reg), offset)| asm.load(width, reg, Mem::at(RSP, offset)));
    asm.alu_imm(Alu::Add, W64, RSP, size);
}
