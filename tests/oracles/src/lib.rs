//! What the differential tests in `tests/` share: how long to run, and how to build and read their C helpers.

use std::path::Path;
use std::process::Command;

use sysemu_fuzz::{first_seed, quick_or_long};

/// How many random cases to try: `quick`, or 20 times that under `SYSEMU_LONG_TESTS=1`.
pub fn rounds(quick: usize) -> usize {
    quick_or_long(quick, quick * 20)
}

/// A generator that depends only on `SYSEMU_SEED` and `stream`, so that a filtered run repeats the full run's cases.
pub fn rng(stream: u64) -> fastrand::Rng {
    fastrand::Rng::with_seed(first_seed().wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ stream)
}

/// The value of up to 16 bytes.
pub fn little_endian(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte))
}

/// Compiles `source`, a path inside this package, to `output`.
///
/// # Panics
///
/// If the compiler is missing or fails.
pub fn compile(compiler: &str, source: &str, flags: &[&str], output: &Path) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
    let run = Command::new(compiler).arg(&source).args(flags).arg("-o").arg(output).output();
    let run = run.unwrap_or_else(|error| panic!("cannot run {compiler} ({error}); scripts/setup installs it"));
    assert!(run.status.success(), "{compiler} {}: {}", source.display(), String::from_utf8_lossy(&run.stderr));
}
