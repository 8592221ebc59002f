//! When an audit judges, what it counts, and when it refuses to say `clean`.

use std::fs;

use serde_json::json;

use crate::audit_support::audit_case;
use crate::suite::{Suite, quick_and_long};
use crate::support::Folder;

#[test]
fn the_verdict_depends_on_the_moment() {
    let folder = Folder::new();
    let program = folder.compile("phases.c", false);
    let moments = ["mark:holding", "output:holding", "call:forget", "return:forget", "mark:forgotten", "exit"];
    let audit = folder.audit(&program, &moments.map(|at| ["--at", at]).concat(), &[]);
    let checks: Vec<_> =
        audit.report["checks"].as_array().unwrap().iter().map(|it| json!([it["name"], it["verdict"]])).collect();
    let expected = json!([
        ["output:holding", "leak"],
        ["mark:holding", "leak"],
        ["call:forget", "leak"],
        ["return:forget", "clean"],
        ["mark:forgotten", "clean"],
        ["exit", "clean"],
    ]);
    assert_eq!(json!(checks), expected, "{audit}");
    audit.leak(json!({"owner": {"symbol": "password"}, "seen_at": ["output:holding", "mark:holding", "call:forget"]}));

    folder.audit(&program, &["--at", "call:load"], &[]).assert_inconclusive("only after the last check");
    folder.audit(&program, &["--at", "call:never_called"], &[]).assert_inconclusive("never reached");
    folder.run("audit --at return:load -- ./phases").fails_with(&["`load` was inlined"]);
    folder.run("audit --at call:forgte -- ./phases").fails_with(&["`forgte`", "did you mean `forget`"]);
}

#[test]
fn a_copy_may_not_outlive_the_limit() {
    audit_case("phases.c", &["--max-lifetime", "200ms"]).assert_verdict("clean");
    audit_case("phases.c", &["--max-lifetime", "50ms"])
        .leak(json!({"owner": {"symbol": "password"}, "outlived": true}));
}

quick_and_long!(a_vault_leaks_while_unlocked_and_is_clean_once_locked);
fn a_vault_leaks_while_unlocked_and_is_clean_once_locked(suite: Suite) {
    let folder = Folder::new();
    let vault = folder.compile("vault.c", false);
    let unlock = "wait \"vault> \"\ntype \"unlock\\n\"\nwait \"Password: \"\nsecret\nwait \"open\"\n";
    folder.write("unlocked.txt", format!("{unlock}check unlocked"));
    folder.write("locked.txt", format!("{unlock}type \"lock\\n\"\nwait \"shut\"\ncheck locked"));
    for via in suite.take(1, ["stdin", "keyboard"]) {
        let unlocked = folder.audit(&vault, &["--via", via, "--script", "unlocked.txt"], &[]);
        unlocked.leak(json!({"form": "verbatim", "owner": {"symbol": "master_password"}, "seen_at": ["unlocked"]}));
        folder.audit(&vault, &["--via", via, "--script", "locked.txt"], &[]).assert_verdict("clean");
    }
}

#[test]
fn a_run_that_proves_nothing_is_inconclusive() {
    let folder = Folder::new();
    let program = folder.compile("unjudgeable.c", false);
    folder.audit(&program, &[], &["behave"]).assert_verdict("clean");
    for (mode, reason) in [("ignore", "never read the secret"), ("crash", "SIGABRT"), ("hang", "timed out after 2 s")] {
        folder.audit(&program, &["--for", "2s"], &[mode]).assert_inconclusive(reason);
    }
}

#[test]
fn a_panic_is_a_crash() {
    audit_case("panics.rs", &[]).assert_inconclusive("panicked");
}

#[test]
fn taint_that_runs_away_is_traced_to_its_first_instruction() {
    audit_case("runaway.c", &[]).assert_verdict("clean");
    let audit = audit_case("runaway.c", &["--policy", "pointer"]);
    audit.assert_inconclusive("ran away");
    assert_eq!(audit.report["runaway"]["stack"][0]["function"], "choose", "{}", audit.report["runaway"]);
}

