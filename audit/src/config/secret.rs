//! The secret's value.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::choices::Via;

/// A pipe holds this much, so the secret is all there before the program starts.
const MAX_BYTES: u64 = 1 << 20;
/// Enough is left when `free` has overwritten the first 16, and it fits a buffer of 32 with its line end.
const GENERATED_BYTES: usize = 24;
const ALPHABET: &[u8] = b"ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz23456789";

/// Where the secret comes from.
#[derive(Clone, Debug, Default)]
pub enum Secret {
    /// A password made from the seed. For `--via file:PATH`, the host's file if there is one.
    #[default]
    Generated,
    Given(Vec<u8>),
    /// A file's contents. Text loses its last line end, unless it reaches the program as a file.
    File(PathBuf),
}

impl Secret {
    /// The bytes to deliver: none for a key that the program makes itself.
    pub fn value(&self, via: &Via, seed: u64) -> Result<Option<Vec<u8>>> {
        let bytes = match (self, via) {
            (Self::Generated, Via::Return(_)) => return Ok(None),
            (_, Via::Return(_)) => anyhow::bail!("with --via {via} the program makes the secret, so none can be given"),
            (Self::Generated, Via::File(path)) if path.is_file() => read(path)?,
            (Self::Generated, _) => generate(seed),
            (Self::Given(bytes), _) => bytes.clone(),
            (Self::File(path), Via::File(_)) => read(path)?,
            (Self::File(path), _) => without_line_end(&read(path)?).into(),
        };
        ensure!(!without_line_end(&bytes).is_empty(), "the secret is empty");
        match via {
            Via::Environment(_) => {
                ensure!(!bytes.contains(&0), "an environment variable cannot hold the secret's zero byte")
            }
            Via::Keyboard => {
                ensure!(bytes.is_ascii(), "the secret is not ASCII, so it cannot be typed; use --via stdin")
            }
            _ => {}
        }
        Ok(Some(bytes))
    }
}

/// `bytes` without the line end that an editor adds to text.
pub fn without_line_end(bytes: &[u8]) -> &[u8] {
    let text = str::from_utf8(bytes).ok().and_then(|text| text.strip_suffix('\n'));
    text.map_or(bytes, |text| text.strip_suffix('\r').unwrap_or(text).as_bytes())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the secret from {}", path.display()))?;
    ensure!((bytes.len() as u64) < MAX_BYTES, "{} is too large: a secret is under 1 MiB", path.display());
    Ok(bytes)
}

/// No character comes twice, so each one found shows where in the password it belongs.
fn generate(seed: u64) -> Vec<u8> {
    let mut characters = ALPHABET.to_vec();
    characters.sort_by_key(|&character| xxh3_64_with_seed(&[character], seed));
    characters[..GENERATED_BYTES].into()
}
