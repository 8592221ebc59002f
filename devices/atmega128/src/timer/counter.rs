//! The counter, compare and waveform units that all four timers share. Time here is in timer clocks.

use serde::{Deserialize, Serialize};

/// Flag bits. Compare channels A, B and C are bits 0 to 2.
pub const OVERFLOW: u8 = 1 << 3;
pub const CAPTURE: u8 = 1 << 4;

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// Normal, or clear on compare match.
    Plain,
    Fast,
    PhaseCorrect,
    PhaseAndFrequencyCorrect,
}

#[derive(Clone, Copy, PartialEq)]
enum Top {
    Max,
    Fixed(u16),
    CompareA,
    Capture,
}

/// The datasheet's "Waveform Generation Mode Bit Description" for 16-bit timers. Mode 13 is reserved.
const MODES: [(Shape, Top); 16] = [
    (Shape::Plain, Top::Max),
    (Shape::PhaseCorrect, Top::Fixed(0xff)),
    (Shape::PhaseCorrect, Top::Fixed(0x1ff)),
    (Shape::PhaseCorrect, Top::Fixed(0x3ff)),
    (Shape::Plain, Top::CompareA),
    (Shape::Fast, Top::Fixed(0xff)),
    (Shape::Fast, Top::Fixed(0x1ff)),
    (Shape::Fast, Top::Fixed(0x3ff)),
    (Shape::PhaseAndFrequencyCorrect, Top::Capture),
    (Shape::PhaseAndFrequencyCorrect, Top::CompareA),
    (Shape::PhaseCorrect, Top::Capture),
    (Shape::PhaseCorrect, Top::CompareA),
    (Shape::Plain, Top::Capture),
    (Shape::Plain, Top::Max),
    (Shape::Fast, Top::Capture),
    (Shape::Fast, Top::CompareA),
];

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    /// What the CPU sees of OCRnx.
    pub buffer: u16,
    active: u16,
    /// COMnx.
    pub action: u8,
    output: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    wide: bool,
    /// An index into [`MODES`].
    pub mode: u8,
    pub count: u16,
    pub capture: u16,
    pub channels: [Channel; 3],
    pub flags: u8,
    /// No compare matches, while an asynchronous write is under way.
    pub muted: bool,
    /// No compare match on the next clock, because the count was written.
    blocked: bool,
    down: bool,
}

impl Counter {
    pub fn new(wide: bool) -> Self {
        Self { wide, ..Self::default() }
    }

    fn shape(&self) -> Shape {
        MODES[usize::from(self.mode & 15)].0
    }

    fn top_source(&self) -> Top {
        MODES[usize::from(self.mode & 15)].1
    }

    fn max(&self) -> u16 {
        if self.wide { 0xffff } else { 0xff }
    }

    fn top(&self) -> u16 {
        match self.top_source() {
            Top::Max => self.max(),
            Top::Fixed(top) => top,
            Top::CompareA => self.channels[0].active,
            Top::Capture => self.capture,
        }
    }

    fn channel_count(&self) -> usize {
        if self.wide { 3 } else { 1 }
    }

    /// Whether ICRn defines TOP. Only then can it be written, and only otherwise does it capture.
    pub fn capture_is_top(&self) -> bool {
        self.top_source() == Top::Capture
    }

    pub fn set_mode(&mut self, mode: u8) {
        self.mode = mode;
        self.down &= !matches!(self.shape(), Shape::Plain | Shape::Fast);
        if self.shape() == Shape::Plain {
            self.load_buffers();
        }
    }

    pub fn set_count(&mut self, count: u16) {
        (self.count, self.blocked) = (count, true);
    }

    pub fn set_compare(&mut self, channel: usize, value: u16) {
        self.channels[channel].buffer = if let Top::Fixed(top) = self.top_source() { value & top } else { value };
        if self.shape() == Shape::Plain {
            self.load_buffers();
        }
    }

    /// FOCnx: the output changes as on a match, but no flag is set.
    pub fn force_match(&mut self, channel: usize) {
        if self.shape() == Shape::Plain {
            self.act(channel, false);
        }
    }

    /// The level of OCnx, if it is connected to its pin.
    pub fn output(&self, channel: usize) -> Option<bool> {
        let Channel { action, output, .. } = self.channels[channel];
        let toggles = self.shape() == Shape::Plain || channel == 0 && self.top_source() == Top::CompareA;
        (action >= 2 || action == 1 && toggles).then_some(output)
    }

    fn outputs(&self) -> [Option<bool>; 3] {
        [0, 1, 2].map(|channel| self.output(channel))
    }

    fn load_buffers(&mut self) {
        self.channels.iter_mut().for_each(|channel| channel.active = channel.buffer);
    }

    fn act(&mut self, channel: usize, inverted: bool) {
        let Channel { action, output, .. } = &mut self.channels[channel];
        *output = match *action {
            0 => *output,
            1 => !*output,
            action => (action == 3) != inverted,
        };
    }

