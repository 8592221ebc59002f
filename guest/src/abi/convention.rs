//! How a function gets its arguments and hands back its result.

use sysemu_ir::Reg;

use super::cpu::{Cpu, Word};

/// A calling convention. Arguments are read at a function's first instruction, and results once it has returned.
pub trait CallingConvention: Sync {
    /// The size of a pointer.
    fn word_bytes(&self) -> usize;

    /// The integer or pointer that is argument `index`.
    fn argument(&self, cpu: Cpu, index: usize) -> Option<Word>;

    /// Every word that may be an argument, however many the function has and however it was optimised.
    fn possible_arguments(&self, cpu: Cpu) -> Vec<Word>;

    /// The registers of a result, the first word's first.
    fn result_registers(&self) -> &'static [Reg];

    /// How far below the stack pointer a function may keep data.
    fn red_zone_bytes(&self) -> u64 {
        0
    }

    /// The register that holds the address of the thread's control block.
    fn thread_pointer(&self) -> Option<Reg> {
        None
    }

    /// The integer or pointer that was returned.
    fn result(&self, cpu: Cpu) -> u64 {
        cpu.register(self.result_registers()[0]).value
    }

    /// Where the function will return to.
    fn return_address(&self, cpu: Cpu) -> Option<u64> {
        cpu.read(cpu.stack_top(), self.word_bytes()).map(|saved| cpu.isa().return_target(saved))
    }

    /// The value of argument `index`, or 0 if it cannot be read.
    fn argument_value(&self, cpu: Cpu, index: usize) -> u64 {
        self.argument(cpu, index).map_or(0, |word| word.value)
    }

    /// Those of the first four.
    fn first_argument_values(&self, cpu: Cpu) -> [u64; 4] {
        [0, 1, 2, 3].map(|index| self.argument_value(cpu, index))
    }
}
