//! Why firmware cannot be loaded.

use std::io;
use std::path::PathBuf;

/// A file, and what is wrong with it.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct FirmwareError {
    pub path: PathBuf,
    pub problem: Problem,
}

/// What is wrong with a firmware or a memory image.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("cannot read it: {0}")]
    Unreadable(io::Error),
    #[error("there is no such example; choose from {0}")]
    NoExample(String),
    #[error("it is not ELF, Intel HEX or S-records; for a raw image, run `avr-objcopy -I binary -O ihex` first")]
    UnknownFormat,
    #[error("it is empty")]
    Empty,
    #[error("it is a damaged or truncated ELF file ({0})")]
    DamagedElf(String),
    #[error("it is an object file; link it first")]
    NotLinked,
    #[error("it was built for {0}, and a MicaZ has an ATmega128; build it with avr-gcc -mmcu=atmega128")]
    OtherChip(String),
    #[error("it reaches {end:#x}, and a MicaZ has only {size:#x} bytes of {memory}; is it for another chip?")]
    TooLarge { memory: &'static str, size: usize, end: u64 },
    #[error("it holds nothing for the program flash")]
    NoCode,
    #[error(
        "it starts at {0:#x}, and a bootloader must start at 0x1e000, 0x1f000, 0x1f800 or 0x1fc00; link it with -Wl,-Ttext=0x1e000"
    )]
    NotBootloader(usize),
    #[error(
        "it starts at {start:#x}, and the firmware reaches to {end:#x}; use firmware that leaves the boot section free"
    )]
    Overlap { start: usize, end: usize },
    #[error("line {line}: {problem}")]
    AtLine { line: usize, problem: Box<Problem> },
    #[error("{0}")]
    Malformed(&'static str),
    #[error("the checksum is {found:02X}, and the record's bytes need {expected:02X}; the file is damaged")]
    Checksum { found: u8, expected: u8 },
    #[error("it has no end-of-file record; it is truncated")]
    NoEnd,
}
