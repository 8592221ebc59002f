//! Checks an instruction that has run alone, and gives its results their exact tags.

use smallvec::SmallVec;
use sysemu_core::{MemoryAccess, Privilege, Step, VirtAddr};
use sysemu_guest::tracker::{Code, Threads, Trace};
use sysemu_guest::{Cpu, Site};
use sysemu_ir::{Block, Kind, Op, Value, Width};
use sysemu_linux::is_user_address;

use super::checker::Checker;
use super::definedness::{Definedness, Input, has_tagged_input};
use super::error::Error;
use super::findings::nearest_block;
use super::origins::Origin;
use super::report::{Cause, MemoryKind};
use super::shadow::Target;
use super::tags::{DEFINED, KERNEL_UNDEFINED, UNADDRESSABLE, UNDEFINED, tags_of};

/// The C library's accesses further than this from any block are to its allocator's own data.
const BESIDE_BLOCK: u64 = 16;

/// What an instruction has read, with each unaddressable byte's tag replaced.
type Reads = SmallVec<[(u64, SmallVec<[u8; 16]>); 2]>;

impl Checker {
    pub fn check_instruction(&mut self, step: &Step<'_>, kind: Kind, ir: &Block, target: &mut Target) {
        let is_user = step.privilege == Privilege::User;
        let touches_process = is_user || self.user_accesses.contains(&step.pc);
        let is_watched = touches_process && !step.accesses.is_empty() && !self.process().shadow.watched.is_empty();
        let has_tags =
            is_watched || step.accesses.iter().any(MemoryAccess::touches_tags) || has_tagged_input(ir, step.results);
        if !has_tags || !touches_process && self.origins.is_none() {
            return;
        }
        let is_trusted = is_user && (target.state.is_alternate || self.is_in_string_code(step, target));
        let reports = touches_process && !is_trusted && self.is_reported();
        let is_checked = is_user && !is_trusted && self.process().obstacle.is_none();
        let reads = self.check_reads(step, kind, target, touches_process, reports);
        let loaded = |address: u64, width: Width| {
            let byte =
                |at: u64| reads.iter().find_map(|(start, tags)| tags.get(at.wrapping_sub(*start) as usize).copied());
            (0..width.bytes() as u64)
                .rev()
                .fold(0, |all, offset| all << 8 | u128::from(byte(address.wrapping_add(offset)).unwrap_or(0)))
        };
        let values = Definedness::new(ir, step.architecture.layout(), step.results, is_checked, loaded);
        let used = if is_checked { self.check_uses(step, kind, &values, target) } else { SmallVec::new() };
        if let Some(origins) = &mut self.origins {
            origins.follow(&values, &self.tracker.threads, target.cpu());
            origins.follow_copy(step.accesses, &self.tracker.threads, target.cpu());
        }
        if !touches_process {
            return;
        }
        let flags = step.architecture.layout().flags;
        // One use is one error, however the program goes on with the value.
        for input in used {
            if let Input::Register(register) = input {
                target.state.registers_mut().set_wide(tags_of(register, flags), 0);
            }
        }
        for (register, _, bits) in values.written_registers() {
            target.state.registers_mut().set_wide(tags_of(register, flags), self.encoder.tags(bits));
        }
        self.check_writes(step, kind, &values, target, reports);
    }

