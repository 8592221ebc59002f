//! Recordings that earlier releases made. Every build must verify them, and answer as those did.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::{Folder, ROOT, holds};

/// For each format and revision, a folder with a copy of the fixture called `name`.
fn copies_of(name: &str) -> Vec<Folder> {
    let all = fs::read_dir(Path::new(ROOT).join("tests/fixtures")).unwrap();
    let releases = all.map(Result::unwrap).filter(|entry| entry.file_name().to_string_lossy().starts_with("format-"));
    let copy = |release: fs::DirEntry| {
        let folder = Folder::new();
        folder.write(name, fs::read(release.path().join(name)).unwrap());
        folder
    };
    let copies: Vec<_> = releases.map(copy).collect();
    assert!(!copies.is_empty());
    copies
}

/// Runs `sysemu` with a cache of the folder's own, so that tags are derived by this build.
fn ask(folder: &Folder, line: &str) -> serde_json::Value {
    folder.run_with_own_cache(&format!("{line} --json")).exits(0).json()
}

#[test]
fn each_verifies_on_both_engines_and_can_be_continued() {
    for folder in ["pc.rec", "motes.rec"].into_iter().flat_map(copies_of) {
        let info = ask(&folder, "info");
        for engine in ["jit", "interpreter"] {
            let expected = json!({"checkpoints": info["checkpoints"], "instructions": info["instructions"]});
            assert!(holds(&ask(&folder, &format!("replay --verify --engine {engine}")), &expected));
        }
        ask(&folder, &format!("record -o later.rec --for 300ms --from {} t=30ms", info["path"].as_str().unwrap()));
        ask(&folder, "replay later.rec --verify");
    }
}

#[test]
fn the_pc_still_holds_its_password() {
    for folder in copies_of("pc.rec") {
        let expected = json!({"form": "verbatim", "length": 13, "labels": ["password"], "born": 5034,
                              "owner": {"symbol": "password_copy"}});
        let answer = ask(&folder, "query --where-tainted t=logged-in");
        assert!(holds(&answer["findings"][0], &expected), "{answer}");
        assert_eq!(ask(&folder, "query --where-tainted t=asked")["tainted_bytes"], 0);
        assert_eq!(ask(&folder, "query --read password_copy --length 13")["text"], "correct horse");
        assert_eq!(ask(&folder, "query --screen t=asked")["lines"][2], "tiny login: alice");
        assert_eq!(ask(&folder, "info")["halt"], "the guest reset the machine");
    }
}

#[test]
fn the_motes_still_pass_their_key_on() {
    for folder in copies_of("motes.rec") {
        let packets = &ask(&folder, "query --packets")["packets"];
        let senders: Vec<_> = packets.as_array().unwrap().iter().map(|packet| &packet["sender"]).collect();
        assert_eq!(json!(senders), json!([1, 2, null, 1, 2, 1, 2]));
        let answer = ask(&folder, "query --where-tainted");
        let expected = json!({"mote": 3, "form": "verbatim", "length": 16, "owner": {"symbol": "last_packet"}});
        assert!(answer["findings"].as_array().unwrap().iter().any(|finding| holds(finding, &expected)), "{answer}");
        assert_eq!(ask(&folder, "query --read key --mote 1")["text"], "sixteen byte key");
        folder.run("replay").exits(0).prints("[3] 2 bytes from 9");
    }
}
