//! What all boot protocols share: the options, and the placing of kernel, initrd and command line.

use sysemu_pc::{BootImage, Entry, Segment};

use super::error::BootError;
use super::layout::{self, PAGE_SIZE};
use crate::initrd::Initrd;

/// What shapes a boot, beside the kernel.
#[derive(Clone, Copy, Debug)]
pub struct BootOptions<'a> {
    /// Bytes of RAM, starting at physical address zero.
    pub memory_size: u64,
    pub initrd: Option<&'a Initrd>,
    pub command_line: &'a str,
    /// Decides the KASLR offset, and the seed that Linux gets for its random generator.
    pub seed: u64,
}

/// Collects the segments of a [`BootImage`].
pub(super) struct Loader<'a> {
    kernel: Vec<Segment<'a>>,
    boot_data: Vec<Segment<'a>>,
    kernel_end: u64,
    memory_size: u64,
}

impl<'a> Loader<'a> {
    /// Starts with a kernel that occupies memory up to `kernel_end`, and checks that the initrd fits above it.
    pub fn new(kernel: Vec<Segment<'a>>, kernel_end: u64, options: &BootOptions) -> Result<Self, BootError> {
        let kernel_end = kernel_end.max(layout::HIGH_MEMORY);
        let initrd_size = options.initrd.map_or(0, |initrd| initrd.bytes().len() as u64 + 2 * PAGE_SIZE);
        let needed = kernel_end.saturating_add(initrd_size);
        if needed > options.memory_size {
            return Err(BootError::TooLittleMemory { needed_mib: needed.div_ceil(1 << 20) });
        }
        Ok(Self { kernel, boot_data: Vec::new(), kernel_end, memory_size: options.memory_size })
    }

    pub fn place(&mut self, address: u64, bytes: Vec<u8>) {
        self.boot_data.push(Segment { address, bytes: bytes.into() });
    }

    /// Places the initrd at the top of the first 2 GiB, where every kernel reaches it, and returns its address.
    pub fn place_initrd(&mut self, initrd: &'a Initrd) -> u64 {
        let top = self.memory_size.min(2 << 30);
        let highest = top.saturating_sub(initrd.bytes().len() as u64) & !(PAGE_SIZE - 1);
        let address = highest.max(self.kernel_end.next_multiple_of(PAGE_SIZE));
        self.boot_data.push(Segment { address, bytes: initrd.bytes().into() });
        address
    }

    /// Places the user's `text` after the loader's own `prefix`. Together they may have `capacity` bytes.
    pub fn place_command_line(&mut self, prefix: &str, text: &str, capacity: usize) -> Result<(), BootError> {
        let limit = capacity - prefix.len();
        if text.len() > limit {
            return Err(BootError::CommandLineTooLong { length: text.len(), limit });
        }
        self.place(layout::COMMAND_LINE, format!("{prefix}{text}\0").into_bytes());
        Ok(())
    }

    pub fn finish(mut self, entry: Entry) -> Result<BootImage<'a>, BootError> {
        let extent = |segment: &Segment| segment.address..segment.address + segment.bytes.len() as u64;
        for taken in self.boot_data.iter().map(extent).chain([entry.tables()]) {
            if let Some(clash) =
                self.kernel.iter().map(extent).find(|own| own.start < taken.end && taken.start < own.end)
            {
                return Err(BootError::Overlap(clash.start));
            }
        }
        self.kernel.append(&mut self.boot_data);
        Ok(BootImage { segments: self.kernel, entry })
    }
}
