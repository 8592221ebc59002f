//! The Multiboot Specification, version 0.6.96.

use sysemu_pc::{BootImage, Entry};

use super::elf::{Executable, Extent};
use super::error::{BootError, KernelError};
use super::layout::{self, put, u32_at};
use super::loader::{BootOptions, Loader};

const HEADER_MAGIC: u32 = 0x1bad_b002;
const LOADER_MAGIC: u32 = 0x2bad_b002;
const SEARCHED_BYTES: usize = 8192;
const HAS_ADDRESS_FIELDS: u32 = 1 << 16;
const MAX_COMMAND_LINE: usize = 4095;

// Section 3.3: the fields of the boot information.
const FLAGS: usize = 0;
const MEM_LOWER: usize = 4;
const MEM_UPPER: usize = 8;
const CMDLINE: usize = 16;
const MODS_COUNT: usize = 20;
const MODS_ADDR: usize = 24;
const MMAP_LENGTH: usize = 44;
const MMAP_ADDR: usize = 48;
const INFORMATION_SIZE: usize = 116;
/// Memory sizes, command line, modules and memory map.
const VALID_FIELDS: u64 = 1 << 0 | 1 << 2 | 1 << 3 | 1 << 6;

/// The offset of the Multiboot header, if `file` has one (section 3.1).
pub fn find_header(file: &[u8]) -> Option<usize> {
    (0..SEARCHED_BYTES).step_by(4).find(|&at| {
        let words = [0, 4, 8].map(|field| u32_at(file, at + field));
        let [Some(HEADER_MAGIC), Some(flags), Some(checksum)] = words else { return false };
        HEADER_MAGIC.wrapping_add(flags).wrapping_add(checksum) == 0
    })
}

/// Whether `file` has the header of Multiboot 2, which is another protocol (its section 3.1).
pub fn has_version_2_header(file: &[u8]) -> bool {
    const MAGIC: u32 = 0xe852_50d6;
    const SEARCHED_BYTES: usize = 32768;
    (0..SEARCHED_BYTES).step_by(8).filter(|&at| u32_at(file, at) == Some(MAGIC)).any(|at| {
        [0, 4, 8, 12].into_iter().try_fold(0u32, |sum, field| Some(sum.wrapping_add(u32_at(file, at + field)?)))
            == Some(0)
    })
}

/// Reads the load addresses from the header if it has them (section 3.1.3), and otherwise from the ELF file.
pub fn parse(file: &[u8], header: usize) -> Result<Executable, KernelError> {
    let truncated = |needed: u64| KernelError::Truncated { actual: file.len(), needed };
    let field = |offset| u32_at(file, header + offset).ok_or_else(|| truncated((header + offset + 4) as u64));
    if field(4)? & HAS_ADDRESS_FIELDS == 0 {
        return Executable::parse(file);
    }
    let [header_address, start, data_end, bss_end, entry] =
        [field(12)?, field(16)?, field(20)?, field(24)?, field(28)?].map(u64::from);
    let inconsistent = || KernelError::Damaged("the addresses in its Multiboot header contradict each other".into());
    let offset = header_address
        .checked_sub(start)
        .and_then(|lead| (header as u64).checked_sub(lead))
        .ok_or_else(inconsistent)?;
    let size = if data_end == 0 {
        file.len() as u64 - offset
    } else {
        data_end.checked_sub(start).ok_or_else(inconsistent)?
    };
    if offset + size > file.len() as u64 {
        return Err(truncated(offset + size));
    }
    let segment = Extent {
        file_range: offset as usize..(offset + size) as usize,
        physical: start,
        virtual_address: start,
        memory_size: size.max(bss_end.saturating_sub(start)),
    };
    Ok(Executable { segments: vec![segment], entry, is_64_bit: false, is_linux: false, file_size: file.len() })
}

/// The initrd becomes the only module.
pub fn load<'a>(
    file: &'a [u8],
    executable: &Executable,
    options: &BootOptions<'a>,
) -> Result<BootImage<'a>, BootError> {
    let mut loader = Loader::new(executable.contents(file), executable.end(), options)?;
    // By custom the first word is the kernel's own name. The real one would make runs depend on the file's path.
    loader.place_command_line("kernel ", options.command_line, MAX_COMMAND_LINE)?;

    let mut tables = Vec::new();
    for entry in layout::memory_map(options.memory_size) {
        tables.extend((entry.len() as u32).to_le_bytes());
        tables.extend(entry);
    }
    let map_length = tables.len() as u64;
    if let Some(initrd) = options.initrd {
        let start = loader.place_initrd(initrd) as u32;
        let end = start.wrapping_add(initrd.bytes().len() as u32);
        tables.extend([start, end, 0, 0].into_iter().flat_map(u32::to_le_bytes));
    }
    let mut information = vec![0; INFORMATION_SIZE];
    for (offset, value) in [
        (FLAGS, VALID_FIELDS),
        (MEM_LOWER, sysemu_pc::memory_map(options.memory_size)[0].range.end / 1024),
        (MEM_UPPER, (options.memory_size - layout::HIGH_MEMORY) / 1024),
        (CMDLINE, layout::COMMAND_LINE),
        (MODS_COUNT, options.initrd.is_some().into()),
        (MODS_ADDR, layout::BOOT_LISTS + map_length),
        (MMAP_LENGTH, map_length),
        (MMAP_ADDR, layout::BOOT_LISTS),
    ] {
        put(&mut information, offset, (value as u32).to_le_bytes());
    }
    loader.place(layout::BOOT_INFORMATION, information);
    loader.place(layout::BOOT_LISTS, tables);
    loader.finish(Entry::Protected {
        is_linux: false,
        eip: executable.entry as u32,
        eax: LOADER_MAGIC,
        ebx: layout::BOOT_INFORMATION as u32,
        esi: 0,
    })
}
