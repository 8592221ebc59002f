//! Linux's 32-bit and 64-bit boot protocols (`Documentation/arch/x86/boot.rst` and `zero-page.rst`).
//! A bare ELF kernel is entered in the same way.

use sha2::{Digest, Sha256};
use sysemu_pc::{BootImage, Entry};

use super::bzimage::{BOOT_FLAG, HEADER_MAGIC, VERSION};
use super::elf::Executable;
use super::error::BootError;
use super::kaslr::Relocations;
use super::layout::{self, put};
use super::loader::{BootOptions, Loader};

const VIDEO_MODE: usize = 0x006;
const VIDEO_COLUMNS: usize = 0x007;
const VIDEO_EGA_BX: usize = 0x00a;
const VIDEO_LINES: usize = 0x00e;
const VIDEO_IS_VGA: usize = 0x00f;
const VIDEO_POINTS: usize = 0x010;
const E820_ENTRIES: usize = 0x1e8;
const ROOT_FLAGS: usize = 0x1f2;
const TYPE_OF_LOADER: usize = 0x210;
const LOAD_FLAGS: usize = 0x211;
const RAMDISK_IMAGE: usize = 0x218;
const RAMDISK_SIZE: usize = 0x21c;
const COMMAND_LINE_POINTER: usize = 0x228;
const KERNEL_ALIGNMENT: usize = 0x230;
const SETUP_DATA: usize = 0x250;
const E820_TABLE: usize = 0x2d0;

const LOADED_HIGH: u8 = 1 << 0;
const KASLR_FLAG: u8 = 1 << 1;
const SETUP_RNG_SEED: u32 = 9;
const MAX_COMMAND_LINE: usize = 2047;

/// Calibrating against the PIT is slow and inexact. This comes first, so that the user's own setting wins.
const TSC_FREQUENCY: &str = "tsc_early_khz=1000000 ";

pub fn load<'a>(
    file: &'a [u8],
    executable: &Executable,
    options: &BootOptions<'a>,
    entropy: &[u8],
) -> Result<BootImage<'a>, BootError> {
    let mut parameters = vec![0; layout::PAGE_SIZE as usize];
    describe_machine(&mut parameters, options.memory_size);

    let mut kernel = executable.contents(file);
    if let Some(relocations) = relocations(file, executable, options.command_line) {
        let random =
            random_bytes("kaslr", options.seed, &[]).into_iter().fold(0, |word, byte| word << 8 | u64::from(byte));
        relocations.apply(&mut kernel, executable.end(), random);
        parameters[LOAD_FLAGS] |= KASLR_FLAG;
    }
    let mut loader = Loader::new(kernel, executable.end(), options)?;

    let prefix = if executable.is_linux { TSC_FREQUENCY } else { "" };
    loader.place_command_line(prefix, options.command_line, MAX_COMMAND_LINE)?;
    if let Some(initrd) = options.initrd {
        if executable.is_linux {
            initrd.check_for_linux()?;
        }
        put(&mut parameters, RAMDISK_IMAGE, (loader.place_initrd(initrd) as u32).to_le_bytes());
        put(&mut parameters, RAMDISK_SIZE, (initrd.bytes().len() as u32).to_le_bytes());
    }
    loader.place(layout::BOOT_INFORMATION, parameters);
    loader.place(layout::BOOT_LISTS, random_seed_node(options.seed, entropy));

    loader.finish(if executable.is_64_bit {
        Entry::Long { rip: executable.entry, rsi: layout::BOOT_INFORMATION }
    } else {
        Entry::Protected {
            eip: executable.entry as u32,
            eax: 0,
            ebx: 0,
            esi: layout::BOOT_INFORMATION as u32,
            is_linux: true,
        }
    })
}

/// Fills in what the real-mode setup code would have learnt from the BIOS, and the setup header.
fn describe_machine(parameters: &mut [u8], memory_size: u64) {
    // Colour text of 80 by 25 characters, each 16 lines high, on a VGA with 256 KiB.
    for (offset, value) in [
        (VIDEO_MODE, 3),
        (VIDEO_COLUMNS, 80),
        (VIDEO_EGA_BX, 3),
        (VIDEO_LINES, 25),
        (VIDEO_IS_VGA, 1),
        (VIDEO_POINTS, 16),
    ] {
        parameters[offset] = value;
    }
    let memory_map = layout::memory_map(memory_size);
    parameters[E820_ENTRIES] = memory_map.len() as u8;
    put(parameters, E820_TABLE, memory_map.concat());

    parameters[ROOT_FLAGS] = 1; // Read-only unless the command line says `rw`, as in every bzImage.
    put(parameters, BOOT_FLAG, 0xaa55_u16.to_le_bytes());
    put(parameters, HEADER_MAGIC, b"HdrS");
    put(parameters, VERSION, 0x20f_u16.to_le_bytes());
    parameters[TYPE_OF_LOADER] = 0xff;
    parameters[LOAD_FLAGS] = LOADED_HIGH;
    put(parameters, COMMAND_LINE_POINTER, (layout::COMMAND_LINE as u32).to_le_bytes());
    put(parameters, KERNEL_ALIGNMENT, (2_u32 << 20).to_le_bytes());
    put(parameters, SETUP_DATA, layout::BOOT_LISTS.to_le_bytes());
}

/// The relocations to apply, if the kernel has any and KASLR is not switched off.
fn relocations(file: &[u8], executable: &Executable, command_line: &str) -> Option<Relocations> {
    let is_wanted = !command_line.split_ascii_whitespace().any(|word| word == "nokaslr");
    (is_wanted && executable.is_linux && executable.is_64_bit)
        .then(|| Relocations::parse(&file[executable.file_size..]))?
}

/// Without a seed, `getrandom` blocks while Linux looks for timing jitter, of which this machine has none.
fn random_seed_node(seed: u64, entropy: &[u8]) -> Vec<u8> {
    let seed = random_bytes("generator", seed, entropy);
    let next_node = 0_u64;
    [&next_node.to_le_bytes()[..], &SETUP_RNG_SEED.to_le_bytes(), &(seed.len() as u32).to_le_bytes(), &seed].concat()
}

fn random_bytes(purpose: &str, seed: u64, entropy: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(purpose).chain_update(seed.to_le_bytes()).chain_update(entropy).finalize().into()
}
