//! What varies between real motes. Each draw is a hash of the seed and of what it is for, so there is no generator
//! whose state could depend on the order in which motes run.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Clone, Copy)]
pub enum Purpose {
    Boot,
    Drift,
    EepromWrite,
    Noise,
    Loss,
}

/// One mote's random numbers.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Rng {
    pub seed: u64,
    pub mote: u16,
}

impl Rng {
    /// A number below `bound`.
    pub fn below(self, bound: u64, purpose: Purpose, occasion: u64) -> u64 {
        let key = [purpose as u64, self.mote.into(), occasion].map(u64::to_le_bytes);
        xxh3_64_with_seed(key.as_flattened(), self.seed) % bound
    }

    /// A number from `-spread` to `spread`.
    pub fn around_zero(self, spread: u32, purpose: Purpose, occasion: u64) -> i64 {
        self.below(2 * u64::from(spread) + 1, purpose, occasion) as i64 - i64::from(spread)
    }
}
