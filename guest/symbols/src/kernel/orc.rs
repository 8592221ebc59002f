//! ORC, the kernel's unwind tables (`Documentation/arch/x86/orc-unwinder.rst`).

use crate::bytes::{u16_at, u32_at};
use crate::kernel::btf::Btf;

const ENTRY_SIZE: u64 = 6;
/// Several times what the largest kernels have.
const MAX_ENTRIES: u64 = 1 << 22;

/// What the numbers of registers in an entry mean, from 1 on: at first, and since Linux 7.1.
const NUMBERINGS: [&[OrcBase]; 2] = {
    use OrcBase::*;
    [
        &[PreviousStackPointer, General(2), General(7), Rbp, Rsp, General(10), General(13), RbpIndirect, RspIndirect],
        &[
            General(0),
            General(2),
            Rsp,
            Rbp,
            General(7),
            General(10),
            General(13),
            PreviousStackPointer,
            RspIndirect,
            RbpIndirect,
        ],
    ]
};

/// How a kernel encodes its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OrcFormat {
    /// Linux 6.4 put two kinds for the end of a stack before the others.
    has_three_bit_kind: bool,
    bases: &'static [OrcBase],
}

impl OrcFormat {
    /// The formats that the kernel which `btf` describes may have. Its types do not say how registers are numbered, but
    /// only the right format gives [`OrcEntry::FUNCTION_START`] at the start of a function.
    pub fn candidates(btf: &Btf) -> impl Iterator<Item = Self> + use<> {
        let bits = btf.structure("orc_entry").and_then(|entry| btf.field(entry, "type")?.bits);
        bits.into_iter().flat_map(|(_, width)| NUMBERINGS.map(|bases| Self { has_three_bit_kind: width > 2, bases }))
    }
}

/// What an offset in an entry is counted from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrcBase {
    /// The caller's stack pointer.
    PreviousStackPointer,
    Rbp,
    Rsp,
    /// Another general register, by its number in instructions.
    General(u8),
    /// The result is the word at `rbp` plus the offset.
    RbpIndirect,
    /// The result is the word at `rsp`, plus the offset.
    RspIndirect,
}

/// What lies at the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrcKind {
    /// A return address lies just below it.
    Call,
    /// A whole `struct pt_regs`.
    Registers,
    /// Only what the processor pushes on an interrupt.
    InterruptFrame,
}

/// How to get from an instruction's frame to its caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OrcEntry {
    pub kind: OrcKind,
    /// The caller's stack pointer.
    pub stack_pointer: (OrcBase, i16),
    /// Where the caller's `rbp` is saved, if it has changed.
    pub frame_pointer: Option<(OrcBase, i16)>,
}

impl OrcEntry {
    /// What holds at a function's first instruction.
    pub const FUNCTION_START: Self =
        Self { kind: OrcKind::Call, stack_pointer: (OrcBase::Rsp, 8), frame_pointer: None };
}

/// The two parallel arrays of the kernel or of a module, by their virtual addresses.
#[derive(Clone, Copy, Debug)]
pub struct OrcTable {
    /// Sorted 32-bit offsets, each from its own address to an instruction.
    pub instructions: u64,
    pub entries: u64,
    pub count: u64,
    pub format: OrcFormat,
}

impl OrcTable {
    /// The entry for the instruction at `address`; none at the end of a stack. `read` fills a buffer from memory.
    pub fn lookup(&self, address: u64, read: impl Fn(u64, &mut [u8]) -> Option<()>) -> Option<OrcEntry> {
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = low + (high - low) / 2;
            if self.address(middle, &read)? <= address {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        self.entry(low.checked_sub(1)?, &read)
    }

    /// Every entry, with the address of the first instruction that it applies to.
    pub fn entries(&self, read: impl Fn(u64, &mut [u8]) -> Option<()>) -> Vec<(u64, Option<OrcEntry>)> {
        (0..self.count.min(MAX_ENTRIES))
            .map_while(|index| Some((self.address(index, &read)?, self.entry(index, &read))))
            .collect()
    }

    fn address(&self, index: u64, read: &impl Fn(u64, &mut [u8]) -> Option<()>) -> Option<u64> {
        let (slot, mut bytes) = (self.instructions.wrapping_add(index.wrapping_mul(4)), [0; 4]);
        read(slot, &mut bytes)?;
        Some(slot.wrapping_add(u32_at(&bytes, 0)? as i32 as u64))
    }

    fn entry(&self, index: u64, read: &impl Fn(u64, &mut [u8]) -> Option<()>) -> Option<OrcEntry> {
        let mut bytes = [0; ENTRY_SIZE as usize];
        read(self.entries.wrapping_add(index.wrapping_mul(ENTRY_SIZE)), &mut bytes)?;
        let kind = if self.format.has_three_bit_kind { (bytes[5] & 7).checked_sub(2)? } else { bytes[5] & 3 };
        let base = |number: u8| self.format.bases.get(usize::from(number.checked_sub(1)?)).copied();
        Some(OrcEntry {
            kind: *[OrcKind::Call, OrcKind::Registers, OrcKind::InterruptFrame].get(usize::from(kind))?,
            stack_pointer: (base(bytes[4] & 0xf)?, u16_at(&bytes, 0)? as i16),
            frame_pointer: base(bytes[4] >> 4).zip(u16_at(&bytes, 2).map(|offset| offset as i16)),
        })
    }
}
