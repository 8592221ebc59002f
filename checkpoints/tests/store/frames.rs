use std::fs;

use sysemu_checkpoints::{Format, FrameHeader, FrameReader, Kind, Offset, StoreError};

use crate::{FORMAT, Scratch};

fn sample() -> (Scratch, Vec<FrameHeader>, Vec<u8>) {
    let (store, mut writer) = Scratch::create();
    let frames = [&b"first"[..], b"", &[0; 40], b"last"].map(|body| writer.append(Kind(b'x'), body).unwrap());
    let bytes = fs::read(&store.path).unwrap();
    (store, frames.to_vec(), bytes)
}

#[test]
fn a_cut_file_keeps_exactly_its_whole_frames() {
    let (store, frames, bytes) = sample();
    for length in 0..=bytes.len() {
        fs::write(&store.path, &bytes[..length]).unwrap();
        if (length as u64) < Offset::FIRST.0 {
            assert!(matches!(store.open(), Err(StoreError::Truncated { .. })));
            continue;
        }
        let found: Vec<_> = store.open().unwrap().frames().map(Result::unwrap).collect();
        let whole: Vec<_> = frames.iter().copied().filter(|frame| frame.end().0 <= length as u64).collect();
        assert_eq!(found, whole);
    }
}

#[test]
fn zeros_are_a_torn_tail_only_at_the_end() {
    let (store, frames, mut bytes) = sample();
    bytes.extend([0; 100]);
    fs::write(&store.path, &bytes).unwrap();
    assert_eq!(store.open().unwrap().frames().map(Result::unwrap).count(), frames.len());

    bytes.push(1);
    fs::write(&store.path, &bytes).unwrap();
    assert!(matches!(store.open().unwrap().check(), Err(StoreError::Damaged { .. })));
}

#[test]
fn every_flipped_bit_is_found_and_located() {
    let (store, frames, bytes) = sample();
    for bit in 0..bytes.len() * 8 {
        let mut flipped = bytes.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        fs::write(&store.path, flipped).unwrap();
        let byte = bit as u64 / 8;
        match (store.open().and_then(|reader| reader.check()), frames.iter().rfind(|frame| frame.at.0 <= byte)) {
            (Err(StoreError::Damaged { at, .. }), Some(frame)) => assert_eq!(at, frame.at),
            (Err(StoreError::Damaged { at, .. }), None) => assert_eq!(at.0, byte.min(12)),
            (Err(StoreError::Version { intact: false, .. }), None) => assert!((8..12).contains(&byte)),
            (other, _) => panic!("bit {bit} gave {other:?}"),
        }
    }
}

#[test]
fn a_newer_version_names_both_and_an_older_one_opens() {
    let (store, ..) = sample();
    let message = FrameReader::open(&store.path, &Format { version: 2, ..FORMAT }).unwrap_err().to_string();
    assert!(message.contains("format version 3, and this build reads up to version 2"), "{message}");
    assert_eq!(FrameReader::open(&store.path, &Format { version: 4, ..FORMAT }).unwrap().version(), 3);
}

#[test]
fn other_files_are_refused_by_name() {
    let (store, ..) = sample();
    fs::write(&store.path, "some text that is long enough").unwrap();
    assert!(store.open().unwrap_err().to_string().contains("is not a test store"));
    let folder = FrameReader::open(store.path.parent().unwrap(), &FORMAT);
    assert!(folder.unwrap_err().to_string().contains("not a regular file"));
}
