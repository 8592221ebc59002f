//! `--why` names the true origin: past a store that changes nothing, and through each device that keeps a byte.

use serde_json::{Value, json};

use crate::motes::lab::{built, record, record_topology};
use crate::support::{Folder, holds};

fn why(folder: &Folder, question: &str) -> Value {
    folder.run(&format!("query --json --why {question}")).exits(0).json()
}

/// Checks that the chain has a link for each of `patterns`, in their order.
#[track_caller]
fn assert_passes(answer: &Value, patterns: &[Value]) {
    let mut links = answer["chain"].as_array().unwrap().iter();
    for pattern in patterns {
        assert!(links.any(|link| holds(link, pattern)), "no {pattern} in its place in {answer}");
    }
}

fn variable(mote: u32, symbol: &str) -> Value {
    json!({"mote": mote, "owner": {"symbol": symbol}})
}

#[test]
fn a_store_that_repeats_the_value_and_the_tag_is_the_writer() {
    let folder = built("same-value", "-gdwarf-2");
    let options = "--firmware same-value.elf --taint adc --sensor light=300 --sensor microphone=400 --for 300ms";
    for spacing in ["20ms", "1s"] {
        record(&folder, &format!("{options} --checkpoint-every {spacing}"));
        for (moment, writer, entered) in [("50ms", "from_light", 0.0..0.05), ("end", "from_microphone", 0.1..0.15)] {
            let answer = why(&folder, &format!("out t={moment}"));
            assert!(entered.contains(&answer["origin"]["seconds"].as_f64().unwrap()), "{answer}");
            assert_eq!(answer["chain"][0]["written_by"][0]["function"], writer, "{answer}");
        }
    }
}

#[test]
fn a_key_is_followed_over_two_hops_to_the_mote_that_sent_it() {
    let folder = Folder::new();
    // The last one has the same key, and is heard by none.
    let motes = [("leak", 0), ("forward", 40), ("receive", 80), ("leak", 500)]
        .map(|(name, x)| format!("[[mote]]\nfirmware = 'example:{name}'\nposition = [{x}, 0]\nboot = '0s'\n"));
    record_topology(&folder, &motes.concat(), "--for 300ms --taint symbol:key --checkpoint-every 1ms");
    let answer = why(&folder, "last_packet --mote 2");
    let way = [(0, "key"), (0, "scratch"), (0, "cc2420"), (1, "relayed"), (1, "cc2420"), (2, "last_packet")];
    assert_passes(&answer, &way.map(|(mote, symbol)| variable(mote, symbol)));
    assert!(holds(&answer["origin"], &json!({"labels": ["symbol:key"], "seconds": 0.0})), "{answer}");
    assert_eq!(answer["chain"][0]["offset"], 0, "{answer}");

    // Here the tag arises as the second mote receives the byte.
    let answer = why(&folder, "last_packet --mote 2 --taint radio");
    assert!(holds(&answer["origin"], &json!({"labels": ["radio"]})), "{answer}");
    assert!(answer["chain"].as_array().unwrap().iter().all(|link| link["mote"] != 0), "{answer}");
}

#[test]
fn a_key_is_followed_through_the_external_flash_and_the_eeprom() {
    for (program, kept) in [("storage", "at45db"), ("eeprom-copy", "spare_key")] {
        let folder = built(program, "-gdwarf-2");
        record(&folder, &format!("--firmware {program}.elf --taint symbol:key --for 1s")).prints("done");
        let start = why(&folder, "fetched")["address"].as_u64().unwrap();
        let answer = why(&folder, &format!("{:#x}", start + 5));
        let at_offset = |symbol| json!({"offset": 5, "owner": {"symbol": symbol}});
        assert_passes(&answer, &["key", kept, "fetched"].map(at_offset));
        assert_eq!(answer["origin"]["labels"], json!(["symbol:key"]), "{answer}");
    }
}

#[test]
fn a_line_is_followed_through_the_disk() {
    let folder = Folder::new();
    folder.compile("through-disk.c", false);
    folder.shell("truncate -s 1M disk");
    let script = r##"
        taint off
        wait "# "
        send "./through-disk\n"
        wait "ready"
        taint on
        send "Tr0ub4dor-and-3\n"
        sleep 10ms
        mark between
        send "Tr0ub4dor-and-3\n"
        wait "read back"
    "##;
    folder.write("script", script);
    folder.run("record --guest linux --disk disk --include through-disk --script script --taint serial").exits(0);
    let answer = why(&folder, "back");
    let in_ram = |symbol| json!({"space": "ram", "step": "copied", "owner": {"symbol": symbol}});
    assert_passes(&answer, &[in_ram("first"), json!({"space": "disk", "address": 8192}), in_ram("back")]);
    let between = folder.run("query --screen --json t=between").exits(0).json()["seconds"].as_f64();
    let entered = answer["origin"]["seconds"].as_f64();
    assert!(entered.is_some() && entered < between, "{answer}");

    let history = folder.run("query --lifetime --json").exits(0).json();
    let on_disk =
        history["findings"].as_array().unwrap().iter().filter(|it| it["space"] == "disk" && it["whole"] == true);
    assert_eq!(json!(on_disk.map(|it| &it["address"]).collect::<Vec<_>>()), json!([8192, 16384]));
}
