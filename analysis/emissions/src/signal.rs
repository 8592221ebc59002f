//! Signals in files: NumPy, WAV and CSV.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use npyz::{DType, NpyFile, TypeChar, WriterBuilder};

use crate::error::Error;
use crate::signal_options::{SignalOptions, choose};
use crate::table;

pub const CLOCK_HZ: f64 = 7_372_800.0;
/// Samples a second. A file that does not state its rate is taken to have this one.
pub const SIMULATED_RATE: f64 = 4.0 * CLOCK_HZ;

pub struct Signal {
    pub samples: Vec<f32>,
    /// Samples a second.
    pub rate: f64,
}

impl Signal {
    /// Tells the format from the contents.
    pub fn read(path: &Path, options: SignalOptions) -> Result<Self, Error> {
        let read = || -> io::Result<_> {
            let mut file = BufReader::new(File::open(path)?);
            let (samples, rate) = match file.fill_buf()? {
                [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => (read_npy(file, options.column)?, None),
                [b'R', b'I', b'F', b'F', ..] => read_wav(file, options.column)?,
                _ => table::read(file, options)?,
            };
            match samples.iter().position(|sample| sample.is_nan() || sample.abs() > 1e15) {
                Some(index) => {
                    Err(io::Error::other(format!("sample {index} is {}, which no probe gives", samples[index])))
                }
                None if samples.is_empty() => {
                    Err(io::Error::other("it holds no samples; give NumPy, WAV, or CSV with rows of numbers alone"))
                }
                None => Ok(Self { samples, rate: options.rate.or(rate).unwrap_or(SIMULATED_RATE) }),
            }
        };
        read().map_err(|error| Error::Signal { path: path.into(), problem: error.to_string() })
    }

    pub fn seconds(&self) -> f64 {
        self.samples.len() as f64 / self.rate
    }
}

fn read_npy(file: impl BufRead, column: Option<usize>) -> io::Result<Vec<f32>> {
    let file = NpyFile::new(file)?;
    // The shorter axis counts the channels.
    let (channels, length, is_interleaved) = match *file.shape() {
        [length] => (1, length, true),
        [rows, columns] => (rows.min(columns), rows.max(columns), (rows > columns) == (file.order() == npyz::Order::C)),
        _ => return Err(io::Error::other("a signal is an array of one or two dimensions")),
    };
    let (channel, length) = (choose(channels as usize, column)?, length as usize);
    let (first, step) = if is_interleaved { (channel, channels as usize) } else { (channel.saturating_mul(length), 1) };
    let unsupported = || io::Error::other("its samples must be real numbers, such as int16 or float32");
    let DType::Plain(kind) = file.dtype() else { return Err(unsupported()) };
    macro_rules! read {
        ($type:ty) => {{
            let mut samples = Vec::new();
            for (index, sample) in file.data::<$type>().map_err(io::Error::other)?.enumerate() {
                let sample = sample? as f32;
                if index >= first && (step == 1 || (index - first) % step == 0) && samples.len() < length {
                    samples.push(sample);
                }
            }
            Ok(samples)
        }};
    }
    match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 4) => read!(f32),
        (TypeChar::Float, 8) => read!(f64),
        (TypeChar::Int, 1) => read!(i8),
        (TypeChar::Int, 2) => read!(i16),
        (TypeChar::Int, 4) => read!(i32),
        (TypeChar::Int, 8) => read!(i64),
        (TypeChar::Uint, 1) => read!(u8),
        (TypeChar::Uint, 2) => read!(u16),
        _ => Err(unsupported()),
    }
}

fn read_wav(file: impl BufRead, column: Option<usize>) -> io::Result<(Vec<f32>, Option<f64>)> {
    let mut reader = hound::WavReader::new(file).map_err(io::Error::other)?;
    let (format, channels) = (reader.spec(), usize::from(reader.spec().channels));
    let channel = choose(channels, column)?;
    let samples: Result<Vec<f32>, _> = match format.sample_format {
        hound::SampleFormat::Float => reader.samples::<f32>().collect(),
        hound::SampleFormat::Int => reader.samples::<i32>().map(|sample| sample.map(|it| it as f32)).collect(),
    };
    let samples = samples.map_err(io::Error::other)?.into_iter().skip(channel).step_by(channels).collect();
    Ok((samples, Some(format.sample_rate.into())))
}

/// Writes `count` samples as 16-bit integers, as an oscilloscope would.
pub fn write_npy(out: &mut dyn Write, count: u64, samples: impl Iterator<Item = f32>) -> io::Result<()> {
    let out = io::BufWriter::new(out);
    let mut writer = npyz::WriteOptions::<i16>::new().default_dtype().shape(&[count]).writer(out).begin_nd()?;
    writer.extend(samples.map(|sample| (sample + 0.5f32.copysign(sample)) as i16))?;
    writer.finish()
}
