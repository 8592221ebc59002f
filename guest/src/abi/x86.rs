//! The System V conventions of x86-64 and i386.

use sysemu_ir::{Reg, Width};
use sysemu_x86::registers::{FS, GS, R8, R9, RAX, RCX, RDI, RDX, RSI};
use sysemu_x86::setup::runs_64_bit_code;

use super::convention::CallingConvention;
use super::cpu::{Cpu, Word};

const EAX: Reg = Reg::new(RAX.offset as usize, Width::W32);
const ECX: Reg = Reg::new(RCX.offset as usize, Width::W32);
const EDX: Reg = Reg::new(RDX.offset as usize, Width::W32);

/// That of the code that runs.
#[inline]
pub(super) fn convention(cpu: Cpu) -> &'static dyn CallingConvention {
    if runs_64_bit_code(cpu.state.registers()) { &X86_64 } else { &I386 }
}

struct X86_64;

impl X86_64 {
    const ARGUMENTS: [Reg; 6] = [RDI, RSI, RDX, RCX, R8, R9];
}

impl CallingConvention for X86_64 {
    fn word_bytes(&self) -> usize {
        8
    }

    fn argument(&self, cpu: Cpu, index: usize) -> Option<Word> {
        match Self::ARGUMENTS.get(index) {
            Some(&register) => Some(cpu.register(register)),
            None => on_stack(cpu, index - Self::ARGUMENTS.len(), 8),
        }
    }

    fn possible_arguments(&self, cpu: Cpu) -> Vec<Word> {
        Self::ARGUMENTS.map(|register| cpu.register(register)).into()
    }

    fn result_registers(&self) -> &'static [Reg] {
        &[RAX, RDX]
    }

    fn red_zone_bytes(&self) -> u64 {
        128
    }

    fn thread_pointer(&self) -> Option<Reg> {
        Some(FS.base)
    }
}

struct I386;

impl CallingConvention for I386 {
    fn word_bytes(&self) -> usize {
        4
    }

    fn argument(&self, cpu: Cpu, index: usize) -> Option<Word> {
        on_stack(cpu, index, 4)
    }

    /// Compilers pass the first three arguments of a static function in registers.
    fn possible_arguments(&self, cpu: Cpu) -> Vec<Word> {
        let on_stack = (0..X86_64::ARGUMENTS.len()).map_while(|index| self.argument(cpu, index));
        on_stack.chain([EAX, EDX, ECX].map(|register| cpu.register(register))).collect()
    }

    fn result_registers(&self) -> &'static [Reg] {
        &[EAX, EDX]
    }

    fn thread_pointer(&self) -> Option<Reg> {
        Some(GS.base)
    }
}

/// The words above the return address.
fn on_stack(cpu: Cpu, index: usize, word_bytes: usize) -> Option<Word> {
    cpu.read_word(cpu.stack_top().wrapping_add(((index + 1) * word_bytes) as u64), word_bytes)
}
