//! Files that were cut, damaged, are of the future, or cannot be written.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use sysemu_checkpoints::{Format, FrameReader, FrameWriter, Kind};
use sysemu_replay::{
    Destination, Engine, FORMAT_VERSION, MACHINE_REVISION, RecordOptions, Recorder, Recording, Replay, ReplayError,
    Rules, Spacing, StoreError,
};

use crate::guests::{MEMORY, MILLISECOND, Scratch, TestGuest, fingerprint, press, to, wait};

const FORMAT: Format = Format { name: "recording", magic: *b"SYSEMURC", version: FORMAT_VERSION };

fn sample() -> (Scratch, Recording, Vec<u8>) {
    let scratch = Scratch::new();
    let (recording, _) = scratch.record(TestGuest::Tiny, Engine::Jit, Rules::default());
    let bytes = fs::read(recording.path()).unwrap();
    (scratch, recording, bytes)
}

fn frames(recording: &Recording) -> Vec<(Kind, Vec<u8>)> {
    let reader = FrameReader::open(recording.path(), &FORMAT).unwrap();
    reader.frames().map(Result::unwrap).map(|frame| (frame.kind, reader.body(&frame).unwrap())).collect()
}

/// Writes frames with valid checksums, whatever they hold.
fn rewrite(path: &Path, format: &Format, frames: &[(Kind, Vec<u8>)]) {
    let mut writer = FrameWriter::create(File::create(path).unwrap(), path, format).unwrap();
    frames.iter().for_each(|(kind, body)| _ = writer.append(*kind, body).unwrap());
}

#[test]
fn a_cut_file_is_the_same_run_as_far_as_it_goes() {
    let (scratch, whole, bytes) = sample();
    assert!(whole.is_complete());
    let mut original = Replay::new(&whole).replayer().unwrap();
    let mut ends = Vec::new();
    for length in (0..bytes.len()).step_by(bytes.len() / 150).chain([bytes.len() - 1]) {
        fs::write(scratch.path("cut.rec"), &bytes[..length]).unwrap();
        let cut = match Recording::open(&scratch.path("cut.rec")) {
            Err(ReplayError::Store(StoreError::Truncated { .. }) | ReplayError::Unstarted(_)) if ends.is_empty() => {
                continue;
            }
            opened => opened.unwrap(),
        };
        assert!(!cut.is_complete());
        if ends.last() != Some(cut.end()) {
            Replay::new(&cut).verify().unwrap();
            let mut replayer = Replay::new(&cut).replayer().unwrap();
            replayer.seek(cut.end().point()).unwrap();
            original.seek(cut.end().point()).unwrap();
            assert_eq!(fingerprint(replayer.machine()), fingerprint(original.machine()));
            ends.push(cut.end().clone());
        }
    }
    assert!(ends.len() > 10 && ends.is_sorted_by_key(|end| end.time));
    assert_eq!(ends.last(), Some(whole.end()));
}

#[test]
fn a_flipped_byte_is_located_and_never_changes_an_answer() {
    let (scratch, whole, bytes) = sample();
    let answer = |recording: &Recording| {
        let mut replayer = Replay::new(recording).replayer()?;
        replayer.seek(whole.end().point())?;
        let memory = replayer.machine().memories()[0].bytes()[..2 << 20].to_vec();
        Ok::<_, ReplayError>((memory, replayer.machine().save(), recording.marks().to_vec()))
    };
    let expected = answer(&whole).unwrap();
    for at in (12..bytes.len()).step_by(bytes.len() / 300).chain(bytes.len() - 21..bytes.len()) {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        fs::write(scratch.path("bad.rec"), flipped).unwrap();
        let verified = Recording::open(&scratch.path("bad.rec")).and_then(|recording| {
            assert!(answer(&recording).ok().is_none_or(|found| found == expected), "byte {at}");
            Replay::new(&recording).verify()
        });
        match verified {
            Err(ReplayError::Store(StoreError::Damaged { at: frame, .. })) => assert!(frame.0 <= at as u64),
            other => panic!("byte {at} gave {other:?}"),
        }
    }
}

