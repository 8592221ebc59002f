//! Follows a byte that a mote read from its radio or its external flash back to the mote that wrote it there.

use sysemu_core::Nanos;
use sysemu_micaz::{Cell, DataRegister, Event, MoteEventKind, Network};
use sysemu_replay::{Point, ReplayError, Replayer};

use super::links::Location;
use super::provenance::Access;

/// Where a byte that was read from a device came from.
pub(super) enum Relayed {
    /// It was injected, or got its tag as it was received.
    Entered,
    /// The device had it from this mote by `time`, and kept it at `location`.
    Written {
        mote: usize,
        time: Nanos,
        value: u8,
        location: Location,
    },
    Unknown,
}

/// No tag is older than `start`.
pub(super) fn relayed(replayer: &Replayer, start: Point, read: &Access) -> Result<Relayed, ReplayError> {
    // An observed network reports for as long as it lives, so this one is apart.
    let (replay, processor) = (replayer.replay(), read.site.processor);
    let mut replayer = replay.replayer()?;
    let Some(network) = Network::of(replayer.machine()) else { return Ok(Relayed::Unknown) };
    let (events, motes) = (network.observe(), network.motes.len());
    let is_radio = DataRegister::of(&read.access) == Some(DataRegister::Radio);
    let (mut holder, mut cell) = (processor, if is_radio { Cell::Spi } else { Cell::FlashPins });
    let mut location = Location::Radio { value: read.access.bytes[0], tag: read.access.tags[0] };
    let end = Point::Instruction { processor, count: read.site.counts.instructions + 1 };
    for interval in replay.intervals(start, end).iter().rev() {
        replayer.seek(interval.start)?;
        events.try_iter().for_each(drop);
        replayer.run_to(interval.end, None)?;
        let moves: Vec<_> = events.try_iter().filter(|it| matches!(it.what, MoteEventKind::Moved { .. })).collect();
        for Event { time, mote, what } in moves.into_iter().rev() {
            let MoteEventKind::Moved { from, to, value } = what else { continue };
            // The next exchange may have ended within the instruction that read this one's result.
            if to != cell || mote != holder || cell == Cell::Spi && value != read.access.bytes[0] {
                continue;
            }
            match from {
                None => return Ok(Relayed::Entered),
                Some(Cell::Air(frame, _)) if frame.injected => return Ok(Relayed::Entered),
                Some(Cell::Spi | Cell::FlashPins) => return Ok(Relayed::Written { mote, time, value, location }),
                Some(from) => cell = from,
            }
            match cell {
                Cell::Air(frame, _) => holder = frame.mote,
                // The external flashes are the memories after the processors'.
                Cell::Flash(offset) => location = Location::Storage { memory: motes + mote, offset: offset as u64 },
                Cell::FlashBuffer(..) if !matches!(location, Location::Storage { .. }) => {
                    location = Location::FlashBuffer { value, tag: read.access.tags[0] };
                }
                _ => {}
            }
        }
    }
    Ok(Relayed::Unknown)
}
