//! The CC2420's acknowledgements and its AES.

use serde_json::json;

use super::lab::{built, list, record_topology};
use crate::support::Folder;

/// What the motes sent, without the checksums.
fn sent(folder: &Folder) -> Vec<String> {
    let packets = list(folder, "query --packets", "packets");
    let own =
        packets.iter().filter(|packet| !packet["sender"].is_null()).map(|packet| packet["bytes"].as_str().unwrap());
    own.map(|bytes| bytes[..bytes.len() - 4].into()).collect()
}

fn acknowledgements(flags: &str) -> Vec<String> {
    let folder = built("acknowledge", flags);
    let frame = |at, sequence| {
        format!("[[inject]]\nat = '{at}'\nframe = '61 88 {sequence} 22 00 01 00 02 00 3f {}'\n", "01".repeat(14))
    };
    let motes = "firmware = 'acknowledge.elf'\n[[mote]]\nid = 1\n[[mote]]\nid = 2\nboot = '0s'\n";
    record_topology(&folder, &[motes, &frame("100ms", "07"), &frame("200ms", "08")].concat(), "--for 250ms");
    sent(&folder)
}

#[test]
fn sack_does_not_acknowledge_a_frame_with_a_bad_checksum() {
    assert_eq!(acknowledgements("-DJAMMED"), ["020007", "010009"]);
}

#[test]
fn sackpend_sends_nothing_by_itself_and_sticks_for_automatic_acknowledgements() {
    assert_eq!(acknowledgements(""), ["120007", "120008"]);
}

#[test]
fn the_radio_encrypts_as_the_standards_say_and_the_keys_tag_follows() {
    let (folder, topology) = (built("aes", ""), "firmware = 'aes.elf'\n[[mote]]\n[[mote]]\nboot = '0s'");
    let printed = record_topology(&folder, topology, "--for 1s --checkpoint-every 1300us").stdout;
    assert_eq!(printed, "[0] done\n[1] done\n");
    assert_eq!(sent(&folder), ["0001020304050607588c979a61c663d2f066d0c2c0f989806d5f6b61dac38417e8d12cfdf926e0"; 2]);
    folder.finds("--taint symbol:key", &[json!({"mote": 1, "owner": {"symbol": "bytes"}})]);
}
