//! What the environment says about randomised tests, here and in every other crate.

use std::env;

/// `quick`, or `long` if `SYSEMU_LONG_TESTS` is set to anything but 0.
pub fn quick_or_long<T>(quick: T, long: T) -> T {
    if env::var_os("SYSEMU_LONG_TESTS").is_some_and(|value| !value.is_empty() && value != "0") { long } else { quick }
}

/// `SYSEMU_SEED`, or 1.
pub fn first_seed() -> u64 {
    number("SYSEMU_SEED").unwrap_or(1)
}

pub(crate) fn number(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}
