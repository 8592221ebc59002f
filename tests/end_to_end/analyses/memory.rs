//! `analyze memory`

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::lab::{check, expectation, functions, list};
use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, holds};

/// How the name of a function with an error begins, and its kind.
const KINDS: [(&str, &str); 6] = [
    ("read_", "invalid-read"),
    ("write_", "invalid-write"),
    ("free_", "invalid-free"),
    ("value_", "undefined-value"),
    ("output_", "undefined-output"),
    ("lost_", "lost-block"),
];

fn kind_of(function: &str) -> Option<&'static str> {
    KINDS.into_iter().find(|(prefix, _)| function.starts_with(prefix)).map(|(_, kind)| kind)
}

/// The function of each finding, which must be named for its kind.
pub fn blamed(report: &Value) -> BTreeSet<String> {
    let blame = |finding: &Value| {
        let name = functions(finding, "stack").into_iter().find(|name| kind_of(name).is_some());
        assert_eq!(name.and_then(kind_of), finding["kind"].as_str(), "{finding}");
        name.unwrap().to_owned()
    };
    list(report, "findings").iter().map(blame).collect()
}

/// The same by Memcheck on the host: the first such function under each heading.
pub fn memcheck(folder: &Folder, program: &str) -> BTreeSet<String> {
    let options = "valgrind -q --leak-check=full --show-leak-kinds=definite,indirect";
    let log = folder.tool(options, &[program]).exits(0).stderr;
    let lines: Vec<_> = log.lines().map(|line| line.splitn(3, "==").last().unwrap()).collect();
    let named = |line: &&str| line.split(' ').find(|word| kind_of(word).is_some()).map(String::from);
    lines.split(|line| line.trim().is_empty()).filter_map(|error| error.iter().find_map(named)).collect()
}

fn finding<'a>(report: &'a Value, function: &str) -> &'a Value {
    list(report, "findings").iter().find(|it| functions(it, "stack").contains(&function)).unwrap()
}

quick_and_long!(each_error_is_found_where_memcheck_finds_it);
fn each_error_is_found_where_memcheck_finds_it(suite: Suite) {
    let folder = Folder::new();
    folder.build("gcc -O1 -g -pthread -w", "memory/errors.c", "errors");
    let mut expected = memcheck(&folder, "./errors");
    // Memcheck cannot tell `memcpy` from `memmove` where they are the same code.
    expected.insert("write_over_with_memcpy".into());
    assert_eq!(expected.len(), 36, "{expected:?}");
    for compiler in suite.take(1, ["gcc -O1", "gcc -O0 -m32", "gcc -O2 -static"]) {
        folder.build(&format!("{compiler} -g -pthread -w"), "memory/errors.c", "errors");
        let report = check(&folder, "./errors", "memory", 1);
        assert_eq!(blamed(&report), expected, "{compiler}");

        for name in ["read_after_free", "read_after_reuse"] {
            let freed = finding(&report, name);
            assert!(holds(freed, &json!({"cause": "freed", "bytes": 1, "block": {"size": 64}})), "{freed}");
            assert_eq!(functions(&freed["block"], "allocated_by")[1..3], ["block", name]);
            assert_eq!(functions(&freed["block"], "freed_by")[1], name);
        }
        for name in expected.iter().filter(|name| name.starts_with("value_") || name.starts_with("output_")) {
            let origin = &finding(&report, name)["origin"];
            let made_in = if origin["storage"] == "heap" { &origin["allocated_by"][2] } else { &origin["frame"] };
            assert_eq!(made_in["function"], **name, "{compiler}: {origin}");
        }
        assert!(holds(finding(&report, "lost_blocks"), &json!({"cause": "definite", "bytes": 300, "occurrences": 3})));
    }
}

#[test]
fn errors_that_end_a_process_or_cross_to_another_are_found() {
    let folder = Folder::new();
    folder.build("gcc -O1 -g -pthread -w", "memory/errors.c", "errors");
    folder.build("g++ -std=c++17 -O1 -g -w", "memory/families.cpp", "families");
    let report = check(
        &folder,
        "for it in twice reused middle nowhere between; do ./errors $it; done; EXHAUST=1 ./families",
        "memory",
        1,
    );
    let mut expected = memcheck(&folder, "./families");
    assert_eq!(expected.len(), 4, "{expected:?}");
    let in_c = ["free_twice", "free_the_middle", "write_to_nowhere", "output_to_a_pipe", "value_from_a_pipe"];
    expected.extend(in_c.into_iter().chain(["value_from_shared_memory", "free_after_reuse"]).map(String::from));
    assert_eq!(blamed(&report), expected);
    assert_eq!(functions(&finding(&report, "value_from_a_pipe")["origin"], "allocated_by")[2], "between_processes");

    let crash = finding(&report, "write_to_nowhere");
    let command = format!("debug run.rec t={} --pid {} -- -batch -ex bt", crash["instructions"], crash["pid"]);
    folder.run(&command).exits(0).prints("#0  write_to_nowhere");
}

