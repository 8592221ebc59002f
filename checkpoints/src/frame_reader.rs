//! Reading frames, and telling a torn tail from damage.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::frame::{HEADER_BYTES, PREAMBLE_BYTES, is_sealed, word};
use crate::{Format, FrameHeader, Kind, MAX_FRAME_BYTES, Offset, StoreError, encoding};

/// A store opened for reading. Threads can share it, and it ignores whatever is appended after it is opened.
#[derive(Debug)]
pub struct FrameReader {
    file: File,
    path: PathBuf,
    length: u64,
    version: u32,
}

impl FrameReader {
    /// Opens `path`, and checks its magic and version before anything else.
    pub fn open(path: &Path, format: &Format) -> Result<Self, StoreError> {
        // Opening a pipe would wait for a writer.
        if !path.metadata().map_err(StoreError::io("open", path))?.is_file() {
            return Err(StoreError::io("open", path)(io::Error::other("it is not a regular file")));
        }
        Self::new(File::open(path).map_err(StoreError::io("open", path))?, path, format)
    }

    /// Like [`Self::open`], for a file that is open already.
    pub fn new(file: File, path: &Path, format: &Format) -> Result<Self, StoreError> {
        let length = file.metadata().map_err(StoreError::io("read", path))?.len();
        let reader = Self { file, path: path.to_owned(), length, version: 0 };
        Ok(Self { version: reader.read_preamble(format)?, ..reader })
    }

    /// Returns the version.
    fn read_preamble(&self, format: &Format) -> Result<u32, StoreError> {
        let path = self.path.clone();
        let mut bytes = vec![0; self.length.min(PREAMBLE_BYTES as u64) as usize];
        self.read_exact(Offset(0), &mut bytes)?;
        let mut wrong = (0..).zip(bytes.iter().zip(format.magic)).filter(|(_, (found, expected))| *found != expected);
        match (wrong.next(), wrong.next()) {
            (None, _) => {}
            (Some((at, _)), None) if bytes.len() == PREAMBLE_BYTES => {
                return Err(self.damaged(Offset(at), "the signature is wrong"));
            }
            _ => return Err(StoreError::Foreign { path, name: format.name }),
        }
        if bytes.len() < PREAMBLE_BYTES {
            return Err(self.truncated());
        }
        let (found, intact) = (word(&bytes, 8), is_sealed(&bytes));
        if found != format.version && !(intact && (1..format.version).contains(&found)) {
            return Err(StoreError::Version { path, found, supported: format.version, intact });
        }
        if intact { Ok(found) } else { Err(self.damaged(Offset(12), "the file's header fails its checksum")) }
    }

    /// The version of the format that the file has.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The file's name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file's size when it was opened.
    pub fn size(&self) -> u64 {
        self.length
    }

    /// The error for a frame at `at` that makes no sense.
    pub fn damaged(&self, at: Offset, problem: impl Display) -> StoreError {
        StoreError::Damaged { path: self.path.clone(), at, problem: problem.to_string() }
    }

    /// The error for a file that ends before anything usable.
    pub fn truncated(&self) -> StoreError {
        StoreError::Truncated { path: self.path.clone(), length: self.length }
    }

