//! The routines that enter and leave generated code, and the Rust functions that it calls.
#![allow(unsafe_code)]

use sysemu_core::{Access, Context, CpuState, Early, Helper, Layout, VirtAddr};
use sysemu_ir::{Function, Width};

use super::abi::{self, COUNTER, FRAME_BIAS, MISS_SHARED, MISS_WRITE, Pinning, Reason, Scratch};
use super::assembler::{Alu, Assembler, HostReg, Mem, Position, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP, Rotation};
use super::float_flags::FloatFlags;
use super::space::CodeSpace;

const CALLEE_SAVED: [HostReg; 6] = [RBX, RBP, HostReg(12), HostReg(13), HostReg(14), HostReg(15)];
const CALLER_SAVED: [HostReg; 7] = [RCX, RSI, RDI, HostReg(8), HostReg(9), HostReg(10), HostReg(11)];

/// One stay in generated code.
pub struct Session<'a, 'b> {
    pub context: &'a mut Context<'b>,
    /// Whether a shared translation failed where separate ones might not have.
    pub sharing_failed: bool,
    pub float_flags: FloatFlags,
    /// Whether ports may be accessed in place.
    pub uses_ports: bool,
    /// The tick at which the counter reaches zero.
    pub last_tick: u64,
}

/// Returned in `rax` and `rdx`.
#[repr(C)]
pub struct Pair(pub u64, pub u64);

type Enter = unsafe extern "sysv64" fn(*mut CpuState, *const u8, u64) -> Pair;

/// Shared code for blocks of one [`Pinning`].
#[derive(Clone, Copy)]
pub struct Routines {
    enter: Position,
    /// Leaves for the address in `rax`, with a [`Reason`] in `edx`.
    pub leave: Position,
    /// Leaves for the address in `rax`, as a jump.
    pub leave_by_jump: Position,
    /// Where a block sends a computed jump that was not meant for it. See [`jump_to_candidate`].
    pub next_candidate: Position,
    /// Takes an address in `rax` and a request in `edx`. Returns the addend in `rdx`, or sets the zero flag.
    pub miss: Position,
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

        // Blocks run with the stack 8 bytes off alignment, so that a routine they call finds it aligned.
        let enter = asm.here();
        CALLEE_SAVED.into_iter().for_each(|reg| asm.push(reg));
        asm.lea(Width::W64, RBP, Mem::at(RDI, FRAME_BIAS));
        asm.copy(COUNTER, RDX);
        load_pinned(asm);
        asm.jump_register(RSI);

        let leave_by_jump = asm.here();
        asm.load_imm(RDX, Reason::Jump.encode());
        let leave = asm.here();
        asm.store(Width::W64, abi::register(layout.pc), RAX);
        store_pinned(asm);
        asm.copy(RAX, COUNTER);
        CALLEE_SAVED.into_iter().rev().for_each(|reg| asm.pop(reg));
        asm.ret();

        let next_candidate = asm.here();
        asm.shift_imm(Rotation::Shr, Width::W64, RCX, 32);
        jump_to_candidate(asm);

        let helper = asm.here();
        store_pinned(asm);
        asm.lea(Width::W64, RDX, abi::scratch(Scratch::Arguments, 0));
        call_rust(asm, run_helper as *const ());
        load_pinned(asm);
        asm.test(Width::W32, RAX, RAX);
        asm.ret();

        let miss = asm.here();
        call_preserving(asm, resolve_miss as *const (), |_| true);
        asm.test(Width::W32, RAX, RAX);
        asm.ret();

        let [read_port, write_port] = [read_port as *const (), write_port as *const ()].map(|function| {
            let start = asm.here();
            call_preserving(asm, function, |reg| !pinning.temporaries.contains(&reg));
            asm.alu_imm(Alu::Cmp, Width::W8, RAX, Early::Calm as i32);
            asm.ret();
            start
        });

        let apply = asm.here();
        asm.lea(Width::W64, RDX, abi::scratch(Scratch::Arguments, 0));
        call_preserving(asm, apply_function as *const (), |reg| !pinning.temporaries.contains(&reg));
        asm.ret();

        Self { enter, leave, leave_by_jump, next_candidate, miss, read_port, write_port, apply, helper }
    }

    /// Runs the block at `entry`, and returns the counter and the encoded [`Reason`].
    pub fn run(&self, space: &CodeSpace, entry: Position, session: &mut Session<'_, '_>, counter: u64) -> Pair {
        let frame = session.context.state.frame_pointer();
        // SAFETY: `enter` was emitted above with this signature. The block and those linked to it were compiled for
        // a processor with this one's layout and size of memory, and touch only its frame and the guest memory that its
        // TLB or `resolve_miss` points to. The session outlives the call, and only the functions below use it.
        unsafe {
            (*frame).scratch[Scratch::LastTick as usize] = session.last_tick.into();
            (*frame).scratch[Scratch::Session as usize] = std::ptr::from_mut(session).expose_provenance() as u128;
            std::mem::transmute::<*const u8, Enter>(space.pointer(self.enter))(frame, space.pointer(entry), counter)
        }
    }
}

