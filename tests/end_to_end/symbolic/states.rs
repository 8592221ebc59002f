//! `states`

use serde_json::{Value, json};

use super::lab::{firmware, list};
use crate::support::holds;

fn names(machine: &Value) -> Vec<&str> {
    list(&machine["states"]).iter().map(|state| state["name"].as_str().unwrap()).collect()
}

#[test]
fn finds_the_dead_end_of_a_forgotten_flag() {
    let folder = firmware("sampler", "");
    let machine = folder.run("states app.elf --json --dot app.dot --html app.html").exits(1).json();
    let [dead_end] = list(&machine["dead_ends"]) else { panic!("{machine}") };
    let entries: Vec<_> =
        list(&machine["transitions"]).iter().filter(|it| it["to"] == *dead_end && it["from"] != *dead_end).collect();
    assert!(
        entries.len() == 1 && holds(entries[0], &json!({"event": "ADC_vect", "condition": "ADC > 1000"})),
        "{machine}"
    );
    let state = list(&machine["states"]).iter().find(|state| state["id"] == *dead_end).unwrap();
    assert!(holds(state, &json!({"name": "busy != 0", "events": ["TIMER1_OVF_vect", "ADC_vect [ADC > 1000]"]})));
    assert_eq!(machine["omits_idle_conversions"], true);
    assert!(folder.text("app.dot").contains("[label=\"ADC_vect [ADC > 1000]\""));
    let page = folder.text("app.html");
    assert!(page.contains("ADC &lt;= 1000") && !page.contains("<= 1000") && !page.contains("://"));

    let fixed = firmware("sampler", "-DFIXED").run("states app.elf --json").exits(0).json();
    assert_eq!(fixed["dead_ends"], json!([]));
    assert_eq!(names(&fixed), ["busy == 0", "busy != 0, awaiting ADC_vect", "busy != 0, awaiting USART0_TX_vect"]);
}

#[test]
fn checks_a_recording_against_the_machine() {
    let folder = firmware("sampler", "-DFIXED");
    folder.run("record --firmware app.elf --for 300ms -o run.rec").exits(0);
    // The chip starts a conversion each time it goes to sleep, which the firmware never asks for.
    let strict = folder.run("states app.elf --check run.rec --json").exits(1).json();
    assert!(list(&strict["check"]["missing_edges"]).iter().any(|edge| edge["event"] == "ADC_vect"));
    let check = &folder.run("states app.elf --check run.rec --idle-starts-adc --json").exits(0).json()["check"];
    assert!(check["missing_edges"] == json!([]) && check["events"].as_u64().unwrap() > 100, "{check}");

    folder.run("record --firmware example:blink --for 1s -o other.rec").exits(0);
    folder.run("states app.elf --check other.rec").fails_with(&["runs other firmware"]);
}

#[test]
fn follows_tasks_and_abstracts_counters() {
    for flags in ["", "-DBUSY_LOOP"] {
        let folder = firmware("door", flags);
        folder.write(
            "keys.txt",
            "sleep 100ms\nsend \"xoo\"\nsleep 2s\nsend \"o\"\nsleep 100ms\nsend \"c\"\nsleep 300ms\n",
        );
        folder.run("record --firmware app.elf --script keys.txt -o run.rec").exits(0);
        let machine = folder.run("states app.elf --component door_* --check run.rec --json").exits(0).json();
        assert!(machine["check"]["events"].as_u64().unwrap() > 30 && list(&machine["states"]).len() <= 4, "{machine}");
        let opens =
            json!({"from": "S0", "event": "USART0_RX_vect", "condition": "UDR0 == 111", "writes": ["PORTA=0x01"]});
        assert!(list(&machine["transitions"]).iter().any(|it| holds(it, &opens)), "{machine}");
        let closes = json!({"to": "S0", "event": "TIMER1_OVF_vect", "writes": ["PORTA=0x00"]});
        assert!(list(&machine["transitions"]).iter().any(|it| holds(it, &closes)), "{machine}");
        assert!(names(&machine).iter().any(|name| name.contains("open_ticks == 19")), "{machine}");
        assert!(names(&machine).iter().all(|name| !name.contains("blinks")), "{machine}");
    }
}

