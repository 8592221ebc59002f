//! The leaks of x86's string instructions, whose accesses a helper makes.

use iced_x86::{Mnemonic, OpKind};
use sysemu_core::{Event, Step};
use sysemu_guest::{Cpu, Isa};
use sysemu_taint::TimingLeak;
use sysemu_x86::registers::{RAX, RDI, RSI};

/// Those of an instruction that has run, but for a tainted count, which the pass reports.
pub(super) fn leaks(step: &Step<'_>, cpu: Cpu) -> Vec<TimingLeak> {
    let Event::Instruction { length, ir, .. } = step.event else { return Vec::new() };
    if cpu.isa() != Isa::X86 || step.accesses.is_empty() || ir.routines.is_empty() {
        return Vec::new();
    }
    let instruction = cpu.x86_instruction(step.pc, length);
    let mut pointers = instruction.op_kinds().filter_map(|kind| match kind {
        OpKind::MemorySegSI | OpKind::MemorySegESI | OpKind::MemorySegRSI => Some(RSI),
        OpKind::MemoryESDI | OpKind::MemoryESEDI | OpKind::MemoryESRDI => Some(RDI),
        _ => None,
    });
    let has_tainted_pointer = pointers.any(|pointer| cpu.register(pointer).tags != 0);
    let has_read_tags = step.accesses.iter().any(|access| access.touches_tags());
    let compares_tags = match instruction.mnemonic() {
        Mnemonic::Cmpsb | Mnemonic::Cmpsw | Mnemonic::Cmpsd | Mnemonic::Cmpsq => has_read_tags,
        Mnemonic::Scasb | Mnemonic::Scasw | Mnemonic::Scasd | Mnemonic::Scasq => {
            has_read_tags || cpu.register(RAX).tags << (64 - 8 * instruction.memory_size().size()) != 0
        }
        _ => false,
    };
    let stops_early = compares_tags && (instruction.has_repe_prefix() || instruction.has_repne_prefix());
    let leaks = [(stops_early, TimingLeak::Branch), (has_tainted_pointer, TimingLeak::Address)];
    leaks.into_iter().filter_map(|(holds, leak)| holds.then_some(leak)).collect()
}
