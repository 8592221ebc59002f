//! The levels of the motes' pins, as a value change dump (IEEE 1364, section 18).

use std::io::{self, Write};

use sysemu_atmega128::{Pin, Pins};
use sysemu_core::Nanos;
use sysemu_micaz::{MoteEventKind, PIN_NAMES};
use sysemu_replay::{Point, Replay};

use crate::observe::{MoteError, observe};

pub struct Waveform {
    /// The index and the ID of each mote that is shown.
    motes: Vec<(usize, u16)>,
    changes: Vec<(Nanos, usize, Pins)>,
    end: Nanos,
}

impl Waveform {
    /// The pins up to `point`, of every mote or of one processor.
    pub fn of(replay: &Replay, point: Point, processor: Option<usize>) -> Result<Self, MoteError> {
        let (mut changes, is_shown) = (Vec::new(), |index| processor.is_none_or(|it| it == index));
        let (span, ids) = observe(replay, point, |event| match event.what {
            MoteEventKind::Pins(pins) if is_shown(event.mote) => changes.push((event.time, event.mote, pins)),
            _ => {}
        })?;
        changes.retain(|&(time, ..)| time <= span.end);
        changes.sort_by_key(|&(time, ..)| time);
        Ok(Self {
            motes: ids.into_iter().enumerate().filter(|&(index, _)| is_shown(index)).collect(),
            changes,
            end: span.end,
        })
    }

    /// A mote's pins are unknown until it is switched on.
    pub fn write_vcd(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "$timescale 1 ns $end")?;
        for &(index, id) in &self.motes {
            writeln!(out, "$scope module mote{id} $end")?;
            for pin in Pin::all() {
                let use_on_board = PIN_NAMES.iter().find(|named| named.0 == pin).map(|named| format!("_{}", named.1));
                writeln!(out, "$var wire 1 {index}{pin} {pin}{} $end", use_on_board.unwrap_or_default())?;
            }
            writeln!(out, "$upscope $end")?;
        }
        writeln!(out, "$enddefinitions $end")?;
        let (mut levels, mut last_time) = (std::collections::HashMap::new(), None);
        for &(time, index, pins) in &self.changes {
            if last_time.replace(time) != Some(time) {
                writeln!(out, "#{}", time.0)?;
            }
            let before = levels.insert(index, pins);
            for pin in Pin::all().filter(|&pin| before.is_none_or(|before| before.has(pin) != pins.has(pin))) {
                writeln!(out, "{}{index}{pin}", u8::from(pins.has(pin)))?;
            }
        }
        if last_time == Some(self.end) { Ok(()) } else { writeln!(out, "#{}", self.end.0) }
    }
}