    /// One clock. A match takes effect as the counter leaves the matching value.
    fn tick(&mut self) {
        let (shape, count) = (self.shape(), self.count);
        let dual_slope = !matches!(shape, Shape::Plain | Shape::Fast);
        let compares = !std::mem::take(&mut self.blocked) && !self.muted;
        let at_top = count == self.top() && (compares || matches!(self.top_source(), Top::Max | Top::Fixed(_)));
        if dual_slope {
            self.down = count != 0 && (self.down || at_top);
        }
        for channel in 0..self.channel_count() {
            if compares && count == self.channels[channel].active {
                self.flags |= 1 << channel;
                self.act(channel, self.down);
            }
        }
        if at_top && self.capture_is_top() {
            self.flags |= CAPTURE;
        }
        self.count = match self.down {
            true => count - 1,
            false if at_top || count >= self.max() => 0,
            false => count + 1,
        };
        let at_bottom = self.count == 0;
        if at_bottom && (shape != Shape::Plain || count == self.max()) {
            self.flags |= OVERFLOW;
        }
        if if shape == Shape::PhaseCorrect { at_top } else { at_bottom } {
            self.load_buffers();
        }
        if shape == Shape::Fast && at_bottom {
            (0..3).for_each(|channel| {
                if self.channels[channel].action >= 2 {
                    self.act(channel, true);
                }
            });
        }
    }

    /// How many of the next clocks change nothing but the count.
    pub fn quiet_clocks(&self) -> u16 {
        // An 8-bit timer's unused channels hold zero, which is a landmark anyway.
        let [a, b, c] = self.channels.map(|channel| channel.active);
        // A landmark that lies behind wraps to further than the end of the count, which is always one.
        let distance =
            |mark: u16| if self.down { self.count.wrapping_sub(mark) } else { mark.wrapping_sub(self.count) };
        let mut nearest = if self.down { self.count } else { self.max().saturating_sub(self.count) };
        for mark in [a, b, c, self.top(), 0, u16::from(self.down)] {
            nearest = nearest.min(distance(mark));
        }
        if self.blocked { 0 } else { nearest }
    }

    /// Runs no more than [`quiet_clocks`](Self::quiet_clocks).
    #[inline]
    pub fn run_quietly(&mut self, clocks: u16) {
        self.count = if self.down { self.count - clocks } else { self.count + clocks };
    }

    /// Runs up to and including the next clock that does more than count, but at most `limit` clocks.
    fn step(&mut self, limit: u64) -> u64 {
        let quiet = u64::from(self.quiet_clocks()).min(limit);
        self.run_quietly(quiet as u16);
        if quiet == limit {
            return quiet;
        }
        self.tick();
        quiet + 1
    }

    /// Takes the same short time for any number of clocks.
    pub fn run(&mut self, mut clocks: u64) {
        let mut earlier: Option<(Self, u64)> = None;
        let mut periods = 0u32;
        while clocks > 0 {
            clocks -= self.step(clocks);
            if self.count != 0 {
                continue;
            }
            // A toggling output repeats after two periods.
            periods += 1;
            if periods.is_multiple_of(2)
                && let Some((state, clocks_then)) = earlier.replace((self.clone(), clocks))
                && state == *self
            {
                clocks %= clocks_then - clocks;
            }
        }
    }

    /// The clocks until one of the flags in `watched` is set or an output pin changes, if that ever happens.
    pub fn clocks_until_event(&self, watched: u8) -> Option<u64> {
        let (watched, outputs) = (watched & !self.flags, self.outputs());
        if watched == 0 && outputs == [None; 3] {
            return None;
        }
        let (mut future, mut clocks, mut periods) = (self.clone(), 0, 0);
        // Buffered values are in force within two periods, so the third shows all that there is.
        while periods < 4 {
            clocks += future.step(u64::MAX);
            if future.flags & watched != 0 || future.outputs() != outputs {
                return Some(clocks);
            }
            periods += u32::from(future.count == 0);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_counter(rng: &mut fastrand::Rng) -> Counter {
        let mut counter = Counter::new(rng.bool());
        counter.set_mode(if counter.wide { rng.u8(..16) } else { [0, 1, 4, 5][rng.usize(..4)] });
        let limit = if counter.wide { [3, 40, 1200][rng.usize(..3)] } else { [3, 256][rng.usize(..2)] };
        for channel in 0..counter.channel_count() {
            counter.channels[channel] = Channel { active: rng.u16(..limit), action: rng.u8(..4), ..Channel::default() };
            counter.set_compare(channel, rng.u16(..limit));
        }
        counter.capture = rng.u16(..limit);
        counter.set_count(if rng.bool() { rng.u16(..limit) } else { counter.max() - rng.u16(..9) });
        counter
    }

    #[test]
    fn skipping_ahead_equals_ticking() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (mut skipped, clocks) = (random_counter(&mut rng), rng.u64(..9000));
            let (start, mut ticked, watched) = (skipped.clone(), skipped.clone(), rng.u8(..32));
            let mut first_event = None;
            for clock in 1..=clocks {
                ticked.tick();
                if ticked.flags & watched != 0 || ticked.outputs() != start.outputs() {
                    first_event.get_or_insert(clock);
                }
            }
            skipped.run(clocks);
            assert!(skipped == ticked, "mode {} after {clocks} clocks", start.mode);
            assert_eq!(start.clocks_until_event(watched).filter(|&at| at <= clocks), first_event);
        }
    }
}
