//! Checks calls of the allocator, of string functions and of the kernel, and the end of a process.

use std::ops::Range;

use sysemu_core::{Step, split_at_pages};
use sysemu_guest::Site;
use sysemu_guest::tracker::GuestEvent;
use sysemu_ir::Kind;
use sysemu_linux::{Exit, SystemCall};

use super::checker::{COPIERS, Checker, FIRST_ALLOCATOR};
use super::definedness::Input;
use super::error::Error;
use super::instructions::trace_of;
use super::leaks::{self, Reach};
use super::report::{Cause, MemoryKind};
use super::shadow::Target;
use super::strings::{Call, FUNCTIONS, Misuse};
use super::tags::{DEFINED, UNADDRESSABLE, UNDEFINED};
use super::{copiers, returns};
use crate::scope::{Obstacle, Unchecked};

/// An allocator keeps its links within this many bytes of the ends of a free block.
const LINK_BYTES: u64 = 32;

impl Checker {
    /// The function that is being entered runs unchecked, with all that it calls.
    pub fn trust(&mut self, target: &mut Target) {
        let (thread, top) = (self.thread(), target.cpu().stack_top());
        (thread.trusted_from, thread.has_inner_call) = (Some(top), false);
        target.state.is_alternate = true;
        returns::show_from(target.state, top);
    }

    /// One address may be that of several functions.
    pub fn enter_functions(&mut self, events: &[GuestEvent], step: &Step<'_>, target: &mut Target) {
        let functions =
            || events.iter().filter_map(|it| if let GuestEvent::Call(call) = it { Some(call.function) } else { None });
        let Some(first) = functions().min().filter(|&it| it < FIRST_ALLOCATOR && !target.state.is_alternate) else {
            return;
        };
        let code = self.tracker.threads.code(target.state, step.pc);
        if first < FUNCTIONS.len() {
            let module = &self.tracker.threads.modules[code.module];
            // A guarded one is checked after its first instruction.
            if !self.unguarded.contains(&code) && self.strings.add(step, code, module, first) {
                self.has_new_watches = true;
            } else if self.strings.at(step.pc).is_none() {
                self.unguarded.insert(code);
                self.check_string_call(step, target, first);
                self.trust(target);
            }
        } else if COPIERS[first - FUNCTIONS.len()] == "memcpy" {
            let is_only_memcpy = functions().count() == 1;
            if self.copiers.add(step, code, is_only_memcpy) {
                self.has_new_watches = true;
            } else if self.copiers.at(step.pc).is_none() {
                self.check_overlap(step, target, is_only_memcpy);
            }
        }
    }

    /// Follows a user instruction that has run alone.
    pub fn check_guarded_call(&mut self, step: &Step<'_>, target: &mut Target) {
        let mut is_here = |code| code == self.tracker.threads.code(target.state, step.pc);
        if let Some((_, is_only_memcpy)) = self.copiers.at(step.pc).filter(|&(code, _)| is_here(code)) {
            self.check_overlap(step, target, is_only_memcpy);
        } else if let Some((_, function)) = self.strings.at(step.pc).filter(|&(code, _)| is_here(code)) {
            self.check_string_call(step, target, function);
        }
    }

    fn check_string_call(&mut self, step: &Step<'_>, target: &Target, function: usize) {
        let ((name, character_bytes, model), cpu) = (FUNCTIONS[function], target.cpu());
        if let Err(misuse) = model(&Call { shadow: &self.process().shadow, cpu, character_bytes })
            && self.is_reported()
        {
            let error = Error { function: Some(name), ..self.error_of(misuse, target) };
            let trace = trace_of(&mut self.tracker.threads, step, Kind::Plain, cpu);
            self.report_at(step, &trace, error);
        }
    }

    /// `memmove` may be the same code, and may overlap.
    fn check_overlap(&mut self, step: &Step<'_>, target: &mut Target, is_only_memcpy: bool) {
        let (cpu, shadow) = (target.cpu(), &self.process().shadow);
        let Some(address) = (Call { shadow, cpu, character_bytes: 1 }).overlap() else { return };
        let (threads, return_address) = (&mut self.tracker.threads, cpu.convention().return_address(cpu));
        let is_memcpy = is_only_memcpy
            || return_address.is_some_and(|after| {
                let site = threads.code(cpu.state, after.wrapping_sub(1));
                *self.memcpy_calls.entry(site).or_insert_with(|| threads.is_call_to(site, "memcpy"))
            });
        if !is_memcpy {
            copiers::excuse(target.state, return_address);
        } else if self.is_reported() {
            let error = Error { function: Some("memcpy"), ..self.error_of(Misuse::Overlap(address), target) };
            let trace = trace_of(&mut self.tracker.threads, step, Kind::Plain, cpu);
            self.report_at(step, &trace, error);
        }
    }

