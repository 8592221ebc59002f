//! The channel between radios: who hears whom, and how well.

use serde::{Deserialize, Serialize};
use sysemu_atmega128::{Byte, NEVER};

use crate::clock::MICROSECOND;
use crate::event::{FrameId, ReceiveOutcome};
use crate::rng::{Purpose, Rng};

/// One byte at 250 kbit/s.
pub const BYTE_TIME: u64 = 32 * MICROSECOND;
/// A radio announces everything this long before it reaches another. It is the shortest time that a CC2420 takes
/// from the strobe to the preamble, and it is how far motes may run ahead of each other.
pub const NOTICE: u64 = 128 * MICROSECOND;

/// Attenuation grows evenly with distance, from this beside the sender to the sensitivity at the edge of range.
const NEAREST_DB: u64 = 45;
const SENSITIVITY_DBM: i8 = -94;
const USUAL_FRAME_BYTES: usize = 48;

/// What a radio announces.
#[derive(Clone, Copy)]
pub enum Emission {
    Begin { frame: FrameId, delimiter_ends: u64, channel: u8, dbm: i8 },
    Byte(FrameId, Byte),
    End(FrameId, u64),
}

impl Emission {
    /// No receiver has to act on it before this.
    pub fn deadline(self) -> u64 {
        match self {
            Self::Begin { frame, .. } => frame.start.0,
            Self::Byte(..) => NEVER,
            Self::End(_, time) => time,
        }
    }
}

/// A frame as one receiver gets it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Signal {
    pub frame: FrameId,
    pub delimiter_ends: u64,
    /// [`NEVER`] until it has been announced.
    pub ends: u64,
    pub channel: u8,
    pub dbm: i8,
    /// From the length byte on, as far as they have been announced.
    pub bytes: Vec<Byte>,
    /// How many of its start and its delimiter have arrived.
    pub stage: u8,
    /// Why it will not be delivered.
    pub spoiled: Option<ReceiveOutcome>,
}

impl Signal {
    pub fn new(frame: FrameId, delimiter_ends: u64, channel: u8, dbm: i8) -> Self {
        let bytes = Vec::with_capacity(USUAL_FRAME_BYTES);
        Self { frame, delimiter_ends, ends: NEVER, channel, dbm, bytes, stage: 0, spoiled: None }
    }

    pub fn deadline(&self) -> u64 {
        self.ends.min([self.frame.start.0, self.delimiter_ends, NEVER][usize::from(self.stage.min(2))])
    }

    /// The first reason stands.
    pub fn spoil(&mut self, fate: ReceiveOutcome) {
        self.spoiled.get_or_insert(fate);
    }
}

/// The way from one mote to another.
#[derive(Clone)]
pub struct Path {
    pub to: usize,
    attenuation_db: u8,
    loss_ppm: u32,
}

impl Path {
    /// The way to a mote at `distance`. No frame begins on one that is longer than `range`.
    pub fn new(to: usize, distance: u64, range: u64, loss_ppm: u32) -> Self {
        let margin = u64::from(SENSITIVITY_DBM.unsigned_abs()) - NEAREST_DB;
        let attenuation_db = if distance <= range { (NEAREST_DB + margin * distance / range) as u8 } else { u8::MAX };
        Self { to, attenuation_db, loss_ppm }
    }

    pub fn loses_all(&self) -> bool {
        self.loss_ppm >= 1_000_000
    }

    /// Adds what was announced to the signals at the far end, which stay in order.
    pub fn carry(&self, emission: Emission, signals: &mut Vec<Signal>, chance: Rng) {
        match emission {
            Emission::Begin { frame, delimiter_ends, channel, dbm } => {
                let dbm = dbm.saturating_sub_unsigned(self.attenuation_db);
                let occasion = frame.start.0 ^ (frame.mote as u64).rotate_right(16);
                let is_lost =
                    self.loss_ppm > 0 && chance.below(1_000_000, Purpose::Loss, occasion) < self.loss_ppm.into();
                if dbm >= SENSITIVITY_DBM {
                    let spoiled = is_lost.then_some(ReceiveOutcome::Loss);
                    insert(signals, Signal { spoiled, ..Signal::new(frame, delimiter_ends, channel, dbm) });
                }
            }
            Emission::Byte(frame, byte) => {
                find(signals, frame).into_iter().for_each(|signal| signal.bytes.push(byte));
            }
            Emission::End(frame, time) => find(signals, frame).into_iter().for_each(|signal| signal.ends = time),
        }
    }
}

pub fn find(signals: &mut [Signal], frame: FrameId) -> Option<&mut Signal> {
    signals.iter_mut().rfind(|signal| signal.frame == frame)
}

pub fn insert(signals: &mut Vec<Signal>, signal: Signal) {
    signals.insert(signals.partition_point(|other| other.frame < signal.frame), signal);
}
