//! The compiler up to its nodecuts, and the interpreter. The end-to-end tests run the firmware.

mod interpreter;
mod mistakes;
mod nodecuts;

use sysemu_pleiades::{Application, Error, Network, Preprocessing};

/// `source` starts on line 2, after `#include "pleiades.h"`.
fn read(source: &str) -> Result<Application, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.c");
    std::fs::write(&path, format!("#include \"pleiades.h\"\n{source}")).unwrap();
    Application::read(&path, &Preprocessing::default(), Network::chain(3).unwrap())
}
