//! Frames between motes.

use super::lab::{built, fates, list, record, record_topology};
use crate::support::{Folder, Outcome, SYSEMU};

/// A mote on a line, with an example's firmware.
pub fn mote(example: &str, metres: u32, boot: &str) -> String {
    format!("[[mote]]\nfirmware = 'example:{example}'\nposition = [{metres}, 0]\nboot = '{boot}'\n")
}

#[test]
fn a_frame_is_forwarded_beyond_its_senders_range() {
    let (folder, motes) =
        (Folder::new(), [mote("beacon", 0, "0s"), mote("forward", 10, "0s"), mote("receive", 20, "0s")]);
    let outcome = record_topology(&folder, &format!("range = 15\n{}", motes.concat()), "--for 300ms");
    assert_eq!(outcome.stdout, "[2] 2 bytes from 1\n");
    assert_eq!(fates(&folder), ["0: 1 delivered", "1: 0 radio-off, 2 delivered"]);
    assert_eq!(list(&folder, "query --packets --mote 2", "packets").len(), 1);
}

#[test]
fn hidden_senders_collide_unless_one_is_much_stronger() {
    for (receiver, expected) in [(40, ["0: 1 collision", "2: 1 collision"]), (32, ["0: 1 delivered", "2: 1 collision"])]
    {
        let motes = [mote("beacon", 0, "0s"), mote("receive", receiver, "0s"), mote("beacon", 80, "100us")];
        let folder = Folder::new();
        record_topology(&folder, &motes.concat(), "--for 300ms");
        assert_eq!(fates(&folder), expected);
    }
}

#[test]
fn a_fifo_that_nobody_reads_overflows() {
    let folder = Folder::new();
    record_topology(&folder, &[mote("beacon", 0, "0s"), mote("leak", 1, "100ms")].concat(), "--for 2.3s");
    let from_beacon: Vec<_> = fates(&folder).into_iter().filter(|frame| frame.starts_with('0')).collect();
    // Eight frames of 15 bytes fit in its 128.
    assert_eq!(from_beacon, [["0: 1 delivered"; 8].as_slice(), &["0: 1 fifo-overflow"]].concat());
}

#[test]
fn losses_follow_the_links_and_the_seed() {
    let motes = [mote("beacon", 0, "0s"), mote("receive", 1, "0s"), mote("receive", 1, "0s")].concat();
    let topology = format!("loss = 0.3\n{motes}[[link]]\nfrom = 0\nto = 2\nloss = 0");
    let runs = [1, 2].map(|seed| {
        let folder = Folder::new();
        record_topology(&folder, &topology, &format!("--for 50.1s --seed {seed}"));
        fates(&folder)
    });
    for frames in &runs {
        let count = |summary: &str| frames.iter().filter(|frame| *frame == summary).count();
        let (lost, delivered) = (count("0: 1 loss, 2 delivered"), count("0: 1 delivered, 2 delivered"));
        assert!(lost + delivered == 200 && (40..80).contains(&lost), "{lost} lost, {delivered} delivered");
    }
    assert_ne!(runs[0], runs[1]);
}

#[test]
fn boot_times_and_drift_follow_the_seed() {
    // The first frame of mote 1, and how long it takes for the next 20.
    let [first, second] = [1, 2].map(|seed| {
        let folder = Folder::new();
        record(&folder, &format!("--firmware example:beacon --motes 2 --for 6s --seed {seed}"));
        let packets = list(&folder, "query --packets", "packets");
        let times: Vec<_> =
            packets.iter().filter(|it| it["sender"] == 1).flat_map(|it| it["time_ns"].as_i64()).collect();
        (times[0], times[20] - times[0] - 5_000_000_000)
    });
    assert!(first.0 != second.0 && first.1 != second.1, "{first:?} {second:?}");
    assert!(first.1.abs().max(second.1.abs()) < 210_000, "more than 40 parts in a million: {first:?} {second:?}");
}

