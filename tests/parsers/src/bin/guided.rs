//! libFuzzer over the target that `SYSEMU_FUZZ_TARGET` names. With `SYSEMU_FUZZ_SAMPLES`, it only fills that folder.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

use sysemu_parsers::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("SYSEMU_FUZZ_TARGET").unwrap_or_default();
    Target::named(&name).unwrap_or_else(|| panic!("no fuzz target is called {name:?}"))
});

fn write_samples(folder: &Path) {
    for (number, sample) in TARGET.samples().iter().enumerate() {
        fs::write(folder.join(format!("sample-{number}")), sample).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(
    init: if let Some(folder) = env::var_os("SYSEMU_FUZZ_SAMPLES") {
        write_samples(folder.as_ref());
        process::exit(0);
    },
    |input: &[u8]| {
        TARGET.run(input);
    }
);
