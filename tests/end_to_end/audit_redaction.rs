//! An audit's reports go to public logs, so they hold nothing that depends on the secret.

use std::path::Path;

use serde_json::json;

use crate::suite::{Suite, quick_and_long};
use crate::support::Folder;

const SECRET: &str = "hunter2-Xq7-vbN9-Kd4";
/// How the secret starts: as it is, in hexadecimal, with each byte one higher, and in UTF-16 as text and JSON show it.
const TELLTALES: [&str; 5] = ["hunter2", "68756e74", "ivoufs3", r"h\x00u", r"h\u0000u"];

#[track_caller]
fn assert_hidden(report: &str) {
    assert_eq!(TELLTALES.iter().find(|telltale| report.contains(**telltale)), None, "{report}");
}

quick_and_long!(encoded_output_and_names_are_hidden_in_every_report);
fn encoded_output_and_names_are_hidden_in_every_report(suite: Suite) {
    let folder = Folder::new();
    let program = folder.compile("telltale.c", false);
    let audit = folder.audit(&program, &["--secret", SECRET, "--sarif", "a.sarif", "--html", "a.html"], &["crash"]);
    assert_eq!(audit.report["output"], "ready\nhex [secret]\nrotated [secret]\nwide [secret]\0\nprinted\n");
    audit.leak(json!({"owner": {"kind": "file", "path": "/tmp/[secret]"}}));
    audit.leak(json!({"owner": {"process": "[secret]", "symbol": "password"}}));
    assert!(audit.report["reasons"].to_string().contains("its descendant [secret] crashed"), "{audit}");
    [audit.to_string(), folder.text("a.sarif"), folder.text("a.html")].iter().for_each(|report| assert_hidden(report));

    let shown = folder.audit(&program, &["--secret", SECRET, "--show-secret"], &[]);
    shown.leak(json!({"owner": {"path": "/tmp/ivoufs3.Yr8.wcO:.Le5"}}));
    // A baseline serves whether or not it hides the name, and so does a glob of the real one.
    for (baseline, allow) in suite.take(1, [(&audit, "nothing"), (&shown, "nothing"), (&audit, "/tmp/ivo*")]) {
        folder.write("baseline.json", &baseline.outcome.stdout);
        let again = folder.audit(&program, &["--secret", SECRET, "--baseline", "baseline.json", "--allow", allow], &[]);
        let file = again.findings().find(|finding| finding["owner"]["path"] == "/tmp/[secret]").unwrap();
        assert_eq!(file["excuse"], if allow == "nothing" { "baseline" } else { "allow" });
    }
}

#[test]
#[ignore = "long"]
fn a_32_bit_programs_names_are_hidden_too() {
    let folder = Folder::new();
    folder.build("gcc -m32 -O2", "telltale.c", "telltale");
    assert_hidden(&folder.audit(Path::new("./telltale"), &["--secret", SECRET], &[]).to_string());
}

#[test]
fn the_screen_is_hidden_from_the_first_tainted_write_on() {
    let folder = Folder::new();
    let audit = folder.audit(&folder.compile("telltale.c", false), &["--secret", SECRET, "--via", "keyboard"], &[]);
    let output = audit.report["output"].as_str().unwrap();
    assert!(output.starts_with("ready\n[secret]") && output.ends_with("--show-secret shows it]\n"), "{output}");
    assert_hidden(&audit.to_string());
}

#[test]
fn a_wait_that_fails_does_not_quote_the_secret() {
    let folder = Folder::new();
    folder.compile("telltale.c", false);
    folder.write("script", "wait \"ready\"\nsecret\nwait \"never\" 1s");
    let outcome = folder.run(&format!("audit --secret {SECRET} --script script -- ./telltale"));
    assert_hidden(&outcome.stderr);
    outcome.fails_with(&["line 3", "rotated [secret]"]);
}

#[test]
fn base64_is_hidden_even_under_a_policy_that_loses_its_tags() {
    let options = ["--secret", SECRET, "--policy", "none"];
    assert_eq!(Folder::new().audit(Path::new("/usr/bin/base64"), &options, &[]).report["output"], "[secret]\n");
}

quick_and_long!(questions_about_a_kept_recording_hide_the_same_names);
fn questions_about_a_kept_recording_hide_the_same_names(suite: Suite) {
    let folder = Folder::new();
    let audit = folder.audit(&folder.compile("telltale.c", false), &["--secret", SECRET, "-o", "a.rec"], &[]);
    let why = format!("query --why {}", audit.leak(json!({"owner": {"symbol": "password"}}))["address"]);
    for question in
        suite.take(3, ["query --where-tainted", &why, "info --inputs", "query --lifetime", "query --processes", "info"])
    {
        let [hidden, shown] = ["", "--show-secret"].map(|it| folder.run(&format!("{question} --json {it}")).exits(0));
        assert_hidden(&hidden.stdout);
        assert!(hidden.stdout.contains("[secret]") && shown.stdout.contains("ivoufs3"), "{question}: {shown}");
    }
    assert_hidden(&folder.run("query --screen t=absent").exits(2).stderr);
    folder.run("report").exits(0);
    assert_hidden(&folder.text("report.html"));
    folder.run("report --show-secret").exits(0);
    assert!(folder.text("report.html").contains("ivoufs3"));
}

#[test]
fn any_recording_hides_a_name_that_was_made_from_tainted_bytes_but_not_that_of_a_typed_command() {
    let folder = Folder::new();
    let steps = ["echo hunter2 >/tmp/hunter2; /busybox/sleep 9 &\\n", "echo hunter2 >/proc/$$/comm\\n"];
    folder.write("script", steps.map(|line| format!("wait \"# \"\nsend \"{line}\"\n")).concat() + "sleep 100ms");
    folder.run("record --console serial --taint serial --script script").exits(0);
    let answer = folder.run("query --where-tainted --no-writers --json").exits(0).prints("/tmp/[secret]");
    let processes = folder.run("query --processes").exits(0).prints("[secret]").prints(" sleep ");
    [answer, processes].iter().for_each(|outcome| assert_hidden(&outcome.stdout));
    folder.run("query --where-tainted --no-writers --show-secret").exits(0).prints("/tmp/hunter2");
}