#[test]
fn a_pointer_knows_its_block_however_often_the_memory_is_reused() {
    let folder = Folder::new();
    for (compiler, command, count) in [("gcc -O1", "./reuse", 3), ("gcc -O1 -m32", "./reuse many", 4)] {
        folder.build(&format!("{compiler} -g -w"), "memory/reuse.c", "reuse");
        let report = check(&folder, command, "memory", 1);
        assert_eq!(blamed(&report).len(), count, "{compiler}: {report:#}");
        assert_eq!(finding(&report, "read_every_earlier_block")["occurrences"], 300);
        let overrun = finding(&report, "write_into_the_next_block");
        assert!(holds(overrun, &json!({"cause": "no-block", "block": {"size": 328}})), "{overrun}");
    }
}

#[test]
fn call_stacks_that_look_alike_are_told_apart() {
    let folder = Folder::new();
    for compiler in ["gcc -O2", "gcc -O0 -m32"] {
        folder.build(&format!("{compiler} -g -w"), "memory/stacks.c", "stacks");
        let report = check(&folder, "./stacks", "memory", 1);
        for (caller, blocks) in [("lost_from_one", 100), ("lost_from_its_twin", 200), ("lost_from_further_down", 400)] {
            assert_eq!(finding(&report, caller)["occurrences"], blocks, "{compiler}: {report:#}");
        }
    }
}

#[test]
fn string_instructions_move_identities_and_are_checked_against_them() {
    let folder = Folder::new();
    folder.build("gcc -O1 -g -w", "memory/repeats.c", "repeats");
    let (report, expected) = (check(&folder, "./repeats", "memory", 1), memcheck(&folder, "./repeats"));
    assert_eq!((blamed(&report), expected.len()), (expected, 4), "{report:#}");
}

#[test]
fn a_32_bit_block_never_gets_the_identity_of_a_stale_pointer() {
    let folder = Folder::new();
    folder.build("gcc -O1 -m32 -g -w", "memory/identities.c", "identities");
    let report = check(&folder, "./identities", "memory", 1);
    assert_eq!(finding(&report, "read_after_every_identity")["occurrences"], 200, "{report:#}");
    assert_eq!(report["unchecked"], json!([]));
    let report = check(&folder, "./identities keep", "memory", 3);
    assert!(matches!(list(&report, "unchecked"), [it] if it["obstacle"] == "out-of-identities"), "{report}");
}

#[test]
fn an_undefined_lane_is_an_error_only_where_it_is_used() {
    let folder = Folder::new();
    folder.build("gcc -O1 -g -w -msse4.1", "memory/lanes.c", "lanes");
    let report = check(&folder, "./lanes", "memory", 1);
    assert_eq!((blamed(&report).len(), list(&report, "findings").len()), (7, 7), "{report:#}");
}

#[test]
fn each_bit_is_followed_whichever_of_its_neighbours_are_undefined() {
    let folder = Folder::new();
    folder.build("gcc -O1 -g -w", "memory/patterns.c", "patterns");
    let report = check(&folder, "./patterns", "memory", 1);
    assert_eq!((blamed(&report), list(&report, "findings").len()), (memcheck(&folder, "./patterns"), 4), "{report:#}");
}

#[test]
fn the_lost_blocks_of_a_program_that_still_runs_are_not_known() {
    let report = check(&Folder::new(), "/bin/sleep 100 > /dev/null 2>&1 & /bin/sleep 0.1", "memory", 3);
    assert!(matches!(list(&report, "unchecked"), [it] if it["obstacle"] == "still-running"), "{report}");
}

#[test]
fn correct_programs_are_clean() {
    let folder = Folder::new();
    let builds = [("gcc -O2", "a"), ("gcc -O0 -m32", "b"), ("gcc -O3 -static", "c")];
    builds
        .iter()
        .for_each(|(compiler, name)| folder.build(&format!("{compiler} -g -pthread -w"), "memory/correct.c", name));
    let real =
        "ls -l /etc/apt | wc -l; git init -q /tmp/g && cd /tmp/g && seq 99 > a && git add a && git diff --cached";
    let report = check(&folder, &format!("./a && ./b && ./c && {real}"), "memory", 0);
    assert!(report["programs"].as_u64() >= Some(10) && report["possibly_lost_bytes"].as_u64() >= Some(150), "{report}");
}

