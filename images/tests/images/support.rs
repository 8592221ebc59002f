//! What the tests share.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use sysemu_images::BootOptions;
use sysemu_pc::BootImage;

pub const OPTIONS: BootOptions = BootOptions { memory_size: 256 << 20, initrd: None, command_line: "", seed: 0 };

/// Runs a shell command in `folder`, and returns what it prints.
pub fn shell(folder: &Path, command: &str, input: &[u8]) -> Vec<u8> {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input).unwrap();
    stdin.rewind().unwrap();
    let output = Command::new("sh").args(["-ec", command]).current_dir(folder).stdin(stdin).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Wraps a packed kernel as Linux's build does, with one sector of setup code.
pub fn bzimage(packed: &[u8], unpacked_size: usize) -> Vec<u8> {
    let mut file = vec![0; 1024];
    file[0x1f1] = 1;
    file[0x202..0x208].copy_from_slice(b"HdrS\x0f\x02");
    file[0x24c..0x250].copy_from_slice(&(packed.len() as u32 + 4).to_le_bytes());
    file.extend(packed);
    file.extend((unpacked_size as u32).to_le_bytes());
    file
}

/// The bytes that `image` puts from `address` to the end of their segment.
pub fn bytes_at<'a>(image: &'a BootImage, address: u64) -> &'a [u8] {
    let holds = |segment: &&sysemu_pc::Segment| address.wrapping_sub(segment.address) < segment.bytes.len() as u64;
    let segment = image.segments.iter().find(holds).expect("nothing is loaded there");
    &segment.bytes[(address - segment.address) as usize..]
}

pub fn u32_at(image: &BootImage, address: u64) -> u64 {
    u32::from_le_bytes(*bytes_at(image, address).first_chunk().unwrap()).into()
}
