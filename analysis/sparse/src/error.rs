//! What can go wrong.

/// Why firmware cannot be instrumented, or its trace read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("tracing needs the firmware as an ELF file, for its symbols; HEX and S-records have none")]
    NotElf,
    #[error("the ELF file is damaged: {0}")]
    DamagedElf(String),
    #[error("the firmware has no function `{0}`; give an address such as 0x1a4, or FUNCTION+OFFSET")]
    NoSuchPlace(String),
    #[error("no basic block starts at {0}; `sysemu trace graph` lists them")]
    NotABlock(String),
    #[error("no instruction that the firmware can reach starts at {0}; `sysemu trace graph` lists its blocks")]
    NotAnInstruction(String),
    #[error("vector {0} is not a jump; the firmware needs the usual vector table at address 0")]
    OddVector(u32),
    #[error(
        "the firmware uses both Timer1 and Timer3, and counting blocks needs one of them as its clock; use --method branches"
    )]
    NoFreeTimer,
    #[error("the firmware has a heap where the trace's tables would go; name a free address with --ram")]
    HeapInTheWay,
    #[error("the tables cannot go at {0:#x}; the firmware's variables reach to {1:#x}, and RAM to 0x1100")]
    NotFreeRam(u32, u16),
    #[error(
        "tracing {blocks} blocks takes {needed} bytes of RAM, and {free} are free beside the stack; use --method branches, or trace a smaller build"
    )]
    NoRam { blocks: usize, needed: usize, free: usize },
    #[error("the instrumented firmware takes {0} bytes, more than the ATmega128's flash; trace a smaller build")]
    NoFlash(u32),
    #[error("this firmware is already instrumented; start from the original")]
    AlreadyInstrumented,
    #[error("this firmware is not instrumented; give the file that `sysemu trace instrument` wrote")]
    NotInstrumented,
    #[error("the firmware's trace map cannot be read: {0}")]
    Map(#[from] sysemu_core::RestoreError),
    #[error("the flash image holds no trace of this firmware; it must be all 264-byte pages from the first on")]
    NoTrace,
    #[error("the trace ends before its first snapshot; let the mote run for longer")]
    NoSnapshot,
    #[error("the trace is damaged at byte {0} of its records; the firmware may have overwritten the trace's RAM")]
    DamagedTrace(usize),
    #[error("cannot emulate a mote: {0}")]
    Emulation(#[from] std::io::Error),
}
