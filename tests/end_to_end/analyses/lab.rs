//! Records the programs in `tests/programs/analyses`.

use serde_json::Value;

use crate::support::{Folder, Outcome};

/// Records the Linux guest under `script`, with this folder as its working one.
pub fn record_linux(folder: &Folder, script: &str) -> Outcome {
    folder.write("script", script);
    folder.run("record --console serial --include . --script script -o run.rec --force").exits(0)
}

/// Records `commands` in the Linux guest's shell. All must succeed.
pub fn record_commands(folder: &Folder, commands: &[&str]) {
    record_linux(folder, &format!("send \"{}; echo status $?\\n\"\nwait \"status 0\" 5s", commands.join(" && ")));
}

/// Builds firmware with avr-libc's start-up code, and records it under `script`.
pub fn record_mote(source: &str, flags: &str, script: &str) -> Folder {
    let folder = Folder::new();
    folder.build(&format!("avr-gcc -mmcu=atmega128 {flags}"), &format!("analyses/{source}"), "firmware.elf");
    folder.write("script", script);
    folder.run("record --board micaz --firmware firmware.elf --script script").exits(0);
    folder
}

pub fn list<'a>(value: &'a Value, field: &str) -> &'a [Value] {
    value[field].as_array().unwrap_or_else(|| panic!("no list `{field}` in {value}"))
}

/// The names in a call stack.
pub fn functions<'a>(value: &'a Value, field: &str) -> Vec<&'a str> {
    list(value, field).iter().map(|frame| frame["function"].as_str().unwrap()).collect()
}

/// Records a shell `command` as a program, and returns the report of `analyze CHECK`, which must exit with `status`.
pub fn check(folder: &Folder, command: &str, check: &str, status: i32) -> Value {
    folder.sysemu(&["record", "-o", "run.rec", "--force", "--memory", "256M", "--", "sh", "-c", command]).exits(0);
    folder.run(&format!("analyze {check} run.rec --json")).exits(status).json()
}

/// The kind and the function that the first line of a known case expects, as in "// expect branch in differs".
pub fn expectation(source: &str) -> Option<(String, String)> {
    let words: Vec<_> = source.lines().next()?.split([' ', ':']).collect();
    (words[2] != "nothing").then(|| (words[2].into(), words[4].into()))
}