#[test]
fn the_incoming_rule_keeps_states_apart() {
    let folder = firmware("door", "");
    let count = |option: &str| {
        list(&folder.run(&format!("states app.elf --component level_* --json {option}")).exits(0).json()["states"])
            .len()
    };
    assert_eq!((count(""), count("--split-incoming")), (1, 2));
}

#[test]
fn refuses_what_cannot_work() {
    let folder = firmware("sampler", "");
    folder.run("states app.elf --component nothing*").fails_with(&["matches nothing*"]);
    folder.write("text.elf", "hello");
    folder.run("states text.elf").fails_with(&["text.elf"]);
    folder.run("states app.elf --time-limit 1us").exits(3).prints("time limit");
}

#[test]
fn a_nesc_module_has_its_handlers_as_events() {
    let folder = firmware("modules", "-gdwarf-2");
    folder.run("record --firmware app.elf --for 1s -o run.rec").exits(0);
    for component in ["", "--component CountC", "--component CountC__*"] {
        let machine = folder.run(&format!("states app.elf {component} --check run.rec --json")).exits(0).json();
        let sending = ["locked != 0, awaiting AMSend.sendDone", "locked == 0, awaiting AMSend.sendDone"];
        let mut found = names(&machine);
        found[1..].sort_unstable();
        assert_eq!(found, ["locked == 0", sending[0], sending[1]], "{machine}");
        let sends = json!({"from": "S0", "event": "Timer.fired", "calls": ["AMSend.send"]});
        assert!(list(&machine["transitions"]).iter().any(|it| holds(it, &sends)), "{machine}");
        assert!(machine["check"]["events"].as_u64().unwrap() > 20, "{machine}");
    }
    folder.run("states app.elf --component NoSuchC").fails_with(&["no nesC module"]);
    firmware("modules", "-gdwarf-2 -DFORGETS").run("states app.elf").exits(1).prints("Dead end");
    firmware("modules", "-gdwarf-2 -DPAUSES").run("states app.elf").exits(0).prints("Pause.fired -> S0");
    firmware("modules", "").run("states app.elf").fails_with(&["-gdwarf-2"]);
}

#[test]
fn merges_the_paths_of_a_module_and_folds_a_large_machine() {
    let folder = firmware("router", "-gdwarf-2 -DPHASES");
    folder.write("bytes.txt", "sleep 20ms\nsend \"ABCDEFGH\"\nsleep 200ms\nsend \"IJKL\"\nsleep 200ms\n");
    folder.run("record --firmware app.elf --script bytes.txt -o run.rec").exits(0);
    let derive =
        |options: &str| folder.run(&format!("states app.elf --check run.rec --json {options}")).exits(0).json();
    let (folded, whole) = (derive("--fold-above 8"), derive("--fold-above 1000"));
    assert!(holds(&folded, &json!({"untried_branches": 0, "folded": ["choose.runTask", "quiet"]})), "{folded}");
    assert!(folded["check"]["events"].as_u64().unwrap() > 50, "{folded}");
    // Eight phases, each with and without a parent. Nothing leads to the ninth.
    assert!(names(&folded).len() == 16 && names(&folded).contains(&"has_parent != 0 && phase == 7"), "{folded}");
    assert_eq!(derive("")["folded"], json!(["choose.runTask"]));
    let drops = json!({"event": "Timer.fired", "to": "S0", "condition": "quiet in 4..254", "writes": ["PORTA=0x02"]});
    assert!(list(&folded["transitions"]).iter().any(|it| holds(it, &drops)), "{folded}");
    assert!(whole["folded"] == json!([]) && names(&whole).len() > 16, "{whole}");
}

#[test]
fn a_machine_that_may_lack_edges_is_incomplete() {
    firmware("tokens", "-DATOMIC").run("states app.elf").exits(0);
    firmware("tokens", "").run("states app.elf").exits(3).prints("TIMER1_OVF_vect can write tokens after a task");
    let pruned = firmware("tokens", "-DATOMIC -DSUMS").run("states app.elf --patience 1 --json").exits(3).json();
    assert!(pruned["untried_branches"] != 0 && pruned["limitations"] == json!([]), "{pruned}");
}
