//! `analyze races`

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::lab::{check, functions, list, record_commands, record_mote};
use crate::support::{Folder, holds};

/// What races in `races.c` under every rule.
const TRUE_RACES: [&str; 5] = ["unguarded", "two_locks", "copied", "heap", "read_locked"];

/// The name of each variable that is raced on, or else its storage.
fn variables(report: &Value) -> BTreeSet<String> {
    let name = |variable: &Value| variable["name"].as_str().or(variable["storage"].as_str()).unwrap().to_owned();
    list(report, "findings").iter().map(|race| name(&race["variable"])).collect()
}

fn set(names: &[&[&str]]) -> BTreeSet<String> {
    names.concat().into_iter().map(String::from).collect()
}

/// The same as [`variables`], by ThreadSanitizer on the host.
fn sanitizer(folder: &Folder, compiler: &str, source: &str) -> BTreeSet<String> {
    folder.build(&format!("{compiler} -O1 -g -fsanitize=thread"), &format!("analyses/{source}"), "sanitized");
    // Its memory layout does not survive the wider randomisation of recent kernels.
    let report = folder.tool("setarch -R ./sanitized", &[]).exits(66).stderr;
    let places = report.lines().filter_map(|line| line.trim().strip_prefix("Location is "));
    places.map(|place| place.split('\'').nth(1).or(place.split(' ').next()).unwrap().to_owned()).collect()
}

#[test]
fn each_mode_gives_its_own_answer() {
    let folder = Folder::new();
    folder.build("gcc -O2 -g -pthread", "analyses/races.c", "races");
    record_commands(&folder, &["./races"]);
    let races = |mode| folder.run(&format!("analyze races --json --process races --mode {mode}")).exits(1).json();
    let report = races("happens-before");
    assert_eq!(variables(&report), sanitizer(&folder, "gcc", "races.c"));
    assert_eq!((variables(&report), list(&report, "findings").len()), (set(&[&TRUE_RACES]), TRUE_RACES.len()));
    assert_eq!(variables(&races("hybrid")), set(&[&TRUE_RACES, &["lucky_order"]]));
    let hand_overs = ["handed_over", "published", "published_on_heap", "posted", "phased"];
    assert_eq!(variables(&races("lockset")), set(&[&TRUE_RACES, &["lucky_order"], &hand_overs]));

    assert_eq!(folder.run("analyze races --json --process sh").exits(3).json()["contexts"], 0);

    let race = list(&report, "findings").iter().find(|race| race["variable"]["name"] == "two_locks").unwrap();
    let [earlier, later] = list(race, "accesses") else { panic!("{race}") };
    assert!(earlier["thread"] != later["thread"] && earlier["instructions"].as_u64() < later["instructions"].as_u64());
    let locks = [earlier, later].map(|access| access["locks"][0].as_str().unwrap().to_owned());
    assert_eq!(BTreeSet::from(locks), set(&[&["lock", "other_lock"]]));
    for access in [earlier, later] {
        assert_eq!(functions(access, "stack")[..2], ["different_locks", "start"]);
    }
}

#[test]
#[ignore = "long"]
fn other_builds_and_languages_agree_with_the_sanitizer() {
    let folder = Folder::new();
    let builds = [
        ("c-plain", "gcc -O0", "races.c"),
        ("c-static", "gcc -O2 -static", "races.c"),
        ("cpp-plain", "g++ -O0", "races.cpp"),
        ("cpp-optimised", "g++ -O2", "races.cpp"),
    ];
    builds.iter().for_each(|(name, compiler, source)| {
        folder.build(&format!("{compiler} -g -pthread"), &format!("analyses/{source}"), name)
    });
    record_commands(&folder, &["./c-plain", "./c-static", "./cpp-plain", "./cpp-optimised"]);
    let (report, in_cpp) = (folder.run("analyze races --json").exits(1).json(), sanitizer(&folder, "g++", "races.cpp"));
    for (name, _, source) in builds {
        let own: Vec<_> = list(&report, "findings").iter().filter(|race| race["process"] == name).collect();
        let expected = if source == "races.c" { set(&[&TRUE_RACES]) } else { in_cpp.clone() };
        assert_eq!(variables(&json!({"findings": own})), expected, "{name}: {:#}", json!(own));
    }
}

#[test]
fn relaxed_atomics_order_nothing() {
    let folder = Folder::new();
    let expected = set(&[&["both_relaxed", "relaxed_load", "relaxed_store", "relaxed_count", "in_builtins"]]);
    assert_eq!(sanitizer(&folder, "g++", "relaxed.cpp"), expected);
    for level in ["-O0", "-O2"] {
        folder.build(&format!("g++ {level} -g -pthread"), "analyses/relaxed.cpp", "relaxed");
        assert_eq!(variables(&check(&folder, "./relaxed", "races", 1)), expected, "{level}");
    }
}

