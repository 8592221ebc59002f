//! Why a kernel cannot be loaded or started.

use std::io;

use crate::initrd::InitrdError;

/// What is wrong with a kernel file. Each message completes "the kernel FILE ...".
#[derive(Debug, thiserror::Error)]
pub enum KernelError {
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("is {0}, not a bzImage, ELF or Multiboot kernel")]
    WrongKind(&'static str),
    #[error("is truncated: it has {actual} bytes and needs at least {needed}; copy or download it again")]
    Truncated { actual: usize, needed: u64 },
    #[error("is damaged: {0}; copy or download it again")]
    Damaged(String),
    #[error("is built for {0}, and a PC runs x86 code")]
    WrongArchitecture(String),
    #[error("is a program for an operating system, not a kernel; to run a Linux program, use `sysemu run -- PROGRAM`")]
    UserProgram,
    #[error("asks for Multiboot 2, and only Multiboot 1 is supported; give it a Multiboot 1 header as well")]
    Multiboot2,
    #[error("{0}")]
    Unsupported(String),
}

/// Why a machine cannot be made ready to boot.
#[derive(Debug, thiserror::Error)]
pub enum BootError {
    #[error("the kernel {name} {problem}")]
    Kernel { name: String, problem: KernelError },
    #[error(transparent)]
    Initrd(#[from] InitrdError),
    #[error("the kernel and its initrd need at least {needed_mib} MiB just to be loaded; raise --memory")]
    TooLittleMemory { needed_mib: u64 },
    #[error("the kernel's command line has {length} bytes, and at most {limit} fit; shorten --append")]
    CommandLineTooLong { length: usize, limit: usize },
    #[error("the kernel wants to be loaded at {0:#x}, where the boot data lies; link it at 1 MiB or above")]
    Overlap(u64),
}
