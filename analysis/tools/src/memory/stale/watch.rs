//! The probe that gives each block its key, and looks into each access whose colours differ.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sysemu_core::{
    Control, Event, Interest, MemoryAccess, PAGE_BYTES, PhysAddr, Privilege, Probe, State, Step, VirtAddr,
    split_at_pages,
};
use sysemu_guest::tracker::{AllocatorStep, Block, GuestEvent, ProcessId, Trace, Tracker};
use sysemu_guest::{Cpu, Site};
use sysemu_ir::Kind;
use sysemu_linux::Kernel;

use super::colours::{has_colours, paint};
use super::key::{COLOUR_BITS, KEY_BITS, Key, OVERRUN_REACH, WORD};
use super::keys::Keys;
use super::pass::KEYED_ACCESS;
use super::pointers;
use crate::copier::calls_of;
use crate::memory::error::Error;
use crate::memory::findings::Findings;
use crate::memory::instructions::trace_of;
use crate::memory::report::{Cause, MemoryKind};
use crate::memory::{returns, strings};
use crate::scope::{Obstacle, Unchecked};

/// The dead keys that have been used on a block.
#[derive(Default)]
pub(super) struct Suspects {
    keys: FxHashSet<Key>,
    /// An instruction count.
    pub last_use: Option<u64>,
}

#[derive(Clone, Default)]
struct Process {
    keys: Keys,
    /// The freed blocks that had suspect keys, with their starts.
    freed: FxHashMap<Key, Vec<(u64, Block)>>,
}

pub(super) struct KeyWatch {
    pub tracker: Tracker,
    pub suspects: Suspects,
    pub findings: Findings,
    pub unchecked: Vec<Unchecked>,
    kernel: Arc<Kernel>,
    processes: FxHashMap<ProcessId, Process>,
    /// The first argument of each thread's last call of the allocator, where `posix_memalign` puts its result, and the
    /// stack's top then.
    arguments: FxHashMap<u32, (u64, u64)>,
    /// Taken just before a system call, while its caller's stack is at hand.
    system_call_trace: Option<Trace>,
}

impl KeyWatch {
    pub fn new(tracker: Tracker, kernel: Arc<Kernel>, suspects: Suspects) -> Self {
        let (findings, unchecked, processes, arguments, system_call_trace) = Default::default();
        Self { tracker, suspects, findings, unchecked, kernel, processes, arguments, system_call_trace }
    }

    fn process(&mut self) -> &mut Process {
        self.processes.entry(self.tracker.threads.memory_owner()).or_default()
    }

    fn handle(&mut self, events: &[GuestEvent], step: &Step<'_>, state: &mut State) {
        let is_resizing = events.iter().any(|event| matches!(event, GuestEvent::Resized { .. }));
        for event in events {
            let cpu = Cpu::at(step, state);
            match *event {
                GuestEvent::Fork { child, is_thread: false } => {
                    let copy = self.tracker.threads.process_of(child).map(|id| (id, self.process().clone()));
                    self.processes.extend(copy);
                }
                GuestEvent::Fork { .. } | GuestEvent::Exec => {
                    self.processes.retain(|&id, _| self.tracker.threads.is_live(id));
                }
                GuestEvent::Free(ref block) | GuestEvent::Resize(ref block) => {
                    let key = Key(cpu.convention().argument(cpu, 0).unwrap_or_default().tags);
                    if let Some(error) = self.misuse(step, MemoryKind::InvalidFree, block.start, block.start, key) {
                        let stack = self.tracker.threads.call_stack(cpu);
                        self.findings.add(&self.tracker.threads, Site::of(step), stack, error);
                    }
                    if matches!(event, GuestEvent::Free(_)) {
                        self.retire(block.start);
                    }
                }
                GuestEvent::Resized { ref old, ref new } if old.start != new.start => self.retire(old.start),
                GuestEvent::Allocate(ref block) => self.allocate(block.clone(), is_resizing, step, state),
                // The kernel computes a new mapping's address from its neighbours', which may have been blocks.
                GuestEvent::SystemCallReturn(call, Ok(result)) if call.remapping(result).is_some() => {
                    let result = cpu.convention().result_registers()[0];
                    state.registers_mut().set_wide(result.tags(), 0);
                }
                GuestEvent::SystemCall(call) => {
                    let kind = if call.receives() { MemoryKind::InvalidWrite } else { MemoryKind::InvalidRead };
                    if let Some(argument) =
                        call.pointer_register(state.registers()).map(|register| cpu.register(register))
                    {
                        self.check(step, cpu, kind, argument.value, Key(argument.tags));
                    }
                }
                _ => {}
            }
        }
    }

