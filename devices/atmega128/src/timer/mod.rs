//! The four timers, the registers that they share, and Timer0's asynchronous operation.
//!
//! A timer is never ticked. It catches up when it is accessed, and has a deadline only for an enabled interrupt
//! or a connected pin.

mod counter;
mod sources;
mod unit;

use serde::{Deserialize, Serialize};

use self::unit::Timer;
pub use self::unit::{Register, Word};
use crate::byte::flag;
use crate::clock::{Clocks, NEVER};
use crate::pins::{Drive, Pin, Pins, Port};

/// The timer, channel and pin of each compare output but OC2, which shares OC1C's pin.
const OUTPUTS: [(usize, usize, Pin); 7] = [
    (0, 0, Port::B.pin(4)),
    (1, 0, Port::B.pin(5)),
    (1, 1, Port::B.pin(6)),
    (1, 2, OC1C_OC2),
    (3, 0, Port::E.pin(3)),
    (3, 1, Port::E.pin(4)),
    (3, 2, Port::E.pin(5)),
];
const OC1C_OC2: Pin = Port::B.pin(7);
const CLOCK_PINS: [(usize, Pin); 3] = [(1, Port::D.pin(6)), (2, Port::D.pin(7)), (3, Port::E.pin(6))];
const CAPTURE_PINS: [(usize, Pin); 2] = [(1, Port::D.pin(4)), (3, Port::E.pin(7))];

/// Timer0's registers in the order of their busy bits in ASSR.
const LATCHED: [Register; 3] = [Register::Control, Register::Compare, Register::Count];
const AS0: u8 = 8;
const TSM: u8 = 0x80;

#[derive(Clone, Serialize, Deserialize)]
pub struct Timers {
    timers: [Timer; 4],
    /// Whether Timer0 runs from its own crystal.
    asynchronous: bool,
    /// Values on their way to the registers of [`LATCHED`], and the crystal edge at which each arrives.
    in_transit: [Option<(u8, u64)>; 3],
}

impl Timers {
    pub fn new(clocks: &Clocks, now: u64) -> Self {
        let timers = [0, 1, 2, 3].map(|number| Timer::new(number, clocks.io.at(now)));
        Self { timers, asynchronous: false, in_transit: [None; 3] }
    }

    #[inline]
    fn source_time(&self, number: usize, clocks: &Clocks, now: u64) -> u64 {
        if number == 0 && self.asynchronous { clocks.crystal_at(now) } else { clocks.io.at(now) }
    }

    fn update(&mut self, number: usize, clocks: &Clocks, now: u64, change: impl FnOnce(&mut Timer)) {
        let time = self.source_time(number, clocks, now);
        self.timers[number].update(time, change);
    }

    fn deadline_of(&self, number: usize, clocks: &Clocks) -> u64 {
        let due = self.timers[number].deadline;
        if number == 0 && self.asynchronous {
            clocks.crystal_when(self.in_transit.iter().flatten().map(|&(_, arrival)| arrival).fold(due, u64::min))
        } else {
            clocks.io.when(due)
        }
    }

    pub fn deadline(&self, clocks: &Clocks) -> u64 {
        let [_, others @ ..] = self.timers.each_ref().map(|timer| timer.deadline);
        self.deadline_of(0, clocks).min(clocks.io.when(others.into_iter().fold(NEVER, u64::min)))
    }

    pub fn advance(&mut self, clocks: &Clocks, now: u64) {
        for number in 0..4 {
            if self.deadline_of(number, clocks) <= now {
                self.update(number, clocks, now, |_| {});
                if number == 0 && self.asynchronous {
                    self.latch(clocks, now, clocks.crystal_at(now));
                }
            }
        }
    }

    /// Completes the writes to Timer0 that arrive by the crystal's edge number `edge`.
    fn latch(&mut self, clocks: &Clocks, now: u64, edge: u64) {
        let arrived = self.in_transit.each_mut().map(|write| write.take_if(|&mut (_, arrival)| arrival <= edge));
        let muted = self.in_transit[1..].iter().any(Option::is_some);
        self.update(0, clocks, now, |timer| {
            timer.counter.muted = muted;
            for (register, write) in LATCHED.into_iter().zip(arrived) {
                write.into_iter().for_each(|(value, _)| timer.write(register, value));
            }
        });
    }

    #[inline(always)]
    pub fn read(&mut self, number: usize, register: Register, clocks: &Clocks, now: u64) -> u8 {
        if number == 0 {
            self.read_timer0(register, clocks, now)
        } else {
            self.timers[number].read(register, clocks.io.at(now))
        }
    }

    /// The same, where that takes no call. See [`Timer::read_count_quietly`].
    #[inline(always)]
    pub fn read_count_quietly(&mut self, number: usize, register: Register, clocks: &Clocks, now: u64) -> Option<u8> {
        self.timers.get_mut(number)?.read_count_quietly(register, clocks.io.at(now))
    }

    #[inline(never)]
    fn read_timer0(&mut self, register: Register, clocks: &Clocks, now: u64) -> u8 {
        match (register, &self.in_transit) {
            (Register::Control, [Some((value, _)), ..]) => value & 0x7f,
            (Register::Compare, [_, Some((value, _)), _]) => *value,
            _ => {
                let time = self.source_time(0, clocks, now);
                self.timers[0].read(register, time)
            }
        }
    }

