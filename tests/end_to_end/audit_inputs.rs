//! How secrets reach a program under audit, and the world that it finds there.

use std::path::Path;

use serde_json::json;

use crate::audit_support::{Audit, audit_case, audit_twins};
use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, SYSEMU};

const PASSWORD: &str = "prosly-correct-horse";
const SETTINGS: &str = "user=alice\npassword={secret}\nport=22\n";

/// Audits `program` with what the shell command `source` prints piped in.
fn audit_piped(folder: &Folder, source: &str, program: &str) -> Audit {
    let outcome = folder.tool("sh -c", &[&format!("{source} | \"$0\" audit --json -- {program}"), SYSEMU]);
    Audit { report: outcome.json(), outcome }
}

quick_and_long!(a_secret_is_the_same_however_it_was_saved_or_piped);
fn a_secret_is_the_same_however_it_was_saved_or_piped(suite: Suite) {
    let folder = Folder::new();
    let (gate, kept) = (folder.compile("gate.c", false), json!({"owner": {"symbol": "session"}}));
    let utf16 = format!("\u{feff}{PASSWORD}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in suite.take(1, [format!("\u{feff}{PASSWORD}\n\n").into_bytes(), utf16]) {
        folder.write("secret", saved);
        folder.audit(&gate, &["--secret-file", "secret"], &[]).leak(kept.clone());
    }
    audit_piped(&folder, &format!("(sleep 1; echo {PASSWORD})"), "./gate").leak(kept);
}

#[test]
fn a_binary_key_arrives_exactly() {
    let folder = Folder::new();
    folder.write("key", b"\xff\xfe\x81\x92\xa3\xb4\x00\xc5\r\n");
    let audit = folder.audit(Path::new("od"), &["--secret-file", "key", "--show-secret"], &["-An", "-tx1"]);
    assert_eq!(audit.report["output"], " ff fe 81 92 a3 b4 00 c5 0d 0a\n", "{audit}");
}

#[test]
fn a_program_that_fails_proves_nothing_unless_that_is_expected() {
    let folder = Folder::new();
    let program = folder.compile("wiped.c", false);
    folder.audit(&program, &["--secret", "2-short"], &[]).assert_inconclusive("add --expect-status 1");
    folder.audit(&program, &["--secret", "2-short", "--expect-status", "1"], &[]).assert_verdict("clean");
    folder.audit(&program, &["--expect-status", "1"], &[]).assert_inconclusive("status 0");
}

quick_and_long!(only_the_secret_is_tracked_in_a_larger_input);
fn only_the_secret_is_tracked_in_a_larger_input(suite: Suite) {
    let folder = Folder::new();
    folder.write("app.conf", SETTINGS);
    let ways: [(&[&str], &[&str]); 3] = [
        (&["--via", "file:app.conf"], &["app.conf"]),
        (&["--via", "network", "--template", "app.conf"], &["tcp"]),
        (&["--via", "pipe", "--template", "app.conf", "--secret", "Tr0ub4dor-and-3-and-more"], &[]),
    ];
    let program = folder.compile("settings.c", true);
    for (options, arguments) in suite.take(1, ways) {
        folder.audit(&program, options, arguments).assert_verdict("clean");
    }
    folder.compile("settings.c", false);
    let kept = json!({"form": "verbatim", "length": 24, "owner": {"symbol": "settings"}});
    for (options, arguments) in suite.take(1, ways) {
        let audit = folder.audit(&program, options, arguments);
        audit.leak(kept.clone());
        assert_eq!(audit.report["checks"][0]["counted_bytes"], 24, "{audit}");
    }
    audit_piped(&folder, "cat app.conf", "./settings").leak(kept);
}

#[test]
fn a_secret_can_be_part_of_an_argument_a_variable_or_a_scripts_line() {
    let folder = Folder::new();
    let audit = folder.audit(Path::new("true"), &[], &["--password={secret}", "${secret} {{secret}}"]);
    audit
        .leak(json!({"length": 24, "owner": {"detail": "the program's arguments"}, "advice": {"pattern": "argument"}}));
    assert_eq!((&audit.report["via"], audit.counted().count()), (&json!("argument"), 1), "{audit}");

    audit_twins("environment.c", &["--env", "TOKEN=Bearer {secret}"], &[]).leak(json!({"length": 24}));

    folder.write("script", "send \"login {secret} now\\n\"");
    let audit = folder.audit(&folder.compile("dead-store.c", false), &["--script", "script"], &[]);
    audit.leak(json!({"form": "verbatim", "length": 24, "owner": {"region": "stack"}}));
}

