//! The kinds of frame, and the table of contents that they add up to.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sysemu_checkpoints::{Digest, Format, FrameHeader, FrameReader, Image, Kind, Offset, StoreError, encoding};
use sysemu_core::Halt;
use sysemu_taint::{Cut, Settings};

use super::log;
use crate::entry::{Action, Entry};
use crate::moment::{Moment, Point, Position};

/// The version of the format that this build writes. It reads the earlier ones too.
pub const FORMAT_VERSION: u32 = 2;

pub(super) const FORMAT: Format = Format { name: "sysemu recording", magic: *b"SYSEMURC", version: FORMAT_VERSION };

/// The kinds of frame, besides those of the page store. Those in lower case are reached only through others.
pub(super) mod kind {
    use super::Kind;

    pub const DESCRIPTION: Kind = Kind(b'D');
    pub const SESSION: Kind = Kind(b'S');
    pub const LOG: Kind = Kind(b'L');
    pub const PACKED_LOG: Kind = Kind(b'Z');
    pub const PROGRESS: Kind = Kind(b'P');
    pub const STATE: Kind = Kind(b's');
    pub const CHECKPOINT: Kind = Kind(b'C');
    pub const DATA: Kind = Kind(b'd');
    pub const ATTACHMENT: Kind = Kind(b'A');
    pub const CONTENTS: Kind = Kind(b'c');
    pub const END: Kind = Kind(b'E');
}

/// A saved state of the whole machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// When it was taken.
    pub position: Position,
    /// Why the machine could not go on from here, if it could not.
    pub halt: Option<Halt>,
    /// The hash of all architectural state: memory, registers and devices.
    pub digest: Digest,
    pub(crate) image: Image,
    pub(crate) state: Offset,
}

/// A named moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Not always unique.
    pub name: String,
    /// When it was set.
    pub moment: Moment,
    /// Its place in the input log.
    pub(crate) entry: u64,
}

impl Mark {
    /// Where to seek to be here: before any input that followed the mark at the same instant.
    pub fn point(&self) -> Point {
        Point::Time { time: self.moment.time, entries: self.entry.saturating_add(1) }
    }
}

/// The rules under which a recording was made. They are the default for questions about it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordedTaint {
    /// What the user chose.
    pub settings: Settings,
    /// Where tags stopped.
    pub cuts: Vec<Cut>,
}

/// The body of a session frame, which says that a recorder took over here.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Session {
    /// Random. Files that share it hold the same run, as far as they go.
    pub identity: Digest,
    /// The recorder's version, by which a later build could allow for its faults.
    pub written_by: String,
    /// Where the run went live.
    pub start: Position,
    pub taint: RecordedTaint,
}

/// Where some entries of the input log are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct LogFrame {
    pub at: Offset,
    pub size: u64,
    /// The number of its first entry.
    pub first: u64,
    /// The moment of the entry before that.
    pub previous: Moment,
    /// The moment of its last entry.
    pub last: Moment,
}

/// Where everything in a recording is. A complete file ends with a copy; any other is scanned.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Contents {
    pub(super) session: Offset,
    pub(super) checkpoints: Vec<Checkpoint>,
    pub(super) log: Vec<LogFrame>,
    pub(super) marks: Vec<Mark>,
    /// Each name, with its data frame.
    pub(super) attachments: Vec<(String, Offset)>,
    pub(super) end: Position,
}

impl Contents {
    /// Returns the contents, and whether the file was closed properly.
    pub(super) fn read(reader: &FrameReader) -> Result<(Self, bool), StoreError> {
        let last = Offset(reader.size().saturating_sub(FrameHeader::size_with(size_of::<u64>())));
        let (contents, complete) = match reader.read(last, kind::END).map(<[u8; 8]>::try_from) {
            Ok(Ok(at)) => (reader.read_packed(Offset(u64::from_le_bytes(at)), kind::CONTENTS)?, true),
            _ => (Self::scan(reader)?, false),
        };
        contents.check_order(reader)?;
        Ok((contents, complete))
    }

