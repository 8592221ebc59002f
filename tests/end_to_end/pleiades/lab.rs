//! Compiles programs, and runs them.

use std::fs;
use std::ops::Range;

use sysemu_pleiades::{Application, Network, Preprocessing};

use crate::support::{Folder, ROOT};

/// `quick` seeds, or `long` under `SYSEMU_LONG_TESTS=1`.
pub fn seeds(quick: u64, long: u64) -> Range<u64> {
    0..sysemu_fuzz::quick_or_long(quick, long)
}

pub fn example(file: &str) -> String {
    fs::read_to_string(format!("{ROOT}/examples/pleiades/{file}")).unwrap()
}

/// The topology of [`Network::chain`].
pub fn chain(motes: u16, loss: f64) -> String {
    let motes: String = (0..motes).map(|index| format!("[[mote]]\nposition = [{}, 0]\n", 10 * index)).collect();
    format!("range = 15\nloss = {loss}\n{motes}")
}

/// A folder with `app.c`, `net.toml` and `app.elf`.
#[track_caller]
pub fn compiled(source: &str, topology: &str, options: &str) -> Folder {
    let folder = Folder::new();
    let lines = topology.lines().filter(|line| !line.starts_with("firmware"));
    folder.write("net.toml", lines.fold("firmware = \"app.elf\"\n".to_owned(), |text, line| text + line + "\n"));
    folder.write("app.c", source);
    folder.run(&format!("compile app.c --topology net.toml -o app.elf {options}")).exits(0);
    folder
}

/// What the first mote prints. The run must end by itself.
#[track_caller]
pub fn printed(folder: &Folder, command: &str) -> String {
    let outcome = folder.run(&format!("{command} --mote 0 --for 10min")).exits(0);
    outcome.remarks("sleeps with interrupts disabled").stdout
}

#[track_caller]
pub fn run(folder: &Folder, seed: u64) -> String {
    printed(folder, &format!("run --topology net.toml --seed {seed}"))
}

/// Likewise, and keeps `run.rec`.
#[track_caller]
pub fn record(folder: &Folder, seed: u64) -> String {
    printed(folder, &format!("record -o run.rec --force --topology net.toml --seed {seed}"))
}

/// Runs with each mote killed at its time, in seconds.
#[track_caller]
pub fn run_with_kills(folder: &Folder, kills: &[(u16, f64)], seed: u64) -> String {
    run_with_events(folder, "kill", kills, seed)
}

/// The same for any `action` on a mote.
#[track_caller]
pub fn run_with_events(folder: &Folder, action: &str, events: &[(u16, f64)], seed: u64) -> String {
    let events: String =
        events.iter().map(|(mote, time)| format!("[[event]]\nat = \"{time}s\"\n{action} = {mote}\n")).collect();
    folder.write("kills.toml", folder.text("net.toml") + &events);
    printed(folder, &format!("run --topology kills.toml --seed {seed}"))
}

/// The bytes of a variable at the end of `run.rec`, as a number.
#[track_caller]
pub fn read(folder: &Folder, mote: u16, name: &str, length: usize) -> u64 {
    let answer = folder
        .run(&format!("query run.rec --mote {mote} --read {name} --length {length} t=end --json"))
        .exits(0)
        .json();
    let bytes = hex::decode(answer["hex"].as_str().unwrap_or_else(|| panic!("{answer}"))).unwrap();
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// `app.c` on a chain, for the interpreter.
pub fn oracle(folder: &Folder, motes: u16, definitions: &[&str]) -> Application {
    let preprocessing =
        Preprocessing { definitions: definitions.iter().map(|&it| it.into()).collect(), ..Preprocessing::default() };
    Application::read(&folder.path("app.c"), &preprocessing, Network::chain(motes).unwrap()).unwrap()
}

/// The whole numbers in a line.
pub fn numbers(line: &str) -> Vec<u64> {
    line.split(|c: char| !c.is_ascii_digit()).filter_map(|word| word.parse().ok()).collect()
}
