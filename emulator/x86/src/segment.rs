//! Selectors, descriptors, and the hidden part of a segment register.

/// A 16-bit index into the GDT or LDT, with a requested privilege level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Selector(pub u16);

impl Selector {
    /// The requested privilege level.
    pub fn rpl(self) -> u8 {
        (self.0 & 3) as u8
    }

    /// The same entry, requested at `level`.
    pub fn with_rpl(self, level: u8) -> Self {
        Self(self.0 & !3 | u16::from(level))
    }

    /// Whether it names the first entry of the GDT.
    pub fn is_null(self) -> bool {
        self.0 & !3 == 0
    }

    /// Whether it indexes the LDT.
    pub fn is_local(self) -> bool {
        self.0 & 4 != 0
    }

    /// The descriptor's offset in its table.
    pub fn offset(self) -> u64 {
        u64::from(self.0 & !7)
    }

    /// The error code of an exception that it causes.
    pub fn error_code(self) -> u32 {
        u32::from(self.0 & !3)
    }
}

/// Bits 40 to 55 of a descriptor, without the limit in their midst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Attributes(pub u16);

/// What a descriptor that is neither code nor data describes, in the terms of protected mode.
/// Long mode has only the LDT and the wide kinds, which it widens to 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SystemKind {
    Ldt,
    Tss { wide: bool, busy: bool },
    CallGate { wide: bool },
    InterruptGate { wide: bool, masks_interrupts: bool },
    TaskGate,
}

impl Attributes {
    pub const ACCESSED: u16 = 1 << 0;
    /// Data is writable, code is readable, a TSS is busy.
    pub const READ_WRITE: u16 = 1 << 1;
    /// Data expands down, code is conforming.
    pub const DOWN_CONFORMING: u16 = 1 << 2;
    pub const EXECUTABLE: u16 = 1 << 3;
    pub const CODE_OR_DATA: u16 = 1 << 4;
    pub const PRESENT: u16 = 1 << 7;
    pub const LONG: u16 = 1 << 13;
    pub const BIG: u16 = 1 << 14;
    pub const PAGE_GRANULAR: u16 = 1 << 15;

    /// Ring 0 data of 4 GiB.
    pub const DATA: Self = Self(0xc093);
    /// Ring 0 code of 4 GiB, 32-bit.
    pub const CODE32: Self = Self(0xc09b);
    /// Ring 0 code, 64-bit.
    pub const CODE64: Self = Self(0xa09b);
    /// What every segment is in real mode.
    pub const REAL: Self = Self(0x93);
    /// A loaded 32-bit or 64-bit TSS.
    pub const BUSY_TSS: Self = Self(0x8b);

    /// The same, at privilege `level`.
    pub const fn with_dpl(self, level: u8) -> Self {
        Self(self.0 & !0x60 | (level as u16) << 5)
    }

    pub fn dpl(self) -> u8 {
        (self.0 >> 5 & 3) as u8
    }

    pub fn has(self, bits: u16) -> bool {
        self.0 & bits == bits
    }

    pub fn is_present(self) -> bool {
        self.has(Self::PRESENT)
    }

    pub fn is_code(self) -> bool {
        self.has(Self::CODE_OR_DATA | Self::EXECUTABLE)
    }

    pub fn is_data(self) -> bool {
        self.has(Self::CODE_OR_DATA) && !self.has(Self::EXECUTABLE)
    }

    pub fn is_conforming(self) -> bool {
        self.is_code() && self.has(Self::DOWN_CONFORMING)
    }

    pub fn is_readable(self) -> bool {
        self.is_data() || self.is_code() && self.has(Self::READ_WRITE)
    }

    pub fn is_writable(self) -> bool {
        self.is_data() && self.has(Self::READ_WRITE)
    }

    pub fn system_kind(self, long_mode: bool) -> Option<SystemKind> {
        let wide = self.0 & 8 != 0;
        let kind = match self.0 & 0x1f {
            2 => return Some(SystemKind::Ldt),
            1 | 3 | 9 | 11 => SystemKind::Tss { wide, busy: self.has(Self::READ_WRITE) },
            4 | 12 => SystemKind::CallGate { wide },
            5 => SystemKind::TaskGate,
            6 | 7 | 14 | 15 => SystemKind::InterruptGate { wide, masks_interrupts: self.0 & 1 == 0 },
            _ => return None,
        };
        (wide || !long_mode).then_some(kind)
    }
}

/// Eight bytes of a descriptor table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Descriptor(pub u64);

impl Descriptor {
    pub fn attributes(self) -> Attributes {
        Attributes((self.0 >> 40) as u16 & 0xf0ff)
    }

    /// The segment that it describes, as loaded through `selector`.
    pub fn segment(self, selector: Selector) -> Segment {
        let attributes = self.attributes();
        let limit = (self.0 & 0xffff | self.0 >> 32 & 0xf_0000) as u32;
        Segment {
            selector,
            base: self.0 >> 16 & 0xff_ffff | self.0 >> 32 & 0xff00_0000,
            limit: if attributes.has(Attributes::PAGE_GRANULAR) { limit << 12 | 0xfff } else { limit },
            attributes,
        }
    }

    pub fn gate_selector(self) -> Selector {
        Selector((self.0 >> 16) as u16)
    }

    pub fn gate_offset(self, wide: bool) -> u64 {
        self.0 & 0xffff | if wide { self.0 >> 32 & 0xffff_0000 } else { 0 }
    }

    /// How many stack slots a call gate copies.
    pub fn gate_parameters(self) -> u64 {
        self.0 >> 32 & 0x1f
    }

    /// Which of the TSS's interrupt stacks a long-mode gate switches to, or 0.
    pub fn gate_stack(self) -> u64 {
        self.0 >> 32 & 7
    }
}

/// A segment register, hidden part included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Segment {
    /// The visible part.
    pub selector: Selector,
    /// The linear address of offset 0.
    pub base: u64,
    /// The last valid offset, or the last invalid one if the segment expands down.
    pub limit: u32,
    /// Type and privilege. Not present after loading a null selector.
    pub attributes: Attributes,
}

impl Segment {
    /// A segment that spans the whole address space.
    pub fn flat(selector: Selector, attributes: Attributes) -> Self {
        Self { selector, base: 0, limit: u32::MAX, attributes }
    }

    /// What loading a null selector leaves.
    pub fn null(selector: Selector) -> Self {
        Self { selector, ..Self::default() }
    }

    /// What loading `selector` gives in virtual-8086 mode.
    pub fn virtual_8086(selector: Selector) -> Self {
        Self { selector, base: u64::from(selector.0) << 4, limit: 0xffff, attributes: Attributes::REAL.with_dpl(3) }
    }

    /// Whether it is writable data in which every offset is its own linear address.
    pub fn is_flat_data(&self) -> bool {
        let attributes = self.attributes;
        let plain = attributes.is_present() && attributes.is_writable() && !attributes.has(Attributes::DOWN_CONFORMING);
        plain && self.base == 0 && self.limit == u32::MAX
    }

    /// Whether `length` bytes at `offset` lie within the limit.
    pub fn contains(&self, offset: u64, length: u64) -> bool {
        let last = offset + length - 1;
        if self.attributes.is_data() && self.attributes.has(Attributes::DOWN_CONFORMING) {
            offset > self.limit.into() && last <= self.offset_mask()
        } else {
            last <= self.limit.into() || self.limit == u32::MAX
        }
    }

    /// The bits of the stack pointer that count when this is the stack.
    pub fn offset_mask(&self) -> u64 {
        if self.attributes.has(Attributes::BIG) { 0xffff_ffff } else { 0xffff }
    }
}
