//! Memory straight from the host, which backs only the pages that are written.
#![allow(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use bytemuck::Zeroable;
use memmap2::{MmapMut, MmapOptions, MmapRaw};
use rustc_hash::FxHashSet;
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// Linux hands out memory in blocks of two huge pages, upwards or downwards.
const PREFAULT_REACH: usize = 2;
/// Each run of small pages splits the mapping, and the host limits how many a process has.
const MAX_SMALL_RUNS: usize = 64;

/// Zeroed bytes that the threads of one machine share.
pub(crate) struct HostMemory {
    map: Arc<MmapRaw>,
    /// Those of `map`, which every access needs.
    address: usize,
    len: usize,
    /// The huge pages that have been [reached](Self::reach), and the last of them.
    reached: FxHashSet<usize>,
    last_reached: usize,
    /// So many runs of huge pages have been [given up](Self::avoid_huge_pages).
    small_runs: usize,
}

impl HostMemory {
    pub fn new(len: usize) -> io::Result<Self> {
        let map = MmapRaw::from(MmapOptions::new().len(len).no_reserve_swap().map_anon()?);
        let (address, (reached, last_reached, small_runs)) = (map.as_mut_ptr().expose_provenance(), Default::default());
        Ok(Self { map: Arc::new(map), address, len, reached, last_reached, small_runs })
    }

    /// The same bytes, for another thread. While both run, each must keep to the pages that
    /// [`Rights`](crate::rights::Rights) gives it.
    pub fn alias(&self) -> Self {
        Self { map: Arc::clone(&self.map), reached: self.reached.clone(), ..*self }
    }

    pub fn address(&self) -> u64 {
        self.address as u64
    }

    /// Asks for huge pages for these bytes. It is only advice, and may be refused.
    pub fn prefer_huge_pages(&self, range: Range<usize>) {
        #[cfg(target_os = "linux")]
        let _ = self.map.advise_range(memmap2::Advice::HugePage, range.start, range.len());
    }

    /// Takes that back for each huge page that holds some of the ascending `offsets`, but fewer than `enough`.
    pub fn avoid_huge_pages(&mut self, offsets: &[usize], enough: usize) {
        if self.len < 2 * HUGE_PAGE_BYTES {
            return;
        }
        let page_of = |offset: usize| (self.address + offset) / HUGE_PAGE_BYTES;
        let sparse = offsets.chunk_by(|&a, &b| page_of(a) == page_of(b)).filter(|group| group.len() < enough);
        let pages: Vec<_> = sparse.map(|group| page_of(group[0])).collect();
        for run in pages.chunk_by(|a, b| a + 1 == *b).take(MAX_SMALL_RUNS - self.small_runs) {
            let [start, end] = [run[0], run[0] + run.len()].map(|page| self.offset_of(page).min(self.len));
            #[cfg(target_os = "linux")]
            let _ = self.map.advise_range(memmap2::Advice::NoHugePage, start, end - start);
            self.reached.extend(run);
            self.small_runs += 1;
        }
    }

    /// Gives `range` the bytes of `file` from `offset` on, and keeps writes from reaching that. Both begin at a page of
    /// the host's. If the file cannot be mapped, they hold anything. It must not change afterwards.
    pub fn map_file(&mut self, range: Range<usize>, file: &File, offset: u64) -> io::Result<()> {
        let (start, len) = (self[range.clone()].as_mut_ptr().cast(), range.len());
        let (rights, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::FIXED);
        // SAFETY: the bytes are part of our own mapping, and nothing has borrowed them.
        match unsafe { mmap(start, len, rights, flags, file, offset) } {
            Ok(_) => {
                let [first, last] = [range.start, range.end - 1].map(|it| (self.address + it) / HUGE_PAGE_BYTES);
                self.reached.extend(first..=last);
                Ok(())
            }
            Err(error) => {
                // SAFETY: as above. The attempt may have left a hole there.
                if unsafe { mmap_anonymous(start, len, rights, flags) }.is_err() {
                    handle_alloc_error(Layout::new::<[u8; HUGE_PAGE_BYTES]>());
                }
                Err(error.into())
            }
        }
    }

    fn offset_of(&self, huge_page: usize) -> usize {
        (huge_page * HUGE_PAGE_BYTES).saturating_sub(self.address)
    }

    /// Notes a first write at `offset`. While those move along, another thread has the host back the memory ahead of
    /// them, up to `end`. On a virtual machine each huge page takes it a millisecond or two.
    pub fn reach(&mut self, offset: usize, end: usize) {
        let page = (self.address + offset) / HUGE_PAGE_BYTES;
        if !self.reached.insert(page)
            || page.abs_diff(std::mem::replace(&mut self.last_reached, page)) > 2 * PREFAULT_REACH
        {
            return;
        }
        let offset_of = |page: usize| self.offset_of(page).min(end);
        let near = (1..=PREFAULT_REACH).flat_map(|distance| [page + distance, page - distance]);
        let ahead: Vec<_> =
            near.filter(|it| !self.reached.contains(it)).map(|it| offset_of(it)..offset_of(it + 1)).collect();
        let map = Arc::clone(&self.map);
        _ = std::thread::Builder::new().name("prefaulting".into()).spawn(move || {
            // SAFETY: `map` keeps the bytes mapped for writing.
            ahead.into_iter().for_each(|it| unsafe { prefault(map.as_mut_ptr().add(it.start), it.len()) });
        });
    }
}

/// Has the host back `len` bytes now, and changes none, whatever other threads write meanwhile. Asking with `madvise` would
/// hold up every thread whose heap grows.
///
/// # Safety
///
/// They must be mapped for writing.
pub unsafe fn prefault(start: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..len).step_by(crate::address::PAGE_BYTES) {
        // SAFETY: the byte is writable, and gets its own value in one step that no other access can come into.
        unsafe { std::arch::asm!("lock or byte ptr [{}], 0", in(reg) start.add(offset), options(nostack)) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (start, len);
}

impl Deref for HostMemory {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: `map` keeps the bytes mapped. An alias writes only during a parallel run, and only to pages that no
        // other thread may then read.
        unsafe { std::slice::from_raw_parts(with_exposed_provenance_mut(self.address), self.len) }
    }
}

impl DerefMut for HostMemory {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above. An alias reads only during a parallel run, and only pages that no other thread may write.
        unsafe { std::slice::from_raw_parts_mut(with_exposed_provenance_mut(self.address), self.len) }
    }
}

/// Like a box, at the start of a page. An allocator would write all of a value to zero it with that alignment.
pub(crate) struct Zeroed<T>(MmapMut, PhantomData<T>);

impl<T: Zeroable> Zeroed<T> {
    pub fn new() -> Self {
        const { assert!(align_of::<T>() <= 4096 && !std::mem::needs_drop::<T>()) };
        Self(MmapMut::map_anon(size_of::<T>()).unwrap_or_else(|_| handle_alloc_error(Layout::new::<T>())), PhantomData)
    }
}

impl<T> Deref for Zeroed<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the mapping is large enough and aligned, and began as zeros, which are a `T`.
        unsafe { &*self.0.as_ptr().cast() }
    }
}

impl<T> DerefMut for Zeroed<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.0.as_mut_ptr().cast() }
    }
}
