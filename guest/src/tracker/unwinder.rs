//! The call stack of x86 user code, quickly enough to take one at every allocation.
//!
//! A shadow stack would need every call and return to be shown.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};
use smallvec::SmallVec;
use sysemu_core::{PAGE_BYTES, VirtAddr};
use sysemu_symbols::{FrameRegisters, FrameRule};
use sysemu_x86::registers::{GENERAL, RBP, RSP};

use super::call_tree::Node;
use super::frame_rules::FrameRules;
use super::modules::{Code, ModuleId};
use super::recent_stacks::{Grounds, KnownStack};
use super::threads::Threads;
use crate::abi::Cpu;

const MAX_FRAMES: usize = 16;

/// The running instruction, and then an address within each call that is under way. Never empty.
pub type Trace = SmallVec<[Code; MAX_FRAMES]>;

/// What unwinding starts from.
#[derive(Clone, Copy)]
pub struct FramePosition {
    pub pc: u64,
    pub top: u64,
    frame: u64,
    word_bytes: usize,
}

impl FramePosition {
    /// That of the user code that `cpu` is about to run.
    pub fn of(cpu: Cpu) -> Self {
        let (frame, word_bytes) = (cpu.register(RBP).value, cpu.convention().word_bytes());
        Self { pc: cpu.pc(), top: cpu.stack_top(), frame, word_bytes }
    }

    /// That of the user code that has just been left at `pc`, for an interrupt or an exception.
    pub fn interrupted(pc: u64, cpu: Cpu) -> Option<Self> {
        /// Linux's selector for 32-bit code.
        const NARROW_CODE: u64 = 0x23;
        // The processor has pushed SS, RSP, RFLAGS, CS, RIP and perhaps an error code, from a multiple of 16.
        let [selector, top] = [8, 24].map(|offset| cpu.read((cpu.stack_top() | 8).wrapping_add(offset), 8));
        Some(Self {
            pc,
            top: top?,
            frame: cpu.register(RBP).value,
            word_bytes: if selector? == NARROW_CODE { 4 } else { 8 },
        })
    }
}

/// Reads words of a stack, with one walk of the page tables for each page.
struct StackReader<'a> {
    cpu: Cpu<'a>,
    word_bytes: usize,
    /// The page that was read last, and its address.
    page: &'a [u8],
    start: u64,
}

impl<'a> StackReader<'a> {
    fn new(cpu: Cpu<'a>, word_bytes: usize) -> Self {
        Self { cpu, word_bytes, page: &[], start: 0 }
    }

    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        if let Some(&bytes) = self.page.get(address.wrapping_sub(self.start) as usize..).and_then(<[u8]>::first_chunk) {
            return Some(u64::from_le_bytes(bytes) & u64::MAX >> (64 - 8 * self.word_bytes));
        }
        let (page, word) = Self::page_and_word(self.cpu, address, self.word_bytes)?;
        (self.page, self.start) = (page, VirtAddr(address).page_start().0);
        Some(word)
    }

    /// It takes no `self`, which can then stay in the host's registers.
    #[inline(never)]
    fn page_and_word(cpu: Cpu<'a>, address: u64, word_bytes: usize) -> Option<(&'a [u8], u64)> {
        let page = cpu.state.memory.read(cpu.physical(address)?.page_start(), PAGE_BYTES)?;
        Some((page, cpu.read(address, word_bytes)?))
    }
}

impl Threads {
    /// The innermost frames of the user code that `cpu` is about to run.
    pub fn trace(&mut self, cpu: Cpu) -> Trace {
        self.trace_from(cpu, FramePosition::of(cpu))
    }

