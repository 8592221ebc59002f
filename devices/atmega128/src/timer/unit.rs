//! One timer: a counter behind a prescaler, and its registers. Times are cycles of the timer's clock source.

use serde::{Deserialize, Serialize};

use super::counter::{CAPTURE, Counter};
use crate::clock::NEVER;

/// A register of a 16-bit timer that is accessed through TEMP.
#[derive(Clone, Copy)]
pub enum Word {
    Count,
    Compare(u8),
    Capture,
}

#[derive(Clone, Copy)]
pub enum Register {
    /// TCCRn, TCNTn and OCRn of an 8-bit timer.
    Control,
    Count,
    Compare,
    /// TCCRnA to TCCRnC of a 16-bit timer.
    ControlA,
    ControlB,
    ControlC,
    Low(Word),
    High(Word),
}

const RISING_CAPTURE: u8 = 0x40;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Timer {
    pub counter: Counter,
    /// The flags whose interrupts are enabled.
    pub enabled: u8,
    /// When the next interrupt or pin change is due. Nothing else needs to happen on time.
    pub deadline: u64,
    is_timer0: bool,
    /// TCCRn or TCCRnB. Either has the clock select bits lowest.
    control: u8,
    temp: u8,
    /// The time that `counter` is right for.
    synced: u64,
    /// When the prescaler was last reset, or `None` while it is held in reset.
    prescaler_start: Option<u64>,
    #[serde(skip)]
    quiet: LinearSpan,
}

/// A time in which clocks are known to change nothing but the count. Firmware reads that in tight loops.
#[derive(Clone, Copy, Default)]
struct LinearSpan {
    until: u64,
    /// As [`Timer::prescaler`] gives them.
    start: u64,
    shift: u8,
}

impl Timer {
    pub fn new(number: usize, now: u64) -> Self {
        let (counter, is_timer0) = (Counter::new(number % 2 == 1), number == 0);
        Self { counter, is_timer0, deadline: NEVER, synced: now, prescaler_start: Some(now), ..Self::default() }
    }

    /// The prescaler's start and the logarithm of its divisor, if it clocks the counter.
    #[inline]
    fn prescaler(&self) -> Option<(u64, u8)> {
        let shifts: &[u8] = if self.is_timer0 { &[0, 3, 5, 6, 7, 8, 10] } else { &[0, 3, 6, 8, 10] };
        let shift = *shifts.get(usize::from(self.control & 7).checked_sub(1)?)?;
        Some((if shift == 0 { 0 } else { self.prescaler_start? }, shift))
    }

    #[inline(always)]
    pub fn sync(&mut self, now: u64) {
        if now < self.quiet.until { self.sync_quietly(now) } else { self.sync_past_events(now) }
    }

    #[inline(always)]
    fn sync_quietly(&mut self, now: u64) {
        let LinearSpan { start, shift, .. } = self.quiet;
        let clocks = |time: u64| time.wrapping_sub(start).wrapping_shr(shift.into());
        self.counter.run_quietly(clocks(now).wrapping_sub(clocks(self.synced)) as u16);
        self.synced = now;
    }

    #[inline(never)]
    fn sync_past_events(&mut self, now: u64) {
        if let Some((start, shift)) = self.prescaler() {
            let clocks = |time: u64| time.saturating_sub(start) >> shift;
            self.counter.run(clocks(now).saturating_sub(clocks(self.synced)));
            let first_eventful = clocks(now).saturating_add(u64::from(self.counter.quiet_clocks()) + 1);
            let until = if now < start { 0 } else { first_eventful.saturating_mul(1 << shift).saturating_add(start) };
            self.quiet = LinearSpan { until, start, shift };
        }
        self.synced = now;
    }

    /// Brings the timer up to `now`, changes it, and works out its next deadline.
    pub fn update(&mut self, now: u64, change: impl FnOnce(&mut Self)) {
        self.sync(now);
        change(self);
        self.quiet = LinearSpan::default();
        let due = |(start, shift): (u64, u8)| {
            let clocks = self.counter.clocks_until_event(self.enabled)?;
            Some(start + (((self.synced.saturating_sub(start) >> shift) + clocks) << shift))
        };
        self.deadline = self.prescaler().and_then(due).unwrap_or(NEVER);
    }