    /// Seeking relies on it.
    fn check_order(&self, reader: &FrameReader) -> Result<(), StoreError> {
        let following = self.checkpoints.iter().skip(1).map(|next| &next.position).chain([&self.end]);
        match self.checkpoints.iter().zip(following).find(|(earlier, next)| !earlier.position.leads_to(next.point())) {
            Some((checkpoint, _)) => Err(reader.damaged(checkpoint.state, "the run goes backwards after a checkpoint")),
            None => Ok(()),
        }
    }

    fn scan(reader: &FrameReader) -> Result<Self, StoreError> {
        let mut contents = Self::default();
        for frame in reader.frames() {
            let frame @ FrameHeader { at, kind, .. } = frame?;
            match kind {
                kind::SESSION => contents.session = at,
                kind::LOG | kind::PACKED_LOG => {
                    contents.add_log(&frame, &read_log(reader, at, contents.last_logged())?)
                }
                kind::PROGRESS => contents.end = reader.read_value(at, kind)?,
                kind::CHECKPOINT => contents.add_checkpoint(reader.read_value(at, kind)?),
                kind::ATTACHMENT => contents.attachments.push(reader.read_value(at, kind)?),
                // It would have been found at the end of the file, were it intact and last.
                kind::END => _ = reader.body(&frame)?,
                _ => {}
            }
        }
        Ok(contents)
    }

    pub(super) fn last_logged(&self) -> Moment {
        self.log.last().map(|frame| frame.last).unwrap_or_default()
    }

    pub(super) fn add_log(&mut self, frame: &FrameHeader, entries: &[Entry]) {
        let Some(last) = entries.last().map(|entry| entry.moment) else { return };
        let (first, previous) = (self.end.entries, self.last_logged());
        self.log.push(LogFrame { at: frame.at, size: frame.size(), first, previous, last });
        for &Entry { moment, ref action } in entries {
            if let Action::Mark(name) = action {
                self.marks.push(Mark { name: name.clone(), moment, entry: self.end.entries });
            }
            if let Some(counts) = self.end.counts.get_mut(moment.processor) {
                (counts.instructions, counts.branches) = (moment.instructions, moment.branches);
            }
            (self.end.time, self.end.entries) = (moment.time, self.end.entries.saturating_add(1));
        }
    }

    pub(super) fn add_checkpoint(&mut self, checkpoint: Checkpoint) {
        self.end = checkpoint.position.clone();
        self.checkpoints.push(checkpoint);
    }

    /// The contents of the file as it was when it ended with checkpoint `number`.
    pub(super) fn up_to(&self, number: usize) -> Self {
        let Checkpoint { position, state, .. } = &self.checkpoints[number];
        let mut contents = self.clone();
        contents.checkpoints.truncate(number + 1);
        contents.log.retain(|frame| frame.at < *state);
        contents.marks.retain(|mark| mark.entry < position.entries);
        contents.attachments.retain(|(_, at)| at < state);
        Self { end: position.clone(), ..contents }
    }
}

/// The entries of the log frame at `at`, which follow an entry at `previous`.
pub(super) fn read_log(reader: &FrameReader, at: Offset, previous: Moment) -> Result<Vec<Entry>, StoreError> {
    let bytes = match reader.frame(at)? {
        Some(frame) if frame.kind == kind::PACKED_LOG => encoding::decompress(&reader.body(&frame)?),
        _ => Ok(reader.read(at, kind::LOG)?),
    };
    bytes.and_then(|bytes| log::decode(previous, &bytes)).map_err(reader.malformed(at))
}

/// Reads a frame that holds JSON, as those do whose fields may grow.
pub(super) fn read_json<T: DeserializeOwned>(reader: &FrameReader, at: Offset, kind: Kind) -> Result<T, StoreError> {
    serde_json::from_slice(&reader.read(at, kind)?).map_err(|error| reader.malformed(at)(error.into()))
}
