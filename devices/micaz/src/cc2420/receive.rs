//! Receiving frames (datasheet, sections 14.3, 17, 18 and 23 to 25).

use serde::{Deserialize, Serialize};
use sysemu_atmega128::Byte;
use sysemu_core::Nanos;

use super::frame::{self, Identity, MAX_BODY_BYTES};
use super::registers::{self as reg, FIFO_BYTES, Ram, Registers};
use super::security::Direction;
use super::{Activity, Cc2420, Outbox, RSSI_TIME};
use crate::air::{self, BYTE_TIME, Signal};
use crate::event::{Cell, FrameId, MoteEventKind, ReceiveOutcome, note_move};

/// RSSI_VAL is the power in dBm plus this.
const RSSI_OFFSET: i8 = 45;
const NOISE_DBM: i8 = -98;
const INJECTED_DBM: i8 = -50;
/// A frame survives another that is this much weaker.
const CAPTURE_DB: i8 = 3;
/// The correlation value of a clean frame.
const CORRELATION: u8 = 108;
/// The receiver needs the last of the preamble and the delimiter.
pub const SYNCHRONISATION: u64 = 2 * BYTE_TIME;
/// The state RX_WAIT of figure 25 follows each frame. The datasheet gives it no time; the CC2538's has twelve symbols.
const RX_WAIT: u64 = 6 * BYTE_TIME;

/// The receive FIFO's pointers, as counts of bytes. Its contents are in the RAM.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Fifo {
    pub written: u64,
    pub read: u64,
    /// FIFOP is active until reading has passed this byte: the first of the last whole frame, or else the next.
    signals_until: Option<u64>,
    pub overflowed: bool,
}

impl Fifo {
    pub fn len(&self) -> usize {
        self.written.saturating_sub(self.read) as usize
    }

    pub fn holds_frame(&self) -> bool {
        self.signals_until.is_some_and(|position| self.read <= position && self.len() > 0)
    }

    /// Returns the byte's address in the RAM, unless there is no room beside the `protected` bytes that have been read.
    pub fn push(&mut self, ram: &mut Ram, byte: Byte, protected: usize) -> Option<usize> {
        self.overflowed |= self.len().saturating_add(protected) >= FIFO_BYTES;
        let address = (!self.overflowed).then_some(reg::RXFIFO + self.written as usize % FIFO_BYTES)?;
        ram.bytes_mut()[address] = byte;
        self.written += 1;
        Some(address)
    }

