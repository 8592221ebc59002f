//! Copies and fills of up to a page at once, for string instructions.

use std::ops::Range;

use sysemu_ir::Width;

use super::Context;
use crate::address::{PAGE_BYTES, VirtAddr};
use crate::bytes::{all_zero, to_little_endian};
use crate::memory::Tagged;
use crate::trap::Trap;
use crate::walk::Access;

impl Context<'_> {
    /// Up to a page's worth of bytes, if the TLB lets them be written and vouches that they have no tags.
    #[inline]
    pub fn clean_bytes_mut(&mut self, address: VirtAddr, len: usize) -> Option<&mut [u8]> {
        let range = self.tlb_hit(address, len, Access::Write).filter(|_| self.state.guards_tags())?;
        Some(&mut self.state.memory.raw()[range])
    }

    /// Copies such bytes, if both ends are of that kind.
    #[inline]
    pub fn copy_clean(&mut self, to: VirtAddr, from: VirtAddr, len: usize) -> Option<()> {
        let (source, target) = (self.tlb_hit(from, len, Access::Read)?, self.tlb_hit(to, len, Access::Write)?);
        self.state.guards_tags().then(|| self.state.memory.raw().copy_within(source, target.start))
    }

    /// Copies up to a page's worth of bytes with their tags, reading all before it writes any.
    pub fn copy(&mut self, to: VirtAddr, from: VirtAddr, len: usize) -> Result<(), Trap> {
        let mut source = self.direct(from, len, Access::Read)?;
        if self.state.guards_tagged_stores() && !self.state.guards_tags() {
            source = source.filter(|source| all_zero(&self.state.memory.tags()[source.clone()]));
        }
        if let (Some(source), Some(target)) = (source, self.direct(to, len, Access::Write)?) {
            self.state.memory.raw().copy_within(source.clone(), target.start);
            if !self.state.guards_tags() {
                let end = source.end.max(target.end);
                self.state.memory.raw_tags(0..end).copy_within(source, target.start);
            }
            return Ok(());
        }
        self.copy_with_care(to, from, len)
    }

    /// Apart, so that the usual way sets up no buffers.
    #[inline(never)]
    fn copy_with_care(&mut self, to: VirtAddr, from: VirtAddr, len: usize) -> Result<(), Trap> {
        let [mut bytes, mut tags] = [[0; PAGE_BYTES]; 2];
        self.read(from, &mut bytes[..len], &mut tags[..len])?;
        let page = match self.pieces(from, len, Access::Read)?[..] {
            [whole] if len == PAGE_BYTES => Some(whole.physical),
            _ => None,
        };
        self.write_copy(to, &bytes[..len], &tags[..len], page)
    }

    /// Stores `count` copies of `element`, up to a page's worth.
    pub fn fill(&mut self, address: VirtAddr, width: Width, count: usize, element: Tagged) -> Result<(), Trap> {
        let len = count * width.bytes();
        if element.tags & width.wide_mask() == 0
            && let Some(range) = self.direct(address, len, Access::Write)?
        {
            repeat(&mut self.state.memory.raw()[range.clone()], width, element.value);
            if !self.state.guards_tags() {
                self.state.memory.raw_tags(range).fill(0);
            }
            return Ok(());
        }
        self.fill_with_care(address, width, len, element)
    }

    #[inline(never)]
    fn fill_with_care(&mut self, address: VirtAddr, width: Width, len: usize, element: Tagged) -> Result<(), Trap> {
        let [mut bytes, mut tags] = [[0; PAGE_BYTES]; 2];
        repeat(&mut bytes[..len], width, element.value);
        repeat(&mut tags[..len], width, element.tags);
        self.write(address, &bytes[..len], &tags[..len])
    }

    /// Stores `count` reads of `port` at once, up to a page's worth, if its device can do that. Returns whether it has.
    pub fn input(&mut self, to: VirtAddr, port: u64, width: Width, count: usize) -> Result<bool, Trap> {
        self.run_alone()?;
        let Some(range) = self.direct(to, count * width.bytes(), Access::Write)? else { return Ok(false) };
        let is_read = self.bus.read_row(port, width.bytes(), &mut self.state.memory.raw()[range.clone()]);
        if is_read && !self.state.guards_tags() {
            self.state.memory.raw_tags(range).fill(0);
        }
        Ok(is_read)
    }

    /// Sets the tags of bytes in those pages that can be written. It never faults, and the guest cannot tell.
    #[inline]
    pub fn fill_tags(&mut self, mut address: VirtAddr, mut len: usize, tag: u8) {
        while len > 0 {
            let part = len.min(address.left_in_page());
            match self.cached(address, part, Access::Write).filter(|_| !self.state.guards_tags()) {
                Some(start) => self.state.memory.raw_tags(start..start + part).fill(tag),
                None => self.fill_uncached_tags(address, part, tag),
            }
            (address, len) = (address + part as u64, len - part);
        }
    }

    #[cold]
    fn fill_uncached_tags(&mut self, address: VirtAddr, len: usize, tag: u8) {
        let state = &mut *self.state;
        if let Ok(walk) = self.addressing.walk(state.registers(), &state.memory, address, Access::Write, self.privilege)
        {
            state.memory.fill_tags(walk.physical, len, tag);
            state.follow_memory();
        }
    }

    /// Where in memory the bytes are, if they can be used in place.
    #[inline(always)]
    fn direct(&mut self, address: VirtAddr, len: usize, access: Access) -> Result<Option<Range<usize>>, Trap> {
        match self.tlb_hit(address, len, access) {
            None => self.direct_on_miss(address, len, access),
            hit => Ok(hit),
        }
    }

    fn direct_on_miss(&mut self, address: VirtAddr, len: usize, access: Access) -> Result<Option<Range<usize>>, Trap> {
        if !self.is_cached(address, len, access)
            && let [piece] = self.pieces(address, len, access)?[..]
            && !self.alone
        {
            return Ok(self.state.memory.range(piece.physical, len));
        }
        Ok(self.tlb_hit(address, len, access))
    }
}

fn repeat(bytes: &mut [u8], width: Width, element: u128) {
    const ONES: [u128; 5] = [u128::MAX / 0xff, u128::MAX / 0xffff, u128::MAX / 0xffff_ffff, 1 << 64 | 1, 1];
    let pattern = (element & width.wide_mask()) * ONES[width as usize];
    if pattern == pattern.rotate_left(8) {
        return bytes.fill(pattern as u8);
    }
    bytes.chunks_mut(16).for_each(|chunk| to_little_endian(chunk, pattern));
}
