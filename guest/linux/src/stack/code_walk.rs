//! Unwinds code that has no unwind tables, such as busybox's, by following it to a `ret` and tracking the stack.

use std::collections::VecDeque;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use rustc_hash::FxHashSet;
use sysemu_core::VirtAddr;
use sysemu_symbols::FrameRegisters;

use crate::raw::AddressSpace;

const MAX_INSTRUCTIONS: usize = 4096;
const MAX_LENGTH: usize = 15;
const CALL_LENGTHS: std::ops::RangeInclusive<u64> = 2..=7;
const RSP: usize = 4;
const RBP: usize = 5;

/// One way through the function.
#[derive(Clone)]
struct Path {
    address: u64,
    general: [Option<u64>; 16],
    /// What it has pushed, which memory does not hold yet.
    pushed: Vec<(u64, Option<u64>)>,
}

/// The caller's registers. An answer is only given if it lies right after a call.
pub fn caller(registers: &FrameRegisters, memory: AddressSpace) -> Option<FrameRegisters> {
    let general = std::array::from_fn(|number| registers.general(number as u8));
    let mut paths = VecDeque::from([Path { address: registers.instruction_pointer()?, general, pushed: Vec::new() }]);
    let (mut seen, mut factory, mut after_tail_call) = (FxHashSet::default(), InstructionInfoFactory::new(), None);
    while let Some(mut path) = paths.pop_front().filter(|_| seen.len() < MAX_INSTRUCTIONS) {
        let Some(instruction) = seen.insert(path.address).then(|| decode(memory, path.address)).flatten() else {
            continue;
        };
        path.address = instruction.next_ip();
        match instruction.flow_control() {
            FlowControl::Return => match path.returned(memory) {
                None => continue,
                caller => return caller,
            },
            // This may also be a `switch`, so any real return is better.
            FlowControl::IndirectBranch => {
                after_tail_call = after_tail_call.or_else(|| path.returned(memory));
                continue;
            }
            FlowControl::Exception | FlowControl::Interrupt => continue,
            FlowControl::UnconditionalBranch => path.address = instruction.near_branch_target(),
            FlowControl::ConditionalBranch => {
                paths.push_back(Path { address: instruction.near_branch_target(), ..path.clone() })
            }
            FlowControl::Call | FlowControl::IndirectCall => {}
            _ => path.execute(&instruction, memory, &mut factory),
        }
        paths.push_back(path);
    }
    after_tail_call
}

/// Whether the next instruction is a `pop`.
pub fn is_at_pop(registers: &FrameRegisters, memory: AddressSpace) -> bool {
    let next = registers.instruction_pointer().and_then(|address| decode(memory, address));
    next.is_some_and(|instruction| instruction.mnemonic() == Mnemonic::Pop)
}

fn decode(memory: AddressSpace, address: u64) -> Option<Instruction> {
    let mut bytes = [0; MAX_LENGTH];
    // The next page may not have been touched yet.
    let lengths = [MAX_LENGTH, MAX_LENGTH.min(VirtAddr(address).left_in_page())];
    let length = lengths.into_iter().find(|&length| memory.read(VirtAddr(address), &mut bytes[..length]).is_some())?;
    Some(Decoder::with_ip(64, &bytes[..length], address, DecoderOptions::NONE).decode())
        .filter(|found| !found.is_invalid())
}

fn follows_call(memory: AddressSpace, address: u64) -> bool {
    let mut before = CALL_LENGTHS.filter_map(|length| decode(memory, address.wrapping_sub(length)));
    before.any(|instruction| instruction.mnemonic() == Mnemonic::Call && instruction.next_ip() == address)
}

impl Path {
    fn returned(&mut self, memory: AddressSpace) -> Option<FrameRegisters> {
        let address = self.pop(memory).filter(|&address| follows_call(memory, address))?;
        Some(FrameRegisters::partial(address, self.general))
    }

    /// Does what compilers do to the stack pointer. Any other write makes a register unknown.
    fn execute(&mut self, instruction: &Instruction, memory: AddressSpace, factory: &mut InstructionInfoFactory) {
        let target = number(instruction.op0_register());
        let value = |register| self.general[number(register)?];
        let immediate = instruction.try_immediate(1).ok();
        let result = match instruction.mnemonic() {
            Mnemonic::Push => return self.push(value(instruction.op0_register())),
            Mnemonic::Pop => self.pop(memory),
            Mnemonic::Leave => {
                self.general[RSP] = self.general[RBP];
                self.general[RBP] = self.pop(memory);
                return;
            }
            Mnemonic::Add => {
                value(instruction.op0_register()).zip(immediate).map(|(left, right)| left.wrapping_add(right))
            }
            Mnemonic::Sub => {
                value(instruction.op0_register()).zip(immediate).map(|(left, right)| left.wrapping_sub(right))
            }
            Mnemonic::Mov if instruction.op1_kind() == OpKind::Register => value(instruction.op1_register()),
            Mnemonic::Lea if instruction.memory_index() == Register::None => {
                value(instruction.memory_base()).map(|base| base.wrapping_add(instruction.memory_displacement64()))
            }
            _ => {
                let written =
                    factory.info(instruction).used_registers().iter().filter(|used| !is_read_only(used.access()));
                written
                    .filter_map(|used| number(used.register().full_register()))
                    .for_each(|index| self.general[index] = None);
                return;
            }
        };
        if let Some(index) = number(instruction.op0_register().full_register()) {
            self.general[index] = result.filter(|_| target.is_some());
        }
    }

    fn push(&mut self, value: Option<u64>) {
        self.general[RSP] = self.general[RSP].map(|top| top.wrapping_sub(8));
        self.pushed.extend(self.general[RSP].map(|top| (top, value)));
    }

    fn pop(&mut self, memory: AddressSpace) -> Option<u64> {
        let top = self.general[RSP]?;
        self.general[RSP] = Some(top.wrapping_add(8));
        self.pushed
            .iter()
            .rev()
            .find(|(address, _)| *address == top)
            .map_or_else(|| memory.word(top), |&(_, value)| value)
    }
}

fn number(register: Register) -> Option<usize> {
    register.is_gpr64().then(|| register.number())
}

fn is_read_only(access: OpAccess) -> bool {
    matches!(access, OpAccess::Read | OpAccess::CondRead)
}