    pub fn write(&mut self, number: usize, register: Register, value: u8, clocks: &Clocks, now: u64) {
        if number == 0 && self.asynchronous {
            let edge = clocks.crystal_at(now);
            let slot = match register {
                Register::Control => 0,
                Register::Compare => 1,
                _ => 2,
            };
            self.in_transit[slot] = Some((value, edge + 2));
            self.latch(clocks, now, edge);
        } else {
            self.update(number, clocks, now, |timer| timer.write(register, value));
        }
    }

    pub fn assr(&self) -> u8 {
        (0..3).map(|bit| flag(self.in_transit[bit].is_some(), 1 << bit)).sum::<u8>() | flag(self.asynchronous, AS0)
    }

    pub fn set_assr(&mut self, value: u8, clocks: &Clocks, now: u64) {
        if self.asynchronous != (value & AS0 != 0) {
            self.latch(clocks, now, NEVER);
            self.asynchronous ^= true;
            let time = self.source_time(0, clocks, now);
            self.timers[0].reset_prescaler(time, false);
            self.update(0, clocks, now, |_| {});
        }
    }

    /// SFIOR's PSR0 and PSR321 reset a prescaler, and under TSM hold it in reset.
    pub fn set_sfior(&mut self, value: u8, clocks: &Clocks, now: u64) {
        for number in 0..4 {
            let reset = value & if number == 0 { 2 } else { 1 } != 0;
            if reset || self.timers[number].prescaler_is_held() {
                let time = self.source_time(number, clocks, now);
                self.update(number, clocks, now, |timer| timer.reset_prescaler(time, reset && value & TSM != 0));
            }
        }
    }

    fn gather(&self, bank: usize, flags: impl Fn(&Timer) -> u8) -> u8 {
        sources::bits(bank, self.timers.each_ref().map(flags))
    }

    /// TIFR for bank 0, ETIFR for bank 1.
    pub fn flags(&mut self, bank: usize, clocks: &Clocks, now: u64) -> u8 {
        for number in 0..4 {
            let time = self.source_time(number, clocks, now);
            self.timers[number].sync(time);
        }
        self.gather(bank, |timer| timer.counter.flags)
    }

    pub fn clear_flags(&mut self, bank: usize, value: u8, clocks: &Clocks, now: u64) {
        for (number, cleared) in sources::flags(bank, value).into_iter().enumerate() {
            if cleared != 0 {
                self.update(number, clocks, now, |timer| timer.counter.flags &= !cleared);
            }
        }
    }

    /// TIMSK for bank 0, ETIMSK for bank 1.
    pub fn mask(&self, bank: usize) -> u8 {
        self.gather(bank, |timer| timer.enabled)
    }

    pub fn set_mask(&mut self, bank: usize, value: u8, clocks: &Clocks, now: u64) {
        for (number, changed) in sources::flags(bank, value ^ self.mask(bank)).into_iter().enumerate() {
            if changed != 0 {
                self.update(number, clocks, now, |timer| timer.enabled ^= changed);
            }
        }
    }

    /// One bit for each vector that is requested.
    pub fn requests(&self) -> u64 {
        let raised = self.timers.each_ref().map(|timer| timer.counter.flags & timer.enabled);
        if raised == [0; 4] { 0 } else { sources::vectors(raised) }
    }

    /// Clears the flag of `vector`, if that is a timer's.
    pub fn acknowledge(&mut self, vector: u8, clocks: &Clocks, now: u64) {
        if let Some((number, mask)) = sources::of_vector(vector) {
            self.update(number, clocks, now, |timer| timer.counter.flags &= !mask);
        }
    }

    /// Puts the compare outputs on those of their pins that are outputs.
    pub fn override_pins(&self, drive: &mut Drive) {
        let actions = self.timers.iter().flat_map(|timer| &timer.counter.channels).map(|channel| channel.action);
        if actions.fold(0, |any, action| any | action) == 0 {
            return;
        }
        for (number, channel, pin) in OUTPUTS {
            let mut level = self.timers[number].counter.output(channel);
            if pin == OC1C_OC2 {
                // The output compare modulator: PORTB7 chooses between OR and AND.
                level = match (level, self.timers[2].counter.output(0)) {
                    (Some(a), Some(b)) => Some(if drive.high.has(pin) { a | b } else { a & b }),
                    (a, b) => a.or(b),
                };
            }
            if let Some(level) = level.filter(|_| drive.driven.has(pin)) {
                drive.set(pin, level);
            }
        }
    }

    /// Counts and captures edges. The comparator may have taken ICP1's place.
    pub fn observe(&mut self, before: Pins, after: Pins, comparator_captures: bool, clocks: &Clocks, now: u64) {
        let changed = |&(_, pin): &(usize, Pin)| before.has(pin) != after.has(pin);
        for (number, pin) in CLOCK_PINS.into_iter().filter(changed) {
            self.update(number, clocks, now, |timer| timer.clock_edge(after.has(pin)));
        }
        for (number, pin) in CAPTURE_PINS.into_iter().skip(comparator_captures.into()).filter(changed) {
            self.capture_edge(number, after.has(pin), clocks, now);
        }
    }

    pub fn capture_edge(&mut self, number: usize, rising: bool, clocks: &Clocks, now: u64) {
        self.update(number, clocks, now, |timer| timer.capture_edge(rising));
    }
}