    /// The next byte, with its address in the RAM.
    pub fn pop(&mut self, ram: &Ram) -> Option<(usize, Byte)> {
        let address = reg::RXFIFO + self.read as usize % FIFO_BYTES;
        (self.len() > 0).then(|| self.read += 1).map(|()| (address, ram.bytes()[address]))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Reception {
    frame: FrameId,
    delimiter_ends: u64,
    dbm: i8,
    /// Where it begins in the FIFO.
    start: u64,
    /// From the length byte on, as they were in the air.
    pub bytes: Vec<Byte>,
    /// Whether it has passed address recognition.
    pub accepted: bool,
    /// The pending bit of the acknowledgement that a strobe has asked for.
    pub acknowledge: Option<bool>,
}

impl Reception {
    pub fn deadline(&self) -> u64 {
        self.delimiter_ends + (self.bytes.len() as u64 + 1) * BYTE_TIME
    }
}

impl Cc2420 {
    fn signal(&mut self, frame: FrameId) -> Option<&mut Signal> {
        air::find(&mut self.signals, frame)
    }

    /// When the next byte arrives that can change a pin.
    pub(super) fn next_noticeable_byte(&self, reception: &Reception) -> u64 {
        let held = self.rx_fifo.len();
        let unnoticed = match reception.bytes.first() {
            Some(length)
                if reception.accepted && held > 0 && !self.rx_fifo.overflowed && self.protected_bytes() == 0 =>
            {
                let before_last = usize::from(length.value & 0x7f).saturating_sub(reception.bytes.len());
                let below_threshold = self.registers.fifop_threshold().checked_sub(held);
                before_last.min(below_threshold.unwrap_or(FIFO_BYTES.saturating_sub(held)))
            }
            _ => 0,
        };
        reception.deadline().saturating_add(unnoticed as u64 * BYTE_TIME)
    }

    /// RSSI_VAL: the strongest signal on the channel.
    pub(super) fn rssi(&self) -> i8 {
        let present =
            self.signals.iter().filter(|signal| signal.stage > 0 && signal.channel == self.registers.channel());
        present.map(|signal| signal.dbm).fold(NOISE_DBM, i8::max).saturating_add(RSSI_OFFSET)
    }

    /// When RX_WAIT ends, and the search for a delimiter begins again.
    pub(super) fn waits_until(&self) -> u64 {
        match (&self.activity, &self.mac) {
            // A good frame has left the receiver as if it had begun RSSI_TIME before its end.
            (Activity::Listening { since }, Some(mac)) if mac.may_acknowledge => {
                since.saturating_add(RSSI_TIME + RX_WAIT)
            }
            _ => self.transients.waits_until,
        }
    }

    fn is_loud(&self) -> bool {
        self.rssi() >= self.registers.cca_thresholds()[usize::from(self.transients.is_still_loud)]
    }

    pub(super) fn channel_is_clear(&self) -> bool {
        self.rssi_is_valid()
            && !(self.registers.has(reg::CCA_BY_ENERGY) && self.is_loud())
            && !(self.registers.has(reg::CCA_BY_FRAME) && matches!(self.activity, Activity::Receiving(_)))
    }

    /// Puts a frame in the air at this radio alone, after any that were injected before it.
    pub fn inject(&mut self, now: u64, body: &[u8], tag: u8, out: &mut Outbox) {
        let body = &body[..body.len().min(MAX_BODY_BYTES)];
        let bytes = [body, &frame::checksum(body.iter().copied()).to_le_bytes()].concat();
        let earlier = self.signals.iter().filter(|signal| signal.frame.injected);
        let gap = if self.is_revised() { RX_WAIT } else { 0 };
        let start = earlier.map(|signal| signal.ends.saturating_add(gap)).fold(now, u64::max) + BYTE_TIME;
        let (frame, channel) =
            (FrameId { start: Nanos(start), mote: self.mote, injected: true }, self.registers.channel());
        let mut signal = Signal::new(frame, start + 5 * BYTE_TIME, channel, INJECTED_DBM);
        signal.bytes = [bytes.len() as u8].iter().chain(&bytes).map(|&value| Byte { value, tag }).collect();
        signal.ends = signal.delimiter_ends + signal.bytes.len() as u64 * BYTE_TIME;
        air::insert(&mut self.signals, signal);
        out.events.push((now, MoteEventKind::Sent { frame, channel, bytes }));
    }

    /// Notices the starts, delimiters and ends that are due.
    pub(super) fn follow_signals(&mut self, out: &mut Outbox) {
        let now = self.now;
        let fades = self.is_revised() && self.signals.iter().any(|signal| signal.ends <= now);
        let was_loud = fades && self.rssi_is_valid() && self.is_loud();
        for signal in self.signals.extract_if(.., |signal| signal.ends <= now) {
            let is_whole =
                signal.bytes.first().is_some_and(|length| signal.bytes.len() > usize::from(length.value & 0x7f));
            let fate =
                signal.spoiled.unwrap_or(if is_whole { ReceiveOutcome::Delivered } else { ReceiveOutcome::Loss });
            out.events.push((now, MoteEventKind::Heard { frame: signal.frame, fate, dbm: signal.dbm }));
        }
        if fades {
            let [busy, clear] = self.registers.cca_thresholds();
            self.transients.is_still_loud = was_loud && (clear..busy).contains(&self.rssi());
        }
        for index in 0..self.signals.len() {
            if self.signals[index].deadline() <= now {
                if self.signals[index].stage == 0 {
                    self.interfere(index)
                } else {
                    self.synchronise(index)
                }
                self.signals[index].stage = self.signals[index].stage.saturating_add(1);
            }
        }
    }

    /// A signal begins, and spoils or is spoiled by those already there.
    fn interfere(&mut self, index: usize) {
        let Signal { channel, dbm, .. } = self.signals[index];
        let is_heard = !matches!(self.activity, Activity::Idle) && channel == self.registers.channel();
        for other in 0..self.signals.len() {
            let Signal { stage, channel: other_channel, dbm: other_dbm, .. } = self.signals[other];
            for (victim, margin) in [(index, dbm.saturating_sub(other_dbm)), (other, other_dbm.saturating_sub(dbm))] {
                if is_heard && stage > 0 && other_channel == channel && margin < CAPTURE_DB {
                    self.signals[victim].spoil(ReceiveOutcome::Collision);
                }
            }
        }
    }

    /// A signal's delimiter has arrived: the receiver takes the frame if it can.
    fn synchronise(&mut self, index: usize) {
        let is_waiting = self.waits_until().saturating_add(SYNCHRONISATION) > self.now;
        let (signal, now) = (&mut self.signals[index], self.now);
        match self.activity {
            _ if signal.channel != self.registers.channel() => signal.spoil(ReceiveOutcome::RadioOff),
            Activity::Receiving(_) | Activity::Transmitting(_) => signal.spoil(ReceiveOutcome::Collision),
            Activity::Listening { .. } if self.rx_fifo.overflowed => signal.spoil(ReceiveOutcome::FifoOverflow),
            Activity::Listening { .. } if is_waiting => {
                signal.spoil(ReceiveOutcome::Collision);
            }
            Activity::Listening { since } if since.saturating_add(SYNCHRONISATION) <= now => {}
            Activity::Listening { .. } | Activity::Idle => signal.spoil(ReceiveOutcome::RadioOff),
        }
        if signal.spoiled.is_none() {
            self.mac.iter_mut().for_each(|mac| mac.may_acknowledge = false);
            self.activity = Activity::Receiving(Reception {
                frame: signal.frame,
                delimiter_ends: now,
                dbm: signal.dbm,
                start: self.rx_fifo.written,
                bytes: Vec::with_capacity(signal.bytes.capacity()),
                accepted: !self.registers.has(reg::ADR_DECODE),
                acknowledge: None,
            });
        }
    }

    /// Takes the byte that is due, if a frame is being received.
    pub(super) fn receive(&mut self, out: &mut Outbox) {
        self.take_byte(out);
        self.resume_security(Direction::Receive, out);
    }

    fn take_byte(&mut self, out: &mut Outbox) {
        let protected = self.protected_bytes();
        let Activity::Receiving(reception) = &mut self.activity else { return };
        if reception.deadline() > self.now {
            return;
        }
        let index = reception.bytes.len();
        let arriving = air::find(&mut self.signals, reception.frame)
            .and_then(|signal| Some((*signal.bytes.get(index)?, signal.spoiled)));
        let is_intact = matches!(arriving, Some((_, None)));
        let mut byte = arriving.map_or(Byte::default(), |(byte, _)| byte);
        if !is_intact && index > 0 {
            byte.value ^= 0x55;
        }
        reception.bytes.push(byte);

        let length = usize::from(reception.bytes[0].value & 0x7f);
        let body = || reception.bytes[1..].iter().map(|byte| byte.value);
        let is_good = index == length && is_intact && frame::checksum(body()) == 0;
        let checks = self.registers.has(reg::AUTOCRC);
        let stored = match length.saturating_sub(index) {
            1 if checks && index > 0 => (reception.dbm.saturating_add(RSSI_OFFSET) as u8).into(),
            0 if checks && index > 0 => (u8::from(is_good) << 7 | CORRELATION).into(),
            _ => byte,
        };
        if let Some(address) = self.rx_fifo.push(&mut self.ram, stored, protected) {
            note_move(&mut out.events, self.now, stored, Cell::Air(reception.frame, index), Cell::RadioRam(address));
        }
        let verdict =
            if reception.accepted { Some(true) } else { recognise(&self.ram, &self.registers, &reception.bytes[1..]) };
        reception.accepted = verdict == Some(true);
        if index < length && verdict != Some(false) && !self.rx_fifo.overflowed {
            return;
        }

        let listening = Activity::Listening { since: self.now.saturating_sub(RSSI_TIME) };
        let Activity::Receiving(reception) = std::mem::replace(&mut self.activity, listening) else { return };
        if self.is_revised() && !(is_good && reception.accepted) {
            // A frame that is rejected must pass first.
            self.transients.waits_until = self.now + length.saturating_sub(index) as u64 * BYTE_TIME + RX_WAIT;
        }
        if self.rx_fifo.overflowed {
            self.abandon(&reception, ReceiveOutcome::FifoOverflow);
        } else if reception.accepted {
            self.complete(&reception, is_good, out);
        } else {
            if reception.start <= self.rx_fifo.read {
                self.security().into_iter().for_each(|security| security.forget(Direction::Receive));
            }
            self.rx_fifo.written = reception.start.max(self.rx_fifo.read);
            self.abandon(&reception, ReceiveOutcome::Filtered);
        }
    }

    fn complete(&mut self, reception: &Reception, is_good: bool, out: &mut Outbox) {
        let wants_acknowledgement =
            reception.bytes.get(1).is_some_and(|control| frame::wants_acknowledgement(control.value));
        self.rx_fifo.signals_until = Some(reception.start.max(self.rx_fifo.read));
        self.sequence = reception.bytes.get(3).copied().unwrap_or_default();
        note_move(&mut out.events, self.now, self.sequence, Cell::Air(reception.frame, 3), Cell::Sequence);
        if !is_good {
            self.abandon(reception, ReceiveOutcome::Loss);
        }
        let is_automatic = [reg::AUTOACK, reg::AUTOCRC, reg::ADR_DECODE].into_iter().all(|bit| self.registers.has(bit));
        self.allow_acknowledgement(is_good);
        let asked = reception.acknowledge.filter(|_| is_good || self.mac.is_none());
        let automatic = self.mac.as_ref().is_some_and(|mac| mac.pending);
        if let Some(pending) = asked.or((is_automatic && is_good && wants_acknowledgement).then_some(automatic)) {
            self.send_acknowledgement(pending, out);
        }
    }

    /// Notes why a frame that was being received is not delivered.
    pub(super) fn abandon(&mut self, reception: &Reception, fate: ReceiveOutcome) {
        self.signal(reception.frame).into_iter().for_each(|signal| signal.spoil(fate));
    }

    /// SFLUSHRX also restarts the search for a delimiter.
    pub(super) fn flush_received(&mut self) {
        self.rx_fifo = Fifo::default();
        self.security().into_iter().for_each(|security| security.forget(Direction::Receive));
        if let Activity::Receiving(reception) = self.activity.clone() {
            self.abandon(&reception, ReceiveOutcome::Filtered);
            self.activity = Activity::Listening { since: self.now.saturating_sub(RSSI_TIME) };
        }
    }
}

/// Whether the frame that starts with `header` is for this radio, or `None` if that takes more of it.
fn recognise(ram: &Ram, registers: &Registers, header: &[Byte]) -> Option<bool> {
    let addresses: [u8; 12] = std::array::from_fn(|offset| ram.bytes()[reg::IEEEADR + offset].value);
    let identity = Identity {
        long_address: &addresses[..8],
        pan: &addresses[reg::PANID - reg::IEEEADR..][..2],
        short_address: &addresses[reg::SHORTADR - reg::IEEEADR..],
        is_coordinator: registers.has(reg::PAN_COORDINATOR),
        accepts_reserved_types: registers.has(reg::RESERVED_FRAME_MODE),
        accepts_all_beacons: registers.has(reg::BCN_ACCEPT),
    };
    let mut values = [0; FIFO_BYTES];
    values.iter_mut().zip(header).for_each(|(value, byte)| *value = byte.value);
    identity.accepts(&values[..header.len().min(FIFO_BYTES)])
}