#[test]
fn bytes_that_the_kernel_never_set_are_found_as_they_reach_a_program() {
    let folder = Folder::new();
    let module = "gcc -O1 -c -mcmodel=kernel -mno-red-zone -mno-sse -fno-pic -fno-stack-protector -fcf-protection=none";
    folder.build(&format!("{module} -fno-asynchronous-unwind-tables"), "memory/leaky-module.c", "leaky.ko");
    folder.build("gcc -O1 -g", "memory/load-module.c", "load");
    // By default, the kernel zeroes each block that it allocates.
    let script = "./load && ls -l /proc/self/ /sys/kernel /tmp | wc -l && cat /proc/self/maps /proc/net/dev > /tmp/a";
    let record =
        ["record", "-o", "run.rec", "--memory", "256M", "--append", "init_on_alloc=0", "--", "sh", "-c", script];
    folder.sysemu(&record).exits(0);
    let report = folder.run("analyze memory run.rec --json").exits(1).json();
    assert_eq!(list(&report, "findings").len(), 2, "{report}");
    let [local, block] = ["padded_local", "padded_block"].map(|name| finding(&report, name));
    let leak = |origin| json!({"kind": "undefined-output", "cause": "kernel", "origin": origin});
    assert!(holds(local, &leak(json!({"storage": "stack", "frame": {"module": "kernel"}}))), "{local}");
    assert!(holds(block, &leak(json!({"storage": "heap", "size": 16}))), "{block}");
}

#[test]
fn the_known_cases_give_their_answers_and_can_be_excused() {
    let folder = Folder::new();
    let cases = ["bit-fields", "heap-overflow", "lost-block", "padding-written", "undefined-branch", "use-after-free"];
    cases.iter().for_each(|name| folder.build("gcc -O1 -g", &format!("memory/{name}.c"), name));
    let report = check(&folder, &format!("./{}; true", cases.join("; ./")), "memory", 1);
    let expected: Vec<_> =
        cases.iter().filter_map(|it| expectation(&folder.shell(&format!("cat $PROGRAMS/memory/{it}.c")))).collect();
    assert_eq!(list(&report, "findings").len(), expected.len());
    expected.iter().for_each(|(kind, function)| assert_eq!(finding(&report, function)["kind"], **kind));

    let run = |options: &str| folder.run(&format!("analyze memory run.rec --no-origins {options}"));
    run("--sarif found.sarif --allow fil? --allow lost-block.c")
        .exits(1)
        .prints("24 bytes into a freed block of 64")
        .prints("Excused: 2");
    let sarif: Value = serde_json::from_slice(&folder.read("found.sarif")).unwrap();
    let rules: Vec<_> = list(&sarif["runs"][0], "results").iter().map(|it| it["ruleId"].clone()).collect();
    assert_eq!(rules, ["undefined-output", "undefined-value", "invalid-read"]);

    folder.write("known.json", report.to_string());
    run("--baseline known.json").exits(0).prints("Excused: 5");
    folder.write("known.json", report.to_string().replace("\"bytes\":300", "\"bytes\":200"));
    run("--baseline known.json").exits(1).prints("Lost: 300 bytes in 3 blocks");
    run("--baseline found.sarif").fails_with(&["not a whole report", "--json"]);

    // By default, Valgrind may blame the caller of a short function.
    let generate =
        "valgrind -q --leak-check=full --gen-suppressions=all --vex-guest-chase=no --px-default=allregs-at-mem-access";
    folder.shell(&format!("for it in {}; do {generate} ./$it 2>&1 >/dev/null || :; done > all.supp", cases.join(" ")));
    run("--suppressions all.supp").exits(0).prints("no findings").prints("Suppressed");
    folder.write("one.supp", "\u{feff}# Ours\r\n{\r\n any\r\n Memcheck:Addr4\r\n ...\r\n fun:ma*\r\n}\r\n");
    run("--suppressions one.supp").exits(1).prints("Suppressed: 2");
    folder.write("open.supp", "{\n any\n Memcheck:Cond\n fun:main\n");
    run("--suppressions open.supp").fails_with(&["open.supp:1", "closing"]);
}
