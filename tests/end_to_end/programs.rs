//! `run -- PROGRAM` and `record -- PROGRAM`, against the same program on the host.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::suite::{Suite, quick_and_long};
use crate::support::{Folder, Outcome, SYSEMU, holds};

/// Runs a shell command in which `$RUN` stands before the program.
fn with(folder: &Folder, runner: &str, line: &str) -> Outcome {
    folder.command("sh").args(["-c", line]).env("RUN", runner).env("PATH", "/usr/bin:/bin").output().unwrap().into()
}

#[track_caller]
fn is_as_on_the_host(folder: &Folder, line: &str) {
    let (guest, host) = (with(folder, &format!("{SYSEMU} record -o run.rec --force --"), line), with(folder, "", line));
    let remarks: String = guest.stderr.split_inclusive('\n').filter(|line| !line.starts_with("sysemu: ")).collect();
    assert!(
        (guest.status, &guest.stdout, &remarks) == (host.status, &host.stdout, &host.stderr),
        "{line}\n{guest}\n{host}"
    );
}

#[test]
fn streams_and_statuses_are_those_of_the_host() {
    let folder = Folder::new();
    folder.write("lines", "one\ntwo\nthree\n");
    for line in [
        "$RUN sh -c 'echo out; echo error >&2; exit 3'",
        "$RUN sh -c 'for n in 1 2 3; do echo $n; echo e$n >&2; done' 2>&1",
        "seq 50000 | $RUN gzip -1 | gunzip | cksum",
        "{ $RUN head -n1; cat; } < lines",
        "seq 5000 | { $RUN sh -c 'read first; echo $first'; $RUN head -c 9000 | cksum; cat; } | cksum",
        "seq 3 | while read n; do $RUN echo $n; done",
        "{ sleep 0.3; echo late; } | $RUN cat",
        "{ $RUN yes; echo $? >&2; } | head -n2",
        "$RUN sh -c 'sleep 100 >/dev/null 2>&1 & kill $!; test -t 0 || test -t 1 || wc -c'",
    ] {
        is_as_on_the_host(&folder, line);
    }
    folder.sysemu(&["run", "--", "sh", "-c", "sleep 1000; kill -SEGV $$"]).exits(139);
    folder.run("run --for 1s -- sleep 5").exits(124).remarks("time limit");
}

quick_and_long!(real_programs_give_their_native_output_and_verify);
fn real_programs_give_their_native_output_and_verify(suite: Suite) {
    let folder = Folder::new();
    folder.write("hello.c", "#include <stdio.h>\nint main(void) { int unused; puts(\"hello\"); }\n");
    folder.write("test_it.py", "import json, unittest\nclass T(unittest.TestCase):\n  def test_a(self): self.assertEqual(json.loads('[1]'), [1])\n  def test_b(self): self.fail('meant')\n");
    folder.write("sum.go", "package main\nimport \"os\"\nfunc main() { c := make(chan int); go func() { c <- 5 }(); println(\"sum\"); os.Exit(<-c) }\n");
    folder.shell(&format!("GOCACHE={}/go go build sum.go", env!("CARGO_TARGET_TMPDIR")));
    let cases = [
        "$RUN gcc -Wall -O2 -S -o - hello.c",
        "$RUN python3 -B -m unittest 2>&1 | grep -v '^Ran 2 tests in'",
        "$RUN ./sum",
    ];
    for line in suite.take(1, cases) {
        is_as_on_the_host(&folder, line);
        folder.run("replay --verify").exits(0);
    }
}

#[test]
fn a_terminal_has_its_size_its_keys_and_ctrl_c() {
    let folder = Folder::new();
    folder.shell(&format!("python3 $PROGRAMS/at-terminal.py {SYSEMU} record -- bash --norc"));
    folder.run("replay --verify").exits(0);
    folder.run("replay").exits(0).prints("40 100").prints("status 130");
}

