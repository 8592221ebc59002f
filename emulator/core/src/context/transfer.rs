//! Moves the bytes of an access that needs care, to or from memory or a device, and notes it for the probe.

use std::ops::Range;

use smallvec::SmallVec;
use sysemu_ir::Width;

use super::{Context, Piece};
use crate::address::{PhysAddr, VirtAddr};
use crate::bus::{BusAccess, Target};
use crate::bytes::{all_zero, from_little_endian, to_little_endian};
use crate::interest::MemoryAccess;
use crate::memory::Tagged;
use crate::state::State;
use crate::store_log::TaggedStore;
use crate::trap::Trap;

impl Context<'_> {
    pub fn read_port(&mut self, port: u64, width: Width) -> Result<Tagged, Trap> {
        self.run_alone()?;
        let data = self.state.early.take_read().unwrap_or_else(|| self.read_device(Target::Port(port), width));
        self.note_port(port, width, false, data);
        Ok(data)
    }

    pub fn write_port(&mut self, port: u64, width: Width, data: Tagged) -> Result<(), Trap> {
        self.run_alone()?;
        if !self.state.early.take_write() {
            self.write_device(Target::Port(port), width, data);
        }
        self.note_port(port, width, true, data);
        Ok(())
    }

    pub(super) fn read_piece(&mut self, piece: Piece, bytes: &mut [u8], tags: &mut [u8]) {
        if let Some(range) = self.state.memory.range(piece.physical, piece.len) {
            bytes.copy_from_slice(&self.state.memory.bytes()[range.clone()]);
            if self.alone || self.state.tracking {
                tags.copy_from_slice(&self.state.memory.tags()[range]);
            } else {
                tags.fill(0);
            }
        } else {
            for (part, width) in device_parts(piece.len) {
                let data = self.read_device(Target::Memory(piece.physical + part.start as u64), width);
                to_little_endian(&mut bytes[part.clone()], data.value);
                to_little_endian(&mut tags[part], data.tags);
            }
        }
        self.note(piece, false, bytes, tags);
    }

    pub(super) fn write_piece(&mut self, piece: Piece, bytes: &[u8], tags: &[u8]) {
        self.note(piece, true, bytes, tags);
        if self.state.memory.store(piece.physical, bytes, tags).is_none() {
            for (part, width) in device_parts(piece.len) {
                let target = Target::Memory(piece.physical + part.start as u64);
                let [value, tags] = [bytes, tags].map(|source| from_little_endian(&source[part.clone()]));
                self.write_device(target, width, Tagged { value, tags });
            }
        }
        self.state.follow_memory();
    }

    /// Comes before [`write_piece`](Self::write_piece).
    pub(super) fn log_store(&mut self, piece: Piece, bytes: &[u8], tags: &[u8], copied_page: Option<PhysAddr>) {
        let (pc, State { store_log, memory, counts, .. }) = (self.state.pc(), &mut *self.state);
        if let Some(range) = memory.range(piece.physical, piece.len)
            && store_log.has_room()
            && !all_zero(tags)
        {
            let store = TaggedStore { counts: *counts, pc, bytes: range.start as u64..range.end as u64, copied_page };
            store_log.note(store, (&memory.bytes()[range.clone()], &memory.tags()[range]), (bytes, tags));
        }
    }

    fn read_device(&mut self, target: Target, width: Width) -> Tagged {
        let access = BusAccess { target, width, now: self.state.counts.ticks, memory: &mut self.state.memory };
        let data = self.addressing.read_device(&self.state.frame.registers, self.bus, access);
        self.state.follow_memory();
        Tagged { value: (data.low() & width.mask()).into(), tags: (data.tags as u64 & width.mask()).into() }
    }

    fn write_device(&mut self, target: Target, width: Width, data: Tagged) {
        let data = Tagged { value: data.value & width.wide_mask(), tags: data.tags & width.wide_mask() };
        let access = BusAccess { target, width, now: self.state.counts.ticks, memory: &mut self.state.memory };
        self.addressing.write_device(&mut self.state.frame.registers, self.bus, access, data);
        self.state.follow_memory();
    }

    /// Logs an access for the probe. A write must not have happened yet.
    fn note(&mut self, Piece { address, physical, len }: Piece, write: bool, bytes: &[u8], tags: &[u8]) {
        let Some(log) = &mut self.log else { return };
        let old = self.state.memory.range(physical, len).filter(|_| write).unwrap_or_default();
        let (old_bytes, old_tags) = (&self.state.memory.bytes()[old.clone()], &self.state.memory.tags()[old]);
        let (bytes, tags, old_bytes, old_tags) = (logged(bytes), logged(tags), logged(old_bytes), logged(old_tags));
        log.push(MemoryAccess { address, physical, port: false, write, bytes, tags, old_bytes, old_tags });
    }

    fn note_port(&mut self, port: u64, width: Width, write: bool, data: Tagged) {
        let Some(log) = &mut self.log else { return };
        let [bytes, tags] = [data.value, data.tags].map(|bits| bits.to_le_bytes()[..width.bytes()].into());
        let (address, physical, (old_bytes, old_tags)) = (VirtAddr(port), PhysAddr(port), Default::default());
        log.push(MemoryAccess { address, physical, port: true, write, bytes, tags, old_bytes, old_tags });
    }
}

/// Most accesses are too short to repay a call of `memcpy`.
#[inline(always)]
fn logged(bytes: &[u8]) -> SmallVec<[u8; 16]> {
    match bytes.len() {
        0 => SmallVec::new(),
        len @ ..=16 => SmallVec::from_buf_and_len(from_little_endian(bytes).to_le_bytes(), len),
        _ => SmallVec::from_slice(bytes),
    }
}

/// Splits an access into those that a bus takes.
fn device_parts(len: usize) -> impl Iterator<Item = (Range<usize>, Width)> {
    let width = Width::from_bytes(1 << len.trailing_zeros().min(3)).unwrap_or(Width::W8);
    (0..len).step_by(width.bytes()).map(move |start| (start..start + width.bytes(), width))
}
