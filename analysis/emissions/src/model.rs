//! What training has learned about one firmware.

use serde::{Deserialize, Serialize};
use sysemu_core::Section;
use sysemu_images::Firmware;

use crate::error::Error;

/// How a model's file begins.
pub const MODEL_MAGIC: &[u8] = b"SYSEMUEM";
const VERSION: u32 = 1;
const SECTION: &str = "model";

/// The cycles in a window.
pub const WINDOW: usize = 16;
/// The state of each cycle of a stretch of some run.
pub type Window = [u32; WINDOW];

/// What a state emits.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Template {
    pub mean: f32,
    /// What its data adds, without the noise.
    pub variance: f32,
}

#[derive(Serialize, Deserialize)]
pub struct Model {
    pub(crate) elf: Vec<u8>,
    /// By state.
    pub(crate) templates: Vec<Template>,
    /// What a cycle of any code emits.
    pub(crate) background: Template,
    /// The variance of the noise in training, for a signal that does not show its own.
    pub(crate) noise: f32,
    pub(crate) windows: Vec<Window>,
}

impl Model {
    pub fn firmware(&self) -> Result<Firmware, Error> {
        Firmware::parse(&self.elf).map_err(|_| Error::NotAModel)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let body = Section::encode(SECTION, VERSION, self).bytes;
        [MODEL_MAGIC, &checksum(&body), &body].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let parts = bytes.strip_prefix(MODEL_MAGIC).and_then(<[u8]>::split_first_chunk);
        let (_, body) = parts.filter(|(sum, body)| **sum == checksum(body)).ok_or(Error::NotAModel)?;
        let section = Section { name: SECTION.into(), version: VERSION, bytes: body.into() };
        let model: Self = Section::decode(&[section], SECTION, VERSION).map_err(|_| Error::NotAModel)?;
        let is_whole = model.windows.as_flattened().iter().all(|&state| (state as usize) < model.templates.len());
        is_whole.then_some(model).ok_or(Error::NotAModel)
    }
}

/// It differs from version to version.
fn checksum(body: &[u8]) -> [u8; 8] {
    xxhash_rust::xxh3::xxh3_64_with_seed(body, VERSION.into()).to_le_bytes()
}

/// The mean and the variance of some values.
#[derive(Clone, Copy, Default)]
pub struct Moments {
    pub count: f64,
    pub mean: f64,
    /// The sum of the squared deviations.
    pub squares: f64,
}

impl Moments {
    pub fn add(&mut self, value: f32) {
        let deviation = f64::from(value) - self.mean;
        self.count += 1.0;
        self.mean += deviation / self.count;
        self.squares += deviation * (f64::from(value) - self.mean);
    }

    pub fn variance(&self) -> f64 {
        self.squares / self.count.max(1.0)
    }
}

impl FromIterator<f32> for Moments {
    fn from_iter<I: IntoIterator<Item = f32>>(values: I) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }
}
