//! Memory straight from the host, which backs only the pages that are written.
#![allow(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::io;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use bytemuck::Zeroable;
use memmap2::{MmapMut, MmapOptions, MmapRaw};

/// Zeroed bytes that the threads of one machine share.
pub(crate) struct HostMemory {
    map: Arc<MmapRaw>,
    /// Those of `map`, which every access needs.
    address: usize,
    len: usize,
}

impl HostMemory {
    pub fn new(len: usize) -> io::Result<Self> {
        let map = MmapRaw::from(MmapOptions::new().len(len).no_reserve_swap().map_anon()?);
        Ok(Self { address: map.as_mut_ptr().expose_provenance(), len, map: Arc::new(map) })
    }

    /// The same bytes, for another thread. While both run, each must keep to the pages that
    /// [`Rights`](crate::rights::Rights) gives it.
    pub fn alias(&self) -> Self {
        Self { map: Arc::clone(&self.map), ..*self }
    }

    pub fn address(&self) -> u64 {
        self.address as u64
    }

    /// Asks for huge pages for the first `len` bytes. It is only advice, and may be refused.
    pub fn prefer_huge_pages(&self, len: usize) {
        #[cfg(target_os = "linux")]
        let _ = self.map.advise_range(memmap2::Advice::HugePage, 0, len);
    }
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
