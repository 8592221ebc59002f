//! The call stack of x86 user code, quickly enough to take one at every allocation.
//!
//! A shadow stack would need every call and return to be shown.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};
use smallvec::SmallVec;
use sysemu_core::{PAGE_BYTES, VirtAddr};
use sysemu_symbols::{FrameRegisters, FrameRule};
use sysemu_x86::registers::{GENERAL, RBP, RSP};

use super::call_tree::Node;
use super::modules::{Code, ModuleId};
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

impl StackReader<'_> {
    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        match self.page.get(address.wrapping_sub(self.start) as usize..).and_then(<[u8]>::first_chunk) {
            Some(&bytes) => Some(u64::from_le_bytes(bytes) & u64::MAX >> (64 - 8 * self.word_bytes)),
            None => self.word_elsewhere(address),
        }
    }

    fn word_elsewhere(&mut self, address: u64) -> Option<u64> {
        let start = VirtAddr(address).page_start().0;
        (self.page, self.start) = (self.cpu.state.memory.read(self.cpu.physical(start)?, PAGE_BYTES)?, start);
        self.cpu.read(address, self.word_bytes)
    }
}

impl Threads {
    /// The innermost frames of the user code that `cpu` is about to run.
    pub fn trace(&mut self, cpu: Cpu) -> Trace {
        self.trace_from(cpu, FramePosition::of(cpu))
    }

    /// The same for code that has been interrupted.
    pub fn trace_from(&mut self, cpu: Cpu, position: FramePosition) -> Trace {
        let mut trace = Trace::new();
        self.walk(cpu, position, MAX_FRAMES, |code, _| {
            let is_known = code.module != ModuleId::UNKNOWN || trace.is_empty();
            if is_known {
                trace.push(code);
            }
            is_known
        });
        trace
    }

    /// Whether one of the innermost `depth` frames from `position` has its return address at `address`.
    pub fn returns_through(&mut self, cpu: Cpu, position: FramePosition, depth: usize, address: u64) -> bool {
        let mut is_reached = false;
        self.walk(cpu, position, depth + 1, |_, top| {
            is_reached = top.wrapping_sub(position.word_bytes as u64) == address;
            !is_reached
        });
        is_reached
    }

    /// Shows `goes_on` the instruction and the stack's top in each frame, innermost first.
    fn walk(&mut self, cpu: Cpu, position: FramePosition, most: usize, mut goes_on: impl FnMut(Code, u64) -> bool) {
        let FramePosition { mut pc, mut top, mut frame, word_bytes } = position;
        let (mut stack, mut is_return_address) = (StackReader { cpu, word_bytes, page: &[], start: 0 }, false);
        for depth in 0..most {
            let (code, rule) = self.frame_at(cpu, pc.wrapping_sub(is_return_address.into()));
            if !goes_on(code, top) {
                break;
            }
            is_return_address = true;
            let caller = match rule {
                Some(rule) => step_out(rule, top, frame, &mut stack),
                None => {
                    let module = &self.modules[code.module];
                    let registers = match depth {
                        0 => FrameRegisters::new(
                            pc,
                            GENERAL.map(|it| if it == RSP { top } else { cpu.register(it).value }),
                        ),
                        _ => FrameRegisters::from_frame_pointer(pc, top, frame),
                    };
                    let (address, read) = (code.address.wrapping_sub(module.bias), |at| cpu.read(at, word_bytes));
                    match module.binary.as_ref().and_then(|binary| binary.unwind(address, &registers, &read)) {
                        Some(unwound) => {
                            is_return_address = !unwound.is_signal_frame;
                            let (caller, frame) = (unwound.caller, unwound.caller.frame_pointer().unwrap_or(0));
                            caller.instruction_pointer().zip(caller.stack_pointer()).map(|(pc, top)| (pc, top, frame))
                        }
                        None => step_out(guessed_rule(code, word_bytes as i32), top, frame, &mut stack),
                    }
                }
            };
            let Some(caller) = caller.filter(|&(_, above, _)| above > top || !is_return_address) else { break };
            (pc, top, frame) = caller;
        }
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

    #[inline(always)]
    fn frame_at(&mut self, cpu: Cpu, address: u64) -> (Code, Option<FrameRule>) {
        loop {
            match self.process().frames.recent(address) {
                Some(&(module, rule)) => return (Code { module, address }, rule),
                None => self.recall_frame(cpu, address),
            }
        }
    }

    #[cold]
    fn recall_frame(&mut self, cpu: Cpu, address: u64) {
        let frame = self.process().frames.get(address).unwrap_or_else(|| {
            let code = self.code(cpu.state, address);
            let module = &self.modules[code.module];
            let rule = module.binary.as_ref().and_then(|binary| binary.frame_rule(address.wrapping_sub(module.bias)));
            self.process_mut().frames.insert(address, (code.module, rule));
            (code.module, rule)
        });
        self.process_mut().frames.make_recent(address, frame);
    }
}

/// The caller's instruction, stack and frame pointers.
#[inline(always)]
fn step_out(rule: FrameRule, top: u64, frame: u64, stack: &mut StackReader) -> Option<(u64, u64, u64)> {
    let above = if rule.uses_frame_pointer { frame } else { top }.wrapping_add_signed(rule.size.into());
    let pc = stack.word(above.wrapping_sub(stack.word_bytes as u64)).filter(|_| !rule.is_outermost)?;
    let frame =
        rule.saved_frame_pointer.map_or(Some(frame), |offset| stack.word(above.wrapping_add_signed(offset.into())))?;
    Some((pc, above, frame))
}

/// Code without call frame information is taken to keep a frame pointer, and a wild address to have just been called.
fn guessed_rule(code: Code, word: i32) -> FrameRule {
    let uses_frame_pointer = code.module != ModuleId::UNKNOWN;
    let (size, saved_frame_pointer) = if uses_frame_pointer { (2 * word, Some(-2 * word)) } else { (word, None) };
    FrameRule { uses_frame_pointer, size, saved_frame_pointer, is_outermost: false }
}
