//! `explore`, on programs and on firmware.

use serde_json::{Value, json};

use super::lab::{firmware, line_of, list, program};
use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, SYSEMU, holds};

/// Finds an input for a place, and returns what the program prints for it on the host.
#[track_caller]
fn prints_on_reaching(folder: &Folder, name: &str, options: &str) -> String {
    let found = folder
        .run(&format!("explore {options} --time-limit 900s --cases cases --force --json -- ./{name}"))
        .exits(0)
        .json();
    assert_eq!(found["goal"]["verdict"], "reached");
    folder.shell(&format!("cat cases/reach-*.input | ./{name}"))
}

#[test]
fn solves_a_checksum() {
    let folder = program("checksum", "-O2");
    assert_eq!(prints_on_reaching(&folder, "checksum", "--input stdin:12 --reach unlock --solver-time 100s"), "open\n");
}

quick_and_long!(follows_input_through_the_library_the_kernel_and_tables);
fn follows_input_through_the_library_the_kernel_and_tables(suite: Suite) {
    let folder = program("gates", "-O2 -DLIBRARY");
    for place in suite.take(3, ["keyword", "table", "piped", "span", "number"]) {
        assert_eq!(
            prints_on_reaching(&folder, "gates", &format!("--input stdin:8 --reach {place}")),
            format!("{place}\n")
        );
    }
}

#[test]
fn varies_a_file_to_reach_a_line() {
    let (folder, line) = (program("gates", "-O0"), line_of("gates", "/* writes */"));
    folder.run(&format!("explore --input file:data:4 --reach gates.c:{line} --cases cases -- ./gates data")).exits(0);
    assert_eq!(folder.shell("head -c 1 cases/reach-*.input"), "w");
    assert!(!folder.path("data").exists());
}

#[test]
fn says_unreachable_only_with_a_proof() {
    let line = "explore --input stdin:3 --json --reach";
    let proved = program("gates", "-O2").run(&format!("{line} never -- ./gates")).exits(1).json();
    assert!(holds(&proved, &json!({"goal": {"verdict": "unreachable"}, "exhaustive": true, "limitations": []})));

    // There is an input, but only by way of floating point.
    let missed = program("gates", "-O2 -DFLOAT").run(&format!("{line} rounded -- ./gates")).exits(3).json();
    assert_eq!(missed["goal"]["verdict"], "inconclusive");
    assert!(list(&missed["limitations"]).iter().any(|it| it["what"].as_str().unwrap().contains("made concrete")));
}

#[test]
fn keeps_crashes_and_records_a_case() {
    let folder = program("gates", "-O2");
    let line = "explore --input stdin:8 --solver-time 1s --cases cases --lcov lines.info --json -- ./gates";
    let found = folder.run(line).exits(1).json();
    for (cause, text, status) in [("SIGFPE", "/* divides */", 136), ("SIGSEGV", "/* writes */", 139)] {
        let crash = json!({"freed": false, "crash": {"cause": cause, "location": {"line": line_of("gates", text)}}});
        let case = list(&found["cases"]).iter().find(|case| holds(case, &crash)).unwrap();
        let file = case["file"].as_str().unwrap();
        assert_eq!(folder.shell(&format!("./gates < cases/{file} || echo $?")), format!("{status}\n"));
        let replay = format!("explore --input stdin:8 --replay cases/{file} -o crash.rec --force -- ./gates");
        folder.run(&replay).exits(0).remarks(cause);
    }
    folder.run("replay crash.rec --verify").exits(0);

    // Only a freed state calls `never`, and such a case has no input.
    let never = json!({"freed": true, "file": null, "start": {"function": "never"}});
    let freed = list(&found["cases"]).iter().find(|case| holds(case, &never)).unwrap_or_else(|| panic!("{found}"));
    let replay = format!(
        "explore --input stdin:8 --replay cases/{} -o freed.rec --force",
        freed["state_file"].as_str().unwrap()
    );
    folder.run(&format!("{replay} -- ./gates")).exits(0).remarks("from a freed state");
    folder.run("replay freed.rec --verify").exits(0);
    folder.run("analyze profile freed.rec --json").exits(0).prints("\"never\"");
    folder.run(&format!("{replay} -- cat")).fails_with(&["another program"]);
    let lines = folder.text("lines.info");
    let section = |name: &str| lines.split("TN:").find(|it| it.starts_with(name)).unwrap();
    assert!(section("input").contains("FNDA:0,never\n") && section("input").contains("FNDA:1,piped\n"));
    assert!(section("function").contains("FNDA:1,never\n"));
    folder.run(line).fails_with(&["cases holds the files of an earlier run", "--force"]);
}

/// The share of the paths that are not proved infeasible.
fn covered(found: &Value, strategy: usize) -> f64 {
    let number = |value: &Value| value.as_f64().unwrap();
    let open = number(&found["paths"]) - number(&found["infeasible_paths"]);
    // A path that is both covered and infeasible would count twice.
    assert_eq!(open, number(&found["coverage"][3]["covered_paths"]) + list(&found["uncovered"]).len() as f64);
    number(&found["coverage"][strategy]["covered_paths"]) / open
}