    /// Restarts the prescaler, or stops it. `now` may be the time of another clock source than before.
    pub fn reset_prescaler(&mut self, now: u64, hold: bool) {
        (self.synced, self.prescaler_start, self.quiet) = (now, (!hold).then_some(now), LinearSpan::default());
    }

    pub fn prescaler_is_held(&self) -> bool {
        self.prescaler_start.is_none()
    }

    /// An edge on the Tn pin.
    pub fn clock_edge(&mut self, rising: bool) {
        if self.control & 7 == 6 + u8::from(rising) {
            self.counter.run(1);
        }
    }

    /// An edge on the ICPn pin, or from the comparator.
    pub fn capture_edge(&mut self, rising: bool) {
        if rising == (self.control & RISING_CAPTURE != 0) && !self.counter.capture_is_top() {
            self.counter.capture = self.counter.count;
            self.counter.flags |= CAPTURE;
        }
    }

    /// Reads a half of TCNTn, unless more than the count has changed since the last access.
    #[inline(always)]
    pub fn read_count_quietly(&mut self, register: Register, now: u64) -> Option<u8> {
        let is_count = matches!(register, Register::Low(Word::Count) | Register::High(Word::Count));
        (is_count && now < self.quiet.until).then(|| {
            self.sync_quietly(now);
            self.read_synced(register)
        })
    }

    #[inline(always)]
    pub fn read(&mut self, register: Register, now: u64) -> u8 {
        self.sync(now);
        self.read_synced(register)
    }

    #[inline(always)]
    fn read_synced(&mut self, register: Register) -> u8 {
        let counter = &self.counter;
        match register {
            Register::Control | Register::ControlB => self.control,
            Register::Count => counter.count as u8,
            Register::Compare => counter.channels[0].buffer as u8,
            Register::ControlA => counter.channels.iter().fold(0, |bits, c| (bits | c.action) << 2) | counter.mode & 3,
            Register::ControlC => 0,
            // Reading a compare register does not involve TEMP.
            Register::Low(Word::Compare(channel)) => counter.channels[usize::from(channel)].buffer as u8,
            Register::High(Word::Compare(channel)) => (counter.channels[usize::from(channel)].buffer >> 8) as u8,
            Register::Low(word) => {
                let [low, high] =
                    if matches!(word, Word::Count) { counter.count } else { counter.capture }.to_le_bytes();
                self.temp = high;
                low
            }
            Register::High(_) => self.temp,
        }
    }

    pub fn write(&mut self, register: Register, value: u8) {
        let counter = &mut self.counter;
        let word = u16::from_le_bytes([value, self.temp]);
        match register {
            Register::Control => {
                self.control = value & 0x7f;
                // WGMn0 is bit 6 and WGMn1 is bit 3. The four modes are the 16-bit timers' 0, 1, 4 and 5.
                counter.set_mode(value >> 6 & 1 | value >> 1 & 4);
                counter.channels[0].action = value >> 4 & 3;
                if value & 0x80 != 0 {
                    counter.force_match(0);
                }
            }
            Register::Count => counter.set_count(value.into()),
            Register::Compare => counter.set_compare(0, value.into()),
            Register::ControlA => {
                counter.set_mode(counter.mode & 12 | value & 3);
                counter.channels.iter_mut().zip([6, 4, 2]).for_each(|(channel, at)| channel.action = value >> at & 3);
            }
            Register::ControlB => {
                self.control = value & 0xdf;
                counter.set_mode(counter.mode & 3 | value >> 1 & 12);
            }
            Register::ControlC => (0..3).filter(|i| value & 0x80 >> i != 0).for_each(|i| counter.force_match(i)),
            Register::High(_) => self.temp = value,
            Register::Low(Word::Count) => counter.set_count(word),
            Register::Low(Word::Compare(channel)) => counter.set_compare(channel.into(), word),
            Register::Low(Word::Capture) if counter.capture_is_top() => counter.capture = word,
            Register::Low(Word::Capture) => {}
        }
    }
}