#[test]
fn a_newer_format_or_machine_is_refused_with_both_numbers() {
    let (scratch, whole, _) = sample();
    let (path, mut frames) = (scratch.path("new.rec"), frames(&whole));
    rewrite(&path, &Format { version: 3, ..FORMAT }, &frames);
    let message = Recording::open(&path).unwrap_err().to_string();
    assert!(message.contains("format version 3, and this build reads up to version 2"), "{message}");

    let revision = |number| format!("\"revision\":{number}");
    frames[0].1 = String::from_utf8_lossy(&frames[0].1).replace(&revision(MACHINE_REVISION), &revision(77)).into();
    // A newer machine may have checkpoints that this build cannot decode.
    frames.truncate(1);
    frames.push((Kind(b'C'), vec![0xff]));
    rewrite(&path, &FORMAT, &frames);
    let message = Recording::open(&path).unwrap_err().to_string();
    let expected = format!("machine revision 77, and this build has revisions up to {MACHINE_REVISION}");
    assert!(message.contains(&expected), "{message}");
}

#[test]
fn frames_and_fields_that_a_later_build_adds_are_skipped() {
    let (scratch, whole, _) = sample();
    let (path, mut frames) = (scratch.path("later.rec"), frames(&whole));
    let session = frames.iter().find(|(kind, _)| *kind == Kind(b'S')).unwrap().1[1..].to_vec();
    frames.truncate(frames.len() - 2);
    frames.extend([(Kind(b'X'), b"news".into()), (Kind(b'S'), [br#"{"news":1,"#, &session[..]].concat())]);
    rewrite(&path, &FORMAT, &frames);
    let later = Recording::open(&path).unwrap();
    assert_eq!(later.end(), whole.end());
    Replay::new(&later).verify().unwrap();
}

#[test]
fn a_recording_can_be_read_while_it_is_made_and_catches_up_by_itself() {
    let scratch = Scratch::new();
    let options = scratch.options("run.rec", Spacing::Automatic, Rules::default());
    let mut recorder = TestGuest::Tiny.start(MEMORY, Engine::Jit, options);
    press(&mut recorder, "alice");
    wait(&mut recorder, 300 * MILLISECOND);
    let caught_up = || {
        std::thread::sleep(Duration::from_millis(100));
        Recording::open(&scratch.path("run.rec")).ok().filter(|recording| *recording.end() == recorder.position())
    };
    let recording = (0..600).find_map(|_| caught_up()).unwrap();
    assert!(!recording.is_complete());
    let mut replayer = Replay::new(&recording).replayer().unwrap();
    replayer.seek(recording.end().point()).unwrap();
    assert_eq!(fingerprint(replayer.machine()), fingerprint(recorder.machine()));
}

#[test]
fn a_full_disk_is_reported() {
    let (_scratch, whole, _) = sample();
    let options = RecordOptions { destination: Some(to(Path::new("/dev/full"))), ..Default::default() };
    let outcome = Recorder::resume(&whole, whole.end().point(), Engine::Jit, options).and_then(Recorder::finish);
    assert!(outcome.unwrap_err().to_string().starts_with("cannot write /dev/full: No space left on device"));
}

#[test]
fn a_recording_is_private_and_is_not_replaced_by_accident() {
    let (_scratch, whole, bytes) = sample();
    assert_eq!(whole.path().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let destination = Some(Destination { replace: false, ..to(whole.path()) });
    let options = RecordOptions { destination, ..Default::default() };
    assert!(matches!(Recorder::resume(&whole, whole.end().point(), Engine::Jit, options), Err(ReplayError::Exists(_))));
    assert_eq!(fs::read(whole.path()).unwrap(), bytes);
}