quick_and_long!(the_strategies_together_cover_parsers);
fn the_strategies_together_cover_parsers(suite: Suite) {
    for (name, bytes) in suite.take(1, [("json", 4), ("json", 16), ("http", 32), ("packet", 64)]) {
        let line = format!("explore --input stdin:{bytes} --time-limit 900s --jobs 1 --json -- ./{name}");
        let found = program(name, "-O1").run(&line).exits(0).json();
        assert!(covered(&found, 3) >= 0.95 && covered(&found, 3) > covered(&found, 0), "{name}: {}", found["coverage"]);
    }
}

#[test]
fn a_time_limit_gives_what_was_found() {
    let folder = firmware("lock", "-DSERIAL");
    let found =
        folder.run("explore --firmware app.elf --input serial:999 --for 9999s --time-limit 2s --json").exits(3).json();
    assert!(found["timed_out"] == true && covered(&found, 0) > 0.0, "{found}");
}

#[test]
fn a_search_that_has_not_seen_whole_runs_is_undecided() {
    let (folder, line) = (program("checksum", "-O2"), "explore --strategy input --json");
    let cut = folder.run(&format!("{line} --input stdin:12 --max-instructions 50 -- ./checksum")).exits(3).json();
    assert!(holds(&cut, &json!({"cut_short": true, "timed_out": false})), "{cut}");
    let unread = folder.run(&format!("{line} --input file:data:12 -- ./checksum")).exits(3).json();
    assert_eq!(unread["reads_input"], false);
}

#[test]
fn reaches_a_place_in_firmware_by_each_input() {
    for (flag, input) in [("SERIAL", "serial:16"), ("RADIO", "radio:40"), ("SENSOR", "adc:8")] {
        let folder = firmware("lock", &format!("-D{flag}"));
        let found =
            folder.run("explore --firmware app.elf --for 800ms --reach unlock --cases cases --json").exits(0).json();
        assert_eq!(found["input"], input);
        let line = format!(
            "explore --firmware app.elf --for 800ms --input {input} --replay cases/reach-0001.input -o run.rec"
        );
        folder.run(&line).exits(0);
        folder.run("replay run.rec").exits(0).prints("open");
        folder.run("replay run.rec --verify").exits(0);
    }
}

#[test]
fn covers_firmware() {
    let folder = firmware("lock", "-DRADIO");
    let found = folder.run("explore --firmware app.elf --input radio --for 200ms --cases cases --json").exits(0).json();
    assert!(covered(&found, 3) >= 0.95 && covered(&found, 3) > covered(&found, 0), "{}", found["coverage"]);
    assert!(list(&found["limitations"]).iter().all(|it| it["location"]["function"] != "__vectors"), "{found}");
    assert_eq!(serde_json::from_str::<Value>(&folder.text("cases/cases.json")).unwrap(), found);
    for case in list(&found["cases"]).iter().filter(|case| case["freed"] == false) {
        assert_eq!(hex::encode(folder.read(&format!("cases/{}", case["file"].as_str().unwrap()))), case["hex"]);
    }
}

#[test]
fn refuses_what_cannot_work() {
    let folder = firmware("lock", "-DSENSOR");
    folder.run("explore --input stdin -- true").fails_with(&["stdin:N"]);
    folder.run("explore --input stdin:0 -- true").fails_with(&["from 1 to"]);
    folder.run("explore --input radio -- true").fails_with(&["need --firmware"]);
    folder.run("explore --firmware app.elf --input stdin:4").fails_with(&["firmware takes"]);
    folder.run("explore --firmware app.elf --reach unlok").fails_with(&["did you mean unlock"]);
    folder.run("explore --firmware app.elf --reach lock.c:1").fails_with(&["the nearest line"]);
    folder.write("short.input", "x");
    folder.run("explore --firmware app.elf --input adc --replay short.input -o run.rec").fails_with(&["has 16"]);

    let without_solver = |line: &str| {
        let output = folder.command(SYSEMU).args(line.split(' ')).env("SYSEMU_Z3", "/nowhere/z3").output();
        crate::support::Outcome::from(output.unwrap())
    };
    without_solver("explore --firmware app.elf").fails_with(&["apt install z3"]);
    without_solver("states app.elf").fails_with(&["apt install z3"]);
    without_solver("run --firmware app.elf --for 1s").exits(0);
}

#[test]
fn a_freed_case_of_firmware_is_recorded() {
    let (folder, command) = (firmware("lock", "-DSENSOR"), "explore --firmware app.elf --input serial:1 --for 1ms");
    let found = folder.run(&format!("{command} --strategy function --cases cases --json")).json();
    let case = list(&found["cases"]).iter().find(|case| case["freed"] == true).unwrap();
    let replay = format!("{command} --replay cases/{} -o freed.rec", case["state_file"].as_str().unwrap());
    let said = folder.run(&replay).exits(0).stderr;
    folder.run("replay freed.rec --verify --engine interpreter").exits(0);
    let instructions = folder.run("info freed.rec --json").json()["instructions"].as_u64().unwrap();
    assert!(instructions > 1 && said.contains(&format!("Ran {instructions} instructions")), "{said}");
    folder.write("bad.state", "{}");
    folder.run(&format!("{command} --replay bad.state -o bad.rec")).fails_with(&["not a freed case"]);
}
