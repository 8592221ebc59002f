//! Recording, replaying and querying the tiny guest.

use std::process::Stdio;

use serde_json::json;

use crate::support::{Folder, Outcome, SYSEMU, holds};

pub const PASSWORD: &str = "correct horse";
pub const LOGIN: &str = r#"
taint off
wait "login: "
type "alice\n"
wait "Password: " 10s
mark asked
taint on password
type "correct horse\n"
taint off
wait "$ "
mark logged-in
sleep 2s
"#;

/// A folder with `sysemu-1.rec`, a login that was recorded with `options`.
pub fn recorded(options: &str) -> Folder {
    let folder = Folder::new();
    folder.write("login.txt", LOGIN);
    folder
        .run(&format!("record --guest tiny --memory 16M --script login.txt {options}"))
        .exits(0)
        .prints("Welcome, alice");
    folder
}

#[test]
fn the_forgotten_copy_is_found_whether_or_not_taint_was_on_while_recording() {
    for (recording, asking) in [("--taint keyboard", ""), ("", "--taint keyboard")] {
        let folder = recorded(recording);
        let answer = folder.run(&format!("query --where-tainted t=end --json {asking}")).exits(0).json();
        let expected =
            json!({"form": "verbatim", "length": 13, "labels": ["password"], "owner": {"symbol": "password_copy"}});
        assert!(holds(&answer["findings"][0], &expected), "{answer}");
        folder.run(&format!("query --where-tainted --expect-clean {asking}")).exits(1);
        folder.run(&format!("query --where-tainted --expect-clean t=asked {asking}")).exits(0);
        folder.run("query --where-tainted --taint serial").exits(3);
    }
}

#[test]
fn a_recording_verifies_on_the_other_engine() {
    for (first, second) in [("jit", "interpreter"), ("interpreter", "jit")] {
        let folder = recorded(&format!("--engine {first} --taint keyboard --checkpoint-every 5ms"));
        let report = folder.run(&format!("replay --verify --json --engine {second}")).exits(0).json();
        assert!(report["verified"] == true && report["checkpoints"].as_u64() > Some(5), "{report}");
        folder.run("replay").exits(0).prints("tiny login: alice");
    }
}

#[test]
fn info_has_the_marks_and_shows_typed_text_only_when_asked() {
    let folder = recorded("");
    let info = folder.run("info --json").exits(0).json();
    assert!(holds(&info, &json!({"format_version": 2, "complete": true})), "{info}");
    let counts =
        [&info["marks"]["asked"], &info["marks"]["logged-in"], &info["cycles"]].map(|count| count.as_u64().unwrap());
    assert!(counts.is_sorted() && info["seconds"].as_f64() > Some(2.0), "{info}");
    assert!(!folder.run("info --inputs").exits(0).prints("taint on password").stdout.contains(PASSWORD));
    folder.run("info --inputs --show-secret").exits(0).prints(PASSWORD);
}

#[test]
fn a_typed_key_costs_under_64_bytes() {
    let folder = Folder::new();
    folder.write("keys.txt", format!("wait \"login: \"\n{}", "type \"K\"\nsleep 130ms\n".repeat(50)));
    folder.run("record --guest tiny --memory 16M --script keys.txt").exits(0);
    let info = folder.run("info --json").json();
    assert!(info["log_entries"] == 50 && info["log_bytes"].as_u64() < Some(50 * 64), "{info}");
}

#[test]
fn a_script_gives_the_same_run_however_it_was_saved() {
    let folder = recorded("");
    let hash = |file: &str| folder.run(&format!("info --json {file}")).json()["state_hash"].clone();
    let windows = format!("\u{feff}{}", LOGIN.replace("wait ", "WAIT\t").replace('\n', " \r\n"));
    folder.write("wïndows.txt", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    folder.run("record --guest tiny --memory 16MiB --script wïndows.txt").exits(0).remarks("sysemu-2.rec");
    assert_eq!(hash("sysemu-1.rec"), hash("sysemu-2.rec"));
}

#[test]
fn a_run_goes_on_from_a_mark_into_another_future() {
    let folder = recorded("--taint keyboard");
    folder.write("other.txt", "taint on\ntype \"battery\\n\"\nwait \"$ \"");
    folder.run("record --from sysemu-1.rec t=asked --script other.txt -o other.rec").exits(0);
    folder.run("query other.rec --where-tainted --show-secret").exits(0).prints("\"battery\"");
    folder.run("replay other.rec --verify").exits(0);
}

#[test]
fn a_pipe_feeds_the_console_and_its_end_does_not_stop_the_run() {
    let folder = Folder::new();
    let piped = |input: &str, options: &str| {
        folder.write("input", input);
        let mut command = folder.command(SYSEMU);
        command.args("run --guest tiny --memory 16M --console serial --json".split(' ')).args(options.split(' '));
        Outcome::from(command.stdin(std::fs::File::open(folder.path("input")).unwrap()).output().unwrap()).exits(0)
    };
    let ended = piped("bob\npw\nexit\n", "--taint keyboard").remarks("Welcome, bob").remarks("not tainted").json();
    assert_eq!(ended["ending"], "the guest reset the machine");
    assert!(holds(&piped("", "--for 90min").json(), &json!({"seconds": 5400.0})));
}

#[test]
fn text_is_shown_once_whichever_console_a_script_writes_to() {
    let folder = Folder::new();
    for step in ["type", "send"] {
        folder.write("name.txt", format!("wait \"login: \"\n{step} \"alice\\n\"\nwait \"Password: \""));
        let outcome = folder.run("run --guest tiny --memory 16M --script name.txt").exits(0);
        assert_eq!(outcome.stdout.matches("alice").count(), 1, "{outcome}");
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let folder = recorded("--taint keyboard");
    for (line, status) in [
        ("info --inputs", 0),
        ("man", 0),
        ("completions bash", 0),
        ("replay", 0),
        ("query --where-tainted --expect-clean", 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = folder.command(SYSEMU).args(line.split(' ')).stdout(Stdio::from(writer)).output().unwrap();
        assert_eq!(Outcome::from(output).exits(status).stderr, "", "{line}");
    }
}

#[test]
fn a_file_that_nobody_reads_does_not_end_a_command_early() {
    let folder = recorded("");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = folder.command(SYSEMU).args(["report", "-o", "/dev/stdout"]).stdout(writer).output().unwrap();
    Outcome::from(output).exits(3).remarks("proves nothing");
}

#[test]
fn without_linux_the_demo_says_so_and_uses_the_tiny_guest() {
    let folder = Folder::new();
    folder.write("not-a-folder", "");
    let output = folder.command(SYSEMU).arg("demo").env("SYSEMU_CACHE", folder.path("not-a-folder")).output().unwrap();
    Outcome::from(output).exits(0).remarks("this is the tiny one").prints("password_copy");
}