    /// The same, [interned](Self::intern).
    pub fn call_stack(&mut self, cpu: Cpu) -> (Code, Node) {
        let (at @ FramePosition { pc, top, .. }, stacks) = (FramePosition::of(cpu), &mut self.process_mut().stacks);
        let mut reader = StackReader::new(cpu, at.word_bytes);
        let known = stacks.next(pc, top).as_ref().filter(|known| {
            (known.stack.0.address, known.top, known.grounds.frame.unwrap_or(at.frame)) == (pc, top, at.frame)
                && known.grounds.words.iter().all(|&(address, word)| reader.word(address) == Some(word))
        });
        let stack = known.map(|known| known.stack).unwrap_or_else(|| {
            let mut grounds = Grounds::default();
            let trace = self.trace_with_grounds(cpu, at, Some(&mut grounds));
            let stack = self.intern(&trace);
            *self.process_mut().stacks.next(pc, top) =
                (!grounds.are_partial).then_some(KnownStack { stack, top, grounds });
            stack
        });
        self.process_mut().stacks.last = Some(stack.1);
        stack
    }

    /// The innermost frames of code that has been interrupted.
    pub fn trace_from(&mut self, cpu: Cpu, position: FramePosition) -> Trace {
        self.trace_with_grounds(cpu, position, None)
    }

    fn trace_with_grounds(&mut self, cpu: Cpu, position: FramePosition, grounds: Option<&mut Grounds>) -> Trace {
        let (mut codes, mut len) = ([Code::unknown(0); MAX_FRAMES], 0);
        self.walk(cpu, position, grounds, |code, _| {
            let is_known = code.module != ModuleId::UNKNOWN || len == 0;
            if is_known {
                (codes[len], len) = (code, len + 1);
            }
            is_known && len < MAX_FRAMES
        });
        Trace::from_buf_and_len(codes, len)
    }

    /// Whether one of the innermost `depth` frames from `position` has its return address at `address`.
    pub fn returns_through(&mut self, cpu: Cpu, position: FramePosition, depth: usize, address: u64) -> bool {
        let (mut is_reached, mut frames) = (false, 0..depth);
        self.walk(cpu, position, None, |_, top| {
            is_reached = top.wrapping_sub(position.word_bytes as u64) == address;
            !is_reached && frames.next().is_some()
        });
        is_reached
    }

    /// Shows `goes_on` the instruction and the stack's top in each frame, innermost first.
    #[inline(always)]
    fn walk(
        &mut self,
        cpu: Cpu,
        position: FramePosition,
        mut grounds: Option<&mut Grounds>,
        mut goes_on: impl FnMut(Code, u64) -> bool,
    ) {
        let (mut rules, mut at) = (self.process_mut().frames.take().unwrap_or_else(FrameRules::new), position);
        let (mut stack, mut address) = (StackReader::new(cpu, at.word_bytes), at.pc);
        // Where the frame pointer was read, unless it is still the first.
        let mut frame_place = None;
        for depth in 0usize.. {
            let &(module, ref rule) = rules.get(address, || self.find_frame(cpu, address));
            let code = Code { module, address };
            if !goes_on(code, at.top) {
                break;
            }
            let caller = match rule {
                Some(rule) if rule.is_outermost => break,
                Some(rule) => step_out(rule, at, &mut stack).map(|caller| {
                    if let Some(grounds) = &mut grounds {
                        match frame_place.filter(|_| rule.uses_frame_pointer) {
                            Some(place) => grounds.words.push((place, at.frame)),
                            None => grounds.frame = grounds.frame.or(rule.uses_frame_pointer.then_some(at.frame)),
                        }
                        grounds.words.push((caller.top.wrapping_sub(at.word_bytes as u64), caller.pc));
                    }
                    let saved = rule.saved_frame_pointer.map(|offset| caller.top.wrapping_add_signed(offset.into()));
                    frame_place = saved.or(frame_place);
                    (caller, false)
                }),
                None => self.step_out_by_tables(cpu, code, at, depth == 0),
            };
            grounds.iter_mut().for_each(|it| it.are_partial |= rule.is_none() || caller.is_none());
            let Some((caller, was_interrupted)) = caller.filter(|(it, is_signal)| it.top > at.top || *is_signal) else {
                break;
            };
            (at, address) = (caller, caller.pc.wrapping_sub((!was_interrupted).into()));
        }
        self.process_mut().frames = Some(rules);
    }