#[test]
fn a_secret_that_the_guest_already_holds_raises_no_doubt() {
    audit_case("wiped.c", &["--secret", "Permission denied"]).assert_verdict("clean");
}

#[test]
fn kernel_buffers_count_only_for_the_system() {
    let folder = Folder::new();
    let program = folder.compile("unjudgeable.c", false);
    let audit = folder.audit(&program, &["--allow", "output"], &["print"]);
    audit.assert_verdict("clean");
    assert_eq!(audit.report["output"], "[secret]\n");
    assert!(audit.findings().any(|it| it["owner"]["kind"] == "kernel" && it["excuse"] == "scope"), "{audit}");
    assert!(audit.findings().all(|it| it["owner"]["pid"] != 1), "the agent's copies are listed: {audit}");
    folder
        .audit(&program, &["--allow", "output", "--scope", "system"], &["print"])
        .leak(json!({"owner": {"kind": "kernel"}}));
}

#[test]
fn a_copy_without_tags_is_a_leak_that_can_be_allowed() {
    let folder = Folder::new();
    let program = folder.compile("unjudgeable.c", false);
    folder.audit(&program, &[], &["launder"]).leak(json!({"untagged": true, "owner": {"symbol": "copy"}}));
    folder.audit(&program, &["--allow", "copy"], &["launder"]).assert_verdict("clean");
}

quick_and_long!(forms_and_globs_excuse_findings);
fn forms_and_globs_excuse_findings(suite: Suite) {
    let folder = Folder::new();
    let program = folder.compile("utf16.c", false);
    let cases = [
        (["--forms", "verbatim,fragment"], "clean"),
        (["--forms", "Strided"], "leak"),
        (["--allow", "wide_*"], "clean"),
        (["--allow", "utf16.c"], "clean"),
        (["--allow", "narrow_*"], "leak"),
    ];
    for (options, verdict) in suite.take(3, cases) {
        folder.audit(&program, &options, &[]).assert_verdict(verdict);
    }
}

#[test]
fn a_baseline_survives_a_rebuild_and_excuses_nothing_new() {
    let folder = Folder::new();
    let first = folder.audit(&folder.compile("dead-store.c", false), &[], &[]);
    folder.write("baseline.json", format!("\u{feff}{}", first.outcome.stdout.replace('\n', "\r\n")));

    let padding = "int pad[999] = {1};\n__attribute__((used)) static int more(void) { return pad[5]; }\n";
    folder.write("moved-down.c", [padding, include_str!("../programs/dead-store.c")].concat());
    let rebuilt = folder.compile(folder.path("moved-down.c").to_str().unwrap(), false);
    let second = folder.audit(&rebuilt, &["--baseline", "baseline.json", "--seed", "7"], &[]);
    second.assert_verdict("clean");
    assert!(second.findings().any(|finding| finding["excuse"] == "baseline"), "{second}");
    folder.audit(&folder.compile("realloc.c", false), &["--baseline", "baseline.json"], &[]).assert_verdict("leak");
}

#[test]
fn a_program_that_cannot_run_gets_a_clear_error() {
    let folder = Folder::new();
    folder.run("audit -- ./absent").fails_with(&["./absent", "No such file"]);

    let program = folder.compile("wiped.c", false);
    folder.run("audit -- wiped").fails_with(&["PATH", "./wiped"]);
    let native = fs::read(&program).unwrap();

    let mut foreign = native.clone();
    foreign[18] = 183;
    fs::write(&program, foreign).unwrap();
    folder.run("audit -- ./wiped").fails_with(&["AArch64"]);

    let mut needy = native.clone();
    let name = memchr::memmem::find(&needy, b"libc.so.6").unwrap();
    needy[name + 3] = b'Q';
    fs::write(&program, needy).unwrap();
    folder.run("audit -- ./wiped").fails_with(&["libQ.so.6", "LD_LIBRARY_PATH"]);

    fs::write(&program, &native[..100]).unwrap();
    folder.run("audit -- ./wiped").fails_with(&["damaged"]);
}
