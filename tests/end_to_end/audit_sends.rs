//! Copies that leave the process, and those that it means to keep.

use std::path::Path;

use serde_json::json;

use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, holds};

quick_and_long!(a_copy_counts_wherever_it_arrives);
fn a_copy_counts_wherever_it_arrives(suite: Suite) {
    let folder = Folder::new();
    let program = folder.compile("sends.c", false);
    let cases = [
        ("stdout", "stdout"),
        ("tty", "terminal"),
        ("syslog", "syslog"),
        ("udp", "socket"),
        ("stderr", "stderr"),
        ("kmsg", "syslog"),
        ("writev", "socket"),
        ("sendfile", "socket"),
        ("ring-send", "socket"),
    ];
    for (way, channel) in suite.take(4, cases) {
        let audit = folder.audit(&program, &[], &[way]);
        let finding = audit.leak(json!({"form": "verbatim", "space": "device", "owner": {"symbol": channel}}));
        assert!(finding["culprit"]["file"].as_str().is_some_and(|file| file.ends_with("sends.c")), "{audit}");
    }
}

#[test]
fn allow_excuses_one_way_out_and_says_so() {
    let folder = Folder::new();
    let program = folder.compile("sends.c", false);
    folder.run("audit --allow stdout -- ./sends stdout").exits(0).prints("matched by --allow").prints("stdout");
    folder.audit(&program, &["--allow", "stdout"], &["stderr"]).assert_verdict("leak");
    folder.audit(&program, &["--allow", "socket"], &["udp"]).assert_verdict("clean");
}

#[test]
fn a_score_is_no_copy() {
    let folder = Folder::new();
    folder.audit(&folder.compile("sends.c", false), &[], &["score"]).assert_verdict("clean");
}

#[test]
fn a_key_counts_while_the_kernels_keyring_has_it() {
    let folder = Folder::new();
    let program = folder.compile("sends.c", false);
    folder
        .audit(&program, &[], &["keyring"])
        .leak(json!({"advice": {"pattern": "keyring"}, "culprit": {"function": "pass_on"}}));
    folder.audit(&program, &["--allow", "keyring"], &["keyring"]).assert_verdict("clean");
    folder.audit(&program, &[], &["keyring-briefly"]).assert_verdict("clean");
}

#[test]
fn a_disk_without_a_file_system_counts() {
    let folder = Folder::new();
    let program = folder.compile("sends.c", false);
    folder.write("raw.img", vec![0; 1 << 20]);
    folder.audit(&program, &["--disk", "raw.img"], &["disk"]).leak(json!({"form": "verbatim", "space": "disk"}));
    folder.audit(&program, &["--disk", "raw.img", "--allow", "disk"], &["disk"]).assert_verdict("clean");
}

#[test]
fn a_daemon_may_keep_so_many_copies_in_locked_memory() {
    let folder = Folder::new();
    let program = folder.compile("locked.c", false);
    let audit = folder.audit(&program, &[], &["plain", "locked", "hidden"]);
    for (locked, dumped) in [(false, true), (true, true), (true, false)] {
        audit.leak(json!({"memory": {"live": true, "locked": locked, "dumped": dumped}}));
    }
    let one_copy = |arguments: &[&str]| folder.audit(&program, &["--allow-locked", "1"], arguments);
    let kept = one_copy(&["hidden"]);
    kept.assert_verdict("clean");
    assert!(holds(&kept.report["findings"][0], &json!({"excuse": "locked"})), "{kept}");
    one_copy(&["hidden", "hidden"]).assert_verdict("leak");
    one_copy(&["hidden", "plain"]).leak(json!({"memory": {"locked": false}}));
}

#[test]
fn what_only_the_guest_lacks_makes_an_audit_inconclusive() {
    let folder = Folder::new();
    folder.compile("wiped.c", false);
    let audit = |script: &str| {
        folder.audit(
            Path::new("sh"),
            &["--include", "wiped", "--memory", "128M"],
            &["-c", &format!("./wiped; {script}; true")],
        )
    };
    audit("tail /dev/zero").assert_inconclusive("for lack of memory");

    let elsewhere = Folder::new();
    let log = elsewhere.path("app.log").display().to_string();
    audit(&format!("echo >{log}")).assert_inconclusive("add --include");
    audit(&format!("echo >{log}; mkdir -p $(dirname {log}); echo >{log}")).assert_verdict("clean");
    audit(&format!("echo >{log}/nowhere")).assert_verdict("clean");
}
