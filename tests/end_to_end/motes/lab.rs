//! Builds firmware, and reads what commands say about motes.

use std::fs;

use serde_json::Value;

use crate::support::{Folder, Outcome, ROOT};

fn source(name: &str) -> String {
    format!("{ROOT}/tests/programs/motes/{name}.c")
}

/// A folder with `NAME.elf`, built with the examples' library.
pub fn built(name: &str, flags: &str) -> Folder {
    let (folder, library) = (Folder::new(), format!("{ROOT}/images/firmware"));
    let sources = ["-I", &library, &source(name), &format!("{library}/mote.c")];
    folder.tool(&format!("avr-gcc -mmcu=atmega128 -Os -std=gnu99 {flags} -o {name}.elf"), &sources).exits(0);
    folder
}

/// The number of the line of a test program that holds `text`.
pub fn line_of(name: &str, text: &str) -> usize {
    1 + fs::read_to_string(source(name)).unwrap().lines().position(|line| line.contains(text)).unwrap()
}

/// Records with these options, and checks that the interpreter verifies the recording.
#[track_caller]
pub fn record(folder: &Folder, options: &str) -> Outcome {
    let outcome = folder.run(&format!("record -o run.rec --force {options}")).exits(0);
    folder.run("replay run.rec --verify --engine interpreter").exits(0);
    outcome
}

#[track_caller]
pub fn record_topology(folder: &Folder, topology: &str, options: &str) -> Outcome {
    folder.write("net.toml", topology);
    record(folder, &format!("--topology net.toml {options}"))
}

/// One of the lists in a command's JSON.
#[track_caller]
pub fn list(folder: &Folder, command: &str, name: &str) -> Vec<Value> {
    folder.run(&format!("{command} --json")).exits(0).json()[name].as_array().unwrap().clone()
}

/// Each frame as its sender and its fates, such as `0: 1 delivered, 2 loss`.
pub fn fates(folder: &Folder) -> Vec<String> {
    let summary = |packet: &Value| {
        let receivers = packet["receivers"].as_array().unwrap().iter();
        let fates: Vec<_> = receivers.map(|it| format!("{} {}", it["mote"], it["fate"].as_str().unwrap())).collect();
        format!("{}: {}", packet["sender"], fates.join(", "))
    };
    list(folder, "query --packets", "packets").iter().map(summary).collect()
}
