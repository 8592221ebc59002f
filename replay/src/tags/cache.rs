//! The tags at a recording's checkpoints, under one set of rules.
//!
//! A file is only ever appended to by the process that created it. To add to another's, a process copies it and
//! renames the copy into its place, so readers and writers need no lock.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sysemu_checkpoints::{
    Digest, Format, FrameReader, FrameWriter, Kind, Offset, PageBatch, PageIndex, PageWriter, StoreError,
};
use sysemu_core::Section;
use tempfile::NamedTempFile;

use super::port::PortState;
use super::rules::Rules;
use super::touches::Touches;
use crate::pages::Pages;

const FORMAT: Format = Format { name: "tag cache", magic: *b"SYSEMUTG", version: 2 };
const STATE: Kind = Kind(b's');
const TOUCHES: Kind = Kind(b'w');
const CHECKPOINT: Kind = Kind(b'C');
const EXTENSION: &str = "tags";

/// The oldest files go when a folder has more files or bytes than these.
const MAX_FILES: usize = 500;
const MAX_BYTES: u64 = 2 << 30;

/// Bounds the memory that decoded [`Touches`] take, at some 30 MB.
const MAX_KEPT_TOUCHES: usize = 500_000;

/// All that is known about tags at some moment, but for those of pages.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TagState {
    pub port: PortState,
    /// Those of registers and devices. `None` is all clean.
    pub sections: Option<Vec<Section>>,
    pub editor: Option<Section>,
}

/// The body of a [`CHECKPOINT`] frame.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cached {
    /// The checkpoint's place in the recording.
    number: usize,
    table: Offset,
    state: Offset,
    /// Since the checkpoint before.
    touches: Offset,
}

/// One cache file. If it is missing or damaged, it is empty.
pub(crate) struct TagCache {
    /// Without one, the cache lasts as long as this value.
    path: Option<PathBuf>,
    reader: Option<Arc<FrameReader>>,
    /// Where its whole frames end.
    end: Offset,
    checkpoints: BTreeMap<usize, Cached>,
    /// The file, if it is ours to append to.
    own: Option<File>,
    /// Those that have been read, since a search asks for the same ones again and again.
    touches: BTreeMap<usize, Arc<Touches>>,
    touches_weight: usize,
}

impl TagCache {
    /// Opens the cache in `folder` for the recording called `identity`.
    pub fn open(folder: Option<&Path>, identity: Digest, rules: &Rules) -> Self {
        let path = folder.map(|folder| folder.join(format!("{identity}-{}.{EXTENSION}", rules.digest())));
        let mut cache = Self::empty(path.clone());
        if let Some(Err(_)) = path.map(|path| cache.adopt(FrameReader::open(&path, &FORMAT)?)) {
            cache.discard();
        }
        cache
    }

    /// Deletes the tags of the recording called `identity`, under all rules.
    pub fn remove(folder: &Path, identity: Digest) {
        let files = fs::read_dir(folder).into_iter().flatten().flatten();
        for file in files.filter(|file| file.file_name().to_string_lossy().starts_with(&format!("{identity}-"))) {
            // What stays is pruned in time.
            _ = fs::remove_file(file.path());
        }
    }

    fn empty(path: Option<PathBuf>) -> Self {
        Self {
            path,
            reader: None,
            end: Offset::FIRST,
            checkpoints: BTreeMap::new(),
            own: None,
            touches: BTreeMap::new(),
            touches_weight: 0,
        }
    }

    /// Reads the frames that `reader` has beyond those known.
    fn adopt(&mut self, reader: FrameReader) -> Result<(), StoreError> {
        while let Some(frame) = reader.frame(self.end)? {
            if frame.kind == CHECKPOINT {
                let cached: Cached = reader.read_value(frame.at, CHECKPOINT)?;
                self.checkpoints.insert(cached.number, cached);
            }
            self.end = frame.end();
        }
        self.reader = Some(Arc::new(reader));
        Ok(())
    }

    /// Forgets everything. The file is replaced when tags are next stored.
    pub fn discard(&mut self) {
        *self = Self::empty(self.path.take());
    }

    /// Goes on in a temporary file, as the folder's disk may be full.
    pub fn leave_folder(&mut self) {
        *self = Self::empty(None);
    }

    /// The last checkpoint up to `number` whose tags are here.
    pub fn latest(&self, number: usize) -> Option<usize> {
        self.checkpoints.range(..=number).next_back().map(|(&number, _)| number)
    }

    /// The file with the tags of a checkpoint's pages, and their table in it.
    pub fn table(&self, number: usize) -> Option<(Arc<FrameReader>, Offset)> {
        Some((self.reader.clone()?, self.checkpoints.get(&number)?.table))
    }

