//! What a whole network did: where its motes were, their states and frames over time, and the totals of those.

use std::collections::BTreeMap;

use serde::Serialize;
use sysemu_micaz::{Event, FrameId, MoteEventKind, MoteState, RadioState, ReceiveOutcome};
use sysemu_replay::{Board, Point, Replay};

use crate::energy::{Meters, MoteEnergy};
use crate::observe::{MoteError, observe};

/// The timeline ends once it has so many entries. Totals always cover the whole run.
const MAX_ENTRIES: usize = 300_000;

/// Times are in nanoseconds, and positions in metres.
#[derive(Debug, Serialize)]
pub struct Activity {
    pub end_ns: u64,
    /// Before `end_ns` if there was too much to list.
    pub timeline_end_ns: u64,
    pub range: f64,
    pub motes: Vec<MoteActivity>,
    pub frames: Vec<Frame>,
    pub links: Vec<Link>,
}

/// Each list has the times from which its values hold.
#[derive(Debug, Serialize)]
pub struct MoteActivity {
    #[serde(flatten)]
    pub energy: MoteEnergy,
    /// False for all but the chosen mote, if there is one. Only positions and totals are listed then.
    pub has_timeline: bool,
    #[serde(flatten)]
    history: History,
    /// The shares of the run in which its CPU ran, and in which its radio listened or sent.
    pub cpu_duty_cycle: f64,
    pub radio_duty_cycle: f64,
}

