//! Writing a recording's frames, in an order that leaves a valid file after each.

use std::io::Write;
use std::path::Path;

use serde::Serialize;
use sysemu_checkpoints::{
    Digest, FrameHeader, FrameWriter, Kind, MAX_FRAME_BYTES, PageBatch, PageIndex, PageWriter, StoreError, encoding,
};
use sysemu_core::{Halt, Section};

use super::contents::{Checkpoint, Contents, FORMAT, RecordedTaint, Session, kind};
use super::log;
use super::recording::Recording;
use crate::description::Description;
use crate::entry::Entry;
use crate::moment::Position;

/// So much of what was stored is kept in memory, for the deltas of later checkpoints.
const BASE_BYTES: usize = 24 << 20;
/// From power-on it is enough for a kernel, which patches itself all over as it boots.
const BASE_BYTES_WITH_BOOT: usize = 40 << 20;

/// A checkpoint, but for its pages.
pub(crate) struct SavedState {
    pub position: Position,
    pub halt: Option<Halt>,
    pub sections: Vec<Section>,
}

/// Writes one recording.
pub(crate) struct FileWriter {
    frames: FrameWriter,
    pages: PageWriter,
    contents: Contents,
}

impl FileWriter {
    /// Starts a recording at power-on.
    pub fn create(sink: impl Write + Send + 'static, path: &Path, machine: &Description) -> Result<Self, StoreError> {
        let frames = FrameWriter::create(sink, path, &FORMAT)?;
        let pages = PageWriter::new(PageIndex::default()).with_deltas(BASE_BYTES_WITH_BOOT);
        let mut writer = Self { frames, pages, contents: Contents::default() };
        writer.append_json(kind::DESCRIPTION, machine)?;
        Ok(writer)
    }

    /// Starts a recording as a copy of `source`, up to its checkpoint `number` and with all its attachments.
    pub fn fork(
        sink: impl Write + Send + 'static,
        path: &Path,
        source: &Recording,
        number: usize,
    ) -> Result<Self, StoreError> {
        let (reader, all) = (source.reader(), source.contents());
        let checkpoint = &all.checkpoints[number];
        // The checkpoint's own frame follows that of its state.
        let next = |at| reader.frame(at)?.map(|frame| frame.end()).ok_or_else(|| reader.truncated());
        let mut frames = FrameWriter::create(sink, path, &FORMAT)?;
        frames.copy_prefix(reader, next(next(checkpoint.state)?)?)?;
        let pages = PageWriter::new(PageIndex::load(reader, checkpoint.image.table)?).with_deltas(BASE_BYTES);
        let mut writer = Self { frames, pages, contents: all.up_to(number) };
        for (name, at) in all.attachments.iter().filter(|(_, at)| *at > checkpoint.state) {
            let data = writer.frames.append(kind::DATA, &reader.read(*at, kind::DATA)?)?;
            writer.name_attachment(name, &data)?;
        }
        Ok(writer)
    }

    pub fn begin_session(&mut self, identity: Digest, start: Position, taint: RecordedTaint) -> Result<(), StoreError> {
        let session = Session { identity, written_by: env!("CARGO_PKG_VERSION").into(), start, taint };
        self.contents.session = self.append_json(kind::SESSION, &session)?.at;
        Ok(())
    }

    /// How far the file has come.
    pub fn end(&self) -> &Position {
        &self.contents.end
    }

    pub fn log(&mut self, entries: &[Entry]) -> Result<(), StoreError> {
        if entries.is_empty() {
            return Ok(());
        }
        let plain = log::encode(self.contents.last_logged(), entries);
        let packed = encoding::compress(&plain);
        let frame = match packed.len() < plain.len() && plain.len() <= MAX_FRAME_BYTES {
            true => self.frames.append(kind::PACKED_LOG, &packed)?,
            false => self.frames.append(kind::LOG, &plain)?,
        };
        self.contents.add_log(&frame, entries);
        Ok(())
    }

    /// Notes that the run came as far as `position` with no more input.
    pub fn progress(&mut self, position: Position) -> Result<(), StoreError> {
        self.frames.append_value(kind::PROGRESS, &position)?;
        self.contents.end = position;
        Ok(())
    }

    pub fn attach(&mut self, name: &str, bytes: &[u8]) -> Result<(), StoreError> {
        let data = self.frames.append_compressed(kind::DATA, bytes)?;
        self.name_attachment(name, &data)
    }

    fn name_attachment(&mut self, name: &str, data: &FrameHeader) -> Result<(), StoreError> {
        self.frames.append_value(kind::ATTACHMENT, &(name, data.at))?;
        self.contents.attachments.push((name.to_owned(), data.at));
        Ok(())
    }

    /// Adds pages to the next checkpoint.
    pub fn add_pages(&mut self, batch: &PageBatch) -> Result<(), StoreError> {
        self.pages.add(&mut self.frames, batch)
    }

    pub fn add_pages_in_parallel(&mut self, batches: &[PageBatch]) -> Result<(), StoreError> {
        self.pages.add_in_parallel(&mut self.frames, batches)
    }

    /// Ends a checkpoint, and returns its number.
    pub fn checkpoint(&mut self, SavedState { position, halt, sections }: SavedState) -> Result<usize, StoreError> {
        let image = self.pages.commit(&mut self.frames)?;
        let sections = encoding::encode(&sections);
        let state = self.frames.append_compressed(kind::STATE, &sections)?.at;
        let checkpoint = Checkpoint { position, halt, digest: image.digest.then(&sections), image, state };
        self.frames.append_value(kind::CHECKPOINT, &checkpoint)?;
        self.contents.add_checkpoint(checkpoint);
        Ok(self.contents.checkpoints.len() - 1)
    }

    /// Marks the file as complete.
    pub fn close(&mut self) -> Result<(), StoreError> {
        let contents = self.frames.append_packed(kind::CONTENTS, &self.contents)?;
        self.frames.append(kind::END, &contents.at.0.to_le_bytes()).map(drop)
    }

    fn append_json(&mut self, kind: Kind, value: &impl Serialize) -> Result<FrameHeader, StoreError> {
        self.frames.append(kind, &serde_json::to_vec(value).expect("plain data always encodes"))
    }
}
