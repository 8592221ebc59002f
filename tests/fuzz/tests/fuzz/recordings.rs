//! Recordings that hold nonsense under valid checksums.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use sysemu::tasks::Info;
use sysemu_checkpoints::{Format, FrameReader, FrameWriter, Image, Kind, Offset, encoding};
use sysemu_core::{Halt, Nanos};
use sysemu_fuzz::{fuzz, mutate, mutate_text, overwrite};
use sysemu_replay::{Destination, Digest, FORMAT_VERSION, Point, Position, Recording, Replay, Rules};
use sysemu_session::{Console, Hardware, Headless, MoteOptions, Motes, RunConfig, RunOptions, Script, Workload};
use sysemu_taint::Settings;

const FORMAT: Format = Format { name: "recording", magic: *b"SYSEMURC", version: FORMAT_VERSION };
const CHECKPOINT: Kind = Kind(b'C');
const SCRIPT: &str = "taint on secret\nmark asked\nsend \"ab\"\ntaint off\nsleep 2ms\nmark done";

type Frames = Vec<(Kind, Vec<u8>)>;

fn record(guest: Workload, path: &Path) -> Frames {
    let run_options = RunOptions {
        taint: Settings { sources: "serial".parse().unwrap(), ..Settings::default() },
        limit: Some(Duration::from_millis(4)),
        checkpoint_every: Some(Duration::from_millis(1)),
        destination: Some(Destination { path: path.into(), replace: false }),
        tag_cache: Some(path.with_extension("cache")),
        ..RunOptions::default()
    };
    let script = Some(Script::parse("script", SCRIPT).unwrap());
    let config = RunConfig { guest, console: Console::Serial, mote: None, script, run_options };
    sysemu_session::run(&config, &mut Headless).unwrap();
    let reader = FrameReader::open(path, &FORMAT).unwrap();
    reader.frames().map(Result::unwrap).map(|frame| (frame.kind, reader.body(&frame).unwrap())).collect()
}

fn mutate_body(random: &mut Rng, body: &[u8]) -> Vec<u8> {
    match (encoding::decompress(body), str::from_utf8(body)) {
        (Ok(content), _) if random.u8(..8) != 0 => encoding::compress(&mutate(random, &content)),
        (_, Ok(json)) if json.starts_with('{') => mutate_text(random, json),
        _ => mutate(random, body),
    }
}

/// Writes `frames` with one of them changed. Others refer to frames by offset, so none may move.
fn write_damaged(random: &mut Rng, frames: &Frames, path: &Path) {
    // Without the contents and the end, the file is scanned.
    let (body, closing) = frames.split_at(frames.len() - 2);
    let mut frames = body.to_vec();
    let index = random.usize(..frames.len());
    let way = random.u8(..4);
    if way == 0 {
        overwrite(random, &mut frames[index].1);
    }
    let mut writer = FrameWriter::create(File::create(path).unwrap(), path, &FORMAT).unwrap();
    let mut append = |kind, body: &[u8]| writer.append(kind, body).unwrap().at;
    frames.iter().for_each(|(kind, body)| _ = append(*kind, body));
    if way == 1 {
        let contents = append(closing[0].0, &mutate_body(random, &closing[0].1));
        append(closing[1].0, &contents.0.to_le_bytes());
    } else if way > 1 {
        let (kind, original) = &frames[index];
        let copy = append(*kind, &mutate_body(random, original));
        if *kind == Kind::PAGE_TABLE {
            let last = frames.iter().rfind(|(kind, _)| *kind == CHECKPOINT).unwrap();
            let mut checkpoint: (Position, Option<Halt>, Digest, Image, Offset) = encoding::decode(&last.1).unwrap();
            checkpoint.3.table = copy;
            append(CHECKPOINT, &encoding::encode(&checkpoint));
        }
    }
}

/// Does what the commands do, and says whether the recording verifies.
fn examine(random: &mut Rng, path: &Path, length: Nanos) -> Option<()> {
    let recording = Recording::open(path).ok()?;
    let _ = Info::of(&recording).and_then(|info| info.with_inputs(&recording, true));
    recording.attachment_names().for_each(|name| drop(recording.attachment(name)));
    let times = ["asked+1", "done-1ms", "start", "end"].map(|time| recording.resolve(&time.parse().unwrap(), 0));
    // One that claims to last for years may take as long.
    (recording.end().time <= length).then_some(())?;
    let rules = Rules::new(recording.taint().settings.clone(), recording.taint().cuts.clone());
    let replay = Replay::new(&recording).rules(rules, None);
    let point = times[random.usize(..times.len())].clone().unwrap_or(Point::time(Nanos(0)));
    let _ = (replay.labels(), replay.replayer().and_then(|mut replayer| replayer.seek(point)));
    Replay::new(&recording).verify().ok().map(drop)
}

fn fuzz_recordings_of(guest: Workload) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.rec");
    let frames = record(guest, &path);
    let length = Recording::open(&path).unwrap().end().time;
    fuzz(200, |random| {
        fs::remove_file(&path).unwrap();
        write_damaged(random, &frames, &path);
        examine(random, &path, length).is_some()
    });
}

#[test]
fn pc_recordings() {
    fuzz_recordings_of(Workload::Tiny(Hardware { memory_bytes: 4 << 20, ..Hardware::default() }));
}

#[test]
fn mote_recordings() {
    let options = MoteOptions { firmware: Some("example:broadcast".into()), count: Some(2), ..MoteOptions::default() };
    fuzz_recordings_of(Workload::Motes(Motes::load(&options).unwrap()));
}
