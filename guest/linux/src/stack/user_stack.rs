//! Unwinds user code with its call frame information. Where there is none, the code itself or its frame pointers serve.

use sysemu_symbols::{FrameRegisters, LocalVariable, RunningFrame, Variable};

use super::code_walk;
use super::frame::{CodeAddress, Origin};
use crate::guest::Vmi;
use crate::process::{Process, Thread};
use crate::programs::LoadedFile;
use crate::raw::AddressSpace;

pub(super) const MAX_FRAMES: usize = 256;
/// A function that calls no other may keep variables this far below the stack pointer.
pub(crate) const RED_ZONE: u64 = 128;

pub(crate) struct UserFrame {
    pub code: CodeAddress,
    pub registers: FrameRegisters,
}

/// Where the frame of a call in user code lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameExtent {
    /// Its stack pointer.
    pub bottom: u64,
    /// Where its return address is.
    pub top: u64,
    pub return_address: u64,
}

impl Vmi<'_> {
    /// The current thread's innermost frame that ends above `address`, unless that lies deeper than any frame reaches.
    pub fn frame_holding(&self, address: u64) -> Option<FrameExtent> {
        let thread = self.current()?;
        let (registers, memory) = (self.user_registers(&thread)?, self.address_space(&thread.process)?);
        (address.saturating_add(RED_ZONE) >= registers.stack_pointer()?).then_some(())?;
        let extent = |pair: &[UserFrame]| {
            let (return_address, end) = (pair[1].registers.instruction_pointer()?, pair[1].registers.stack_pointer()?);
            // A return address takes eight bytes or four. A signal's frame has none.
            let word = memory.word(end.checked_sub(8)?)?;
            let top = [(word, end - 8), (word >> 32, end - 4)].into_iter().find(|it| it.0 == return_address)?.1;
            Some(FrameExtent { bottom: pair[0].registers.stack_pointer()?, top, return_address })
        };
        self.user_stack(&thread.process, registers).windows(2).filter_map(extent).find(|frame| address < frame.top)
    }

    /// A thread's local variable from the innermost frame that has one of that name in scope, and that frame's depth.
    pub fn local_variable(&self, thread: &Thread, name: &str) -> Option<(usize, Variable)> {
        let memory = self.address_space(&thread.process)?;
        let frames = self.user_stack(&thread.process, self.user_registers(thread)?);
        frames.iter().enumerate().find_map(|(depth, UserFrame { code, registers })| {
            let (file, register) = (code.file()?, &|number| registers.by_dwarf_number(number));
            let read = &|address| memory.word(address);
            let frame = RunningFrame { address: code.instruction(), bias: file.bias, register, read };
            Some((depth, file.binary.as_ref()?.variable(frame, name)?))
        })
    }

    pub(crate) fn locals(&self, process: &Process, frame: &UserFrame) -> Option<Vec<LocalVariable>> {
        let (file, memory) = (frame.code.file()?, self.address_space(process)?);
        let address = frame.code.instruction().wrapping_sub(file.bias);
        Some(file.binary.as_ref()?.locals(address, &frame.registers, &|address| memory.word(address)))
    }

    pub(crate) fn user_stack(&self, process: &Process, mut registers: FrameRegisters) -> Vec<UserFrame> {
        let (mut stack, mut is_return_address) = (Vec::new(), false);
        let Some(memory) = self.address_space(process) else { return stack };
        let areas = self.areas(process);
        let mut files: Vec<Option<Option<LoadedFile>>> = vec![None; areas.len()];
        while let Some(address) = registers.instruction_pointer().filter(|_| stack.len() < MAX_FRAMES) {
            let instruction = address.wrapping_sub(is_return_address.into());
            let area = areas.iter().position(|area| area.is_executable() && area.addresses.contains(&instruction));
            if area.is_none() && !stack.is_empty() {
                break;
            }
            let file = area.and_then(|area| {
                files[area].get_or_insert_with(|| self.loaded_file_at(process, &areas, instruction)).clone()
            });
            let unwound = file.as_ref().and_then(|file| {
                file.binary
                    .as_ref()?
                    .unwind(instruction.wrapping_sub(file.bias), &registers, &|address| memory.word(address))
            });
            let code = CodeAddress { address, is_return_address, origin: file.map_or(Origin::Unknown, Origin::File) };
            stack.push(UserFrame { code, registers });

            is_return_address = !unwound.is_some_and(|unwound| unwound.is_signal_frame);
            let caller = unwound
                .map(|unwound| unwound.caller)
                .or_else(|| code_walk::caller(&registers, memory))
                .or_else(|| along_frame_pointer(&registers, memory));
            // Only a signal handler may run on another stack.
            match caller.filter(|caller| caller.stack_pointer() >= registers.stack_pointer() || !is_return_address) {
                Some(caller) if caller != registers => registers = caller,
                _ => break,
            }
        }
        stack
    }
}

pub(super) fn along_frame_pointer(registers: &FrameRegisters, memory: AddressSpace) -> Option<FrameRegisters> {
    let frame = registers.frame_pointer().filter(|frame| frame % 8 == 0)?;
    Some(FrameRegisters::from_frame_pointer(
        memory.word(frame.checked_add(8)?)?,
        frame.checked_add(16)?,
        memory.word(frame)?,
    ))
}