    /// The header of each whole frame, in order.
    pub fn frames(&self) -> Frames<'_> {
        Frames { reader: self, next: Some(Offset::FIRST) }
    }

    /// The header at `at`, or `None` where the file ends before the frame does.
    pub fn frame(&self, at: Offset) -> Result<Option<FrameHeader>, StoreError> {
        if at.0.saturating_add(HEADER_BYTES as u64) > self.length {
            return Ok(None);
        }
        let mut bytes = [0; HEADER_BYTES];
        self.read_exact(at, &mut bytes)?;
        // After a power cut, a file system can leave zeros in place of the last writes.
        if bytes == [0; HEADER_BYTES] && self.is_zero_from(at)? {
            return Ok(None);
        }
        let frame =
            FrameHeader::parse(at, &bytes).ok_or_else(|| self.damaged(at, "a frame's header fails its checksum"))?;
        if frame.length as usize > MAX_FRAME_BYTES {
            return Err(self.damaged(at, format!("a frame is over the limit of {} MiB", MAX_FRAME_BYTES >> 20)));
        }
        Ok((frame.end().0 <= self.length).then_some(frame))
    }

    /// The body of `frame`, checked against its CRC.
    pub fn body(&self, frame: &FrameHeader) -> Result<Vec<u8>, StoreError> {
        let mut body = vec![0; frame.length as usize];
        self.read_exact(Offset(frame.at.0 + HEADER_BYTES as u64), &mut body)?;
        if crc32fast::hash(&body) != frame.crc {
            let problem = format!("the frame from there to byte {} fails its checksum", frame.end().0);
            return Err(self.damaged(frame.at, problem));
        }
        Ok(body)
    }

    /// The body of the frame at `at`, which must be of `kind`.
    pub fn read(&self, at: Offset, kind: Kind) -> Result<Vec<u8>, StoreError> {
        match self.frame(at)? {
            Some(frame) if frame.kind == kind => self.body(&frame),
            _ => Err(self.damaged(at, "a frame that another refers to is missing")),
        }
    }

    /// The value that [`FrameWriter::append_value`](crate::FrameWriter::append_value) wrote.
    pub fn read_value<T: DeserializeOwned>(&self, at: Offset, kind: Kind) -> Result<T, StoreError> {
        encoding::decode(&self.read(at, kind)?).map_err(self.malformed(at))
    }

    /// The value that [`FrameWriter::append_packed`](crate::FrameWriter::append_packed) wrote.
    pub fn read_packed<T: DeserializeOwned>(&self, at: Offset, kind: Kind) -> Result<T, StoreError> {
        let bytes = encoding::decompress(&self.read(at, kind)?).map_err(self.malformed(at))?;
        encoding::decode(&bytes).map_err(self.malformed(at))
    }

    /// An adapter for `map_err`, for a body that passed its checksum and does not decode.
    pub fn malformed(&self, at: Offset) -> impl FnOnce(io::Error) -> StoreError {
        move |cause| self.damaged(at, format!("a frame is malformed ({cause})"))
    }

    /// Checks the CRCs of every whole frame.
    pub fn check(&self) -> Result<(), StoreError> {
        self.frames().try_for_each(|frame| self.body(&frame?).map(drop))
    }

    pub(crate) fn read_exact(&self, at: Offset, bytes: &mut [u8]) -> Result<(), StoreError> {
        self.file.read_exact_at(bytes, at.0).map_err(StoreError::io("read", &self.path))
    }

    /// Passes the bytes from `start` to `end` to `visit`, a bounded piece at a time.
    pub(crate) fn read_range(
        &self,
        start: Offset,
        end: Offset,
        mut visit: impl FnMut(&[u8]) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let mut buffer = vec![0; 1 << 18];
        for at in (start.0..end.0).step_by(buffer.len()) {
            let length = (end.0 - at).min(buffer.len() as u64) as usize;
            self.read_exact(Offset(at), &mut buffer[..length])?;
            visit(&buffer[..length])?;
        }
        Ok(())
    }

    fn is_zero_from(&self, start: Offset) -> Result<bool, StoreError> {
        let mut zero = true;
        self.read_range(start, Offset(self.length), |bytes| {
            zero = zero && bytes.iter().all(|&byte| byte == 0);
            Ok(())
        })?;
        Ok(zero)
    }
}

/// The iterator behind [`FrameReader::frames`]. It stops after an error.
#[derive(Debug)]
pub struct Frames<'a> {
    reader: &'a FrameReader,
    next: Option<Offset>,
}

impl Iterator for Frames<'_> {
    type Item = Result<FrameHeader, StoreError>;

    fn next(&mut self) -> Option<Self::Item> {
        let frame = self.reader.frame(self.next.take()?).transpose()?;
        self.next = frame.as_ref().ok().map(FrameHeader::end);
        Some(frame)
    }
}
