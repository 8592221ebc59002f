//! Where the CPU's state lives in the register file.

use std::ops::Range;

use sysemu_ir::Reg;
use sysemu_ir::Width::{W16, W32, W64};

use crate::segment::Segment;

/// Declares registers of one width that follow one another from `$start`, and a list of their names.
macro_rules! registers {
    ($list:ident, $start:expr, $width:expr; $($(#[$doc:meta])* $name:ident,)*) => {
        const $list: &[(&str, Reg)] = &[$((stringify!($name), $name)),*];
        registers!(@at $start, $width; $($(#[$doc])* $name,)*);
    };
    (@at $start:expr, $width:expr;) => {};
    (@at $start:expr, $width:expr; $(#[$doc:meta])* $name:ident, $($rest:tt)*) => {
        $(#[$doc])*
        pub const $name: Reg = Reg::new($start, $width);
        registers!(@at $start + $width.bytes(), $width; $($rest)*);
    };
}

registers! { GENERAL_NAMES, 0, W64; RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15, }

/// The general registers, in the order of their encodings.
pub const GENERAL: [Reg; 16] = [RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15];

/// CF, PF, AF, ZF, SF and OF, packed as [`sysemu_ir::flags`] says.
pub const FLAGS: Reg = Reg::new(0x80, W16);
/// The same, with room for a tag for each flag. All but IR reach those tags through this.
pub const TAGGED_FLAGS: Reg = Reg::new(0x80, W64);

registers! { STATUS_NAMES, 0x88, W16;
    /// The current privilege level.
    CPL,
    /// Not zero from `hlt` until an interrupt.
    HALTED,
    /// The DR6 bits of a debug trap that is due before the next instruction.
    DEBUG_TRAP,
    /// The DR6 bits that the running instruction has earned so far.
    DEBUG_HITS,
    /// The watchpoints that a load of SS set off, which trap after the next instruction.
    DEBUG_DEFERRED,
    /// Not zero from an NMI until the next `iret`.
    NMI_BLOCKED,
}

registers! { SYSTEM_NAMES, 0x98, W64;
    /// The linear address of the next instruction: RIP, plus the base of CS outside 64-bit code.
    PC,
    /// The rest of RFLAGS, each bit in its place.
    SYSTEM_FLAGS,
    /// No interrupt is taken while the tick count equals this: the shadow of `sti` and of loading SS.
    SHADOW_TICK,
    CR0, CR2, CR3, CR4, CR8, XCR0, EFER,
    GDT_BASE, GDT_LIMIT, IDT_BASE, IDT_LIMIT,
    DR0, DR1, DR2, DR3, DR6, DR7,
    STAR, LSTAR, CSTAR, SYSCALL_MASK, KERNEL_GS_BASE,
    SYSENTER_CS, SYSENTER_ESP, SYSENTER_EIP,
    /// What the time-stamp counter is ahead of the tick count.
    TSC_OFFSET,
    TSC_AUX, PAT, APIC_BASE, DEBUG_CONTROL,
    /// The state of the generator behind `rdrand`.
    RANDOM_STATE,
    /// The CPU's index, as CPUID gives it, and how many others the board has.
    APIC_ID, OTHER_CPUS,
    /// What an unlocked update had read when the CPU's turn ended, and its physical address plus one.
    HELD_VALUE, HELD_ADDRESS,
}

pub(crate) const NAMES: [&[(&str, Reg)]; 4] = [GENERAL_NAMES, &[("FLAGS", TAGGED_FLAGS)], STATUS_NAMES, SYSTEM_NAMES];

/// RFLAGS.IF if a device asks for an interrupt, else 0. Every poll sets it, so it is not part of the saved state.
pub(crate) const INTERRUPT_PENDING: Reg = Reg::new(0x94, W16);

/// Words of each CPU in which a probe may leave something for its pass. No guest sees them, and they are not saved.
pub const FOR_PROBE: [Reg; 2] = [Reg::new(0x1f0, W64), Reg::new(0x1f8, W64)];

/// The addresses of the four breakpoints.
pub const BREAKPOINTS: [Reg; 4] = [DR0, DR1, DR2, DR3];

/// The fields of a segment register. Their meanings are those of `Segment`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentRegister {
    pub selector: Reg,
    pub attributes: Reg,
    pub limit: Reg,
    pub base: Reg,
}

impl SegmentRegister {
    /// Each field, with the value that it has in `segment`.
    #[inline]
    pub(crate) fn fields(self, segment: Segment) -> [(Reg, u64); 4] {
        let Segment { selector, base, limit, attributes } = segment;
        [
            (self.selector, selector.0.into()),
            (self.attributes, attributes.0.into()),
            (self.limit, limit.into()),
            (self.base, base),
        ]
    }
}

const fn segment(index: usize) -> SegmentRegister {
    let start = 0x200 + 16 * index;
    SegmentRegister {
        selector: Reg::new(start, W16),
        attributes: Reg::new(start + 2, W16),
        limit: Reg::new(start + 4, W32),
        base: Reg::new(start + 8, W64),
    }
}

pub const ES: SegmentRegister = segment(0);
pub const CS: SegmentRegister = segment(1);
pub const SS: SegmentRegister = segment(2);
pub const DS: SegmentRegister = segment(3);
pub const FS: SegmentRegister = segment(4);
pub const GS: SegmentRegister = segment(5);
pub const LDTR: SegmentRegister = segment(6);
pub const TR: SegmentRegister = segment(7);

/// The segment registers, in the order of their encodings.
pub const SEGMENTS: [SegmentRegister; 6] = [ES, CS, SS, DS, FS, GS];

/// The bytes that hold the x87, MMX and vector state.
pub const FLOATING_POINT_AREA: Range<usize> = 0x400..0x800;
