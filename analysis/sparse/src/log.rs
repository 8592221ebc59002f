//! The trace, as the mote leaves it in its external flash.
//!
//! Each 264-byte page holds 256 bytes of records, how many of them are used (0 for all), and two 16-bit running
//! sums of every record byte so far. Times are 24 bits of cycles since the last snapshot. All is little-endian.

use crate::error::Error;
use crate::map::Map;

pub const FLASH_PAGE_BYTES: usize = 264;
pub const FLASH_PAGES: u16 = 2048;
pub const PAGE_RECORD_BYTES: u16 = 256;
/// A block's entry in RAM: a 16-bit count and a time.
pub const ENTRY_BYTES: u16 = 5;

/// A record's first byte. Below these, it is the vector of an interrupt. An event then has 16 bits and a time.
pub mod tag {
    /// An event, with the address of the block's entry.
    pub const BLOCK: u8 = 0x40;
    /// An event, with the word address of the target.
    pub const INDIRECT: u8 = 0x41;
    /// An event: a sleep that no interrupt can end.
    pub const HALT: u8 = 0x42;
    /// Part of a snapshot: the address of an entry, and the entry.
    pub const COUNT: u8 = 0x43;
    /// Ends a snapshot.
    pub const SNAPSHOT: u8 = 0x44;
    /// Ends the snapshot that is taken when the firmware restarts, and with it the trace.
    pub const RESTART: u8 = 0x45;
    /// An event: any other sleep.
    pub const SLEEP: u8 = 0x46;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Interrupt { vector: u8, resume: u32 },
    Block(u16),
    Indirect(u32),
    Sleep,
    Halt,
}

/// How often a block ran, and when it last did.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    pub block: u16,
    pub count: u16,
    pub last: u32,
}

/// What happened from one snapshot to the next.
#[derive(Debug, Default)]
pub struct Epoch {
    pub events: Vec<(u32, Event)>,
    /// In the order of their last times.
    pub tallies: Vec<Tally>,
    pub restarted: bool,
}

pub struct Log {
    pub epochs: Vec<Epoch>,
    pub bytes: usize,
}

/// Whether a mote that wrote so many bytes of records ran out of flash, and so of trace.
pub fn is_full(bytes: usize) -> bool {
    bytes == usize::from(FLASH_PAGES) * usize::from(PAGE_RECORD_BYTES)
}

impl Log {
    pub fn read(flash: &[u8], map: &Map) -> Result<Self, Error> {
        let records = checked_records(flash, map.seed);
        let (mut epochs, mut epoch, mut rest) = (Vec::new(), Epoch::default(), &records[..]);
        while let Some((&tag, body)) = rest.split_first() {
            let damaged = || Error::DamagedTrace(records.len() - rest.len());
            let len = match tag {
                tag::SNAPSHOT | tag::RESTART => 0,
                tag::COUNT => 7,
                _ => 5,
            };
            let Some((body, after)) = body.split_at_checked(len) else { break };
            let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |all, &byte| all << 8 | u32::from(byte));
            let block = || {
                let index = (number(&body[..2]) as u16).wrapping_sub(map.table) / ENTRY_BYTES;
                Some(index).filter(|&index| usize::from(index) < map.blocks.len()).ok_or_else(damaged)
            };
            match tag {
                tag::SNAPSHOT | tag::RESTART => {
                    epoch.tallies.sort_by_key(|tally| tally.last);
                    epochs.push(Epoch { restarted: tag == tag::RESTART, ..std::mem::take(&mut epoch) });
                }
                tag::COUNT => {
                    epoch.tallies.push(Tally {
                        block: block()?,
                        count: number(&body[2..4]) as u16,
                        last: number(&body[4..]),
                    });
                }
                _ => {
                    let event = match tag {
                        tag::BLOCK => Event::Block(block()?),
                        tag::INDIRECT => Event::Indirect(2 * number(&body[..2])),
                        tag::SLEEP => Event::Sleep,
                        tag::HALT => Event::Halt,
                        vector @ ..tag::BLOCK => Event::Interrupt { vector, resume: 2 * number(&body[..2]) },
                        _ => return Err(damaged()),
                    };
                    epoch.events.push((number(&body[2..]), event));
                }
            }
            rest = after;
        }
        match (records.is_empty(), epochs.is_empty()) {
            (true, _) => Err(Error::NoTrace),
            (_, true) => Err(Error::NoSnapshot),
            _ => Ok(Self { epochs, bytes: records.len() }),
        }
    }
}

/// The records up to the first page whose sums are wrong: one that is erased, damaged or from an earlier run.
pub fn checked_records(flash: &[u8], seed: u32) -> Vec<u8> {
    let (mut records, mut sums) = (Vec::new(), [seed as u16, (seed >> 16) as u16]);
    for page in flash.chunks_exact(FLASH_PAGE_BYTES).take(FLASH_PAGES.into()) {
        let (data, trailer) = page.split_at(PAGE_RECORD_BYTES.into());
        let used = if trailer[0] == 0 { data } else { &data[..trailer[0].into()] };
        for &byte in used {
            sums[0] = sums[0].wrapping_add(byte.into());
            sums[1] = sums[1].wrapping_add(sums[0]);
        }
        if trailer[1..5] != *sums.map(u16::to_le_bytes).as_flattened() {
            break;
        }
        records.extend(used);
        if used.len() < data.len() {
            break;
        }
    }
    records
}