#[derive(Debug, Default, Serialize)]
struct History {
    positions: Vec<(u64, [f64; 2])>,
    /// `unpowered`, `off`, `idle`, `listening`, `receiving` or `sending`.
    radio: Vec<(u64, &'static str)>,
    /// Red, green and yellow.
    leds: [Vec<(u64, bool)>; 3],
    restarts: Vec<(u64, String)>,
    restart_count: u64,
    frames_sent: u64,
    #[serde(skip)]
    state: (u64, MoteState),
    #[serde(skip)]
    awake_ns: u64,
    #[serde(skip)]
    radio_ns: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Frame {
    pub time_ns: u64,
    /// The sender's ID, or that of the mote that it was injected into.
    pub mote: u16,
    pub injected: bool,
    pub length: usize,
    pub fates: Vec<(u16, ReceiveOutcome)>,
}

/// What became of one mote's frames at another.
#[derive(Debug, Serialize)]
pub struct Link {
    pub from: u16,
    pub to: u16,
    pub fates: BTreeMap<ReceiveOutcome, u64>,
}

impl History {
    fn enter(&mut self, time: u64, state: MoteState) {
        let (since, old) = std::mem::replace(&mut self.state, (time, state));
        let elapsed = time.saturating_sub(since);
        self.awake_ns += if old.is_awake { elapsed } else { 0 };
        self.radio_ns += if matches!(old.radio, RadioState::Off | RadioState::Idle) { 0 } else { elapsed };
    }

    /// Returns how many entries that took.
    fn list(&mut self, time: u64, state: MoteState) -> usize {
        let radio = match state.radio {
            _ if !state.is_on => "unpowered",
            RadioState::Off => "off",
            RadioState::Idle => "idle",
            RadioState::Listening => "listening",
            RadioState::Receiving => "receiving",
            RadioState::Sending => "sending",
        };
        let leds = self.leds.iter_mut().zip(state.leds).map(|(list, is_lit)| push_change(list, time, is_lit));
        leds.sum::<usize>() + push_change(&mut self.radio, time, radio)
    }
}

fn push_change<T: PartialEq>(list: &mut Vec<(u64, T)>, time: u64, value: T) -> usize {
    let is_new = list.last().is_none_or(|(_, last)| *last != value);
    list.extend(is_new.then_some((time, value)));
    is_new.into()
}

fn metres([x, y, _]: [i32; 3]) -> [f64; 2] {
    [x, y].map(|millimetres| f64::from(millimetres) / 1000.0)
}

struct Gatherer {
    ids: Vec<u16>,
    chosen: Option<usize>,
    histories: Vec<History>,
    frames: BTreeMap<FrameId, Frame>,
    links: BTreeMap<(u16, u16), BTreeMap<ReceiveOutcome, u64>>,
    entries: usize,
    /// The time of the earliest event that was left out of the timeline.
    left_out: u64,
}

impl Gatherer {
    fn follow(&mut self, Event { time, mote, what }: Event) {
        let (time, history, id) = (time.0, &mut self.histories[mote], self.ids[mote]);
        match what {
            MoteEventKind::State(state) => history.enter(time, state),
            MoteEventKind::Placed(position) => return history.positions.push((time, metres(position))),
            MoteEventKind::Restarted(_) => history.restart_count += 1,
            MoteEventKind::Sent { frame, .. } => history.frames_sent += u64::from(!frame.injected),
            MoteEventKind::Heard { frame, .. } if frame.injected => {}
            MoteEventKind::Heard { frame, fate, .. } => {
                *self.links.entry((self.ids[frame.mote], id)).or_default().entry(fate).or_default() += 1;
            }
            _ => return,
        }
        let owner = if let MoteEventKind::Heard { frame, .. } = what { frame.mote } else { mote };
        if self.chosen.is_some_and(|chosen| chosen != owner) {
            return;
        } else if self.entries >= MAX_ENTRIES {
            self.left_out = self.left_out.min(time);
            return;
        }
        self.entries += if let MoteEventKind::State(state) = what { history.list(time, state) } else { 1 };
        match what {
            MoteEventKind::Restarted(cause) => history.restarts.push((time, cause.to_string())),
            MoteEventKind::Sent { frame, bytes, .. } => self.frames.entry(frame).or_default().length = bytes.len(),
            MoteEventKind::Heard { frame, fate, .. } => self.frames.entry(frame).or_default().fates.push((id, fate)),
            _ => {}
        }
    }
}

/// The activity up to `point`. With a `processor`, the timeline is that mote's alone.
pub fn activity(replay: &Replay, point: Point, processor: Option<usize>) -> Result<Activity, MoteError> {
    let Board::Micaz(config) = &replay.recording().description().board else { return Err(MoteError::NotMotes) };
    let histories =
        config.motes.iter().map(|mote| History { positions: vec![(0, metres(mote.position))], ..History::default() });
    let (ids, (frames, links), mut meters) =
        (config.motes.iter().map(|mote| mote.id).collect(), Default::default(), Meters::default());
    let mut gatherer = Gatherer {
        ids,
        chosen: processor,
        histories: histories.collect(),
        frames,
        links,
        entries: 0,
        left_out: u64::MAX,
    };
    let (span, ids) = observe(replay, point, |event| {
        meters.follow(&event);
        gatherer.follow(event);
    })?;
    let end_ns = span.end.0;
    let mote = |(index, mut history): (usize, History)| {
        history.enter(end_ns, MoteState::default());
        let [cpu_duty_cycle, radio_duty_cycle] =
            [history.awake_ns, history.radio_ns].map(|ns| ns as f64 / end_ns.max(1) as f64);
        let (energy, has_timeline) = (meters.read(index, ids[index], span.end), processor.is_none_or(|it| it == index));
        MoteActivity { energy, has_timeline, history, cpu_duty_cycle, radio_duty_cycle }
    };
    let frame = |(id, frame): (FrameId, Frame)| Frame {
        time_ns: id.start.0,
        mote: ids[id.mote],
        injected: id.injected,
        ..frame
    };
    Ok(Activity {
        end_ns,
        timeline_end_ns: end_ns.min(gatherer.left_out),
        range: f64::from(config.range_mm) / 1000.0,
        motes: gatherer.histories.into_iter().enumerate().map(mote).collect(),
        frames: gatherer.frames.into_iter().map(frame).collect(),
        links: gatherer.links.into_iter().map(|((from, to), fates)| Link { from, to, fates }).collect(),
    })
}
