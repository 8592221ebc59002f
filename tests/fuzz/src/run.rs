//! Running cases, and reporting those that panic or hang.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{process, thread};

use fastrand::Rng;

use crate::settings::{first_seed, number, quick_or_long};

/// The slowest case takes seconds, so even at a low priority on a crowded host this means a hang.
const TIMEOUT: Duration = Duration::from_secs(600);

/// Calls `case` with each seed from `SYSEMU_SEED` on: `quick` times, 20 times that under `SYSEMU_LONG_TESTS=1`, or for
/// `SYSEMU_FUZZ_SECONDS`. It returns whether its input got past the checks, which some must.
///
/// # Panics
///
/// After the last case, with the first seed of each kind of failure.
pub fn fuzz(quick: u64, mut case: impl FnMut(&mut Rng) -> bool) {
    let (first, started) = (first_seed(), Instant::now());
    let (count, seconds) = (quick_or_long(quick, quick * 20), number("SYSEMU_FUZZ_SECONDS"));
    let goes_on = |seed: &u64| seconds.map_or(seed - first < count, |limit| started.elapsed().as_secs() < limit);

    let name = thread::current().name().unwrap_or_default().to_owned();
    let (beginning, seeds) = mpsc::channel();
    thread::spawn({
        let name = name.clone();
        move || end_a_hang(&name, &seeds)
    });
    let (mut cases, mut accepted, mut failures) = (0, 0, BTreeMap::new());
    for seed in (first..).take_while(goes_on) {
        beginning.send(seed).expect("the watchdog outlives the cases");
        cases += 1;
        match catch_unwind(AssertUnwindSafe(|| case(&mut Rng::with_seed(seed)))) {
            Ok(is_accepted) => accepted += u64::from(is_accepted),
            Err(panic) => {
                let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                let kind: String =
                    message.unwrap_or_default().lines().take(1).collect::<String>().replace(char::is_numeric, "");
                failures.entry(kind).or_insert(seed);
            }
        }
    }
    println!("{name}: {cases} cases, {accepted} accepted");
    assert!(failures.is_empty(), "to repeat one, set SYSEMU_SEED: {failures:#?}");
    assert!(accepted > 0, "no case got past the checks");
}

fn end_a_hang(name: &str, seeds: &Receiver<u64>) {
    let mut last = 0;
    loop {
        match seeds.recv_timeout(TIMEOUT) {
            Ok(seed) => last = seed,
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                // The harness would swallow `eprintln!`.
                let _ = writeln!(io::stderr(), "{name} hangs with SYSEMU_SEED={last}");
                process::exit(1);
            }
        }
    }
}
