//! What an observer of a network is told. None of it is part of the machine's state.

use serde::{Deserialize, Serialize};
use sysemu_atmega128::{Byte, Pins};
use sysemu_core::Nanos;

use crate::restart::RestartCause;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Each mote's events come in order of time, but those of different motes do not.
    pub time: Nanos,
    /// The mote's index.
    pub mote: usize,
    pub what: MoteEventKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MoteEventKind {
    /// The pins that are high now.
    Pins(Pins),
    /// What a part draws now, in nanoamperes.
    Current(Part, u32),
    /// A frame has been sent or injected. `bytes` follow its length byte, and end with its checksum unless the
    /// sender broke off.
    Sent {
        frame: FrameId,
        channel: u8,
        bytes: Vec<u8>,
    },
    /// A frame has passed this mote.
    Heard {
        frame: FrameId,
        fate: ReceiveOutcome,
        dbm: i8,
    },
    /// A tagged byte has moved within the board. `from` is `None` if it got its tag only there.
    Moved {
        from: Option<Cell>,
        to: Cell,
        value: u8,
    },
    State(MoteState),
    Restarted(RestartCause),
    /// The mote is now at this position, in millimetres.
    Placed([i32; 3]),
}

/// What a mote is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MoteState {
    pub is_on: bool,
    /// Whether its CPU runs.
    pub is_awake: bool,
    pub radio: RadioState,
    /// Red, green and yellow.
    pub leds: [bool; 3],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RadioState {
    #[default]
    Off,
    /// Only its oscillator runs.
    Idle,
    Listening,
    Receiving,
    Sending,
}

/// A place outside the processor that can hold a byte. All but `Air` are a mote's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    /// The bus between the processor and the radio.
    Spi,
    RadioRam(usize),
    /// The sequence number that the radio keeps for an acknowledgement.
    Sequence,
    /// A byte of a frame, counted from its length byte.
    Air(FrameId, usize),
    /// The pins between the processor and the external flash.
    FlashPins,
    FlashBuffer(usize, usize),
    Flash(usize),
}

/// Notes that `byte` has moved, if it is tagged.
pub(crate) fn note_move(events: &mut Vec<(u64, MoteEventKind)>, now: u64, byte: Byte, from: Cell, to: Cell) {
    if byte.tag != 0 {
        events.push((now, MoteEventKind::Moved { from: Some(from), to, value: byte.value }));
    }
}

/// No two frames have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FrameId {
    /// When its preamble begins.
    pub start: Nanos,
    /// The index of the mote that sent it, or that it was injected into.
    pub mote: usize,
    pub injected: bool,
}

/// What became of a frame at a mote in range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReceiveOutcome {
    /// It reached the receive FIFO whole, with a good checksum.
    Delivered,
    /// Another frame overlapped it, or the mote was itself sending.
    Collision,
    /// The link lost it, its sender broke off, or its checksum was wrong.
    Loss,
    /// The radio was not listening on its channel.
    RadioOff,
    FifoOverflow,
    /// Address recognition or a flush discarded it.
    Filtered,
}

/// What draws current.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Cpu,
    Radio,
    Flash,
    Leds,
    Sensors,
}

impl Part {
    pub const ALL: [Self; 5] = [Self::Cpu, Self::Radio, Self::Flash, Self::Leds, Self::Sensors];

    pub fn name(self) -> &'static str {
        ["CPU", "radio", "flash", "LEDs", "sensors"][self as usize]
    }
}