#[test]
fn an_order_that_matters_and_cannot_be_read_is_inconclusive() {
    let folder = Folder::new();
    folder.shell("cp $PROGRAMS/analyses/fences.c . && gcc -O2 -g -pthread fences.c -o fences");
    check(&folder, "./fences", "races", 0);
    folder.shell("rm fences.c");
    let report = folder.run("analyze races run.rec --json").exits(3).json();
    assert_eq!(report["unchecked"][0]["obstacle"], "unknown-memory-order", "{report}");
}

#[test]
fn more_unordered_accesses_than_are_remembered_are_inconclusive() {
    let folder = Folder::new();
    folder.build("gcc -O1 -g -pthread", "analyses/crowded.c", "crowded");
    check(&folder, "./crowded 4096", "races --mode hybrid", 0);
    let report = check(&folder, "./crowded 4097", "races --mode hybrid", 3);
    assert!(matches!(list(&report, "unchecked"), [it] if it["obstacle"] == "crowded-variable"), "{report}");
}

#[test]
fn a_mote_races_with_its_handler_only_with_interrupts_enabled() {
    for level in ["-O0", "-Os"] {
        let folder = record_mote("mote-races.c", &format!("-g {level}"), "sleep 50ms");
        let report = folder.run("analyze races --json").exits(1).json();
        assert_eq!(variables(&report), set(&[&["careless"]]));
        let [main, handler] = list(&report["findings"][0], "accesses") else { panic!("{report}") };
        assert!(holds(main, &json!({"write": false, "interrupt": null})), "{main}");
        assert!(holds(&main["stack"][0], &json!({"function": "main", "line": 16})), "{main}");
        assert!(holds(handler, &json!({"write": true, "interrupt": 10})), "{handler}");
        folder.run("analyze races --process main").fails_with(&["need a Linux guest"]);
    }
    let folder = Folder::new();
    folder.run("record --board micaz --firmware example:broadcast --motes 2 --for 2s").exits(0);
    folder.run("analyze races").exits(0).prints("no races");
    folder.run("analyze races t=1ms").exits(3).prints("no interrupt handlers").prints("proves nothing");
}

#[test]
fn masking_one_interrupt_guards_against_it_unless_another_handler_unmasks_it() {
    let exposed = ["wrongly_masked", "after_masking"];
    let races = |folder: &Folder, from| variables(&folder.run(&format!("analyze races --json {from}")).exits(1).json());
    let folder = record_mote("mote-masks.c", "-Os", "sleep 20ms");
    assert_eq!(races(&folder, ""), set(&[&exposed]));
    assert_eq!(
        races(&record_mote("mote-masks.c", "-Os -DUNMASK", "sleep 20ms"), "--from t=1ms"),
        set(&[&exposed, &["masked"]])
    );
    // This one enables its interrupt once, before the stretch.
    assert_eq!(races(&record_mote("mote-races.c", "-Os", "sleep 20ms"), "--from t=1ms"), set(&[&["careless"]]));
}

#[test]
fn a_race_is_listed_once_for_all_motes() {
    let folder = record_mote("mote-races.c", "-Os", "sleep 1ms");
    folder.run("record --firmware firmware.elf --motes 3 --for 270ms -o three.rec").exits(0);
    let report = folder.run("analyze races three.rec --from t=250ms --json").exits(1).json();
    assert!(matches!(list(&report, "findings"), [race] if race["motes"] == json!([0, 1, 2])), "{report:#}");
}

#[test]
fn a_motes_preempted_tasks_race_with_one_another() {
    for flags in ["-Os -DFREERTOS", "-O1 -DFREERTOS"] {
        let folder = record_mote("mote-preempt.c", flags, "sleep 20ms");
        let report = folder.run("analyze races --json").exits(1).json();
        assert_eq!(variables(&report), set(&[&["careless", "small_count", "overrun"]]), "{flags}");
        let careless = list(&report, "findings").iter().find(|it| it["variable"]["name"] == "careless").unwrap();
        let accesses = list(careless, "accesses");
        assert!(accesses[0]["thread"] == 1 && accesses[1]["thread"] == 2, "{report:#}");
        assert!(accesses.iter().all(|access| access["interrupt"].is_null()), "{report:#}");
        assert_eq!([0, 1].map(|side| functions(&accesses[side], "stack")), [["share", "second"], ["share", "first"]]);
        folder.run("analyze races").exits(1).prints("task 2, holding no lock");
    }
}

#[test]
fn the_tasks_of_an_unknown_kernel_are_inconclusive_where_they_would_race() {
    let folder = record_mote("mote-preempt.c", "-Os", "sleep 20ms");
    let report = folder.run("analyze races --json").exits(3).json();
    assert!(list(&report, "findings").is_empty(), "{report:#}");
    assert!(matches!(list(&report, "unchecked"), [it] if it["obstacle"] == "unknown-kernel"), "{report}");
    folder.run("analyze races").exits(3).prints("only FreeRTOS's are known");
}