#[test]
fn a_key_and_its_passphrase_are_both_followed() {
    let folder = Folder::new();
    let program = folder.compile("key-and-passphrase.c", false);
    folder.write("key.txt", "a-key-of-17-bytes\n");
    let options = ["--via", "file:key.txt", "--via", "stdin", "--secret", PASSWORD];
    let audit = folder.audit(&program, &options, &["key.txt"]);
    audit.leak(json!({"form": "verbatim", "length": 17, "owner": {"symbol": "key"}}));
    audit.leak(json!({"form": "verbatim", "length": PASSWORD.len(), "owner": {"symbol": "passphrase"}}));
    folder.audit(&program, &options, &["key.txt", "key", "passphrase"]).assert_verdict("clean");
    let typed = ["--via", "file:/run/key", "--via", "keyboard"];
    folder.audit(&program, &typed, &["/run/key", "key"]).leak(json!({"owner": {"symbol": "passphrase"}}));
    folder.run("audit --via env:A --via stdin --secret one -- true").fails_with(&["give one for each --via"]);
}

#[test]
fn the_program_has_the_environment_and_the_user_that_it_is_given() {
    let folder = Folder::new();
    let script =
        "cat /run/key /dev/stdin >/dev/null; touch made; echo $A $SYSEMU_CACHE $USER $(id -u) $(id -G) >/dev/stdout";
    let options = ["--via", "file:/run/key", "--env", "A=b=c", "--env", "SYSEMU_CACHE", "--user", "nobody"];
    let audit = folder.audit(Path::new("sh"), &options, &["-ec", script]);
    let expected = format!("b=c {} nobody 65534 65534\n", crate::support::cache().display());
    assert_eq!(audit.report["output"], expected, "{audit}");
    folder.run("audit --user nobody-at-all -- true").fails_with(&["no user called `nobody-at-all`"]);
    folder.run("audit --env NOT_SET_HERE -- true").fails_with(&["--env NOT_SET_HERE=VALUE"]);
}

quick_and_long!(the_delivery_of_the_secret_never_counts);
fn the_delivery_of_the_secret_never_counts(suite: Suite) {
    let folder = Folder::new();
    let (wiped, reader) = (folder.compile("wiped.c", false), folder.compile("read-and-wipe.c", false));
    let server = folder.compile("settings.c", true);
    folder.write("request", SETTINGS);
    let runs: [(&Path, &str, &[&str]); 6] = [
        (&wiped, "--via stdin", &[]),
        (&wiped, "--via pipe", &[]),
        (&reader, "--via file:/dev/shm/key", &["/dev/shm/key"]),
        (&reader, "--via file:/run/key", &["/run/key", "move"]),
        (&server, "--via network --template request", &["tcp"]),
        (&folder.compile("environment.c", true), "--via env:TOKEN", &[]),
    ];
    for (program, way, arguments) in suite.take(1, runs) {
        let options: Vec<_> = way.split(' ').chain(["--scope", "system"]).collect();
        folder.audit(program, &options, arguments).assert_verdict("clean");
    }
    let audit = folder.audit(&reader, &["--via", "file:/dev/shm/key"], &["/dev/shm/key", "append"]);
    audit.leak(json!({"owner": {"kind": "file", "path": "/dev/shm/key"}, "culprit": {"function": "main"}}));
}

#[test]
fn the_usual_folders_exist() {
    let folder = Folder::new();
    let audit = folder.audit(&folder.compile("logs.c", false), &[], &["/var/log/app.log"]);
    audit.leak(json!({"owner": {"kind": "file", "path": "/var/log/app.log"}}));
}

#[test]
fn secret_memory_works() {
    audit_twins("secret-memory.c", &[], &[]).leak(json!({"owner": {"kind": "process"}}));
}

#[test]
fn the_audit_of_a_daemon_ends_at_its_output() {
    let audit = audit_case("agent.c", &["--at", "output:ready"]);
    audit.leak(json!({"seen_at": ["output:ready"]}));
    assert!(audit.report["reasons"] == json!([]) && audit.report["seconds"].as_f64() < Some(10.0), "{audit}");
    let folder = Folder::new();
    let detached = folder.audit(&folder.compile("agent.c", false), &["--at", "output:ready"], &["detach"]);
    detached.leak(json!({"seen_at": ["output:ready"]}));
}
