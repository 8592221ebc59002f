//! `analyze timing`

use std::collections::BTreeSet;

use serde_json::Value;

use super::lab::{expectation, functions, list, record_mote};
use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, SYSEMU};

/// The kind and the innermost function of each finding in a `command` that reads a secret.
fn leaks(folder: &Folder, command: &str, options: &str) -> BTreeSet<(String, String)> {
    let record = format!("{SYSEMU} record -o run.rec --force --memory 256M --taint stdin -- {command}");
    folder.shell(&format!("printf '0123456789\\0bcdefghijklmnopqrstuv' | {record} > output"));
    let outcome = folder.run(&format!("analyze timing run.rec --json {options}"));
    let found = places(&outcome.json());
    outcome.exits(i32::from(!found.is_empty()));
    found
}

fn places(report: &Value) -> BTreeSet<(String, String)> {
    let place = |it: &Value| (it["kind"].as_str().unwrap().into(), functions(it, "stack")[0].into());
    list(report, "findings").iter().map(place).collect()
}

fn only(kind: &str, function: &str) -> BTreeSet<(String, String)> {
    BTreeSet::from([(kind.into(), function.into())])
}

#[test]
fn the_known_cases_give_their_answers() {
    let folder = Folder::new();
    for (name, width) in [("constant", 64), ("division", 32), ("early-exit", 32), ("table", 64)] {
        folder.build(&format!("gcc -O1 -g -m{width}"), &format!("timing/{name}.c"), "case");
        let expected = expectation(&folder.shell(&format!("cat $PROGRAMS/timing/{name}.c")));
        assert_eq!(leaks(&folder, "./case", ""), BTreeSet::from_iter(expected), "{name}");
    }
    folder.run("analyze timing run.rec").exits(1).prints("table.c:7").prints("16 times in all");
    folder.run("record -o plain.rec --memory 256M -- true").exits(0);
    folder.run("analyze timing plain.rec").fails_with(&["nothing is tainted", "--taint"]);
    folder.run("analyze timing plain.rec --taint stdin").exits(3).prints("no tainted byte");
}

quick_and_long!(libsodium_passes_and_memcmp_and_a_table_aes_do_not);
fn libsodium_passes_and_memcmp_and_a_table_aes_do_not(suite: Suite) {
    let folder = Folder::new();
    folder.shell(
        "gcc -O1 -g $PROGRAMS/timing/libraries.c -lsodium -o it; gcc -g $PROGRAMS/timing/table-aes.c -lcrypto -o aes",
    );
    for way in suite.take(1, ["compare", "publish"]) {
        assert_eq!(leaks(&folder, &format!("./it {way}"), ""), BTreeSet::new(), "{way}");
    }
    for way in suite.take(1, ["keep", "choose"]) {
        assert_eq!(leaks(&folder, &format!("./it {way}"), ""), only("address", "look_up"), "{way}");
    }
    assert!(
        leaks(&folder, "./it memcmp", "")
            .iter()
            .any(|(kind, function)| kind == "branch" && function.contains("memcmp"))
    );
    assert!(leaks(&folder, "./aes", "").iter().any(|(kind, _)| kind == "address"));
}

quick_and_long!(a_string_counts_by_its_own_bytes_and_not_by_its_neighbours);
fn a_string_counts_by_its_own_bytes_and_not_by_its_neighbours(suite: Suite) {
    let folder = Folder::new();
    folder.build("gcc -O1 -g -fno-builtin", "timing/strings.c", "it");
    for (way, kind, function) in
        suite.take(1, [("count", "branch", "fill"), ("place", "address", "fill"), ("compare", "branch", "compare")])
    {
        assert_eq!(leaks(&folder, &format!("./it {way}"), ""), only(kind, function), "{way}");
    }
    for (way, function) in suite.take(1, [("length", "strlen"), ("needle", "strchr")]) {
        assert!(leaks(&folder, &format!("./it {way}"), "").iter().any(|(_, name)| name.contains(function)), "{way}");
    }
    assert_eq!(leaks(&folder, "./it public", ""), BTreeSet::new());
}

#[test]
fn the_kernel_counts_only_if_asked() {
    let folder = Folder::new();
    folder.write("open.c", "char name[9]; int main(void) { read(0, name, 8); access(name, 0); }");
    folder.shell("gcc -w -std=c99 open.c -o open");
    assert_eq!(leaks(&folder, "./open", ""), BTreeSet::new());
    let report = folder.run("analyze timing run.rec --json --kernel").exits(1).json();
    assert!(list(&report, "findings").iter().all(|it| it["stack"][0]["module"] == "kernel"), "{report}");
}

#[test]
fn a_mote_that_compares_a_code_shows_its_early_exit() {
    let folder = record_mote("../timing/mote.c", "-Os -gdwarf-4", "sleep 1ms\nsend \"12x4\"\nsleep 5ms");
    let report = folder.run("analyze timing --taint serial --json").exits(1).json();
    assert_eq!((places(&report), &report["findings"][0]["occurrences"]), (only("branch", "careless"), &3.into()));
}
