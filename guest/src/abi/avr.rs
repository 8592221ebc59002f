//! avr-gcc's convention: each 16-bit argument is in the next pair of registers down from r25.

use sysemu_ir::{Reg, Width};

use super::convention::CallingConvention;
use super::cpu::{Cpu, Word};

pub(super) struct AvrGcc;

/// The pair of registers that starts at `number`.
const fn pair(number: usize) -> Reg {
    Reg::new(number, Width::W16)
}

const RESULTS: [Reg; 4] = [pair(24), pair(22), pair(20), pair(18)];

impl CallingConvention for AvrGcc {
    fn word_bytes(&self) -> usize {
        2
    }

    fn argument(&self, cpu: Cpu, index: usize) -> Option<Word> {
        cpu.architecture.layout().arguments.get(index).map(|&register| cpu.register(register))
    }

    fn possible_arguments(&self, cpu: Cpu) -> Vec<Word> {
        (0..).map_while(|index| self.argument(cpu, index)).collect()
    }

    fn result_registers(&self) -> &'static [Reg] {
        &RESULTS
    }
}