    /// What was written on the way to a checkpoint, unless that is unknown or cannot be read.
    pub fn touches(&mut self, number: usize) -> Option<Arc<Touches>> {
        if let Some(known) = self.touches.get(&number) {
            return Some(Arc::clone(known));
        }
        let at = self.checkpoints.get(&number)?.touches;
        let touches: Arc<Touches> = Arc::new(self.reader.as_ref()?.read_packed(at, TOUCHES).ok()?);
        self.touches_weight += touches.weight();
        if self.touches_weight > MAX_KEPT_TOUCHES {
            (self.touches, self.touches_weight) = (BTreeMap::new(), touches.weight());
        }
        self.touches.insert(number, Arc::clone(&touches));
        Some(touches)
    }

    /// The tags at a checkpoint. `near` is some other image, whose index may save reading.
    pub fn load(&self, number: usize, near: &Pages) -> Result<Option<(Pages, TagState)>, StoreError> {
        let Some((cached, reader)) = self.checkpoints.get(&number).zip(self.reader.as_ref()) else { return Ok(None) };
        Ok(Some((near.stored(reader, cached.table)?, reader.read_packed(cached.state, STATE)?)))
    }

    /// Starts to add checkpoints that continue from the image in `index`. [`refresh`](Self::refresh) must follow.
    pub fn writer(&mut self, index: PageIndex) -> Result<CacheWriter, StoreError> {
        let name = self.name();
        let frames = match &self.own {
            Some(file) => FrameWriter::resume(duplicate(file, &name)?, &name, self.end),
            None => {
                // A cache folder that cannot be written only costs time.
                let shared = self.path.as_deref().and_then(|path| create_beside(path).ok());
                let (file, temporary) = match shared.map(NamedTempFile::into_parts) {
                    Some((file, temporary)) => (file, Some(temporary)),
                    None => (tempfile::tempfile().map_err(StoreError::io("create", &name))?, None),
                };
                let mut frames = FrameWriter::create(duplicate(&file, &name)?, &name, &FORMAT)?;
                self.reader.iter().try_for_each(|reader| frames.copy_prefix(reader, self.end))?;
                _ = temporary.map(|temporary| temporary.persist(&name));
                self.own = Some(file);
                frames
            }
        };
        Ok(CacheWriter { frames, pages: PageWriter::new(index) })
    }

    /// Takes in what a [`writer`](Self::writer) has added.
    pub fn refresh(&mut self) -> Result<(), StoreError> {
        let (name, Some(file)) = (self.name(), &self.own) else { return Ok(()) };
        self.adopt(FrameReader::new(duplicate(file, &name)?, &name, &FORMAT)?)
    }

    fn name(&self) -> PathBuf {
        self.path.clone().unwrap_or_else(|| std::env::temp_dir().join("(a temporary file of tags)"))
    }
}

/// Appends checkpoints to a [`TagCache`].
pub(crate) struct CacheWriter {
    frames: FrameWriter,
    pages: PageWriter,
}

impl CacheWriter {
    /// Adds pages whose tags may have changed since the last checkpoint.
    pub fn add(&mut self, batch: &PageBatch) -> Result<(), StoreError> {
        self.pages.add(&mut self.frames, batch)
    }

    pub fn commit(&mut self, number: usize, state: &TagState, touches: &Touches) -> Result<(), StoreError> {
        let table = self.pages.commit(&mut self.frames)?.table;
        let state = self.frames.append_packed(STATE, state)?.at;
        let touches = self.frames.append_packed(TOUCHES, touches)?.at;
        self.frames.append_value(CHECKPOINT, &Cached { number, table, state, touches }).map(drop)
    }
}

fn duplicate(file: &File, name: &Path) -> Result<File, StoreError> {
    file.try_clone().map_err(StoreError::io("open", name))
}

/// A new file that only its owner can read, since tags show where secrets are.
fn create_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().ok_or(io::ErrorKind::NotFound)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    prune(folder)?;
    tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(folder)
}

fn prune(folder: &Path) -> io::Result<()> {
    let describe = |path: PathBuf| {
        let metadata = path.metadata().ok().filter(|_| path.extension().is_some_and(|found| found == EXTENSION))?;
        Some((metadata.modified().ok()?, metadata.len(), path))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?.filter_map(|entry| describe(entry.ok()?.path())).collect();
    files.sort();
    let mut bytes = 0;
    for (newer, (_, size, path)) in files.iter().rev().enumerate() {
        bytes += size;
        if newer >= MAX_FILES || (newer > 0 && bytes > MAX_BYTES) {
            // Another process may have been quicker.
            _ = fs::remove_file(path);
        }
    }
    Ok(())
}