    /// Steps out of a frame that has no simple rule. Also returns whether it is a signal's.
    #[cold]
    fn step_out_by_tables(
        &self,
        cpu: Cpu,
        code: Code,
        at: FramePosition,
        is_innermost: bool,
    ) -> Option<(FramePosition, bool)> {
        let (module, FramePosition { pc, top, frame, word_bytes }) = (&self.modules[code.module], at);
        let registers = match is_innermost {
            true => FrameRegisters::new(pc, GENERAL.map(|it| if it == RSP { top } else { cpu.register(it).value })),
            false => FrameRegisters::from_frame_pointer(pc, top, frame),
        };
        let (address, read) = (code.address.wrapping_sub(module.bias), |at| cpu.read(at, word_bytes));
        let Some(unwound) = module.binary.as_ref().and_then(|binary| binary.unwind(address, &registers, &read)) else {
            let mut stack = StackReader::new(cpu, word_bytes);
            return Some((step_out(&guessed_rule(code, word_bytes as i32), at, &mut stack)?, false));
        };
        let (caller, frame) = (unwound.caller, unwound.caller.frame_pointer().unwrap_or(0));
        let (pc, top) = caller.instruction_pointer().zip(caller.stack_pointer())?;
        Some((FramePosition { pc, top, frame, word_bytes }, unwound.is_signal_frame))
    }

    /// A name for `trace` that [`describe`](Self::describe) takes.
    pub fn intern(&mut self, trace: &[Code]) -> (Code, Node) {
        (trace[0], self.call_tree.intern(&trace[1..]))
    }

    /// Whether the x86-64 call at `site` is to the function `name`. Its target may have other names too.
    pub fn is_call_to(&self, site: Code, name: &str) -> bool {
        let module = &self.modules[site.module];
        let Some(binary) = &module.binary else { return false };
        let decode = |at: u64| Some(Decoder::with_ip(64, binary.code_at(at)?, at, DecoderOptions::NONE).decode());
        let end = site.address.wrapping_add(1).wrapping_sub(module.bias);
        let mut calls = [5, 6].into_iter().filter_map(|length| decode(end.wrapping_sub(length)));
        let mut next = calls.find(|it| it.next_ip() == end && it.mnemonic() == Mnemonic::Call);
        // The call, and in the procedure linkage table an `endbr64` and a jump.
        for _ in 0..3 {
            let Some(instruction) = next else { break };
            next = match instruction.flow_control() {
                FlowControl::Call => decode(instruction.near_branch_target()),
                FlowControl::Next => decode(instruction.next_ip()),
                _ => return binary.calls_through(instruction.memory_displacement64(), name),
            };
        }
        false
    }

    fn find_frame(&mut self, cpu: Cpu, address: u64) -> (ModuleId, Option<FrameRule>) {
        let code = self.code(cpu.state, address);
        let module = &self.modules[code.module];
        (code.module, module.binary.as_ref().and_then(|binary| binary.frame_rule(address.wrapping_sub(module.bias))))
    }
}

/// The position of the caller.
#[inline(always)]
fn step_out(rule: &FrameRule, at: FramePosition, stack: &mut StackReader) -> Option<FramePosition> {
    let top = if rule.uses_frame_pointer { at.frame } else { at.top }.wrapping_add_signed(rule.size.into());
    let pc = stack.word(top.wrapping_sub(at.word_bytes as u64))?;
    let saved = rule.saved_frame_pointer.map(|offset| top.wrapping_add_signed(offset.into()));
    let frame = if let Some(saved) = saved { stack.word(saved)? } else { at.frame };
    Some(FramePosition { pc, top, frame, ..at })
}

/// Code without call frame information is taken to keep a frame pointer, and a wild address to have just been called.
fn guessed_rule(code: Code, word: i32) -> FrameRule {
    let uses_frame_pointer = code.module != ModuleId::UNKNOWN;
    let (size, saved_frame_pointer) = if uses_frame_pointer { (2 * word, Some(-2 * word)) } else { (word, None) };
    FrameRule { uses_frame_pointer, size, saved_frame_pointer, is_outermost: false }
}
