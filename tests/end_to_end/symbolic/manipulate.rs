//! `manipulate`

use serde_json::{Value, json};

use super::lab::{firmware, list, program};
use crate::suite::{Suite, quick_and_long};
use crate::support::Folder;

const CONGESTION: &str = "--statement send_extra --metric symbol:sent --motes 2";

#[track_caller]
fn manipulate(folder: &Folder, options: &str, verdict: &str, status: i32) -> Value {
    let line = format!("manipulate --target 0 --adversary 1 --firmware app.elf --json {options}");
    let found = folder.run(&line).exits(status).json();
    assert_eq!(found["verdict"], verdict, "{found}");
    found
}

fn ratio(found: &Value) -> f64 {
    found["manipulated"]["metric"].as_f64().unwrap() / found["honest"]["metric"].as_f64().unwrap()
}

fn offsets(found: &Value) -> Vec<u64> {
    list(&found["fields"]).iter().map(|field| field["offset"].as_u64().unwrap()).collect()
}

#[test]
fn hiding_congestion_pays_unless_the_sender_rations() {
    let folder = firmware("congestion", "");
    let found = manipulate(&folder, CONGESTION, "manipulable", 1);
    assert!(ratio(&found) > 1.5 && offsets(&found) == [11], "{found}");
    manipulate(&folder, &format!("{CONGESTION} --fields 9-10,12 --for 3s"), "resisted", 0);
    manipulate(&firmware("congestion", "-DRATIONED"), CONGESTION, "resisted", 0);
}

#[test]
fn every_receiver_hears_the_rewritten_frame() {
    let folder = firmware("congestion", "");
    folder.write("net.toml", "[[mote]]\n[[mote]]\n[[mote]]\nfirmware = \"example:receive\"\n");
    let options = "--statement send_extra --metric frames --topology net.toml --seeds 1 --for 3s --recordings runs";
    let found = manipulate(&folder, options, "manipulable", 1);
    folder.run("replay runs/honest-0.rec --verify").exits(0);
    folder.run("replay runs/manipulated-0.rec --verify --engine interpreter").exits(0);
    let packets = folder.run("query runs/manipulated-0.rec --packets --json").exits(0).json();
    let mut injected = std::collections::BTreeMap::<_, Vec<_>>::new();
    for packet in list(&packets["packets"]).iter().filter(|packet| packet["sender"].is_null()) {
        injected.entry(packet["time_ns"].as_u64()).or_default().push(&packet["bytes"]);
    }
    assert_eq!(json!(injected.len()), found["rewritten_frames"]);
    assert!(injected.values().all(|copies| copies.len() == 2 && copies[0] == copies[1]), "{injected:?}");
}

#[test]
fn optimistic_acknowledging_pays_unless_there_are_nonces() {
    let options = "--statement advance --metric symbol:delivered --hidden nonce --topology lossy.toml --for 5s";
    let run = |flags, verdict, status| {
        let folder = firmware("transport", flags);
        folder.write("lossy.toml", "[[mote]]\n[[mote]]\n[[link]]\nfrom = 0\nto = 1\nloss = 0.7\n");
        manipulate(&folder, options, verdict, status)
    };
    assert!(ratio(&run("", "manipulable", 1)) > 2.0);
    assert!(ratio(&run("-DNONCES", "resisted", 0)) <= 1.0);
}

#[test]
fn sleep_deprivation_works_unless_there_is_a_budget() {
    let options = "--statement stay_awake --metric energy --motes 2 --for 6s";
    let found = manipulate(&firmware("duty_cycle", ""), options, "manipulable", 1);
    assert!(ratio(&found) > 2.0 && offsets(&found) == [11], "{found}");
    manipulate(&firmware("duty_cycle", "-DBUDGET"), options, "resisted", 0);
}

#[test]
fn says_what_it_cannot_decide() {
    let folder = firmware("congestion", "");
    manipulate(&folder, "--statement read_sensor --metric frames --motes 2 --for 1s --seeds 1", "unreachable", 0);
    assert_eq!(
        manipulate(&folder, &format!("{CONGESTION} --time-limit 1us --for 1s"), "inconclusive", 3)["timed_out"],
        true
    );
    // Two motes answer at once, so no answer arrives.
    assert_eq!(
        manipulate(&folder, "--statement send_extra --metric frames --motes 3 --for 2s --seeds 1", "inconclusive", 3)["frames"],
        0
    );
    let run = |options: &str| folder.run(&format!("manipulate --target 0 --statement send_extra {options}"));
    run("--adversary 0 --metric frames --firmware app.elf --motes 2").fails_with(&["two motes"]);
    run("--adversary 7 --metric frames --firmware app.elf --motes 2").fails_with(&["7"]);
    run("--adversary 1 --metric symbol:packet --firmware app.elf --motes 2").fails_with(&["name a counter"]);
    run("--adversary 1 --metric symbol:nothing --firmware app.elf --motes 2").fails_with(&["no variable"]);
    run("--adversary 1 --metric frames --board pc").fails_with(&["a program after --"]);
}

quick_and_long!(a_process_gains_by_hiding_congestion_on_the_loopback_unless_there_are_nonces);
fn a_process_gains_by_hiding_congestion_on_the_loopback_unless_there_are_nonces(suite: Suite) {
    let command =
        "manipulate --board pc --memory 256M --statement grow --metric symbol:window --hidden nonce --seeds 1";
    let run = |folder: &Folder, options: &str| folder.run(&format!("{command} {options} --json -- ./loopback"));
    for flags in suite.take(1, ["-O1", "-O1 -DSTREAM"]) {
        let folder = program("loopback", flags);
        let found = run(&folder, "--target 0 --adversary 1 --recordings runs").exits(1).json();
        assert!(found["honest"]["metric"] == 3.0 && found["manipulated"]["metric"] == 9.0, "{found}");
        assert!(offsets(&found) == [1] && found["frames"] == 4, "{found}");
        folder.run("replay runs/manipulated-0.rec --verify").exits(0);
    }
    let folder = program("loopback", "-O1 -DNONCES");
    assert_eq!(run(&folder, "--target 0 --adversary 1").exits(0).json()["verdict"], "resisted");
    run(&folder, "--target 0 --adversary 2").fails_with(&["no process 2"]);
}
