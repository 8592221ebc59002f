use std::path::Path;

use sysemu_fuzz::{fuzz, mutate};
use sysemu_images::{BootOptions, Initramfs, Initrd, Kernel, StaticElf};
use sysemu_pc::Entry;

use crate::support::{OPTIONS, bytes_at, bzimage, shell, u32_at};

fn packed_by(command: &str, elf: &[u8]) -> Vec<u8> {
    bzimage(&shell(Path::new("."), command, elf), elf.len())
}

fn problem(file: &[u8]) -> String {
    Kernel::parse(file.to_vec()).unwrap_err().to_string()
}

/// A flat kernel whose header gives its addresses.
fn multiboot_kernel() -> Vec<u8> {
    let (magic, flags) = (0x1bad_b002_u32, 1 << 16);
    let header = [magic, flags, (magic + flags).wrapping_neg(), 0x20_0000, 0x20_0000, 0, 0x20_4000, 0x20_0020];
    header.into_iter().flat_map(u32::to_le_bytes).chain([0xf4]).collect()
}

#[test]
fn every_compression_unpacks_to_the_same_kernel() {
    let tiny = Kernel::tiny();
    for command in ["gzip -9", "xz --check=crc32 --x86 --lzma2", "xz --format=lzma", "zstd --long=27", "lz4 -l"] {
        let file = packed_by(command, tiny.elf());
        assert_eq!(Kernel::parse(file.clone()).unwrap().elf(), tiny.elf(), "{command}");
        assert!(problem(&file[..file.len() - 100]).contains("truncated"), "{command}");
    }
}

#[test]
fn wrong_files_are_named() {
    let tiny = Kernel::tiny();
    let mut for_arm = tiny.elf().to_vec();
    for_arm[18] = 183;
    for (file, expected) in [
        (Vec::new(), "an empty file"),
        (b"hello\n".to_vec(), "not a bzImage"),
        (Initramfs::default().pack(), "--initrd"),
        (std::fs::read("/bin/sh").unwrap(), "not a kernel"),
        (tiny.elf()[..5000].to_vec(), "truncated"),
        (tiny.elf()[..20].to_vec(), "truncated"),
        (b"MZ\0\0".to_vec(), "truncated"),
        (for_arm, "Arm"),
        (bzimage(b"BZh9", 0), "bzip2"),
        (bzimage(b"\x1f\x8bnonsense", 0), "damaged"),
    ] {
        assert!(problem(&file).contains(expected), "{} lacks {expected}", problem(&file));
    }
    let missing = Kernel::read(Path::new("no/such/kernel")).unwrap_err().to_string();
    assert!(missing.contains("no/such/kernel") && missing.contains("No such file"), "{missing}");
}

#[test]
fn multiboot_2_is_refused_unless_the_kernel_speaks_version_1_too() {
    let magic = 0xe852_50d6_u32;
    let header = |checksum: u32| [magic, 0, 24, checksum, 0, 8].map(u32::to_le_bytes).concat();
    let elf = |bytes| StaticElf { address: 1 << 20, bytes, entry: 1 << 20, ..StaticElf::default() }.write();
    let valid = header((magic + 24).wrapping_neg());
    for file in [elf(valid.clone()), valid.clone()] {
        assert!(problem(&file).contains("Multiboot 2"), "{}", problem(&file));
    }
    Kernel::parse(elf(header(0))).unwrap();
    Kernel::parse([valid, multiboot_kernel()].concat()).unwrap();
}

#[test]
fn segments_cannot_multiply_the_file() {
    let mut file = Kernel::tiny().elf().to_vec();
    let (table, header) = (file.len() as u64, file[64..120].to_vec());
    file.extend(header.repeat(1000));
    file[32..40].copy_from_slice(&table.to_le_bytes());
    file[56..58].copy_from_slice(&1000_u16.to_le_bytes());
    assert!(problem(&file).contains("the same bytes many times"));
}

#[test]
fn boot_parameters_lead_to_the_command_line_the_initrd_and_the_memory_map() {
    let kernel = Kernel::parse(packed_by("gzip", Kernel::tiny().elf())).unwrap();
    let initrd = Initrd::from(&*Initramfs::default().file("init", 0o755, "#!/bin/sh"));
    let image = kernel.boot_image(&BootOptions { initrd: Some(&initrd), command_line: "quiet", ..OPTIONS }).unwrap();
    let Entry::Long { rsi, .. } = image.entry else { panic!("entered as {:?}", image.entry) };
    assert_eq!(bytes_at(&image, u32_at(&image, rsi + 0x228)), b"tsc_early_khz=1000000 quiet\0");
    assert_eq!(bytes_at(&image, u32_at(&image, rsi + 0x218)), initrd.bytes());
    assert_eq!(u32_at(&image, rsi + 0x21c), initrd.bytes().len() as u64);
    let last_range = rsi + 0x2d0 + 20 * (u32_at(&image, rsi + 0x1e8) - 1);
    assert_eq!(u32_at(&image, last_range) + u32_at(&image, last_range + 8), OPTIONS.memory_size);
}

#[test]
fn what_does_not_fit_is_refused() {
    let error = |kernel: &Kernel, options| kernel.boot_image(&options).unwrap_err().to_string();
    assert!(error(&Kernel::tiny(), BootOptions { memory_size: 1 << 20, ..OPTIONS }).contains("2 MiB"));
    let long = "x".repeat(3000);
    assert!(error(&Kernel::tiny(), BootOptions { command_line: &long, ..OPTIONS }).contains("3000 bytes"));
    let low = StaticElf { address: 0x2000, bytes: vec![0xf4], entry: 0x2000, ..StaticElf::default() };
    assert!(error(&Kernel::parse(low.write()).unwrap(), OPTIONS).contains("0x2000"));
}

#[test]
fn multiboot_information_holds_the_module_and_the_memory_size() {
    let initrd = Initrd::from(&Initramfs::default());
    let options = BootOptions { initrd: Some(&initrd), command_line: "a b", ..OPTIONS };
    let kernel = Kernel::parse(multiboot_kernel()).unwrap();
    let image = kernel.boot_image(&options).unwrap();
    let Entry::Protected { eip, eax: 0x2bad_b002, ebx, .. } = image.entry else {
        panic!("entered as {:?}", image.entry)
    };
    let field = |offset: u64| u32_at(&image, u64::from(ebx) + offset);
    assert_eq!(bytes_at(&image, eip.into()), [0xf4]);
    assert_eq!((field(4), field(8), field(20)), (639, 255 << 10, 1));
    assert_eq!(bytes_at(&image, field(16)), b"kernel a b\0");
    assert_eq!(bytes_at(&image, u32_at(&image, field(24))), initrd.bytes());
}

#[test]
fn damaged_kernels_are_refused_or_stay_inside_memory() {
    let tiny = Kernel::tiny();
    let samples =
        [tiny.elf().to_vec(), packed_by("lz4 -l", tiny.elf()), packed_by("gzip", tiny.elf()), multiboot_kernel()];
    fuzz(2000, |random| {
        let sample = &samples[random.usize(..samples.len())];
        let kernel = Kernel::parse(mutate(random, sample));
        let Ok(Ok(image)) = kernel.as_ref().map(|kernel| kernel.boot_image(&OPTIONS)) else {
            return false;
        };
        assert!(
            image.segments.iter().all(|segment| segment.address + segment.bytes.len() as u64 <= OPTIONS.memory_size)
        );
        true
    });
}
