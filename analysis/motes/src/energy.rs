//! The energy that each part of each mote has drawn.

use std::collections::BTreeMap;

use serde::Serialize;
use sysemu_core::Nanos;
use sysemu_micaz::{Event, MoteEventKind, Part};
use sysemu_replay::{Point, Replay};

use crate::observe::{MoteError, Span, observe};

/// The supply at which the parts' currents were measured.
const VOLTS: f64 = 3.0;

#[derive(Clone, Debug, Serialize)]
pub struct Energy {
    #[serde(flatten)]
    pub span: Span,
    pub joules: f64,
    pub motes: Vec<MoteEnergy>,
}

#[derive(Clone, Debug, Serialize)]
pub struct MoteEnergy {
    pub mote: u16,
    pub joules: f64,
    /// The joules of each part.
    pub parts: BTreeMap<Part, f64>,
}

/// Integrates the current of each part of each mote.
#[derive(Default)]
pub(crate) struct Meters(BTreeMap<(usize, Part), Meter>);

impl Meters {
    pub fn follow(&mut self, event: &Event) {
        if let MoteEventKind::Current(part, nanoamperes) = event.what {
            self.0.entry((event.mote, part)).or_default().change(event.time, nanoamperes);
        }
    }

    /// What the mote at `index`, whose ID is `mote`, has drawn by `end`.
    pub fn read(&mut self, index: usize, mote: u16, end: Nanos) -> MoteEnergy {
        let parts = BTreeMap::from(Part::ALL.map(|part| {
            let meter = self.0.entry((index, part)).or_default();
            meter.change(end, 0);
            (part, meter.charge as f64 * 1e-18 * VOLTS)
        }));
        MoteEnergy { mote, joules: parts.values().sum(), parts }
    }
}

#[derive(Default)]
struct Meter {
    since: Nanos,
    nanoamperes: u32,
    /// In nanoamperes times nanoseconds.
    charge: u128,
}

impl Meter {
    fn change(&mut self, time: Nanos, nanoamperes: u32) {
        self.charge += u128::from(time.0.saturating_sub(self.since.0)) * u128::from(self.nanoamperes);
        (self.since, self.nanoamperes) = (time, nanoamperes);
    }
}

/// The energy drawn up to `point`, by every mote or by one processor.
pub fn energy(replay: &Replay, point: Point, processor: Option<usize>) -> Result<Energy, MoteError> {
    let mut meters = Meters::default();
    let (span, ids) = observe(replay, point, |event| meters.follow(&event))?;
    let mote = |(index, &id)| meters.read(index, id, span.end);
    let motes: Vec<_> =
        ids.iter().enumerate().filter(|(index, _)| processor.is_none_or(|it| it == *index)).map(mote).collect();
    Ok(Energy { span, joules: motes.iter().map(|mote| mote.joules).sum(), motes })
}
