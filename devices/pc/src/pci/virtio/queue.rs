//! A split virtqueue (section 2.6). A ring that is malformed or lies outside RAM yields nothing.

use serde::{Deserialize, Serialize};

use crate::dma::Dma;
use crate::fifo::TaggedByte;

pub(super) const MAX_SIZE: u16 = 128;
/// The most that one chain may ask the device to read.
const MAX_READABLE: u64 = 1 << 17;

const DESCRIPTOR_NEXT: u64 = 1;
const DESCRIPTOR_WRITABLE: u64 = 2;
const AVAILABLE_NO_INTERRUPT: u64 = 1;

/// Bytes, and as many tags.
type Reply<'a> = [&'a [u8]; 2];
pub(super) const NO_REPLY: Reply<'_> = [&[]; 2];

/// One request: the addresses and lengths of its buffers.
#[derive(Serialize, Deserialize)]
pub(super) struct Chain {
    head: u16,
    readable: Vec<(u64, u32)>,
    writable: Vec<(u64, u32)>,
}

impl Chain {
    /// What the driver wrote, or nothing if that is too long or outside RAM.
    pub fn read(&self, dma: &Dma) -> Option<Vec<TaggedByte>> {
        if self.readable.iter().map(|buffer| u64::from(buffer.1)).sum::<u64>() > MAX_READABLE {
            return None;
        }
        let buffers = self.readable.iter().map(|&(address, length)| dma.read(address, length as usize));
        Some(buffers.collect::<Option<Vec<_>>>()?.concat())
    }

    /// Writes as much of a reply as fits, and returns how much that was.
    fn write(&self, [values, tags]: Reply<'_>, dma: &mut Dma) -> usize {
        self.writable.iter().fold(0, |start, &(address, length)| {
            let end = values.len().min(start + length as usize);
            dma.write(address, &values[start..end], &tags[start..end]);
            end
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Queue {
    pub(super) size: u16,
    pub(super) enabled: bool,
    /// The addresses of the descriptor table, the available ring and the used ring.
    pub(super) areas: [u64; 3],
    pub(super) interrupting: bool,
    next_available: u16,
    next_used: u16,
}

impl Default for Queue {
    fn default() -> Self {
        Queue { size: MAX_SIZE, enabled: false, areas: [0; 3], interrupting: false, next_available: 0, next_used: 0 }
    }
}

impl Queue {
    fn ring_entry(&self, ring: u64, index: u16, entry_size: u64) -> u64 {
        ring.wrapping_add(4 + u64::from(index % self.size.max(1)) * entry_size)
    }

    /// The next request that the driver has made available.
    pub(super) fn pop(&mut self, dma: &Dma) -> Option<Chain> {
        let [descriptors, available, _] = self.areas;
        let waiting = (dma.read_number(available.wrapping_add(2), 2)? as u16).wrapping_sub(self.next_available);
        if !self.enabled || waiting == 0 || waiting > self.size {
            return None;
        }
        let head = dma.read_number(self.ring_entry(available, self.next_available, 2), 2)? as u16;
        let mut chain = Chain { head, readable: Vec::new(), writable: Vec::new() };
        let mut index = u64::from(head);
        for _ in 0..self.size {
            let field = |offset, size| dma.read_number(descriptors.wrapping_add(index * 16 + offset), size);
            let (buffer, flags) = ((field(0, 8)?, field(8, 4)? as u32), field(12, 2)?);
            if flags & DESCRIPTOR_WRITABLE != 0 { &mut chain.writable } else { &mut chain.readable }.push(buffer);
            if flags & DESCRIPTOR_NEXT == 0 {
                self.next_available = self.next_available.wrapping_add(1);
                return Some(chain);
            }
            index = field(14, 2)?;
        }
        None
    }

    pub(super) fn has_been_used(&self) -> bool {
        self.next_used != 0
    }

    /// The waiting requests. Their number is bounded even if finishing one overwrites the ring.
    pub(super) fn pop_all(&mut self, dma: &Dma) -> Vec<Chain> {
        (0..self.size).map_while(|_| self.pop(dma)).collect()
    }

    /// Hands a request back with its reply.
    pub(super) fn finish(&mut self, chain: &Chain, reply: Reply<'_>, dma: &mut Dma) {
        let [_, available, used] = self.areas;
        let entry = (chain.write(reply, dma) as u64) << 32 | u64::from(chain.head);
        dma.write_clean(self.ring_entry(used, self.next_used, 8), &entry.to_le_bytes());
        self.next_used = self.next_used.wrapping_add(1);
        dma.write_clean(used.wrapping_add(2), &self.next_used.to_le_bytes());
        self.interrupting |= dma.read_number(available, 2).is_some_and(|flags| flags & AVAILABLE_NO_INTERRUPT == 0);
    }
}