    fn error_of(&self, misuse: Misuse, target: &Target) -> Error {
        let (cpu, undefined) = (target.cpu(), |cause, address| Error::new(MemoryKind::UndefinedValue, cause, address));
        match misuse {
            Misuse::Reads(address) => Error::new(MemoryKind::InvalidRead, self.cause_at(address), Some(address)),
            Misuse::Writes(address) => Error::new(MemoryKind::InvalidWrite, self.cause_at(address), Some(address)),
            Misuse::Overlap(address) => Error::new(MemoryKind::InvalidWrite, Cause::Overlap, Some(address)),
            Misuse::Undefined(address) => {
                Error { origin: self.origin(Input::Memory(address), cpu), ..undefined(Cause::Branch, Some(address)) }
            }
            Misuse::Argument(index) => {
                let word_bytes = cpu.convention().word_bytes() as u64;
                let input = match target.architecture.layout().arguments.get(index).filter(|_| word_bytes == 8) {
                    Some(&register) => Input::Register(register),
                    None => Input::Memory(cpu.stack_top() + (index as u64 + 1) * word_bytes),
                };
                Error { origin: self.origin(input, cpu), ..undefined(Cause::Argument, None) }
            }
        }
    }

    pub fn follow_heap(&mut self, events: &[GuestEvent], step: &Step<'_>, target: &mut Target) {
        let is_resizing = events.iter().any(|event| matches!(event, GuestEvent::Resized { .. }));
        for event in events {
            let heap = self.tracker.threads.heap();
            match *event {
                GuestEvent::Allocate(ref block) if !is_resizing => {
                    let tag = if heap.get(block.start).is_some_and(|it| it.is_zeroed) { DEFINED } else { UNDEFINED };
                    self.process().shadow.mark(target, block.clone(), tag);
                    self.allocations += u64::from(self.tracker.threads.is_chosen());
                }
                GuestEvent::Free(ref block) => self.process().shadow.mark(target, block.clone(), UNADDRESSABLE),
                GuestEvent::Resize(ref block) => self.keep_ends(block, target),
                GuestEvent::Resized { ref old, ref new } => self.resize(old.clone(), new.clone(), target),
                GuestEvent::BadFree(address) => {
                    let cause = if heap.get(address).is_some() { Cause::Freed } else { Cause::NoBlock };
                    let trace = self.tracker.threads.trace(target.cpu());
                    if self.is_reported() && !self.is_housekeeping(&trace) {
                        self.report_at(step, &trace, Error::new(MemoryKind::InvalidFree, cause, Some(address)));
                    }
                }
                GuestEvent::MismatchedFree(start, freed_with) => {
                    let cause =
                        Cause::Mismatch { made_with: heap.get(start).map_or(freed_with, |it| it.family), freed_with };
                    self.report_here(step, target.cpu(), Error::new(MemoryKind::InvalidFree, cause, Some(start)));
                }
                _ => {}
            }
        }
    }

    fn keep_ends(&mut self, block: &Range<u64>, target: &Target) {
        let length = (block.end - block.start).min(LINK_BYTES);
        let (shadow, ends) =
            (&self.process().shadow, [block.start..block.start + length, block.end - length..block.end]);
        let tags = |part: Range<u64>| Some((part.start, shadow.read(target.cpu(), part)?.tags.into_owned()));
        self.thread().resized_ends = ends.into_iter().flat_map(split_at_pages).filter_map(tags).collect();
    }

    fn resize(&mut self, old: Range<u64>, new: Range<u64>, target: &mut Target) {
        let (kept, ends) =
            ((old.end - old.start).min(new.end - new.start), std::mem::take(&mut self.thread().resized_ends));
        let Some(process) = self.processes.get_mut(&self.tracker.threads.memory_owner()) else { return };
        let shadow = &mut process.shadow;
        if new.start != old.start {
            let moved = |address: u64| address - old.start + new.start;
            for part in split_at_pages(old.start..old.start + kept) {
                // Pages that the kernel has moved have brought their tags, and those that it has taken back lost them.
                let source = shadow.read(target.cpu(), part.clone()).map(|piece| piece.tags.into_owned());
                let mut tags = source.unwrap_or_else(|| {
                    let pieces = split_at_pages(moved(part.start)..moved(part.end));
                    let tags = |it: Range<u64>| {
                        shadow.read(target.cpu(), it.clone()).map_or(vec![DEFINED; it.count()], |it| it.tags.into())
                    };
                    pieces.flat_map(tags).collect()
                });
                tags.iter_mut().filter(|tag| **tag == UNADDRESSABLE).for_each(|tag| *tag = DEFINED);
                shadow.write(target, moved(part.start), &tags);
            }
            for (start, tags) in ends {
                let length = (old.start + kept).saturating_sub(start).min(tags.len() as u64);
                shadow.write(target, moved(start), &tags[..length as usize]);
            }
        }
        shadow.mark(target, new.start + kept..new.end, UNDEFINED);
        let areas = shadow
            .heap_areas
            .overlapping(old.start..old.end + 1)
            .map(|it| it.start.max(old.start)..it.end.min(old.end));
        for area in areas.collect::<Vec<_>>() {
            shadow.mark(target, area.start..area.end.min(new.start), UNADDRESSABLE);
            shadow.mark(target, area.start.max(new.end)..area.end, UNADDRESSABLE);
        }
    }

