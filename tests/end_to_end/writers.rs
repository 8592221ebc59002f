//! Who wrote each copy. The answer is the same whether stores are looked up in the tag cache or found by replaying.

use std::fs;

use serde_json::{Value, json};
use sysemu_flows::Investigation;
use sysemu_replay::{Recording, Replay, Rules};

use crate::support::{Folder, holds};

fn verbatim(answer: &Value) -> impl Iterator<Item = &Value> {
    let is_whole = |finding: &&Value| holds(finding, &json!({"space": "ram", "form": "verbatim", "died": null}));
    answer["findings"].as_array().unwrap().iter().filter(is_whole)
}

#[test]
fn the_page_copies_of_a_forking_shell_keep_the_first_writer() {
    let folder = Folder::new();
    let script = r##"
        taint off
        wait "# "
        send "read -s -p Password: password\n"
        wait "\nPassword:"
        taint on
        send "Tr0ub4dor-and-3"
        taint off
        send "\n"
        wait "# "
        mark read
        send "for i in 1 2 3 4; do (sleep 99; :) & for j in $(seq 10); do /busybox/sleep 0.001; done; done; echo $i$j\n"
        wait "410"
    "##;
    folder.write("script", script);
    folder.run("record --console serial --script script --taint serial --checkpoint-every 10ms").exits(0);
    let ask = |question: &str| folder.run(&format!("query --json {question}")).exits(0).json();
    let in_heap = |answer: Value| -> Vec<Value> {
        verbatim(&answer).filter(|finding| finding["owner"]["region"] == "heap").cloned().collect()
    };
    let [original] = &in_heap(ask("--where-tainted t=read"))[..] else { panic!("the shell holds not one copy") };
    assert!(original["written_by"][0]["module"] == "busybox", "{original}");
    assert_eq!(original["writer_pid"], original["owner"]["pid"]);

    let writer = json!({"written_by": original["written_by"], "writer_pid": original["writer_pid"]});
    for (moment, least) in [("read+35ms", 2), ("end", 5)] {
        let copies = in_heap(ask(&format!("--where-tainted t={moment}")));
        assert!(copies.len() >= least && copies.iter().all(|copy| holds(copy, &writer)), "{}", json!(copies));
    }
    assert_copies_are_never_blamed(&folder);
    let history = ask("--lifetime");
    // The buffer that the kernel read the secret into comes before the shell's variable.
    let is_copy = |it: &&Value| {
        holds(it, &json!({"form": "verbatim", "owner": {"region": "heap"}}))
            && it["born"].as_u64() >= original["born"].as_u64()
    };
    let copies: Vec<_> = history["findings"].as_array().unwrap().iter().filter(is_copy).collect();
    assert!(copies.len() >= 30 && copies.iter().all(|copy| holds(copy, &writer)), "{}", json!(copies));
}

/// Where the originals cannot all be looked up, the copies have no writer, and are counted.
fn assert_copies_are_never_blamed(folder: &Folder) {
    let recording = Recording::open(&folder.path("sysemu-1.rec")).unwrap();
    let taint = recording.taint();
    let replay = Replay::new(&recording).rules(Rules::new(taint.settings.clone(), taint.cuts.clone()), None);
    let mut investigation = Investigation::new(&replay, recording.end().point(), 0).unwrap().looking_behind(0);
    let mut snapshot = investigation.where_tainted().unwrap();
    investigation.describe(&mut snapshot).unwrap();
    let answer = json!(snapshot);
    let in_heap = verbatim(&answer).filter(|finding| finding["owner"]["region"] == "heap");
    let (unnamed, named): (Vec<_>, Vec<_>) = in_heap.partition(|copy| copy["written_by"][0].is_null());
    assert!(!unnamed.is_empty() && snapshot.undescribed >= unnamed.len() as u64, "{answer}");
    assert!(named.iter().all(|copy| copy["written_by"][0]["module"] == "busybox"), "{answer}");
}

/// A way to run `copies.c`.
struct Board {
    compiler: &'static str,
    options: &'static str,
    /// The milliseconds from one checkpoint to the next.
    stretch: u32,
}

const BOARDS: [Board; 2] = [
    Board {
        compiler: "x86_64-linux-gnu-gcc -O1 -g -nostdlib -static -fno-pie",
        options: "--memory 8M --kernel copies",
        stretch: 10,
    },
    Board { compiler: "avr-gcc -O1 -g -mmcu=atmega128", options: "--board micaz --firmware copies", stretch: 400 },
];

impl Board {
    /// Starts the program, gives it a secret, and goes on with `steps`.
    fn start(&self, steps: &str) -> Folder {
        let folder = Folder::new();
        folder.build(self.compiler, "copies.c", "copies");
        let secret = r#"sleep 1ms; send "r"; taint on; send "hunter22"; taint off"#;
        self.record(&folder, self.options, &format!("{secret}; {steps}"));
        folder
    }

