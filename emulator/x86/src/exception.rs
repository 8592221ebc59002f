//! The exceptions that the CPU raises.

use sysemu_core::{Fault, Trap};

/// An exception, numbered by its vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exception {
    /// #DE
    DivideError = 0,
    /// #DB
    Debug = 1,
    /// #BP
    Breakpoint = 3,
    /// #OF
    Overflow = 4,
    /// #BR
    BoundRange = 5,
    /// #UD
    InvalidOpcode = 6,
    /// #NM
    DeviceNotAvailable = 7,
    /// #DF
    DoubleFault = 8,
    /// #TS
    InvalidTss = 10,
    /// #NP
    SegmentNotPresent = 11,
    /// #SS
    StackFault = 12,
    /// #GP
    GeneralProtection = 13,
    /// #PF
    PageFault = 14,
    /// #MF
    X87Error = 16,
    /// #AC
    AlignmentCheck = 17,
    /// #XM
    SimdError = 19,
}

impl Exception {
    /// This exception with an error code, as a helper raises it.
    pub fn with_code(self, code: u32) -> Trap {
        Trap::Fault(Fault { vector: self as u8, code, address: 0 })
    }
}