    fn check_reads(
        &mut self,
        step: &Step<'_>,
        kind: Kind,
        target: &Target,
        touches_process: bool,
        reports: bool,
    ) -> Reads {
        let accesses = || step.accesses.iter().filter(|access| !access.write && !access.port);
        let mut reads: Reads = accesses().map(|access| (access.address.0, access.tags.clone())).collect();
        let shadow = &self.process().shadow;
        for (start, tags) in reads.iter_mut().filter(|(start, _)| touches_process && shadow.watched.contains(start)) {
            let piece = shadow.read(target.cpu(), *start..*start + tags.len() as u64);
            piece.into_iter().for_each(|piece| tags.copy_from_slice(&piece.tags));
        }
        let Some(&(start, _)) = reads.first().filter(|_| touches_process) else { return reads };
        let all = || reads.iter().flat_map(|(start, tags)| (*start..).zip(tags));
        let (bytes, outside) = (all().count() as u64, all().find(|&(_, &tag)| tag == UNADDRESSABLE).map(|(at, _)| at));
        // The kernel copies whole pages through addresses of its own, and those must keep their tags.
        let Some(outside) = outside.filter(|&it| is_user_address(VirtAddr(it))) else { return reads };
        // Optimised code reads whole aligned words, and ignores the bytes past the end. The kernel's need not be aligned.
        let is_word = match step.privilege {
            Privilege::User => {
                let is_whole =
                    matches!(bytes, 4 | 8 | 16 | 32) && bytes >= target.cpu().convention().word_bytes() as u64;
                is_whole && start % bytes == 0 && all().any(|(_, &tag)| tag != UNADDRESSABLE)
            }
            Privilege::Supervisor => bytes == 8 && outside > start && !step.accesses.iter().any(|access| access.write),
        };
        // A page that is still shared with a parent has the tags of the parent's heap.
        let is_undefined = is_word || self.is_in_block(outside);
        if reports && !is_undefined {
            self.report_access(step, kind, target, MemoryKind::InvalidRead, outside, bytes);
        }
        let replacement = if is_undefined && reports { UNDEFINED } else { DEFINED };
        reads
            .iter_mut()
            .flat_map(|(_, tags)| tags)
            .filter(|tag| **tag == UNADDRESSABLE)
            .for_each(|tag| *tag = replacement);
        reads
    }

    fn check_writes(&mut self, step: &Step<'_>, kind: Kind, values: &Definedness, target: &mut Target, reports: bool) {
        let writes = || step.accesses.iter().filter(|access| access.write && !access.old_tags.is_empty());
        let (has_read_outside, mut outside) =
            (step.accesses.iter().any(|it| !it.write && is_user_address(it.address)), None);
        for access in writes() {
            // A string instruction has moved its tags itself.
            let mut tags = access.tags.clone();
            tags.iter_mut().filter(|tag| has_read_outside && **tag == UNADDRESSABLE).for_each(|tag| *tag = DEFINED);
            for &op in &values.ir.ops {
                let Op::Store { width, address, value, .. } = op else { continue };
                let first = values.address(address).wrapping_sub(access.address.0);
                let stored = self.encoder.tags(values.bits(value).undefined & width.wide_mask());
                for (offset, tag) in (0..width.bytes() as u64).zip(stored.to_le_bytes()) {
                    tags.get_mut(first.wrapping_add(offset) as usize).into_iter().for_each(|stored| *stored = tag);
                }
            }
            let old = (access.address.0..).zip(&access.old_tags).filter(|_| is_user_address(access.address));
            for ((address, _), tag) in old.zip(&mut tags).filter(|((_, old), _)| **old == UNADDRESSABLE) {
                if self.process().shadow.heap_areas.contains(&address) && !self.is_in_block(address) {
                    (*tag, outside) = (UNADDRESSABLE, outside.or(Some(address)));
                }
            }
            if step.privilege != Privilege::User && is_user_address(access.address) {
                self.check_leak(step, access.address.0, &mut tags, target.cpu());
            }
            target.state.memory.write_tags(access.physical, &tags);
        }
        if let Some(address) = outside.filter(|_| reports) {
            let bytes = writes().map(|access| access.tags.len() as u64).sum();
            self.report_access(step, kind, target, MemoryKind::InvalidWrite, address, bytes);
        }
    }

    /// The kernel is giving a program bytes with these `tags`. Once reported, they count as defined.
    fn check_leak(&mut self, step: &Step<'_>, start: u64, tags: &mut [u8], cpu: Cpu) {
        let Some(offset) = tags.iter().position(|&tag| tag == KERNEL_UNDEFINED) else { return };
        if self.thread().system_call.is_some() {
            let address = start + offset as u64;
            let error = Error::new(MemoryKind::UndefinedOutput, Cause::Kernel, Some(address));
            self.report_in_system_call(step, Error { origin: self.origin(Input::Memory(address), cpu), ..error });
            tags.iter_mut().filter(|tag| **tag == KERNEL_UNDEFINED).for_each(|tag| *tag = DEFINED);
        }
    }