#[test]
fn a_frame_is_injected_into_one_mote_or_all() {
    let (folder, frame) = (Folder::new(), "frame = '41 88 00 2200 FFFF 6300 3f 010203'");
    let motes = [mote("receive", 0, "0s"), mote("receive", 900, "0s"), mote("receive", 0, "1h")].concat();
    let topology = format!("{motes}[[inject]]\nat = '10ms'\n{frame}\n[[inject]]\nat = '50ms'\nmote = 1\n{frame}");
    let outcome = record_topology(&folder, &topology, "--for 100ms");
    assert_eq!(outcome.stdout.lines().filter(|line| line.ends_with("] 3 bytes from 99")).count(), 3, "{outcome}");
    assert_eq!(fates(&folder), ["null: 0 delivered, 1 delivered, 2 radio-off", "null: 1 delivered"]);
}

#[test]
fn tshark_decodes_the_capture() {
    let folder = Folder::new();
    record(&folder, "--firmware example:broadcast --motes 3 --for 1s");
    let packets = list(&folder, "query --packets --pcap air.pcap", "packets");
    let fields = "-e frame.protocols -e wpan.src16 -e wpan.dst16 -e wpan.fcs_ok -e frame.len";
    let decoded = folder.shell(&format!("tshark -r air.pcap -T fields {fields}")).replace("True", "1");
    let expected = packets.iter().map(|packet| format!("wpan:data\t0x000{}\t0xffff\t1\t16\n", packet["sender"]));
    assert!(packets.len() >= 6);
    assert_eq!(decoded, expected.collect::<String>());
}

#[test]
fn results_depend_on_neither_threads_nor_engine_nor_checkpoints_nor_taint() {
    let folder = Folder::new();
    let result = |threads: &str, options: &str| {
        let run = |line: &str| {
            let mut command = folder.command(SYSEMU);
            Outcome::from(command.env("RAYON_NUM_THREADS", threads).args(line.split_whitespace()).output().unwrap())
                .exits(0)
        };
        run(&format!("record --force -o run.rec --firmware example:broadcast --motes 12 --for 700ms {options}"));
        run("replay --verify");
        (run("info --json").json()["state_hash"].clone(), run("query --packets").stdout)
    };
    let usual = result("1", "");
    assert!(usual.0.is_string() && usual.1.contains("delivered"));
    assert_eq!(result("4", "--checkpoint-every 3.1ms"), usual);
    assert_eq!(result("2", "--engine interpreter --taint radio,symbol:report"), usual);
}

#[test]
fn a_crash_names_its_mote_and_replays() {
    let folder = built("crash", "");
    folder.write("net.toml", mote("broadcast", 0, "0s") + "[[mote]]\nid = 7\nfirmware = 'crash.elf'\nboot = '0s'");
    for (options, error) in [("--topology net.toml", "on mote 7, opcode 0x9519"), ("--firmware crash.elf", "0x9519")] {
        folder.run(&format!("record --force -o run.rec {options}")).fails_with(&[error]);
        folder.run("replay --verify").exits(0);
    }
}

#[test]
fn a_divided_clock_ends_the_run_since_its_times_would_be_wrong() {
    let folder = built("divider", "");
    folder.run("run --firmware divider.elf --for 10ms").exits(0);
    folder.run("record -o run.rec --firmware divider.elf --for 1s").fails_with(&["XDIV", "not supported"]);
    folder.run("replay --verify").exits(0);
}

#[test]
fn a_mistake_in_a_topology_is_named() {
    let folder = Folder::new();
    for (topology, expected) in [
        ("[[mote]]\npositon = [1, 2]", &["line 3", "positon", "position"][..]),
        ("[[mote]]\nid = 1\n[[mote]]", &["mote 1", "same ID"]),
        ("[[mote]]\nfirmware = 'gone.elf'", &["mote 0", "gone.elf"]),
        ("loss = 10\n[[mote]]", &["loss", "10"]),
        ("[[mote]]\n[[link]]\nfrom = 0\nto = 5\nloss = 0", &["no mote has the ID 5"]),
        ("[[mote]]\n[[inject]]\nat = '1s'\nframe = 'abc'", &["injected at 1s", "hexadecimal"]),
        ("", &["[[mote]]"]),
    ] {
        folder.write("net.toml", format!("firmware = 'example:blink'\n{topology}"));
        folder.run("run --topology net.toml --for 1ms").fails_with(expected);
    }
}
