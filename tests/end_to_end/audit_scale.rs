//! Baselines, and answers that must not change with the number of copies.

use serde_json::json;

use crate::audit_support::audit_case;
use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, SYSEMU, holds};

#[test]
fn a_baseline_excuses_no_more_and_no_larger_copies_even_of_a_stripped_program() {
    let folder = Folder::new();
    let program = folder.compile("twins/many.c", false);
    folder.shell("strip many");
    folder.write("baseline.json", folder.audit(&program, &[], &["3", "8"]).outcome.stdout);
    let against_baseline = |arguments: &[&str]| folder.audit(&program, &["--baseline", "baseline.json"], arguments);

    let same = against_baseline(&["3", "8"]);
    same.assert_verdict("clean");
    assert_eq!(same.report["fixed"], json!([]), "{same}");
    for (arguments, new) in [(["4", "8"], 1), (["3", "9"], 3)] {
        let more = against_baseline(&arguments);
        more.assert_verdict("leak");
        assert_eq!(more.counted().count(), new, "{more}");
    }
    folder.run("audit --baseline baseline.json -- ./many 2 8").exits(0).prints("Fixed since the baseline:\n  fragment");
}

quick_and_long!(one_new_writer_among_thousands_of_identical_copies_counts);
fn one_new_writer_among_thousands_of_identical_copies_counts(suite: Suite) {
    let folder = Folder::new();
    let program = folder.compile("twins/many.c", false);
    folder.write("baseline.json", folder.audit(&program, &[], &["2500", "22"]).outcome.stdout);
    for rule in suite.take(1, [["--baseline", "baseline.json"], ["--allow", "known"]]) {
        let audit = folder.audit(&program, &rule, &["2500", "22", "fresh"]);
        audit.leak(json!({"culprit": {"function": "fresh"}, "repeats": 0}));
        assert_eq!(audit.report["checks"][0]["counted_bytes"], 22, "{audit}");
    }
}

#[test]
fn every_moment_has_its_writers() {
    let folder = Folder::new();
    let program = folder.compile("twins/moments.c", false);
    let audit = folder.audit(&program, &["--at", "mark:held", "--allow", "known"], &["fresh"]);
    audit.leak(json!({"culprit": {"function": "fresh"}}));
    assert_eq!(audit.counted().count(), 1, "{audit}");
}

#[test]
fn one_long_life_among_thousands_of_short_ones_counts() {
    audit_case("twins/lifetimes.c", &["--max-lifetime", "1s"])
        .leak(json!({"owner": {"symbol": "held"}, "outlived": true}));
}

#[test]
#[ignore = "long"]
fn a_million_copies_take_under_500_mb() {
    let folder = Folder::new();
    folder.compile("twins/many.c", false);
    let measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); \
                   print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)";
    let outcome = folder.tool("python3 -c", &[measure, SYSEMU, "audit", "--json", "--", "./many", "1000000", "24"]);
    assert!(holds(&outcome.json(), &json!({"verdict": "leak"})), "{outcome}");
    assert_eq!(outcome.json()["checks"][0]["counted_bytes"], 24_000_000);
    let kilobytes: u64 = outcome.stderr.lines().last().unwrap().parse().unwrap();
    assert!(kilobytes * 1024 < 500_000_000, "{kilobytes} KiB");
}
