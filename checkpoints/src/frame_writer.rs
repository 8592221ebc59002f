//! Appending frames.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{Format, FrameHeader, FrameReader, Kind, MAX_FRAME_BYTES, Offset, StoreError, encoding};

/// Appends frames to a store. Nothing is buffered: a frame that was appended survives the death of the process.
pub struct FrameWriter {
    sink: Box<dyn Write + Send>,
    path: PathBuf,
    end: Offset,
}

impl FrameWriter {
    /// Starts a store in the empty `sink`. Messages call it `path`.
    pub fn create(sink: impl Write + Send + 'static, path: &Path, format: &Format) -> Result<Self, StoreError> {
        let mut writer = Self::resume(sink, path, Offset(0));
        writer.write(&format.preamble())?;
        Ok(writer)
    }

    /// Continues a store whose whole frames end at `end`, which is where `sink` writes next.
    pub fn resume(sink: impl Write + Send + 'static, path: &Path, end: Offset) -> Self {
        Self { sink: Box::new(sink), path: path.to_owned(), end }
    }

    /// Where the next frame goes.
    pub fn end(&self) -> Offset {
        self.end
    }

    /// Copies the frames of `source` up to `end` into this new store. They keep their offsets, so that what refers
    /// to them stays valid.
    pub fn copy_prefix(&mut self, source: &FrameReader, end: Offset) -> Result<(), StoreError> {
        source.read_range(self.end, end, |bytes| self.write(bytes))
    }

    /// Appends one frame.
    pub fn append(&mut self, kind: Kind, body: &[u8]) -> Result<FrameHeader, StoreError> {
        self.check_size(body)?;
        let frame = FrameHeader { at: self.end, kind, length: body.len() as u32, crc: crc32fast::hash(body) };
        self.write(&[&frame.header(), body].concat())?;
        Ok(frame)
    }

    /// Appends a frame that holds `value`.
    pub fn append_value(&mut self, kind: Kind, value: &impl Serialize) -> Result<FrameHeader, StoreError> {
        self.append(kind, &encoding::encode(value))
    }

    /// Appends a frame that holds `value`, compressed.
    pub fn append_packed(&mut self, kind: Kind, value: &impl Serialize) -> Result<FrameHeader, StoreError> {
        self.append_compressed(kind, &encoding::encode(value))
    }

    /// Appends a frame that holds `bytes`, compressed.
    pub fn append_compressed(&mut self, kind: Kind, bytes: &[u8]) -> Result<FrameHeader, StoreError> {
        self.check_size(bytes)?;
        self.append(kind, &encoding::compress(bytes))
    }

    fn check_size(&self, body: &[u8]) -> Result<(), StoreError> {
        if body.len() <= MAX_FRAME_BYTES {
            return Ok(());
        }
        let problem = format!("{} bytes are over the limit of {} MiB for one item", body.len(), MAX_FRAME_BYTES >> 20);
        Err(StoreError::io("write", &self.path)(io::Error::other(problem)))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), StoreError> {
        self.sink.write_all(bytes).map_err(StoreError::io("write", &self.path))?;
        self.end.0 += bytes.len() as u64;
        Ok(())
    }
}
