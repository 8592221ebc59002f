//! Builds the programs and the firmware of these tests.

use std::fs;

use serde_json::Value;

use crate::support::{Folder, ROOT};

fn source(name: &str) -> String {
    format!("{ROOT}/tests/programs/symbolic/{name}.c")
}

/// A folder with the program `NAME`.
pub fn program(name: &str, flags: &str) -> Folder {
    let folder = Folder::new();
    folder.tool(&format!("gcc -g {flags} -o {name}"), &[&source(name)]).exits(0);
    folder
}

/// A folder with `app.elf`, which has the examples' library if it includes its header.
pub fn firmware(name: &str, flags: &str) -> Folder {
    let (folder, library) = (Folder::new(), format!("{ROOT}/images/firmware"));
    let files = [source(name), format!("{library}/mote.c"), format!("{library}/radio.c")];
    let count = if fs::read_to_string(&files[0]).unwrap().contains("mote.h") { 3 } else { 1 };
    let arguments: Vec<_> = ["-I", &library].into_iter().chain(files[..count].iter().map(String::as_str)).collect();
    folder.tool(&format!("avr-gcc -mmcu=atmega128 -Os -g -std=gnu99 {flags} -o app.elf"), &arguments).exits(0);
    folder
}

/// The number of the line of a program that holds `text`.
pub fn line_of(name: &str, text: &str) -> usize {
    1 + fs::read_to_string(source(name)).unwrap().lines().position(|line| line.contains(text)).unwrap()
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}
