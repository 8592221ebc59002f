//! Executable memory.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use super::assembler::Position;

/// A mapping that can be written and run. Positions in it are less than 2 GiB apart.
pub struct CodeSpace(Arc<Mapping>);

/// Keeps a code space mapped, and can reach none of its bytes.
pub struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the mapping is owned, and nothing ties it to a thread.
unsafe impl Send for Mapping {}
// SAFETY: only the one `CodeSpace` reads or writes it. Other threads only prefault it, which changes no byte.
unsafe impl Sync for Mapping {}

impl CodeSpace {
    /// Returns `None` if the host forbids such memory.
    pub fn new(len: usize) -> Option<Self> {
        i32::try_from(len).ok()?;
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), len, protection, flags, -1, 0) };
        NonNull::new(start.cast())
            .filter(|_| start != libc::MAP_FAILED)
            .map(|start| Self(Arc::new(Mapping { start, len })))
    }

    pub fn mapping(&self) -> &Arc<Mapping> {
        &self.0
    }

    pub fn bytes_mut(&mut self, at: Position, len: usize) -> &mut [u8] {
        // SAFETY: the mapping has that many writable bytes, and no code in it runs while it is borrowed.
        let all = unsafe { std::slice::from_raw_parts_mut(self.0.start.as_ptr(), self.0.len) };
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
        self.0.start.as_ptr().wrapping_add(at.0 as usize)
    }
}

impl Mapping {
    /// It is only advice, and may be refused. Both ends are multiples of the host's page size.
    pub fn prefer_huge_pages(&self, range: Range<u32>) {
        let (start, len) = self.part(range);
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies in the mapping, and the advice changes none of its bytes.
        unsafe {
            libc::madvise(start.cast(), len, libc::MADV_HUGEPAGE)
        };
    }

    /// Has the host back the pages now, and not when they are first written.
    pub fn prefault(&self, range: Range<u32>) {
        let (start, len) = self.part(range);
        // SAFETY: the range lies in the mapping, which is writable.
        unsafe { sysemu_core::prefault(start, len) };
    }

    /// The start and the length of as much of `range` as it has.
    fn part(&self, range: Range<u32>) -> (*mut u8, usize) {
        let [start, end] = [range.start, range.end].map(|it| self.len.min(it as usize));
        (self.start.as_ptr().wrapping_add(start), end.saturating_sub(start))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `new`, and no code in it is running.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.len) };
    }
}
