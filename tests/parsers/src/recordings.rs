//! Recordings. An input is a new body for one frame of a sample, which gets the right checksums.

use std::fs::File;
use std::path::Path;
use std::sync::LazyLock;

use sysemu_checkpoints::{Format, FrameReader, FrameWriter, Image, Kind, Offset, encoding};
use sysemu_core::{Halt, Nanos};
use sysemu_replay::{Digest, Engine, FORMAT_VERSION, Point, Position, Recording, Replay};

use crate::Parser;
use crate::scratch::with_file;

pub const PARSERS: &[Parser] = &[
    Parser { name: "recording of a PC", samples: || samples(&PC), parse: |input| with_frame(&PC, input) },
    Parser { name: "recording of motes", samples: || samples(&MOTES), parse: |input| with_frame(&MOTES, input) },
];

const FORMAT: Format = Format { name: "recording", magic: *b"SYSEMURC", version: FORMAT_VERSION };
const CHECKPOINT: Kind = Kind(b'C');
const STATE: Kind = Kind(b's');
const CONTENTS: Kind = Kind(b'c');
/// How long the machine runs on from a checkpoint.
const RUN: u64 = 20_000;

static PC: LazyLock<Vec<Frame>> = LazyLock::new(|| frames("pc.rec"));
static MOTES: LazyLock<Vec<Frame>> = LazyLock::new(|| frames("motes.rec"));

type Checkpoint = (Position, Option<Halt>, Digest, Image, Offset);

struct Frame {
    kind: Kind,
    body: Vec<u8>,
    /// The body unpacked, if it is packed.
    content: Option<Vec<u8>>,
}

fn frames(name: &str) -> Vec<Frame> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/format-1-revision-1").join(name);
    let reader = FrameReader::open(&path, &FORMAT).unwrap();
    let frame = |header: Result<_, _>| {
        let header = header.unwrap();
        let body = reader.body(&header).unwrap();
        Frame { kind: header.kind, content: encoding::decompress(&body).ok(), body }
    };
    reader.frames().map(frame).collect()
}

/// The last frame of each kind, after its index. The end frame would point at itself, without the contents before it.
fn samples(frames: &[Frame]) -> Vec<Vec<u8>> {
    let is_last = |&(index, frame): &(usize, &Frame)| frames[index + 1..].iter().all(|it| it.kind != frame.kind);
    let sample = |(index, frame): (usize, &Frame)| {
        [&(index as u16).to_le_bytes(), &frame.content.as_ref().unwrap_or(&frame.body)[..]].concat()
    };
    frames[..frames.len() - 1].iter().enumerate().filter(is_last).map(sample).collect()
}

fn with_frame(frames: &[Frame], input: &[u8]) -> bool {
    let Some((index, content)) = input.split_first_chunk() else { return false };
    let index = usize::from(u16::from_le_bytes(*index));
    let Some(frame) = frames.get(index) else { return false };
    let body = if frame.content.is_some() { encoding::compress(content) } else { content.into() };
    with_file("run.rec", &[], |path| {
        write(frames, index, &body, path);
        examine(path).is_some()
    })
}

/// Frames refer to others by offset, so none may move. A body of another length is appended, and is then referred to.
fn write(frames: &[Frame], index: usize, body: &[u8], path: &Path) {
    let mut writer = FrameWriter::create(File::create(path).unwrap(), path, &FORMAT).unwrap();
    let mut append = |kind, body: &[u8]| writer.append(kind, body).unwrap().at;
    let (kind, fits) = (frames[index].kind, body.len() == frames[index].body.len());
    // Without the contents and the end, the file is scanned.
    for (number, frame) in frames[..frames.len() - 2].iter().enumerate() {
        append(frame.kind, if fits && number == index { body } else { &frame.body });
    }
    if fits && index < frames.len() - 2 {
        return;
    }
    let at = append(kind, body);
    if kind == CONTENTS {
        append(frames[frames.len() - 1].kind, &at.0.to_le_bytes());
    } else if kind == STATE || kind == Kind::PAGE_TABLE {
        let last = frames.iter().rfind(|frame| frame.kind == CHECKPOINT).unwrap();
        let mut checkpoint: Checkpoint = encoding::decode(&last.body).unwrap();
        *if kind == STATE { &mut checkpoint.4 } else { &mut checkpoint.3.table } = at;
        append(CHECKPOINT, &encoding::encode(&checkpoint));
    }
}

/// Reads all that the commands read, restores the last checkpoints, and runs a little from each.
fn examine(path: &Path) -> Option<()> {
    let recording = Recording::open(path).ok()?;
    recording.attachment_names().for_each(|name| drop(recording.attachment(name)));
    _ = ["asked+1", "logged-in-1ms", "start", "end"].map(|time| recording.resolve(&time.parse().unwrap(), 0));
    let replay = Replay::new(&recording).engine(Engine::Interpreter);
    _ = (recording.check(), replay.labels(), recording.entries().count(), recording.log_bytes());
    let mut replayer = replay.replayer().ok()?;
    for (number, checkpoint) in recording.checkpoints().iter().enumerate().rev().take(2) {
        replayer.restore(number).ok()?;
        replayer.run_to(Point::time(Nanos(checkpoint.position.time.0.saturating_add(RUN))), None).ok()?;
    }
    Some(())
}
