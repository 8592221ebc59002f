//! Kernel loaders, guest downloads and our own guests.
//!
//! A [`Kernel`] and its [`BootOptions`] become a [`sysemu_pc::BootImage`]: the bytes that a boot loader would leave in
//! RAM, and the state in which it would leave the processor.

mod boot;
mod compression;
mod elf_writer;
mod firmware;
mod initramfs;
mod initrd;
mod linux_guest;
mod tiny;

pub use boot::{BootError, BootOptions, Kernel, KernelError};
pub use elf_writer::{ElfSymbol, StaticElf, SymbolFile};
pub use firmware::{EXAMPLE_FIRMWARE, Firmware, FirmwareError, Problem, Storage, Variable};
pub use initramfs::Initramfs;
pub use initrd::{Initrd, InitrdError};
pub use linux_guest::{GuestError, LinuxGuest, Module, Progress};