    /// Semicolons separate the `steps` of the script, in which `rest` lasts as long as a stretch.
    fn record(&self, folder: &Folder, options: &str, steps: &str) {
        let stretch = self.stretch;
        let steps = format!("taint off; {steps}").replace("rest", &format!("sleep {stretch}ms"));
        folder.write("script", steps.replace("; ", "\n"));
        let line = format!("record {options} --script script --taint serial --checkpoint-every {stretch}ms");
        folder.run_with_own_cache(&line).exits(0);
    }
}

/// Asks at each of `moments` in every way. The copies at the last have these variables and writers.
#[track_caller]
fn assert_writers(folder: &Folder, moments: &[&str], expected: &[(&str, &str)]) {
    let ask =
        |question: &str, moment| folder.run_with_own_cache(&format!("query {question} --json t={moment}")).exits(0);
    let ask_each = || -> Vec<_> { moments.iter().map(|moment| ask("--where-tainted", moment)).collect() };
    let empty_cache = || folder.shell("rm -rf cache");
    assert_ne!(folder.shell("find cache -type f"), "", "recording cached no tags");
    let recorded = ask_each();
    empty_cache();
    let mut last = Vec::new();
    for ((moment, recorded), in_turn) in moments.iter().zip(recorded).zip(ask_each()) {
        assert_eq!(in_turn.stdout, recorded.stdout, "t={moment}, with what earlier questions cached");
        empty_cache();
        assert_eq!(ask("--where-tainted", moment).stdout, recorded.stdout, "t={moment}, with an empty cache");
        last = origins(&recorded.json());
        assert_eq!(last, origins(&ask("--lifetime", moment).json()), "t={moment}");
    }
    let writers: Vec<_> = last.iter().map(|it| json!([it["symbol"], it["written_by"][0]["function"]])).collect();
    assert_eq!(json!(writers), json!(expected));
}

/// The variable, the writer and the birth of each copy, oldest first.
fn origins(answer: &Value) -> Vec<Value> {
    let origin =
        |it: &Value| json!({"symbol": it["owner"]["symbol"], "written_by": it["written_by"], "born": it["born"]});
    let mut origins: Vec<_> = verbatim(answer).map(origin).collect();
    origins.sort_by_key(|origin| origin["born"].as_u64());
    origins
}

#[test]
fn a_few_stores_are_found_alike_in_every_way() {
    for board in BOARDS {
        let steps = r#"mark read; send "e"; mark copied; rest; send "a"; rest; send "w"; mark wiped; send "a""#;
        let folder = board.start(&format!(r#"{steps}; rest; rest; send "l"; sleep 1ms"#));
        let expected = [("secret", "read_secret"), ("early", "copy_early_again"), ("late", "copy_late")];
        assert_writers(&folder, &["read", "copied+1ms", "wiped", "wiped+1ms", "end"], &expected);
    }
}

#[test]
fn so_are_those_before_among_and_after_too_many_to_log() {
    for board in BOARDS {
        let folder = board.start(
            r#"send "e"; rest; send "b"; mark busy; rest; mark quiet; rest; rest; rest; send "l"; mark late; rest"#,
        );
        let expected =
            [("secret", "read_secret"), ("early", "copy_early"), ("busy", "copy_busy"), ("late", "copy_late")];
        assert_writers(&folder, &["busy+100us", "quiet", "late+1ms", "end"], &expected);
    }
}

#[test]
fn so_is_one_that_is_wiped_and_made_again_just_after_too_many() {
    for board in BOARDS {
        let folder = board.start(r#"send "e"; rest; send "b"; rest; mark quiet; send "wa"; rest; rest"#);
        let expected = [("secret", "read_secret"), ("busy", "copy_busy"), ("early", "copy_early_again")];
        assert_writers(&folder, &["quiet", "end"], &expected);
    }
}

#[test]
fn so_is_one_that_is_wiped_and_made_again_among_too_many() {
    for board in BOARDS {
        let folder = board.start(r#"send "e"; rest; rest; send "wab"; rest; rest; rest"#);
        let expected = [("secret", "read_secret"), ("early", "copy_early_again"), ("busy", "copy_busy")];
        assert_writers(&folder, &["end"], &expected);
    }
}

#[test]
fn so_are_those_on_both_sides_of_where_a_recording_went_live() {
    for board in BOARDS {
        let folder = board.start(r#"rest; send "e"; sleep 1ms; mark fork; send "b"; rest"#);
        board.record(&folder, "--from sysemu-1.rec t=fork", r#"send "l"; mark late; rest; rest"#);
        fs::remove_file(folder.path("sysemu-1.rec")).unwrap();
        let expected = [("secret", "read_secret"), ("early", "copy_early"), ("late", "copy_late")];
        assert_writers(&folder, &["fork-1ms", "fork", "late+1ms", "end"], &expected);
    }
}
