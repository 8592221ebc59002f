//! Nothing recorded is lost: kills, full disks, cuts, flipped bytes, and commands that share files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::thread::{self, sleep};
use std::time::Duration;

use serde_json::{Value, json};
use sysemu_images::{LinuxGuest, StaticElf};

use crate::support::{Folder, Outcome, SYSEMU, cache, holds};
use crate::tiny::{LOGIN, recorded};

const QUERY: &str = "query --where-tainted --json";
const ENDLESS_PC: &str = "--guest tiny --memory 8M --taint keyboard --script endless.txt --checkpoint-every 20s";
const ENDLESS_MOTES: &str = "--firmware example:leak --motes 2 --taint symbol:key --checkpoint-every 300ms";

/// Ends its process even if the test fails.
struct Recorder(Child);

impl Recorder {
    fn start(folder: &Folder, options: &str) -> Self {
        let mut command = folder.command(SYSEMU);
        command.args(["record", "-o", "run.rec"]).args(options.split(' '));
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// Sends `signal` twice, as `timeout` does, and expects a proper end.
    fn end_with(&mut self, signal: &str) {
        let twice = format!("kill -{signal} {0}; kill -{signal} {0}", self.0.id());
        Command::new("sh").args(["-c", &twice]).status().unwrap();
        assert!(self.0.wait().unwrap().success(), "{signal}");
    }

    /// Waits until `look` finds something.
    fn until<T>(&mut self, look: impl Fn() -> Option<T>) -> T {
        loop {
            assert_eq!(self.0.try_wait().unwrap(), None, "the recorder has ended");
            match look() {
                Some(found) => return found,
                None => sleep(Duration::from_millis(2)),
            }
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn with_endless_script() -> Folder {
    let folder = Folder::new();
    folder.write("endless.txt", format!("{LOGIN}sleep 10000d"));
    folder
}

/// Checks that the newest recording is incomplete and yet replays and holds the secret. Returns its length.
fn assert_usable(folder: &Folder) -> f64 {
    let info = folder.run("info --json").exits(0).remarks("was not closed").json();
    assert_eq!(info["complete"], false);
    folder.run("replay --verify").exits(0);
    assert_eq!(folder.run(QUERY).exits(0).json()["findings"][0]["form"], "verbatim");
    info["seconds"].as_f64().unwrap()
}

#[test]
fn a_killed_recorder_loses_nothing_that_a_reader_had_seen() {
    for (options, delay) in [(ENDLESS_PC, 0), (ENDLESS_PC, 70), (ENDLESS_MOTES, 0), (ENDLESS_MOTES, 70)] {
        let folder = with_endless_script();
        let mut recorder = Recorder::start(&folder, options);
        let seen = recorder.until(|| {
            let info: Value = serde_json::from_str(&folder.run("info --json").stdout).ok()?;
            info["seconds"].as_f64().filter(|&seconds| seconds > 1.0)
        });
        sleep(Duration::from_millis(delay));
        drop(recorder);
        assert!(assert_usable(&folder) >= seen);
    }
}

#[test]
fn a_signal_at_the_very_start_closes_the_recording_even_if_it_comes_twice() {
    for (options, signal) in [(ENDLESS_PC, "INT"), (ENDLESS_MOTES, "HUP"), ("--memory 128M", "TERM")] {
        let folder = with_endless_script();
        let mut recorder = Recorder::start(&folder, options);
        recorder.until(|| folder.path("run.rec").exists().then_some(()));
        recorder.end_with(signal);
        assert_eq!(folder.run("info --json").json()["complete"], true);
    }
}

#[test]
fn a_signal_is_heeded_while_the_guest_floods_a_device() {
    // mov dx, 0x3ff; again: xor esi, esi; mov ecx, 0x100000; rep outsb; jmp again
    let bytes = b"\x66\xba\xff\x03\x31\xf6\xb9\x00\x00\x10\x00\xf3\x6e\xeb\xf5".into();
    let folder = Folder::new();
    folder
        .write("kernel", StaticElf { address: 1 << 20, bytes, zeros: 0, entry: 1 << 20, symbols: Vec::new() }.write());
    let mut recorder = Recorder::start(&folder, "--kernel kernel --memory 8M");
    recorder.until(|| folder.path("run.rec").exists().then_some(()));
    recorder.end_with("TERM");
    let info = folder.run("info --json").json();
    // Undisturbed, it would look for signals after ten million instructions.
    assert!(info["complete"] == true && info["instructions"].as_u64() < Some(10_000_000), "{info}");
}

#[test]
fn a_full_disk_stops_the_run_and_keeps_what_was_written() {
    for options in [ENDLESS_PC, ENDLESS_MOTES] {
        let folder = with_endless_script();
        let outcome = folder.run_limited("-f 160", &format!("record {options}"));
        outcome.fails_with(&["cannot write sysemu-1.rec", "sysemu-1.rec holds the run up to"]);
        assert_usable(&folder);
        let outcome = folder.run(&format!("record {options} -o /dev/full --force"));
        outcome.fails_with(&["cannot write /dev/full: No space left on device"]);
    }
}

#[test]
fn a_cut_copy_is_incomplete_wherever_it_ends() {
    let folder = recorded("--taint keyboard --checkpoint-every 500ms");
    let (whole, mut lengths) = (folder.read("sysemu-1.rec"), Vec::new());
    for length in (200..whole.len()).step_by(whole.len() / 12).chain([whole.len() - 1]) {
        folder.write("cut.rec", &whole[..length]);
        let info = folder.run("info cut.rec --json").exits(0).json();
        assert!(holds(&info, &json!({"complete": false, "file_bytes": length})), "{info}");
        match folder.run("replay cut.rec --verify") {
            outcome if info["checkpoints"] == 0 => outcome.fails_with(&["cut.rec", "before its first checkpoint"]),
            outcome => drop(outcome.exits(0)),
        }
        lengths.push(info["seconds"].as_f64().unwrap());
    }
    assert!(lengths.is_sorted() && lengths[0] == 0.0 && assert_usable(&folder) > 2.0, "{lengths:?}");
    folder.write("cut.rec", &whole[..20]);
    folder.run("info cut.rec").fails_with(&["cut.rec is cut short"]);
}

#[test]
fn a_flipped_byte_is_located_and_changes_no_answer() {
    let folder = recorded("--taint keyboard --checkpoint-every 500ms");
    let (whole, answer) = (folder.read("sysemu-1.rec"), folder.run(QUERY).stdout);
    for at in [0, 8, 12].into_iter().chain((16..whole.len()).rev().step_by(whole.len() / 16)) {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x10;
        folder.write("bad.rec", flipped);
        let refusal = folder.run("replay bad.rec --verify").exits(2).stderr;
        let (_, after) = refusal.split_once("damaged at byte ").expect(&refusal);
        let frame: usize = after.split([':', ' ']).next().unwrap().parse().unwrap();
        assert!(frame <= at && at < frame + 4096, "{at}: {refusal}");
        folder.run("info bad.rec").fails_with(&["bad.rec", "damaged"]);
        match folder.run(&format!("{QUERY} bad.rec")) {
            outcome if outcome.status == 0 => assert_eq!(outcome.stdout, answer),
            outcome => outcome.fails_with(&["damaged"]),
        }
    }
}

#[test]
fn a_newer_format_names_both_versions() {
    let folder = recorded("");
    let mut file = folder.read("sysemu-1.rec");
    file[8] = 9;
    folder.write("new.rec", file);
    for command in ["info", "replay", "query --where-tainted", "run --from"] {
        folder.run(&format!("{command} new.rec")).fails_with(&["new.rec", "format version 9", "up to version 2"]);
    }
}

fn at_once<const N: usize>(folder: &Folder, lines: [&str; N]) -> [Outcome; N] {
    let finish = |thread: thread::ScopedJoinHandle<Outcome>| thread.join().unwrap().exits(0);
    thread::scope(|scope| lines.map(|line| scope.spawn(|| folder.run_with_own_cache(line))).map(finish))
}

/// Flips a byte in the middle of each file that the cache has in `part`, and returns how many those are.
fn damage_cache(folder: &Folder, part: &str) -> usize {
    let files = fs::read_dir(folder.path("cache").join(part)).unwrap().map(|entry| entry.unwrap().path());
    let flip = |path| {
        let mut bytes = fs::read(&path).unwrap();
        let middle = bytes.len() / 2;
        *bytes.get_mut(middle)? ^= 1;
        fs::write(path, bytes).ok()
    };
    files.filter_map(flip).count()
}

#[test]
fn questions_share_a_recording_and_their_tags_whatever_becomes_of_the_cache() {
    let folder = recorded("--checkpoint-every 20ms");
    let query = &*format!("{QUERY} --taint keyboard");
    let [first, second, third, _] = at_once(&folder, [query, query, query, "replay --verify"]);
    assert_eq!(first.json()["tainted_bytes"], 13);
    assert_eq!(damage_cache(&folder, "tags"), 1);
    let rebuilt = folder.run_with_own_cache(query);
    fs::remove_dir_all(folder.path("cache")).unwrap();
    folder.write("cache", "not a folder");
    for other in [second, third, rebuilt, folder.run_with_own_cache(query)] {
        assert_eq!(other.stdout, first.stdout);
    }
}

/// One whose own cache has the guest's files, and nothing else.
fn folder_before_first_boot() -> Folder {
    let folder = Folder::new();
    LinuxGuest::obtain(&cache(), None, &mut drop).unwrap();
    fs::create_dir(folder.path("cache")).unwrap();
    std::os::unix::fs::symlink(cache().join("linux-guest"), folder.path("cache/linux-guest")).unwrap();
    folder
}

#[test]
fn two_runs_share_a_first_boot_and_a_damaged_one_is_made_again() {
    let folder = folder_before_first_boot();
    let record = "record --memory 128M --seed 1 --for 1ms";
    at_once(&folder, [record, record]);
    assert_eq!(damage_cache(&folder, "boots"), 1);
    folder.run_with_own_cache(record).exits(0);
    fs::remove_dir_all(folder.path("cache/ram")).unwrap();
    folder.run_with_own_cache(record).exits(0);
    assert_eq!(fs::read_dir(folder.path("cache/ram")).unwrap().count(), 1);
    let hashes = [1, 2, 3, 4].map(|n| folder.run(&format!("info --json sysemu-{n}.rec")).json()["state_hash"].clone());
    assert!(hashes.iter().all(|hash| *hash == hashes[0]), "{hashes:?}");
}

#[test]
fn compiled_kernel_code_changes_no_run_and_is_made_again_if_it_is_damaged_or_open_to_others() {
    let folder = folder_before_first_boot();
    let record = || {
        folder.run_with_own_cache("record --memory 128M --seed 1 --for 50ms -o run.rec --force").exits(0);
        folder.run("info --json run.rec").json()["state_hash"].clone()
    };
    let first = record();
    folder.run("replay --verify --engine interpreter --from t=start run.rec").exits(0);
    let files = Vec::from_iter(fs::read_dir(folder.path("cache/code")).unwrap().map(|entry| entry.unwrap().path()));
    let [path] = &files[..] else { panic!("{files:?}") };
    let whole = fs::read(path).unwrap();
    assert_eq!((record(), fs::read(path).unwrap() == whole), (first.clone(), true));

    let mut crashing = whole.clone();
    crashing[whole.len() / 4..].fill(0xcc);
    for (bytes, mode) in [(&crashing[..], 0o600), (&whole[..whole.len() - 1], 0o600), (&whole, 0o620)] {
        fs::remove_file(path).and_then(|()| fs::write(path, bytes)).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
        assert_eq!(record(), first);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o400);
    }
    fs::remove_file(path).unwrap();
    fs::set_permissions(folder.path("cache/code"), fs::Permissions::from_mode(0o770)).unwrap();
    assert_eq!((record(), path.exists()), (first, false));
}
