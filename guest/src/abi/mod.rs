//! What differs between CPUs: how functions are called, and how addresses are written.

mod avr;
mod convention;
mod cpu;
mod x86;

pub use convention::CallingConvention;
pub use cpu::{Cpu, Isa, MemoryFault, Word, little_endian};

impl Cpu<'_> {
    /// The convention of the code that runs.
    #[inline]
    pub fn convention(self) -> &'static dyn CallingConvention {
        match self.isa() {
            Isa::X86 => x86::convention(self),
            Isa::Avr => &avr::AvrGcc,
        }
    }
}