/// Jumps to `rsi + ecx`. The upper half of `rcx` holds the candidate after that, and then zero.
pub fn jump_to_candidate(asm: &mut Assembler) {
    asm.load(Width::W32, RDX, RCX);
    asm.alu(Alu::Add, Width::W64, RDX, RSI);
    asm.jump_register(RDX);
}

/// Calls `function(session, rax, rdx)`.
fn call_rust(asm: &mut Assembler, function: *const ()) {
    asm.load(Width::W64, RDI, abi::scratch(Scratch::Session, 0));
    asm.copy(RSI, RAX);
    asm.load_imm(RAX, function.expose_provenance() as u64);
    asm.call_register(RAX);
}

/// Calls `function` likewise, and keeps the chosen registers. Scratch ones are never kept.
fn call_preserving(asm: &mut Assembler, function: *const (), chosen: impl Fn(HostReg) -> bool) {
    let vectors = (2..16).map(|number| (Width::W128, HostReg::xmm(number)));
    let all = vectors.chain(CALLER_SAVED.map(|reg| (Width::W64, reg)));
    let saved: Vec<_> = all.filter(|&(_, reg)| chosen(reg)).zip((0..).step_by(16)).collect();
    let size = saved.len() as i32 * 16;
    asm.alu_imm(Alu::Sub, Width::W64, RSP, size);
    saved.iter().for_each(|&((width, reg), offset)| asm.store(width, Mem::at(RSP, offset), reg));
    call_rust(asm, function);
    saved.iter().for_each(|&((width, reg), offset)| asm.load(width, reg, Mem::at(RSP, offset)));
    asm.alu_imm(Alu::Add, Width::W64, RSP, size);
}

type Arguments = [u128; 4];

extern "sysv64" fn resolve_miss(session: &mut Session<'_, '_>, address: u64, request: u64) -> Pair {
    let (context, address, len) = (&mut *session.context, VirtAddr(address), request as usize & 0xffff);
    let access = if request & MISS_WRITE == 0 { Access::Read } else { Access::Write };
    let shared = request & MISS_SHARED != 0;
    // Walking a page that may never be accessed would mark it.
    session.sharing_failed = shared && len > address.left_in_page();
    if !session.sharing_failed
        && let Some(physical) = context.ordinary_access(address, len, access)
    {
        // A page that is kept out of the TLB has to be checked at each access.
        session.sharing_failed = shared && !context.is_cached(address, len, access);
        let addend = (context.state.memory.host_address() + physical.0).wrapping_sub(address.0);
        return Pair((!session.sharing_failed).into(), addend);
    }
    Pair(0, 0)
}

extern "sysv64" fn read_port(session: &mut Session<'_, '_>, port: u64, now: u64) -> Pair {
    let Session { context, uses_ports: true, last_tick, .. } = session else { return Pair(Early::Refused as u64, 0) };
    let read = context.read_port_early(port as u32, now, *last_tick);
    Pair(read.outcome as u64, read.value.into())
}

extern "sysv64" fn write_port(session: &mut Session<'_, '_>, request: u64, now: u64) -> Early {
    let Session { context, uses_ports: true, last_tick, .. } = session else { return Early::Refused };
    context.write_port_early((request >> 8) as u32, request as u8, now, *last_tick)
}

fn scalars(arguments: *const Arguments) -> [u64; 4] {
    // Only the low halves were written, and the host would stall on reading more than that.
    // SAFETY: generated code passes a pointer to the frame's scratch area, which is read before the context is used.
    std::array::from_fn(|index| unsafe { arguments.cast::<u64>().add(2 * index).read() })
}

extern "sysv64" fn run_helper(session: &mut Session<'_, '_>, helper: &Helper, arguments: *const Arguments) -> Pair {
    let arguments = scalars(arguments);
    session.float_flags.harvest(session.context.registers_mut());
    let result = session.context.call(helper, arguments);
    session.float_flags.arm(session.context.registers());
    result.map_or(Pair(0, 0), |result| Pair(1, result))
}

extern "sysv64" fn apply_function(_: *const (), function: &Function, arguments: &mut Arguments) -> Pair {
    let (result, status) = (function.eval)(arguments);
    arguments[0] = status.into();
    Pair(result as u64, (result >> 64) as u64)
}
