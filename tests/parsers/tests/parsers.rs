//! Each fuzz target on its samples, and on seeded damage to them.

use sysemu_fuzz::{fuzz, mutate, mutate_text};
use sysemu_parsers::Target;

fn check(name: &str, cases: u64) {
    let target = Target::named(name).unwrap();
    for parser in target.parsers {
        let samples = (parser.samples)();
        for (number, sample) in samples.iter().enumerate() {
            assert!((parser.parse)(sample), "sample {number} of {} is refused", parser.name);
        }
        fuzz(cases, |random| {
            let sample = &samples[random.usize(..samples.len())];
            (parser.parse)(&match str::from_utf8(sample) {
                Ok(text) if name == "texts" => mutate_text(random, text),
                _ => mutate(random, sample),
            })
        });
    }
}

#[test]
fn texts() {
    check("texts", 2000);
}

#[test]
fn images() {
    check("images", 300);
}

#[test]
fn symbols() {
    check("symbols", 2000);
}

#[test]
fn devices() {
    check("devices", 1000);
}

#[test]
fn recordings() {
    check("recordings", 100);
}