#[test]
fn a_signal_reaches_the_program() {
    let folder = Folder::new();
    let script = "trap 'echo caught; exit 9' TERM; echo ready; while :; do sleep 1; done 2>/dev/null";
    let mut child =
        folder.command(SYSEMU).args(["run", "--", "sh", "-c", script]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    folder.shell(&format!("kill {}", child.id()));
    assert_eq!((lines.next().unwrap(), child.wait().unwrap().code()), ("caught".into(), Some(9)));
}

#[test]
fn the_working_folder_is_seen_without_hidden_files_and_is_never_written() {
    let folder = Folder::new();
    folder.shell("mkdir sub; echo old > sub/file; echo key > .env; echo key > sub/.token; echo kept > .kept");
    let script = "ls -A . sub; echo new >> sub/file; mv sub moved; ln -s /etc link; cp /bin/true /tmp/true; rm .kept";
    let outcome = folder.sysemu(&["record", "--include", ".kept", "--", "sh", "-c", script]).exits(0);
    assert_eq!(outcome.remarks("dump sysemu-1.rec --files").stdout, ".:\n.kept\nsub\n\nsub:\nfile\n");
    assert_eq!(folder.shell("cat sub/file .kept; ls"), "old\nkept\nsub\nsysemu-1.rec\n");

    assert_eq!(folder.run("dump --files out --json").exits(0).json()["files"].as_array().unwrap().len(), 3);
    let taken = folder.shell(
        "cmp out/tmp/true /bin/true; cat out$PWD/moved/file; readlink out$PWD/link; stat -c %a out out/tmp/true",
    );
    assert_eq!(taken, "old\nnew\n/etc\n700\n700\n");
    folder.run("dump --files out").fails_with(&["out is in use"]);
}

#[test]
fn only_the_named_variables_and_the_locale_are_passed_on() {
    let folder = Folder::new();
    let line =
        "TOKEN=key LC_TIME=C NAMED=yes $RUN --env NAMED --user nobody -- sh -c 'echo $TOKEN,$LC_TIME,$NAMED; id -un'";
    let outcome = with(&folder, &format!("{SYSEMU} run"), line).exits(0);
    assert_eq!((&*outcome.stdout, &*outcome.stderr), (",C,yes\nnobody\n", ""));
}

#[test]
fn a_recording_knows_its_program() {
    let folder = Folder::new();
    folder.compile("dead-store.c", false);
    let line =
        "printf 'open sesame, please' | $RUN --taint stdin -- sh -c './dead-store; echo to $0 >&2; false || echo done'";
    with(&folder, &format!("{SYSEMU} record"), line).exits(0);
    let replayed = folder.run("replay").exits(0);
    assert!(replayed.stdout == "done\n" && replayed.stderr.starts_with("to sh\n"), "{replayed}");
    let processes = &folder.run("info --json").exits(0).json()["processes"];
    assert!(holds(&processes[0], &json!({"name": "sh", "exit": {"status": 0}})), "{processes}");
    assert!(holds(&processes[1], &json!({"name": "dead-store", "parent_pid": processes[0]["pid"]})), "{processes}");
    let before_exit = format!("t={}s", processes[1]["ended_seconds"]);
    folder.finds(&before_exit, &[json!({"form": "verbatim", "labels": ["stdin"], "owner": {"process": "dead-store"}})]);
    let profile = folder.run("analyze profile").exits(0).prints("dead-store").stdout;
    assert!(!profile.contains("sysemu-agent (pid 1)"), "{profile}");
    folder.run("run --from sysemu-1.rec").fails_with(&["cannot reconnect"]);
}

#[test]
fn what_keeps_a_program_from_running_is_named() {
    let folder = Folder::new();
    folder.run("record -- no-such-program").exits(125).remarks("no program called no-such-program on PATH");
    folder.run("record --no-such-option -- true").exits(125);
    folder
        .run("run --memory 128M -- tail /dev/zero")
        .exits(125)
        .remarks("killed tail for lack of memory")
        .remarks("--memory");
    folder.run("run --memory 128M -- cp /dev/zero big").exits(125).remarks("--memory");
    folder.run("run --taint stdin --for 1ms").fails_with(&["needs a program"]);
    assert_eq!(folder.shell("ls"), "");
}

#[test]
fn random_numbers_are_the_hosts_unless_a_seed_is_given() {
    let folder = Folder::new();
    let drawn = |options| folder.run(&format!("run {options} -- od -N 16 /dev/urandom")).exits(0).stdout;
    // At the same time, since the date is stirred in too.
    let [first, second] =
        std::thread::scope(|it| [(); 2].map(|()| it.spawn(|| drawn(""))).map(|it| it.join().unwrap()));
    assert_ne!(first, second);
    assert_eq!(drawn("--seed 1"), drawn("--seed 1"));
}

#[test]
fn a_fixed_date_does_not_make_the_guests_own_files_look_written() {
    let folder = Folder::new();
    assert_eq!(folder.run("run --seed 0 --memory 256M -- true").exits(0).stderr, "");
    folder.run("run --seed 0 --memory 256M -- touch new").exits(0).remarks("new in the guest only");
}