    /// A block that is resized in place keeps its key, and any resized one the keys of the pointers in it.
    fn allocate(&mut self, block: Range<u64>, is_resizing: bool, step: &Step<'_>, state: &mut State) {
        let (cpu, threads) = (Cpu::at(step, state), &self.tracker.threads);
        let keys = &mut self.processes.entry(threads.memory_owner()).or_default().keys;
        let (convention, word_bytes) = (cpu.convention(), cpu.convention().word_bytes());
        let key = keys.issue(&block, is_resizing, word_bytes, &|area| pointers::find(&self.kernel, cpu.state, area));
        if keys.have_run_out && threads.is_chosen() {
            Unchecked::add(&mut self.unchecked, threads.context(threads.current.process), Obstacle::OutOfIdentities);
        }
        if convention.result(cpu) == block.start {
            state.registers_mut().set_wide(convention.result_registers()[0].tags(), key.0.into());
        } else if let Some(place) =
            self.arguments.get(&self.tracker.threads.current.id).and_then(|it| cpu.physical(it.0))
        {
            state.memory.write_tags(place, &key.0.to_le_bytes()[..word_bytes]);
        }
        for part in split_at_pages(block.start..block.end.next_multiple_of(WORD)) {
            // A page that is missing gets its colour at the first access.
            let Some(start) = Cpu::at(step, state).physical(part.start) else { continue };
            paint(state, start, (part.end - part.start) as usize, key, if is_resizing { KEY_BITS } else { 0 });
        }
    }

    fn retire(&mut self, start: u64) {
        let key = self.process().keys.retire(start).filter(|key| self.suspects.keys.contains(key));
        if let Some((key, &block)) = key.zip(self.tracker.threads.heap().get(start)) {
            self.process().freed.entry(key).or_default().push((start, block));
        }
    }

    fn check_access(&mut self, step: &Step<'_>, state: &mut State, address: u64, key: Key) {
        let accesses = || step.accesses.iter().filter(|access| access.address.0 == address);
        let Some(access) = accesses().next() else { return };
        let is_write = accesses().any(|access| access.write);
        let word = state.memory.read_tags(PhysAddr(access.physical.0 & !(WORD - 1)), WORD as usize);
        if word.is_none_or(|tags| has_colours(tags, 0, key)) {
            return;
        }
        let Some((start, size)) = self.block_in_use(address) else { return };
        if self.process().keys.of_block(start) == Some(key) {
            // The kernel and the allocator do not keep colours.
            let page = VirtAddr(address).page_start().0;
            let part = start.max(page)..(start + size).next_multiple_of(WORD).min(page + PAGE_BYTES as u64);
            let first = access.physical.page_start() + (part.start - page);
            return paint(state, first, (part.end - part.start) as usize, key, KEY_BITS);
        }
        let kind = if is_write { MemoryKind::InvalidWrite } else { MemoryKind::InvalidRead };
        self.check(step, Cpu::at(step, state), kind, address, key);
    }

    fn block_in_use(&self, address: u64) -> Option<(u64, u64)> {
        let (start, block) = self.tracker.threads.heap().block_at(address)?;
        block.freed_by.is_none().then_some((start, block.size))
    }

    /// Checks a pointer that the last instruction has used.
    fn check(&mut self, step: &Step<'_>, cpu: Cpu, kind: MemoryKind, address: u64, key: Key) {
        let (Event::Instruction { kind: instruction, .. }, true) = (step.event, key.is_some()) else { return };
        let Some((start, _)) = self.block_in_use(address) else { return };
        let error = self.misuse(step, kind, start, address, key);
        let Some(error) = error.or_else(|| self.overrun(step, cpu, kind, address, key)) else { return };
        let (threads, is_write) = (&mut self.tracker.threads, kind == MemoryKind::InvalidWrite);
        let trace = match self.system_call_trace.take_if(|_| instruction == Kind::SystemCall) {
            Some(trace) => trace,
            None => trace_of(threads, step, instruction, cpu),
        };
        let sizes = step.accesses.iter().filter(|it| it.write == is_write && instruction != Kind::SystemCall);
        let (stack, bytes) = (threads.intern(&trace), sizes.map(|it| it.bytes.len() as u64).reduce(|a, b| a + b));
        self.findings.add(threads, Site::of(step), stack, Error { bytes, ..error });
    }

