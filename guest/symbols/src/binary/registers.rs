//! The registers of a frame of a stack.

use gimli::{Register, X86, X86_64};

/// DWARF's number for each general register, in the order of their encoding in instructions.
const DWARF_NUMBERS: [usize; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

/// The x86-64 registers of a frame, as far as they are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FrameRegisters([Option<u64>; 17]);

impl FrameRegisters {
    /// `general` is in the order of instruction encoding: `rax`, `rcx`, `rdx`, `rbx`, `rsp`, `rbp`, and so on.
    pub fn new(rip: u64, general: [u64; 16]) -> Self {
        Self::partial(rip, general.map(Some))
    }

    /// Like [`Self::new`], with some registers unknown.
    pub fn partial(rip: u64, general: [Option<u64>; 16]) -> Self {
        let mut registers = Self::default();
        for (number, value) in DWARF_NUMBERS.into_iter().zip(general) {
            registers.0[number] = value;
        }
        registers.set(X86_64::RA, Some(rip));
        registers
    }

    /// Only what a chain of frame pointers gives.
    pub fn from_frame_pointer(rip: u64, rsp: u64, rbp: u64) -> Self {
        let mut registers = Self::default();
        for (register, value) in [(X86_64::RA, rip), (X86_64::RSP, rsp), (X86_64::RBP, rbp)] {
            registers.set(register, Some(value));
        }
        registers
    }

    /// These registers, with the instruction and stack pointers of `other`.
    pub fn resumed_at(mut self, other: &Self) -> Self {
        for register in [X86_64::RA, X86_64::RSP] {
            self.set(register, other.get(register));
        }
        self
    }

    /// A general register, by its number in instructions.
    pub fn general(&self, number: u8) -> Option<u64> {
        self.0[*DWARF_NUMBERS.get(usize::from(number))?]
    }

    /// `rip`.
    pub fn instruction_pointer(&self) -> Option<u64> {
        self.get(X86_64::RA)
    }

    /// `rsp`.
    pub fn stack_pointer(&self) -> Option<u64> {
        self.get(X86_64::RSP)
    }

    /// `rbp`.
    pub fn frame_pointer(&self) -> Option<u64> {
        self.get(X86_64::RBP)
    }

    /// The same registers under DWARF's numbers for 32-bit code: those of instructions, and then the return address.
    pub(super) fn narrowed(&self) -> Self {
        let mut narrow = Self::default();
        narrow.0[..8].copy_from_slice(&DWARF_NUMBERS.map(|number| self.0[number])[..8]);
        narrow.set(X86::RA, self.instruction_pointer());
        narrow
    }

    /// Undoes [`Self::narrowed`].
    pub(super) fn widened(&self) -> Self {
        let mut wide = Self::default();
        let numbers = DWARF_NUMBERS[..8].iter().copied().chain([X86_64::RA.0.into()]);
        numbers.zip(self.0).for_each(|(number, value)| wide.0[number] = value.map(|value| value & 0xffff_ffff));
        wide
    }

    /// A register by DWARF's number for it.
    pub fn by_dwarf_number(&self, number: u16) -> Option<u64> {
        *self.0.get(usize::from(number))?
    }

    pub(super) fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.0.get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }
}

/// The registers of a frame of any processor.
pub trait Registers {
    fn get(&self, register: Register) -> Option<u64>;
}

impl Registers for FrameRegisters {
    fn get(&self, register: Register) -> Option<u64> {
        self.by_dwarf_number(register.0)
    }
}

impl Registers for &dyn Fn(u16) -> Option<u64> {
    fn get(&self, register: Register) -> Option<u64> {
        self(register.0)
    }
}
