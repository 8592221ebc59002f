//! A mote's cycles and the network's nanoseconds.

use sysemu_atmega128::{Frequencies, NEVER};

use crate::config::{MoteConfig, NetworkConfig};
use crate::rng::{Purpose, Rng};

pub const MICROSECOND: u64 = 1000;
pub const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;

pub const CRYSTALS: Frequencies = Frequencies { cpu_hz: 7_372_800, timer_hz: 32_768 };
/// 40 parts in a million. Both of a mote's crystals drift alike, so their ratio stays exact.
const MAX_DRIFT_HZ: u32 = 295;
/// Motes that boot together go on to transmit together.
const MAX_BOOT_DELAY: u64 = 250 * MILLISECOND;

impl MoteConfig {
    /// When it is on, whatever the seed.
    pub fn latest_boot_ns(&self) -> u64 {
        self.boot_ns.unwrap_or(MAX_BOOT_DELAY)
    }
}

/// Converts between the two.
#[derive(Clone, Copy)]
pub struct Clock {
    boot: u64,
    hz: u64,
}

impl Clock {
    /// That of the mote at `index`. The network's time is that of its first mote.
    pub fn new(config: &NetworkConfig, index: usize) -> Self {
        let (is_first, boot) = (index == 0, config.motes[index].boot_ns);
        let chance = Rng { seed: config.seed, mote: config.motes[index].id };
        let drift = if is_first { 0 } else { chance.around_zero(MAX_DRIFT_HZ, Purpose::Drift, 0) };
        let delay = if is_first { 0 } else { chance.below(MAX_BOOT_DELAY, Purpose::Boot, 0) };
        Self { boot: boot.unwrap_or(delay), hz: u64::from(CRYSTALS.cpu_hz).saturating_add_signed(drift) }
    }

    /// The whole cycles by `time`.
    pub fn cycles_at(self, time: u64) -> u64 {
        // In two parts, because dividing 128 bits is slow.
        let elapsed = time.saturating_sub(self.boot);
        elapsed / SECOND * self.hz + elapsed % SECOND * self.hz / SECOND
    }

    /// The first time by which there are `cycles` cycles.
    pub fn time_of(self, cycles: u64) -> u64 {
        let (seconds, rest) = (cycles / self.hz, cycles % self.hz);
        seconds.saturating_mul(SECOND).saturating_add((rest * SECOND).div_ceil(self.hz)).saturating_add(self.boot)
    }

    /// The first cycle that is not before `time`.
    pub fn first_cycle_from(self, time: u64) -> u64 {
        match time {
            NEVER => NEVER,
            _ if time <= self.boot => 0,
            _ => self.cycles_at(time - 1) + 1,
        }
    }
}
