//! No option that writes a file loses another.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::Folder;
use crate::tiny::recorded;

/// Each command with an option for a file `out`, and whether it may write over its own earlier result.
const OUTPUTS: [(&str, bool); 11] = [
    ("report pc.rec -o out", true),
    ("dump pc.rec --ram out", false),
    ("dump pc.rec --core out", false),
    ("dump motes.rec --eeprom out", false),
    ("dump motes.rec --vcd out", true),
    ("query motes.rec --packets --pcap out", true),
    ("analyze profile motes.rec --folded out", true),
    ("analyze profile motes.rec --flame-graph out", true),
    ("record --guest tiny --memory 8M --for 1ms -o out", false),
    ("trace graph example:blink --profile 1ms --dot out", true),
    ("trace instrument example:blink --profile 1ms -o out", true),
];

fn mode(folder: &Folder, name: &str) -> u32 {
    fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777
}

fn names(folder: &Folder) -> Vec<String> {
    let entries = fs::read_dir(folder.path("")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn only_force_or_an_earlier_report_lets_a_file_be_replaced_and_it_is_then_private() {
    let folder = recorded("--taint keyboard -o pc.rec");
    folder.run("record --firmware example:broadcast --for 300ms -o motes.rec").exits(0);
    for (command, is_report) in OUTPUTS {
        folder.write("out", "precious 1\n");
        fs::set_permissions(folder.path("out"), Permissions::from_mode(0o644)).unwrap();
        folder.run(command).fails_with(&["out exists", "--force"]);
        assert_eq!(folder.text("out"), "precious 1\n", "{command}");
        folder.run(&format!("{command} --force")).exits(0);
        assert!(command.starts_with("trace") || mode(&folder, "out") == 0o600, "{command}");
        folder.run(command).exits(if is_report { 0 } else { 2 });
    }
    folder.run("report pc.rec -o out").fails_with(&["out exists"]);
    assert_eq!(names(&folder), ["login.txt", "motes.rec", "out", "pc.rec"]);
}

#[test]
fn no_input_is_replaced_even_with_force() {
    let folder = recorded("");
    folder.write("key", "0,300\n");
    folder.write("net.toml", "firmware = 'example:sense'\nsensors = { light = 'key' }\n[[mote]]");
    symlink("key", folder.path("link")).unwrap();
    fs::hard_link(folder.path("key"), folder.path("twin")).unwrap();
    let recording = folder.read("sysemu-1.rec");
    for command in [
        "audit --secret-file key --sarif key true",
        "audit --secret-file key --html link true",
        "audit --secret-file link -o twin true",
        "audit --via file:key --sarif ./key true",
        "audit --baseline key --sarif key true",
        "audit --sarif key ./key",
        "record --taint secret=file:key -o key",
        "record --firmware example:sense --sensor light=key -o key",
        "record --topology net.toml -o key",
        "record --guest tiny --script key -o key",
        "record --from sysemu-1.rec -o sysemu-1.rec",
        "dump --ram sysemu-1.rec",
    ] {
        folder.run(&command.replacen(' ', " --force ", 1)).fails_with(&["is an input of this command"]);
    }
    folder.run("dump --ram new --shadow ./new").fails_with(&["two outputs"]);
    assert!(folder.text("key") == "0,300\n" && folder.read("sysemu-1.rec") == recording);
}

#[test]
fn a_full_disk_keeps_the_old_file() {
    let folder = recorded("");
    folder.write("old", "precious");
    folder.run_limited("-f 2", "dump --ram old --force").fails_with(&["cannot write old"]);
    let outcome = folder.run_limited("-f 2", "record --guest tiny --script login.txt -o old --force");
    outcome.fails_with(&["cannot write old"]);
    assert_eq!(folder.text("old"), "precious");
    assert_eq!(names(&folder), ["login.txt", "old", "sysemu-1.rec"]);
}

#[test]
fn a_stream_an_empty_file_and_a_link_are_written_through() {
    let folder = recorded("--taint keyboard");
    folder.run("report -o /dev/stdout").exits(0).prints("<!doctype html>");
    folder.write("empty", "");
    symlink("empty", folder.path("link")).unwrap();
    folder.run("report -o link").exits(0);
    assert!(folder.path("link").is_symlink() && folder.text("empty").starts_with("<!doctype html>"));
}