    pub fn enter_system_call(&mut self, call: SystemCall, step: &Step<'_>, target: &mut Target) {
        if call.may_fork() {
            self.process().shadow.drop_missed_marks(target);
        }
        let (cpu, Some(process)) = (target.cpu(), self.processes.get(&self.tracker.threads.memory_owner())) else {
            return;
        };
        // An `int` may have anything in the upper half of its register.
        if let Some(&register) = call.used_registers().iter().find(|&&it| cpu.register(it).tags as u32 != 0) {
            let origin = self.origin(Input::Register(register), cpu);
            self.report_in_system_call(
                step,
                Error { origin, ..Error::new(MemoryKind::UndefinedValue, Cause::Argument, None) },
            );
        } else if let Some((path, _)) = call.path_argument()
            && let Err(misuse @ Misuse::Undefined(_)) =
                (Call { shadow: &process.shadow, cpu, character_bytes: 1 }).find(path, u64::MAX, &[0])
        {
            self.report_in_system_call(step, Error { cause: Cause::Argument, ..self.error_of(misuse, target) });
        }
    }

    pub fn leave_system_call(&mut self, call: SystemCall, result: u64, step: &Step<'_>, target: &mut Target) {
        if let Some(remapping) = call.remapping(result) {
            let by_allocator = self.process().obstacle.is_none() && self.tracker.is_in_allocator(target.cpu());
            return self.process().shadow.remap(target, remapping, by_allocator);
        }
        if !self.is_reported() {
            return;
        }
        let (cpu, shadow) = (target.cpu(), &self.processes[&self.tracker.threads.memory_owner()].shadow);
        let (reader, parts) =
            (Call { shadow, cpu, character_bytes: 1 }, call.delivered(self.kernel.guest(cpu.state), result));
        // The kernel's own read of an unaddressable byte has been reported.
        let first =
            parts.into_iter().find_map(|part| reader.first_tag(part, |tag| !matches!(tag, DEFINED | UNADDRESSABLE)));
        if let Some(address) = first {
            let origin = self.origin(Input::Memory(address), cpu);
            self.report_in_system_call(
                step,
                Error { origin, ..Error::new(MemoryKind::UndefinedOutput, Cause::Written, first) },
            );
        }
    }

    /// The kernel refuses an address outside user space without trying it.
    pub fn report_refusal(&mut self, step: &Step<'_>) {
        let fault = self.thread().kernel_fault;
        let kind = if fault.is_some_and(|it| it.is_write) { MemoryKind::InvalidWrite } else { MemoryKind::InvalidRead };
        self.report_in_system_call(step, Error::new(kind, Cause::Refused, fault.and_then(|it| it.address)));
    }

    pub fn exit(&mut self, exit: &Exit, step: &Step<'_>, target: &Target) {
        let id = self.tracker.threads.current.process;
        if self.is_reported() {
            if let Some((site, stack, fault)) = self.thread().last_fault.filter(|_| exit.is_memory_fault()) {
                let kind = if fault.is_write { MemoryKind::InvalidWrite } else { MemoryKind::InvalidRead };
                self.findings.add(&self.tracker.threads, site, stack, Error::new(kind, Cause::Fatal, fault.address));
            }
            if self.origins.is_none() && id == self.tracker.threads.memory_owner() {
                self.find_leaks(exit, step, target);
            }
        }
        self.note_unchecked(id);
        self.has_new_watches = true;
    }

    fn find_leaks(&mut self, exit: &Exit, step: &Step<'_>, target: &Target) {
        let (threads, guest) = (&self.tracker.threads, self.kernel.guest(target.state));
        let (process, shadow) = (&exit.thread.process, &self.processes[&threads.memory_owner()].shadow);
        if guest.touched_pages(process).len() > guest.resident_pages(process).len() {
            return Unchecked::add(&mut self.unchecked, threads.context(threads.current.process), Obstacle::Swapped);
        }
        for (start, block, reach) in leaks::classify(guest, process, threads.heap(), shadow, target.cpu()) {
            let cause = match reach {
                Reach::Lost => Cause::Definite,
                Reach::IndirectlyLost => Cause::Indirect,
                Reach::Possible => {
                    self.possibly_lost_bytes += block.size;
                    continue;
                }
                Reach::Reachable => continue,
            };
            let error = Error { bytes: Some(block.size), ..Error::new(MemoryKind::LostBlock, cause, Some(start)) };
            self.findings.add(threads, Site::of(step), block.allocated_by, error);
        }
    }
}