    /// Returns the undefined inputs that have decided a branch or an address.
    fn check_uses(
        &mut self,
        step: &Step<'_>,
        kind: Kind,
        values: &Definedness,
        target: &Target,
    ) -> SmallVec<[Input; 2]> {
        let is_undefined = |value: &Value| values.bits(*value).undefined != 0;
        let found = values.ir.ops.iter().find_map(|&op| match op {
            Op::Load { address, .. } | Op::Store { address, .. } => {
                Some(address.base).filter(is_undefined).zip(Some(Cause::Address))
            }
            Op::ExitIf { condition, .. } if !values.bits(condition).decides() => Some((condition, Cause::Branch)),
            Op::ExitIf { target, .. } => Some(target).filter(is_undefined).zip(Some(Cause::Address)),
            _ => None,
        });
        let Some((value, cause)) = found else { return SmallVec::new() };
        let inputs = values.inputs(value);
        if self.is_reported() {
            let origin = inputs.iter().find_map(|&input| self.origin(input, target.cpu()));
            let (trace, error) = (
                trace_of(&mut self.tracker.threads, step, kind, target.cpu()),
                Error::new(MemoryKind::UndefinedValue, cause, None),
            );
            self.report_at(step, &trace, Error { origin, ..error });
        }
        inputs
    }

    fn report_access(
        &mut self,
        step: &Step<'_>,
        kind: Kind,
        target: &Target,
        error: MemoryKind,
        address: u64,
        bytes: u64,
    ) {
        let error = Error { bytes: Some(bytes), ..Error::new(error, self.cause_at(address), Some(address)) };
        if step.privilege != Privilege::User {
            if is_user_address(VirtAddr(address)) {
                self.report_in_system_call(step, Error { bytes: None, ..error });
            }
            return;
        }
        let (trace, threads) = (trace_of(&mut self.tracker.threads, step, kind, target.cpu()), &self.tracker.threads);
        let is_beside_block =
            nearest_block(threads.heap(), address).is_some_and(|(.., distance)| distance <= BESIDE_BLOCK);
        let is_allocators = !is_beside_block && threads.modules[trace[0].module].has_shared_allocator();
        if !is_allocators && !self.is_housekeeping(&trace) {
            self.report_at(step, &trace, error);
        }
    }

    pub fn report_at(&mut self, step: &Step<'_>, trace: &Trace, error: Error) {
        let stack = self.tracker.threads.intern(trace);
        self.findings.add(&self.tracker.threads, Site::of(step), stack, error);
    }

    pub fn origin(&self, input: Input, cpu: Cpu) -> Option<Origin> {
        self.origins.as_ref()?.of(input, &self.tracker.threads, cpu)
    }

    /// Why `address` may not be used.
    pub fn cause_at(&self, address: u64) -> Cause {
        let block = self.tracker.threads.heap().block_at(address);
        if block.is_some_and(|(_, block)| block.freed_by.is_some()) { Cause::Freed } else { Cause::NoBlock }
    }

    /// Whether only the C library is on the stack. As a thread ends, it empties that thread's cache of free blocks.
    pub fn is_housekeeping(&self, trace: &Trace) -> bool {
        let is_library = |code: &Code| self.tracker.threads.modules[code.module].has_shared_allocator();
        (2..trace.inline_size()).contains(&trace.len()) && trace.iter().all(is_library)
    }

    fn is_in_block(&self, address: u64) -> bool {
        self.tracker.threads.heap().block_at(address).is_some_and(|(_, block)| block.freed_by.is_none())
    }

    /// The loader has string functions of its own, without names.
    fn is_in_string_code(&mut self, step: &Step<'_>, target: &Target) -> bool {
        let code = self.tracker.threads.code(target.state, step.pc);
        self.tracker.threads.modules[code.module].is_loader() || self.strings.holds(code)
    }
}

/// The call stack of the user instruction that has just run.
pub(super) fn trace_of(threads: &mut Threads, step: &Step<'_>, kind: Kind, cpu: Cpu) -> Trace {
    let (mut trace, own) = (threads.trace(cpu), threads.code(cpu.state, step.pc));
    match kind {
        Kind::Call if trace.len() > 1 => _ = trace.remove(0),
        Kind::Return => trace.insert(0, own),
        _ => {}
    }
    trace[0] = own;
    trace
}
