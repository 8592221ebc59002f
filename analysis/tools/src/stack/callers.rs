//! Return addresses other than the running function's. They may never be used, or only after a switch of stacks.

use rustc_hash::FxHashMap;
use sysemu_core::{Event, Step};
use sysemu_guest::tracker::{Activation, FramePosition, ProcessId, Slot, Threads};
use sysemu_guest::{Cpu, Isa, little_endian};
use sysemu_ir::Kind;

/// These skip the returns of their callers.
pub(super) const LONG_JUMPS: [&str; 4] = ["longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"];
/// So many of the innermost frames are compared at each chance. Deeper ones wait, so that the time stays linear.
const ALWAYS_COMPARED: usize = 256;
const INSTRUCTIONS_PER_FRAME: u64 = 64;

/// An activation, its return address, and what is found there instead.
pub(super) type Overwritten = (Activation, Slot, u64);

#[derive(Default)]
pub(super) struct Callers {
    /// The instruction count when a whole stack was last compared.
    compared_at: u64,
    /// The activations that a thread has left without returning, by where their return addresses lie.
    suspended: FxHashMap<(ProcessId, u64), Activation>,
}

impl Callers {
    /// The innermost damaged frame of a mote's running task, or of the Linux thread whose user code is at `position`.
    /// With `is_last`, there may be no other chance.
    pub fn overwritten(
        &mut self,
        threads: &mut Threads,
        cpu: Cpu,
        position: Option<FramePosition>,
        is_last: bool,
    ) -> Option<Overwritten> {
        let (stack, now) = (&threads.current.stack, cpu.state.counts.instructions);
        let is_due = is_last || now - self.compared_at >= stack.depth() as u64 * INSTRUCTIONS_PER_FRAME;
        self.compared_at = if is_due { now } else { self.compared_at };
        let top = position.map_or(cpu.stack_top(), |it| it.top);
        let frames = stack.activations().iter().rev().take(if is_due { usize::MAX } else { ALWAYS_COMPARED });
        let is_own = |it: &&Activation| cpu.isa() == Isa::Avr || threads.is_in_process(it.privilege);
        let damaged = frames.filter(is_own).find_map(|&activation| {
            let slot = activation.slot.filter(|slot| slot.address >= top)?;
            Some((activation, slot, cpu.read(slot.address, slot.length).filter(|&found| found != slot.saved)?))
        });
        // An unwinder takes on the return address of the frame that it is about to resume.
        let (damaged, depth) = (damaged.filter(|&(.., found)| !stack.returns_to(found))?, stack.depth());
        // A coroutine that has ended leaves its frames on the shadow stack, and its memory to others.
        let is_live = |position| threads.returns_through(cpu, position, depth + ALWAYS_COMPARED, damaged.1.address);
        position.is_none_or(is_live).then_some(damaged)
    }

    /// Follows a transfer of a process that the shadow stack has yet to. Returns the damage if it is a return of a
    /// suspended activation to another place than its caller.
    pub fn follow(&mut self, threads: &mut Threads, step: &Step<'_>, cpu: Cpu) -> Option<Overwritten> {
        let Event::Instruction { kind, .. } = step.event else { return None };
        let (process, read) = (threads.current.process, step.accesses.first().filter(|_| kind == Kind::Return));
        let frames = threads.current.stack.activations().iter().rev().map_while(|it| Some((it.slot?.address, *it)));
        let left = frames.take_while(|&(address, _)| address < cpu.stack_top());
        let left = left.filter(|&(address, _)| read.is_none_or(|read| read.address.0 != address));
        self.suspended.extend(left.map(|(address, activation)| ((process, address), activation)));
        if kind == Kind::Call {
            self.suspended.remove(&(process, cpu.stack_top()));
        }
        let (activation, found) = (self.suspended.remove(&(process, read?.address.0))?, little_endian(&read?.bytes));
        let slot = activation.slot.filter(|slot| slot.saved != found)?;
        // A signal's handler and a new coroutine return through places that no call has written.
        let [entered, leaving] = [activation.entry, step.pc].map(|address| {
            let module = threads.code(cpu.state, address).module;
            threads.modules[module].symbol_at(address).map(|symbol| (module, symbol.address))
        });
        (entered.is_some() && entered == leaving).then_some((activation, slot, found))
    }
}
