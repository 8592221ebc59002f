//! A kernel file of any kind that we can boot.

use std::path::Path;

use sysemu_pc::BootImage;

use super::elf::Executable;
use super::error::{BootError, KernelError};
use super::loader::BootOptions;
use super::{bzimage, linux, multiboot};
use crate::compression::Compression;

const ELF_MAGIC: &[u8] = b"\x7fELF";

#[derive(Clone, Copy, Debug)]
enum Protocol {
    Linux,
    Multiboot,
}

/// A `vmlinux` with all its debugging information has about half of this.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// A bzImage, ELF or Multiboot kernel, unpacked and checked.
#[derive(Clone, Debug)]
pub struct Kernel {
    file: Vec<u8>,
    executable: Executable,
    protocol: Protocol,
}

impl Kernel {
    /// Reads a kernel file.
    pub fn read(path: &Path) -> Result<Self, BootError> {
        sysemu_text::read_at_most(path, MAX_FILE_BYTES)
            .map_err(KernelError::Unreadable)
            .and_then(Self::parse)
            .map_err(|problem| BootError::Kernel { name: path.display().to_string(), problem })
    }

    /// Recognises the contents of a kernel file.
    pub fn parse(file: Vec<u8>) -> Result<Self, KernelError> {
        let mut kernel = if bzimage::is_bzimage(&file) {
            let file = bzimage::unpack(&file)?;
            let executable = Executable { is_linux: true, ..Executable::parse(&file)? };
            Self { file, executable, protocol: Protocol::Linux }
        } else if let Some(header) = multiboot::find_header(&file) {
            Self { executable: multiboot::parse(&file, header)?, file, protocol: Protocol::Multiboot }
        } else if multiboot::has_version_2_header(&file) {
            return Err(KernelError::Multiboot2);
        } else if file.starts_with(ELF_MAGIC) {
            Self { executable: Executable::parse(&file)?, file, protocol: Protocol::Linux }
        } else {
            return Err(KernelError::WrongKind(guess_kind(&file)));
        };
        let entry = kernel.executable.physical_entry();
        kernel.executable.entry =
            entry.ok_or_else(|| KernelError::Damaged("its entry point lies outside its code".into()))?;
        Ok(kernel)
    }

    /// The unpacked file: an ELF file, unless the kernel is a flat Multiboot image.
    pub fn elf(&self) -> &[u8] {
        &self.file
    }

    /// Whether this is Linux, as against a bare kernel.
    pub fn is_linux(&self) -> bool {
        self.executable.is_linux
    }

    /// Lays the kernel out in memory, with all that it expects to find there.
    pub fn boot_image<'a>(&'a self, options: &BootOptions<'a>) -> Result<BootImage<'a>, BootError> {
        self.boot_image_with_entropy(options, &[])
    }

    /// The same, with more than the seed for Linux's random generator.
    pub fn boot_image_with_entropy<'a>(
        &'a self,
        options: &BootOptions<'a>,
        entropy: &[u8],
    ) -> Result<BootImage<'a>, BootError> {
        match self.protocol {
            Protocol::Linux => linux::load(&self.file, &self.executable, options, entropy),
            Protocol::Multiboot => multiboot::load(&self.file, &self.executable, options),
        }
    }
}

/// Names the files that people mistake for a kernel.
fn guess_kind(file: &[u8]) -> &'static str {
    const DISK: &str = "a disk image (pass it as --disk, and a kernel file as --kernel)";
    let has = |offset: usize, magic: &[u8]| file.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    let signatures: [(usize, &[u8], &str); 9] = [
        (0, b"0707", "a cpio archive (pass it as --initrd)"),
        (0, b"!<arch>", "a package (unpack it, and pass its boot/vmlinuz)"),
        (0x38, b"ARM\x64", "an Arm kernel"),
        (0, b"MZ", "a Windows or EFI program"),
        (0x8001, b"CD001", "a CD image (there is no BIOS to boot it)"),
        (bzimage::BOOT_FLAG, b"\x55\xaa", DISK),
        (0x438, b"\x53\xef", DISK),
        (0, b"QFI\xfb", DISK),
        (0, b"#!", "a script"),
    ];
    match signatures.into_iter().find(|&(offset, magic, _)| has(offset, magic)) {
        Some((_, _, kind)) => kind,
        None if file.is_empty() => "an empty file",
        None if Compression::detect(file).is_some() => "a compressed file (unpack it, or pass it as --initrd)",
        None => "a file of another kind",
    }
}
