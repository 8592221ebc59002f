//! Tags within a mote, and between motes.

use serde_json::{Value, json};

use super::lab::{built, line_of, list, record, record_topology};
use crate::support::{Folder, Outcome, SYSEMU, holds};

/// The first tainted range at the end that fits `pattern`.
#[track_caller]
fn finding(folder: &Folder, options: &str, pattern: Value) -> Value {
    let findings = list(folder, &format!("query --where-tainted {options}"), "findings");
    let found = findings.iter().find(|finding| holds(finding, &pattern));
    found.unwrap_or_else(|| panic!("nothing fits {pattern}: {findings:#?}")).clone()
}

#[test]
fn the_demo_shows_a_key_in_a_second_mote_with_no_toolchain() {
    let folder = Folder::new();
    let output = folder.command(SYSEMU).env("PATH", "").args(["demo", "--board", "micaz"]).output();
    Outcome::from(output.unwrap()).exits(0).prints("mote 1 ram").prints("\"sixteen byte key\"");

    let copy = json!({"mote": 1, "space": "ram", "form": "verbatim", "length": 16, "owner": {"symbol": "last_packet"}});
    let copy = finding(&folder, "", copy);
    assert!(holds(&copy["written_by"][0], &json!({"function": "read_frame", "file": "./radio.c"})), "{copy}");
    assert_eq!(folder.run("query --why last_packet --mote 1 --json").exits(0).json()["address"], copy["address"]);
    let sent = list(&folder, "query --packets", "packets")[0]["time_ns"].as_u64().unwrap();
    assert!((sent..sent + 2_000_000).contains(&copy["born_ns"].as_u64().unwrap()), "sent at {sent}: {copy}");
    finding(&folder, "", json!({"mote": 0, "space": "flash", "owner": {"symbol": "key"}}));
    finding(&folder, "", json!({"mote": 1, "space": "device", "owner": {"symbol": "cc2420 rxfifo"}}));
}

#[test]
fn a_reading_keeps_its_tag_over_two_hops() {
    let folder = Folder::new();
    let motes = [("broadcast", 0), ("forward", 40), ("receive", 80)]
        .map(|(name, x)| format!("[[mote]]\nfirmware = 'example:{name}'\nposition = [{x}, 0]\nboot = '0s'\n"));
    record_topology(&folder, &motes.concat(), "--for 300ms --sensor light=300");
    // The count beside it is clean.
    let reading = json!({"mote": 2, "labels": ["adc"], "length": 2, "owner": {"symbol": "last_packet"}});
    finding(&folder, "--taint adc", reading);
    finding(&folder, "--taint air=radio", json!({"mote": 1, "labels": ["air"], "owner": {"symbol": "relayed"}}));
    folder.run("query --where-tainted --taint serial").exits(3);
    folder.run("query --where-tainted --taint symbol:nothing").fails_with(&["no mote's firmware", "nothing"]);
}

#[test]
fn tags_reach_eeprom_and_flash_and_come_back() {
    for driver in ["-DUNROLLED", ""] {
        let folder = built("storage", &format!("-gdwarf-2 {driver}"));
        record(&folder, "--firmware storage.elf --taint symbol:key --for 1s").prints("erased\ndone");
        let key =
            |space, symbol| json!({"space": space, "form": "verbatim", "length": 12, "owner": {"symbol": symbol}});
        let writers = finding(&folder, "", key("eeprom", "spare_key"))["written_by"].clone();
        let call = json!({"function": "main", "line": line_of("storage", "to the EEPROM")});
        assert!(writers.as_array().unwrap().iter().any(|frame| holds(frame, &call)), "{writers}");
        finding(&folder, "", key("ram", "fetched"));

        let findings = list(&folder, "query --where-tainted", "findings");
        let in_flash: Vec<_> = findings.iter().filter(|it| it["owner"]["symbol"] == "at45db").collect();
        assert!(in_flash.len() == 1 && holds(in_flash[0], &key("flash", "at45db")), "{driver}: {in_flash:#?}");
        assert_eq!(in_flash[0]["address"], 3 * 264);
    }
}

#[test]
fn bytes_of_zero_and_one_keep_their_tags_through_the_flash() {
    for driver in ["-DUNROLLED", ""] {
        let folder = built("storage", &format!("-gdwarf-2 -DKEY={{9,0,0,0,0,1,1,1,1,128,0,9}} {driver}"));
        record(&folder, "--firmware storage.elf --taint symbol:key --for 1s").prints("erased\ndone");
        for (space, symbol) in [("flash", "at45db"), ("ram", "fetched")] {
            finding(&folder, "", json!({"space": space, "tainted_bytes": 12, "owner": {"symbol": symbol}}));
        }
    }
}

#[test]
fn the_writing_line_comes_from_dwarf_or_stabs() {
    let line = line_of("echo", "from the serial line");
    for (flags, symbol, writer) in [
        ("-gdwarf-2", json!("line"), json!({"function": "main", "line": line})),
        ("-gstabs -ffunction-sections -Wl,--gc-sections", json!("line"), json!({"function": "main", "line": line})),
        ("", json!("line"), json!({"function": "main", "line": null})),
        ("-s", json!(null), json!({"line": null})),
    ] {
        let folder = built("echo", flags);
        folder.write("script", "send \"password\\n\"\nwait \"heard\"");
        record(&folder, "--firmware echo.elf --taint serial --script script");
        let copy =
            finding(&folder, "", json!({"mote": 0, "space": "ram", "form": "verbatim", "owner": {"symbol": symbol}}));
        let frame = &copy["written_by"][0];
        assert!(frame.is_object() && holds(frame, &writer), "{flags}: {copy}");
        assert_eq!(frame["file"].as_str().is_some_and(|file| file.ends_with("echo.c")), flags.starts_with("-g"));
    }
}

#[test]
fn a_sink_says_whose_reading_it_holds() {
    let folder = Folder::new();
    let mote = |(id, name, boot)| format!("[[mote]]\nid = {id}\nfirmware = 'example:{name}'\nboot = '{boot}'\n");
    let motes = [(9, "receive", "0s"), (4, "broadcast", "0s"), (7, "broadcast", "50ms")].map(mote);
    record_topology(&folder, &motes.concat(), "--for 350ms --taint adc:4,attic=adc:7");
    let held = |label| json!({"mote": 9, "labels": [label], "length": 2, "owner": {"symbol": "last_packet"}});
    finding(&folder, "t=280ms", held("adc:4"));
    finding(&folder, "", held("attic"));
    assert!(list(&folder, "query --where-tainted t=280ms --mote 9 --taint adc:7", "findings").is_empty());
    folder.run("query --where-tainted --taint adc:5").fails_with(&["no mote has the ID 5"]);
    folder.run("run --topology net.toml --taint adc:5").fails_with(&["no mote has the ID 5"]);
}
