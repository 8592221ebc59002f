//! Networks that change while they run.

use super::lab::{fates, list, record_topology};
use super::network::mote;
use crate::support::Folder;

/// A beacon sends at 0.25 s, 0.5 s and so on.
fn pair() -> String {
    [mote("beacon", 0, "0s"), mote("receive", 10, "0s")].concat()
}

fn event(at: &str, what: &str) -> String {
    format!("[[event]]\nat = '{at}'\n{what}\n")
}

#[test]
fn a_topology_and_a_script_kill_reboot_and_move_motes_and_change_links() {
    let events = [
        ("0.3s", "kill = 1", "kill 1"),
        ("0.6s", "reboot = 1", "reboot 1"),
        ("0.9s", "move = 1\nposition = [60, 0]", "move 1 60 0"),
        ("1.2s", "move = 0\nposition = [50, 0, 2.5]", "Move 0 50 0 2,5"),
        ("1.3s", "link = { from = 0, to = 1, loss = 1 }", "link 0 1 1"),
        ("1.6s", "kill = 0", "kill 0"),
    ];
    let expected = ["0: 1 delivered", "0: 1 radio-off", "0: 1 delivered", "0: ", "0: 1 delivered", "0: 1 loss"];
    let folder = Folder::new();
    let entries = events.map(|(at, what, _)| event(at, what)).concat();
    record_topology(&folder, &format!("{}{entries}", pair()), "--for 2.1s --checkpoint-every 170ms");
    assert_eq!(fates(&folder), expected);

    let pauses = ["300ms", "300ms", "300ms", "300ms", "100ms", "300ms"];
    let steps = pauses.iter().zip(events).map(|(pause, (.., step))| format!("sleep {pause}\n{step}\n"));
    folder.write("events.txt", steps.collect::<String>() + "sleep 500ms");
    record_topology(&folder, &pair(), "--script events.txt");
    assert_eq!(fates(&folder), expected);
}

#[test]
fn a_frame_is_cut_off_by_a_kill_but_not_by_a_move() {
    let late = "251ms";
    for (what, expected) in [("kill = 0", "0: 1 loss"), ("move = 1\nposition = [900, 0]", "0: 1 delivered")] {
        let folder = Folder::new();
        record_topology(
            &folder,
            &format!("{}{}", pair(), event(late, what)),
            "--for 300ms --checkpoint-every 251100us",
        );
        assert_eq!(fates(&folder), [expected]);
    }
}

#[test]
fn a_dead_mote_draws_nothing_and_its_ram_is_gone() {
    let (folder, motes) = (Folder::new(), [mote("leak", 0, "0s"), mote("receive", 10, "0s")].concat());
    let events = [event("600ms", "kill = 0"), event("600ms", "kill = 1")].concat();
    record_topology(&folder, &format!("{motes}{events}"), "--for 2s --taint symbol:key");
    let spaces = |time: &str| {
        let findings = list(&folder, &format!("query --where-tainted t={time}"), "findings");
        findings.iter().map(|finding| finding["space"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert!(spaces("590ms").contains(&"ram".into()));
    assert_eq!(spaces("610ms"), ["flash"]);
    let energy = |time: &str| list(&folder, &format!("analyze energy t={time}"), "motes");
    assert_eq!(energy("610ms"), energy("2s"));
}

#[test]
fn a_wrong_event_is_refused_before_the_run() {
    let folder = Folder::new();
    for (what, cause) in
        [("kill = 7", "no mote has the ID 7"), ("kill = 0\nreboot = 1", "has one of"), ("move = 1", "position")]
    {
        folder.write("net.toml", format!("{}{}", pair(), event("1s", what)));
        let outcome = folder.run("run --topology net.toml --for 2s").exits(2);
        assert!(outcome.stderr.contains("the event at 1s") && outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
    folder.write("kill.txt", "sleep 1s\nkill 7");
    for (machine, cause) in [("--firmware example:blink", "no mote has the ID 7"), ("--guest tiny", "network of motes")]
    {
        let outcome = folder.run(&format!("run {machine} --script kill.txt")).exits(2);
        assert!(outcome.stderr.contains("line 2") && outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}

#[test]
fn motes_that_share_a_sensor_file_share_its_entries_in_the_log() {
    let folder = Folder::new();
    folder.write("light.csv", "0,100\n0.3,900\n");
    let own = "[[mote]]\nboot = '0s'\nsensors = { light = 7 }\n";
    let motes = ["[[mote]]\nboot = '0s'\n".repeat(3).as_str(), own, "[[mote]]\nboot = '0s'\n"].concat();
    let topology = format!("firmware = 'example:sense'\nnoise = 0\nsensors = {{ light = 'light.csv' }}\n{motes}");
    let printed = record_topology(&folder, &topology, "--for 600ms").stdout;
    let last =
        |id: usize| printed.lines().rfind(|line| line.starts_with(&format!("[{id}]"))).unwrap().rsplit(' ').next();
    assert_eq!([0, 1, 2, 3, 4].map(last), ["900", "900", "900", "7", "900"].map(Some));
    let entries = list(&folder, "info --inputs", "inputs");
    assert_eq!(entries.iter().filter(|entry| entry["kind"] == "adc").count(), 5);
}
