//! `--chaos`, `--until-failure`, and confirming a race.

use serde_json::json;

use crate::cpus::built;
use crate::gdb::debug;
use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, holds};

const BUGS: [(&str, &str); 3] = [("deadlock", "hung"), ("wrong-order", "died of SIGSEGV"), ("lost-wakeup", "hung")];

#[test]
#[ignore = "long"]
fn a_check_that_is_overtaken_is_caught_and_its_seed_repeats_it() {
    let folder = built("check-then-use", "");
    let search = folder
        .run("record -o crash.rec --cpus 2 --chaos --until-failure 200 --json -- ./check-then-use")
        .exits(1)
        .json();
    assert!(holds(&search, &json!({"exit": {"signal": 11}, "recording": "crash.rec"})), "{search}");
    folder.run("replay crash.rec --verify").exits(0);
    debug(&folder, "crash.rec", &["bt"]).prints("check-then-use.c:9");
    folder.run(&format!("run --cpus 2 --chaos --seed {} -- ./check-then-use", search["failing_seed"])).exits(139);
    folder
        .run("record --chaos --until-failure 200 -- ./check-then-use")
        .exits(1)
        .remarks("`sysemu debug sysemu-1.rec`");
}

#[test]
fn a_profile_counts_each_instruction_once_across_stalls_and_turns() {
    let folder = built("check-then-use", "");
    for options in ["--seed 3", "--seed 4", "--seed 4 --cpus 3"] {
        folder.run(&format!("record -o run.rec --force --chaos {options} -- ./check-then-use"));
        let profile = folder.run("analyze profile run.rec --machine --json").exits(0).json();
        let [from, to] = ["from", "to"].map(|end| profile[end]["instructions"].as_u64().unwrap());
        // A change of CPUs is a moment, but no code.
        let switches = (to - from).checked_sub(profile["instructions"].as_u64().unwrap()).unwrap();
        assert!(if options.contains("--cpus") { switches < (to - from) / 100 } else { switches == 0 }, "{options}");
    }
    folder.run("analyze races run.rec").exits(1).prints("Race on shared");
}

quick_and_long!(classic_bugs_are_caught_and_their_fixed_twins_pass);
fn classic_bugs_are_caught_and_their_fixed_twins_pass(suite: Suite) {
    let (buggy, fixed) = (built("bugs", ""), built("bugs", "-DFIXED"));
    for (bug, failure) in suite.take(1, BUGS) {
        buggy.run(&format!("run --cpus 2 --chaos --until-failure 200 -- ./bugs {bug}")).exits(1).remarks(failure);
        let seeds = if suite == Suite::Quick { 2 } else { 200 };
        fixed
            .run(&format!("record --cpus 2 --chaos --until-failure {seeds} -- ./bugs {bug}"))
            .exits(0)
            .remarks("passed");
    }
    assert_eq!(fixed.shell("ls"), "bugs\n");
}

#[test]
fn each_try_gets_the_input_and_only_the_failing_one_is_shown() {
    let folder = Folder::new();
    let line = "echo word | \"$0\" run --seed 7 --until-failure 3 -- sh -c 'cat; exit 4'";
    let outcome =
        folder.tool("sh -c", &[line, crate::support::SYSEMU]).exits(1).remarks("status 4 with --seed 7, on try 1");
    assert_eq!(outcome.stdout, "word\n");
    folder.run("run --until-failure 2 --for 1s -- sleep 5").exits(1).remarks("hung");
    folder.run("run --until-failure 2 -- ./missing").exits(125).remarks("missing");
    folder.run("run --until-failure 2").fails_with(&["needs a program"]);
}

quick_and_long!(a_race_is_confirmed_by_the_other_order);
fn a_race_is_confirmed_by_the_other_order(suite: Suite) {
    let folder = built("orders", "");
    let other_end = json!({"outcome": "other-end", "recorded": 0, "reordered": 256});
    let cases = [
        (1, "output", json!({"outcome": "other-output"})),
        (2, "status", other_end),
        (2, "nothing", json!({"outcome": "same"})),
    ];
    for (cpus, word, outcome) in suite.take(1, cases) {
        folder.run(&format!("record --cpus {cpus} -- ./orders {word}")).exits(0);
        assert_eq!(folder.run("analyze races --confirm --json").exits(1).json()["findings"][0]["other_order"], outcome);
    }
}
