//! Executable memory.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;

use super::assembler::Position;

/// A mapping that can be written and run. Positions in it are less than 2 GiB apart.
pub struct CodeSpace {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the mapping is owned, and nothing ties it to a thread.
unsafe impl Send for CodeSpace {}

impl CodeSpace {
    /// Returns `None` if the host forbids such memory.
    pub fn new(len: usize) -> Option<Self> {
        i32::try_from(len).ok()?;
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), len, protection, flags, -1, 0) };
        NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED).map(|start| Self { start, len })
    }

    /// It is only advice, and may be refused. Both ends are multiples of the host's page size.
    pub fn prefer_huge_pages(&mut self, range: Range<u32>) {
        let bytes = self.bytes_mut(Position(range.start), range.len());
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies in the mapping, and the advice changes none of its bytes.
        unsafe {
            libc::madvise(bytes.as_mut_ptr().cast(), bytes.len(), libc::MADV_HUGEPAGE)
        };
    }

    pub fn bytes_mut(&mut self, at: Position, len: usize) -> &mut [u8] {
        // SAFETY: the mapping has `self.len` writable bytes, and no code in it runs while it is borrowed.
        let all = unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) };
        &mut all[at.0 as usize..][..len]
    }

    pub fn write(&mut self, at: Position, bytes: &[u8]) {
        self.bytes_mut(at, bytes.len()).copy_from_slice(bytes);
    }

    /// Writes only if the bytes differ: any write to code makes the host throw away what it has decoded.
    pub fn patch(&mut self, at: Position, bytes: [u8; 4]) {
        let place = self.bytes_mut(at, bytes.len());
        if place != bytes {
            place.copy_from_slice(&bytes);
        }
    }

    pub fn pointer(&self, at: Position) -> *const u8 {
        self.start.as_ptr().wrapping_add(at.0 as usize)
    }
}

impl Drop for CodeSpace {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `new`, and no code in it is running.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.len) };
    }
}
