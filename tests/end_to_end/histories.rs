//! `--lifetime` and `report` agree with `--where-tainted`, however many tainted stores a run makes.

use serde_json::{Value, json};

use crate::motes::lab::list;
use crate::support::{Folder, holds};

fn number(value: &Value, field: &str) -> u64 {
    value[field].as_u64().unwrap_or_else(|| panic!("no {field} in {value}"))
}

fn in_ram(answer: &Value) -> impl Iterator<Item = &Value> {
    answer["findings"].as_array().unwrap().iter().filter(|finding| finding["space"] == "ram")
}

/// Compares a history with the `snapshot` of one moment.
#[track_caller]
fn assert_agree(history: &Value, snapshot: &Value) {
    let now = number(snapshot, "instructions");
    let is_alive = |it: &&Value| number(it, "born") < now && it["died"].as_u64().is_none_or(|died| now <= died);
    let alive: Vec<_> = in_ram(history).filter(is_alive).collect();
    let extent = |it: &Value| number(it, "address")..number(it, "address") + number(it, "length");
    for finding in in_ram(snapshot) {
        let (first, last) = (extent(finding).start, extent(finding).end - 1);
        let covers = |address| alive.iter().any(|it| extent(it).contains(&address));
        assert!(covers(first) && covers(last), "the history lacks {finding} at {now}");
        let is_same = |it: &&Value| it["form"] == "verbatim" && extent(it) == extent(finding);
        assert!(finding["form"] != "verbatim" || alive.iter().any(is_same), "{finding} is not whole at {now}");
    }
    for copy in alive.iter().filter(|copy| copy["rewrites"].is_null()) {
        let overlaps = |it: &Value| extent(it).start < extent(copy).end && extent(copy).start < extent(it).end;
        assert!(in_ram(snapshot).any(overlaps), "nothing is left of {copy} at {now}");
    }
}

#[test]
fn a_history_goes_on_past_a_password_hash() {
    let folder = Folder::new();
    folder.shell("gcc -O2 -g -Wl,-z,now $PROGRAMS/hashed.c -o hashed -lcrypt");
    let script = r##"
        taint off
        wait "# "
        send "./hashed\n"
        wait "ready"
        taint on
        send "Tr0ub4dor-and-3"
        taint off
        send "\n"
        mark typed
        wait "\nhashed"
        sleep 2ms
        mark hashed
        wait "wiped"
        sleep 2ms
    "##;
    folder.write("script", script);
    folder.run("record --console serial --include hashed --script script --taint serial").exits(0);
    let history = folder.run("query --lifetime --json").exits(0).json();
    let at = |moment| folder.run(&format!("query --where-tainted --no-writers --json t={moment}")).exits(0).json();
    for moment in ["typed+3ms", "typed+9ms", "hashed", "end"] {
        let snapshot = at(moment);
        assert_agree(&history, &snapshot);
        if matches!(moment, "hashed" | "end") {
            let samples = history["timeline"].as_array().unwrap();
            let sample = samples.iter().rfind(|it| number(it, "instructions") < number(&snapshot, "instructions"));
            let in_memory: u64 = in_ram(&snapshot).map(|finding| number(finding, "tainted_bytes")).sum();
            assert_eq!(number(sample.unwrap(), "tainted_bytes"), in_memory, "t={moment}");
        }
    }

    let copy = |symbol| {
        let pattern = json!({"form": "verbatim", "owner": {"symbol": symbol}});
        in_ram(&history).find(|it| holds(it, &pattern)).unwrap_or_else(|| panic!("no copy in {symbol}"))
    };
    let (password, brief, late) = (copy("password"), copy("brief"), copy("late"));
    assert!(number(brief, "born") < number(late, "born") && number(late, "born") < number(brief, "died"));
    assert!(password["ended_by"]["wiped"] == true && late["died"].is_null());
    // The hash copies the password in each of its 5,000 rounds.
    let made: u64 = in_ram(&history).map(|it| 1 + it["rewrites"].as_u64().unwrap_or(0)).sum();
    assert!(made > 5_000 && in_ram(&history).count() < 50_000, "{made} in {}", in_ram(&history).count());
}

#[test]
fn one_mote_can_be_asked_about_alone() {
    let folder = Folder::new();
    folder.run("record --firmware example:leak --motes 3 --for 600ms --taint symbol:key").exits(0);
    for question in ["query --where-tainted", "query --lifetime"] {
        let (all, own) = (list(&folder, question, "findings"), format!("{question} --mote 1"));
        let expected: Vec<_> = all.iter().filter(|finding| finding["mote"] == 1).cloned().collect();
        assert!(!expected.is_empty() && expected.len() < all.len());
        assert_eq!(list(&folder, &own, "findings"), expected, "{question}");
    }
    folder.run("report --mote 1").exits(0);
    let page = folder.text("report.html");
    assert!(page.contains("mote 1 ram") && !page.contains("mote 2 ram"));
}
