//! What a machine boots: kernels, initial RAM disks and firmware.

use std::path::Path;

use sysemu_images::{BootOptions, Firmware, Initramfs, Initrd, Kernel, StaticElf};
use sysemu_sparse::{Graph, Options, Program, instrument};

use crate::Parser;
use crate::scratch::{made_by, with_file};

pub const PARSERS: &[Parser] = &[
    Parser { name: "kernel", samples: kernels, parse: kernel },
    Parser { name: "initrd", samples: initrds, parse: initrd },
    Parser { name: "firmware", samples: firmware_files, parse: firmware },
];

const OPTIONS: BootOptions = BootOptions { memory_size: 64 << 20, initrd: None, command_line: "quiet", seed: 1 };
const FLASH_BYTES: usize = 128 << 10;
const EEPROM_BYTES: usize = 4 << 10;
const PACKERS: [&str; 5] = ["gzip", "xz --check=crc32", "xz --format=lzma", "zstd", "lz4 -l"];

fn packed(packer: &str, bytes: &[u8]) -> Vec<u8> {
    made_by(&format!("{packer} <in >out"), bytes)
}

/// Wraps a packed kernel as Linux's build does, with one sector of setup code.
fn bzimage(packed: &[u8], unpacked_size: usize) -> Vec<u8> {
    let mut setup = vec![0; 1024];
    setup[0x1f1] = 1;
    setup[0x202..0x208].copy_from_slice(b"HdrS\x0f\x02");
    setup[0x24c..0x250].copy_from_slice(&(packed.len() as u32 + 4).to_le_bytes());
    [&setup, packed, &(unpacked_size as u32).to_le_bytes()].concat()
}

fn kernels() -> Vec<Vec<u8>> {
    let multiboot = |flags: u32, addresses: &[u32]| -> Vec<u8> {
        let magic = 0x1bad_b002_u32;
        let header = [magic, flags, (magic + flags).wrapping_neg()];
        header.iter().chain(addresses).flat_map(|word| word.to_le_bytes()).chain([0xf4]).collect()
    };
    let elf = |bytes| StaticElf { address: 1 << 20, bytes, entry: 1 << 20, ..StaticElf::default() }.write();
    let tiny = Kernel::tiny().elf().to_vec();
    let mut kernels = Vec::from(PACKERS.map(|packer| bzimage(&packed(packer, &tiny), tiny.len())));
    // The lists of places that KASLR relocates follow the ELF file.
    let lists = [0, 0x8010_0000_u32, 0, 0x8010_0010, 0, 0x8010_0020].map(u32::to_le_bytes).concat();
    kernels.push([&tiny[..], &lists].concat());
    kernels.extend([
        tiny,
        elf(multiboot(0, &[])),
        multiboot(1 << 16, &[0x20_0000, 0x20_0000, 0, 0x20_4000, 0x20_0020]),
    ]);
    kernels
}

/// Whether it boots. All of it must lie in RAM.
fn boots(kernel: &Kernel, options: &BootOptions) -> bool {
    let Ok(image) = kernel.boot_image(options) else { return false };
    assert!(image.segments.iter().all(|segment| segment.address + segment.bytes.len() as u64 <= options.memory_size));
    true
}

fn kernel(file: &[u8]) -> bool {
    Kernel::parse(file.into()).is_ok_and(|kernel| boots(&kernel, &OPTIONS))
}

fn initrds() -> Vec<Vec<u8>> {
    let archive = Initramfs::default().directory("bin", 0o755).file("init", 0o755, "#!/bin/sh\n").pack();
    PACKERS.iter().map(|packer| packed(packer, &archive)).chain([archive.clone(), archive.repeat(2)]).collect()
}

fn initrd(file: &[u8]) -> bool {
    // Only Linux's own initial RAM disks are checked.
    static LINUX: std::sync::LazyLock<Kernel> = std::sync::LazyLock::new(|| {
        let tiny = Kernel::tiny();
        Kernel::parse(bzimage(&packed("gzip", tiny.elf()), tiny.elf().len())).unwrap()
    });
    let Ok(initrd) = with_file("initrd", file, Initrd::read) else { return false };
    boots(&LINUX, &BootOptions { initrd: Some(&initrd), ..OPTIONS })
}

fn firmware_files() -> Vec<Vec<u8>> {
    let example = |name: &str| Firmware::read(Path::new(name)).unwrap().elf.unwrap();
    let blink = example("example:blink");
    let records = ["ihex", "srec"].map(|format| made_by(&format!("avr-objcopy -O {format} in out"), &blink));
    records.into_iter().chain([blink.clone(), example("example:leak")]).collect()
}

fn firmware(file: &[u8]) -> bool {
    let Ok(mut firmware) = Firmware::parse(file) else { return false };
    firmware.set_id(7);
    firmware.variable("key");
    assert!(firmware.flash.len() <= FLASH_BYTES && firmware.eeprom.len() <= EEPROM_BYTES);
    if let Ok(program) = Program::new(&firmware) {
        _ = instrument(&Graph::new(&program, Default::default()), &Options::default());
    }
    true
}
