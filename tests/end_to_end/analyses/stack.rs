//! `analyze stack`

use serde_json::{Value, json};

use super::lab::{check, functions, list, record_commands, record_linux, record_mote};
use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, holds};

const LEVELS: [&str; 3] = ["-O0", "-Os", "-O2 -mcall-prologues"];

#[track_caller]
fn only_finding(folder: &Folder, options: &str, pattern: Value) -> Value {
    let report = folder.run(&format!("analyze stack --json {options}")).exits(1).json();
    let [finding] = list(&report, "findings") else { panic!("not one finding: {report:#}") };
    assert!(holds(finding, &pattern), "no {pattern} in {finding:#}");
    finding.clone()
}

/// Returns how many returns were checked.
#[track_caller]
fn assert_clean(folder: &Folder, options: &str) -> u64 {
    folder.run(&format!("analyze stack --json {options}")).exits(0).json()["returns_checked"].as_u64().unwrap()
}

#[test]
fn a_smashed_return_address_is_traced_to_its_writer_and_its_input_byte() {
    let folder = Folder::new();
    let builds = [("plain", "-O0"), ("optimised", "-O2"), ("protected", "-O2 -fstack-protector-all")];
    let line: String = ('0'..='9').chain('a'..='z').chain('A'..='Z').take(56).collect();
    let mut script = String::from("taint off\n");
    for (name, flags) in builds {
        folder.build(&format!("gcc -g {flags}"), "analyses/smash.c", name);
        script += &format!(
            "send \"./{name}\\n\"\nwait \"name?\"\ntaint on {name}\nsend \"{line}\\n\"\ntaint off\nsleep 20ms\n"
        );
    }
    record_linux(&folder, &script);
    let report = folder.run("analyze stack --json --taint serial").exits(1).json();
    assert_eq!(list(&report, "findings").len(), builds.len(), "{report:#}");
    for (finding, (name, _)) in list(&report, "findings").iter().zip(builds) {
        assert!(holds(finding, &json!({"kind": "return-address", "process": name, "occurrences": 1})), "{finding:#}");
        assert_eq!(functions(&finding["overwrite"], "written_by")[..3], ["copy", "greet", "main"]);
        assert_eq!(finding["overwrite"]["written_by"][0]["line"], 8);
        let offset = finding["input_offset"].as_u64().unwrap() as usize;
        assert_eq!(finding["found"].as_u64().unwrap().to_le_bytes(), line.as_bytes()[offset..][..8], "{name}");
    }

    // The debugger opens on the store, with the return address still whole.
    let Value::Object(first) = &report["findings"][0] else { unreachable!() };
    let (moment, pid) = (format!("t={}", first["overwrite"]["instructions"]), first["pid"].to_string());
    let shown = folder.sysemu(&["debug", &moment, "--pid", &pid, "--", "-batch", "-nx", "-ex", "backtrace"]);
    shown.exits(0).prints("smash.c:8").prints("in main");
}

quick_and_long!(a_call_through_a_tainted_pointer_is_found_even_if_it_faults);
fn a_call_through_a_tainted_pointer_is_found_even_if_it_faults(suite: Suite) {
    let folder = Folder::new();
    let builds = [("plain", "-O2"), ("retpoline", "-O2 -mindirect-branch=thunk -fcf-protection=none")];
    let mut script = String::new();
    for (name, flags) in builds {
        folder.build(&format!("gcc -g {flags}"), "analyses/smash.c", name);
        script +=
            &format!("send \"./{name} x\\n\"\nwait \"name?\"\nsend \"{}\\n\"\nwait \"Segmentation\"\n", "A".repeat(24));
    }
    record_linux(&folder, &script);
    for (name, _) in suite.take(1, builds) {
        let pattern = json!({"kind": "tainted-jump", "target": 0x4141_4141_4141_4141_u64});
        let finding = only_finding(&folder, &format!("--taint serial --process {name}"), pattern);
        assert!(functions(&finding, "stack").contains(&"main"));
    }
}

#[test]
fn signals_longjmp_exceptions_threads_and_retpolines_raise_no_alarm() {
    let folder = Folder::new();
    folder.build("g++ -pthread -O0", "analyses/unusual-returns.cpp", "plain");
    let thunks = "-mindirect-branch=thunk -mfunction-return=thunk -fcf-protection=none";
    folder.build(&format!("g++ -pthread -O2 -static -s {thunks}"), "analyses/unusual-returns.cpp", "stripped");
    record_commands(&folder, &["./plain", "./stripped"]);
    assert!(assert_clean(&folder, "--taint serial") > 100_000);
}