    /// The error of using `key` at `address` in the block at `start`, if the key's own block was there earlier.
    fn misuse(&mut self, step: &Step<'_>, kind: MemoryKind, start: u64, address: u64, key: Key) -> Option<Error> {
        let keys = &self.process().keys;
        if !(key.is_some() && keys.of_block(start)? != key && keys.may_be_dead(key) && self.tracker.threads.is_chosen())
        {
            return None;
        }
        self.suspects.keys.insert(key);
        self.suspects.last_use = Some(step.counts.instructions);
        let mut freed = self.process().freed.get(&key)?.iter().rev().copied();
        let block = freed.find(|(start, block)| address.wrapping_sub(*start) < block.size.max(1))?;
        Some(Error { block: Some(block), ..Error::new(kind, Cause::Freed, Some(address)) })
    }

    /// The error of using `key` at `address` in a block, if the key's own block is another, close by.
    fn overrun(&mut self, step: &Step<'_>, cpu: Cpu, kind: MemoryKind, address: u64, key: Key) -> Option<Error> {
        let (start, threads) = (self.process().keys.holder(key, address)?, &mut self.tracker.threads);
        let block = *threads.heap().get(start)?;
        let distance = start.saturating_sub(address).max((address + 1).saturating_sub(start + block.size));
        if !(1..=OVERRUN_REACH).contains(&distance) || !threads.is_chosen() {
            return None;
        }
        // String functions read past the end on purpose, and so does whatever reads whole vectors.
        let module = threads.code(cpu.state, step.pc).module;
        let (module, is_vector) = (&threads.modules[module], step.accesses.iter().any(|it| it.bytes.len() >= 16));
        let name = module.symbol_at(step.pc).map_or("", |symbol| symbol.name);
        let is_library = module.is_loader() || module.has_shared_allocator() || strings::is_variant(name);
        if kind == MemoryKind::InvalidRead && (is_vector || is_library) {
            return None;
        }
        self.suspects.last_use = Some(step.counts.instructions);
        Some(Error { block: Some((start, block)), ..Error::new(kind, Cause::NoBlock, Some(address)) })
    }

    fn enter_allocator(&mut self, step: &Step<'_>, state: &mut State) {
        let cpu = Cpu::at(step, state);
        let call = (cpu.convention().argument_value(cpu, 0), cpu.stack_top());
        self.arguments.insert(self.tracker.threads.current.id, call);
        state.is_alternate = true;
        returns::show_from(state, call.1);
    }

    fn finish(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let cpu = Cpu::at(step, state);
        if cpu.privilege() == Privilege::User {
            state.is_alternate = self.tracker.is_in_allocator(cpu);
            let call = state.is_alternate.then(|| self.arguments.get(&self.tracker.threads.current.id)).flatten();
            returns::show_from(state, call.map_or(0, |&(_, top)| top));
        }
        self.tracker.control()
    }
}

/// An instruction that runs alone stores only keys, or the colours of what it copies.
fn keep_colours(state: &mut State, access: &MemoryAccess) {
    if !access.old_tags.is_empty() && access.touches_tags() {
        let mut tags = access.tags.clone();
        tags.iter_mut().zip(&access.old_tags).for_each(|(tag, old)| *tag = *tag & KEY_BITS | old & COLOUR_BITS);
        state.memory.write_tags(access.physical, &tags);
    }
}

impl Probe for KeyWatch {
    fn interest(&self, _: usize) -> Interest {
        Interest { lone_instructions: true, ..self.tracker.interest() }
    }

    fn intercept(&mut self, step: &Step<'_>, state: &mut State) -> bool {
        let Some((call, events)) = self.tracker.intercept(step, state) else { return false };
        self.handle(&events, step, state);
        self.tracker.reuse(events);
        match call {
            AllocatorStep::Return => state.is_alternate = false,
            AllocatorStep::Enter => self.enter_allocator(step, state),
            AllocatorStep::Inner if !state.is_alternate => self.enter_allocator(step, state),
            AllocatorStep::Inner => {}
        }
        true
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let (events, was_in_allocator) = (self.tracker.before(step, state), state.is_alternate);
        self.handle(&events, step, state);
        let control = self.finish(step, state);
        if state.is_alternate && !was_in_allocator {
            self.enter_allocator(step, state);
        }
        if let (Event::Instruction { kind: Kind::SystemCall, .. }, Some(_)) = (step.event, self.suspects.last_use) {
            self.system_call_trace = Some(self.tracker.threads.trace(Cpu::at(step, state)));
        }
        control
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let events = self.tracker.after(step, state);
        if let (Event::Instruction { ir, .. }, false) = (step.event, state.is_alternate) {
            step.accesses.iter().filter(|_| step.privilege == Privilege::User).for_each(|it| keep_colours(state, it));
            for [address, key, ..] in calls_of(&KEYED_ACCESS, ir, step.results).filter(|call| call[1] != 0) {
                self.check_access(step, state, address, Key(key));
            }
        }
        self.handle(&events, step, state);
        self.finish(step, state)
    }
}