#[test]
fn a_smashed_return_address_is_found_though_it_is_never_used_or_its_stack_was_left() {
    let (folder, ways) = (Folder::new(), ["exit", "trap", "jump", "switch"]);
    folder.build("gcc -O1 -g -w", "analyses/unused-smash.c", "smash");
    let report = check(&folder, &format!("for it in {}; do ./smash $it; done; true", ways.join(" ")), "stack", 1);
    assert_eq!(list(&report, "findings").len(), ways.len(), "{report:#}");
    for finding in list(&report, "findings") {
        assert!(holds(finding, &json!({"kind": "return-address", "found": 0x4141_4141})), "{finding:#}");
        assert_eq!(functions(&finding["overwrite"], "written_by")[..2], ["inner", "outer"]);
    }
    let mote = record_mote("mote-unused-smash.c", "-g -O1", "sleep 1ms");
    let finding = only_finding(&mote, "", json!({"kind": "return-address"}));
    assert_eq!(functions(&finding["overwrite"], "written_by")[0], "serve");
}

#[test]
#[ignore = "long"]
fn a_linux_boot_has_no_findings() {
    let folder = Folder::new();
    record_commands(&folder, &["true"]);
    assert!(assert_clean(&folder, "--from t=0") > 1_000_000);
}

#[test]
fn the_example_firmware_has_no_findings() {
    let folder = Folder::new();
    let motes = (0..).zip(["blink", "sense", "broadcast", "receive", "leak", "forward"]);
    let mote = |(id, name): (u32, _)| format!("[[mote]]\nid = {id}\nfirmware = \"example:{name}\"\n");
    folder.write("network.toml", motes.map(mote).collect::<String>());
    folder.run("record --board micaz --topology network.toml --for 3s").exits(0);
    assert!(assert_clean(&folder, "--taint radio,adc") > 1000);
}

#[test]
fn a_mote_smashed_from_its_serial_port() {
    for level in LEVELS {
        let folder =
            record_mote("mote-smash.c", &format!("-g {level}"), "sleep 5ms\nsend \"ab\\nABCDEFGHIJ\\n\"\nsleep 5ms");
        let finding = only_finding(&folder, "--taint serial", json!({"kind": "return-address", "mote": 0}));
        assert_eq!(functions(&finding["overwrite"], "written_by")[..2], ["read_line", "obey"]);
        assert_eq!(finding["overwrite"]["written_by"][0]["line"], 8);
        // A return address counts words, and has its high byte first.
        let bytes = b"ab\nABCDEFGHIJ"[finding["input_offset"].as_u64().unwrap() as usize..].first_chunk().unwrap();
        assert_eq!(finding["found"], 2 * u32::from(u16::from_be_bytes(*bytes)), "{level}");
    }
}

#[test]
fn a_motes_tainted_call_is_found_and_its_switch_is_not() {
    for level in LEVELS {
        let folder = record_mote("mote-jump.c", level, "sleep 5ms\nsend \"abdhc\\x01\\xf0\"\nsleep 5ms");
        let finding = only_finding(&folder, "--taint serial", json!({"kind": "tainted-jump", "target": 2 * 0xf001}));
        assert_eq!(functions(&finding, "stack")[..2], ["call_input", "main"]);
    }
}

#[test]
fn a_motes_stack_grows_into_its_data() {
    for flags in ["-Os", "-Os -DLEAF", "-O0 -DLEAF"] {
        let folder = record_mote("mote-overflow.c", flags, "sleep 50ms");
        let finding = only_finding(&folder, "", json!({"kind": "stack-overflow", "variable": "samples"}));
        assert!(functions(&finding, "stack")[0].starts_with("work"));
    }
}

#[test]
fn firmware_that_does_not_say_where_its_data_ends_is_inconclusive() {
    let folder = record_mote("mote-overflow.c", "-Os", "sleep 1ms");
    folder.shell("avr-objcopy -O ihex firmware.elf firmware.hex");
    folder.run("record --firmware firmware.hex --for 50ms -o hex.rec").exits(0);
    let report = folder.run("analyze stack hex.rec --json").exits(3).json();
    assert!(matches!(list(&report, "unchecked"), [it] if it["obstacle"] == "unknown-data-end"), "{report}");
}

#[test]
fn a_motes_tasks_raise_no_alarm() {
    for level in LEVELS {
        assert!(assert_clean(&record_mote("mote-tasks.c", level, "sleep 50ms"), "") > 20, "{level}");
    }
}

#[test]
fn each_preempted_task_has_its_own_returns_and_its_own_limit() {
    for kernel in ["", "-DFREERTOS"] {
        let record =
            |flags| record_mote("mote-preempt.c", &format!("-Os -fno-toplevel-reorder {kernel} {flags}"), "sleep 20ms");
        assert!(assert_clean(&record(""), "") > 1000, "{kernel}");
        let finding = only_finding(&record("-DDEEP"), "", json!({"kind": "stack-overflow", "task": 1}));
        assert_eq!(functions(&finding, "stack")[0], "descend");
        let report = record("-DSMASH").run("analyze stack --json").exits(1).json();
        assert_eq!(functions(&report["findings"][0]["overwrite"], "written_by"), ["linger", "first"], "{report:#}");
    }
}
