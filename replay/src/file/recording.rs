//! A recording, opened for reading.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread;

use serde::Deserialize;
use sysemu_checkpoints::{Digest, FrameReader, Offset, RamCopy, StoreError, encoding};
use sysemu_core::{Counts, Halt, Section};
use sysemu_text::Count;

use super::contents::{Checkpoint, Contents, FORMAT, Mark, RecordedTaint, Session, kind, read_json, read_log};
use super::ram_copies::{CachedRam, file_name};
use crate::description::{Description, MACHINE_REVISION};
use crate::entry::Entry;
use crate::error::{ReplayError, Unstarted};
use crate::moment::{Point, Position};
use crate::time::{TimeError, TimeExpr};

/// A recording's table of contents. The rest is read when needed. Clones are cheap, and threads can share them.
#[derive(Clone, Debug)]
pub struct Recording(Arc<Opened>, Option<Arc<CachedRam>>);

#[derive(Debug)]
struct Opened {
    reader: Arc<FrameReader>,
    description: Description,
    session: Session,
    contents: Contents,
    complete: bool,
    /// Set once every checksum has been found right.
    checked: OnceLock<()>,
}

/// The part of a description that is read first, as it says how to read the rest.
#[derive(Deserialize)]
struct Revision {
    revision: NonZero<u32>,
}

fn read_description(reader: &FrameReader) -> Result<Description, ReplayError> {
    reader.frame(Offset::FIRST)?.ok_or_else(|| reader.truncated())?;
    let found = read_json::<Revision>(reader, Offset::FIRST, kind::DESCRIPTION)?.revision.get();
    if found > MACHINE_REVISION {
        return Err(ReplayError::Revision { path: reader.path().to_owned(), found, known: MACHINE_REVISION });
    }
    Ok(read_json(reader, Offset::FIRST, kind::DESCRIPTION)?)
}

impl Recording {
    /// Opens a recording, up to its last whole frame if it was cut short or is still being written.
    pub fn open(path: &Path) -> Result<Self, ReplayError> {
        let reader = FrameReader::open(path, &FORMAT)?;
        // It comes before the contents, since a newer machine may put there what this build would take for damage.
        let description = read_description(&reader)?;
        let (contents, complete) = Contents::read(&reader)?;
        if contents.checkpoints.is_empty() {
            reader.check()?;
            let (path, file_bytes) = (path.to_owned(), reader.size());
            return Err(Box::new(Unstarted { path, file_bytes, format_version: reader.version(), description }).into());
        }
        let session = read_json(&reader, contents.session, kind::SESSION)?;
        Ok(Self(
            Arc::new(Opened {
                reader: Arc::new(reader),
                description,
                session,
                contents,
                complete,
                checked: OnceLock::new(),
            }),
            None,
        ))
    }

    /// Lets replayers start from a [copy of RAM](Self::ram_copy_name) in `folder`, which is quicker and changes nothing.
    pub fn with_ram_copies(self, folder: Option<PathBuf>) -> Self {
        let copy = folder.and_then(|folder| CachedRam::find(&folder, self.checkpoints()));
        Self(self.0, copy.map(Arc::new))
    }

    /// The name of the file in which replayers look for a [`RamCopy`] that was made at the last checkpoint.
    pub fn ram_copy_name(&self) -> String {
        file_name(&self.checkpoints()[self.checkpoints().len() - 1])
    }

    /// Has another thread begin to read the copy that a restore at `position` will want.
    pub fn prefetch_ram_copy(&self, position: &Position) {
        if let Some(copy) = self.cached_ram(position).cloned() {
            _ = thread::Builder::new().name("reading RAM".into()).spawn(move || _ = copy.open());
        }
    }

    pub(crate) fn ram_copy(&self, position: &Position) -> Option<&RamCopy> {
        self.cached_ram(position)?.open()
    }

    fn cached_ram(&self, position: &Position) -> Option<&Arc<CachedRam>> {
        self.1.as_ref().filter(|copy| copy.made_at <= position.time)
    }

    /// Checks the checksum of every frame. Otherwise a frame is checked when it is used.
    pub fn check(&self) -> Result<(), StoreError> {
        if self.0.checked.get().is_none() {
            self.0.reader.check()?;
            _ = self.0.checked.set(());
        }
        Ok(())
    }

    /// The file's name.
    pub fn path(&self) -> &Path {
        self.0.reader.path()
    }

    /// The version of the format that the file has.
    pub fn format_version(&self) -> u32 {
        self.0.reader.version()
    }

    /// The file's size.
    pub fn file_bytes(&self) -> u64 {
        self.0.reader.size()
    }

    /// The size of the input log in the file, with its frames' headers.
    pub fn log_bytes(&self) -> u64 {
        self.0.contents.log.iter().map(|frame| frame.size).fold(0, u64::saturating_add)
    }

    /// Whether the recorder closed the file.
    pub fn is_complete(&self) -> bool {
        self.0.complete
    }

    /// The machine.
    pub fn description(&self) -> &Description {
        &self.0.description
    }

    /// The rules under which it was recorded. They have no source if nothing was tracked.
    pub fn taint(&self) -> &RecordedTaint {
        &self.0.session.taint
    }

    /// The version of sysemu that wrote the last part of it.
    pub fn written_by(&self) -> &str {
        &self.0.session.written_by
    }

    /// Where the last recorder took over. What comes before is the cached boot, or the recording it went on from.
    pub fn live_from(&self) -> &Position {
        &self.0.session.start
    }

    /// The last moment.
    pub fn end(&self) -> &Position {
        &self.0.contents.end
    }

    /// Why the machine stopped, if it did so by itself.
    pub fn halt(&self) -> Option<&Halt> {
        self.checkpoints().last()?.halt.as_ref()
    }

    /// At least one, in order.
    pub fn checkpoints(&self) -> &[Checkpoint] {
        &self.0.contents.checkpoints
    }

    /// The number of the last checkpoint from which a run reaches `point`.
    pub fn checkpoint_before(&self, point: Point) -> usize {
        self.checkpoints().partition_point(|checkpoint| checkpoint.position.leads_to(point)).saturating_sub(1)
    }

    /// In order.
    pub fn marks(&self) -> &[Mark] {
        &self.0.contents.marks
    }

    /// The input log.
    pub fn entries(&self) -> Entries {
        Entries { recording: self.clone(), next: 0, first_loaded: 0, loaded: Vec::new() }
    }

    /// The names of the attachments, oldest first.
    pub fn attachment_names(&self) -> impl Iterator<Item = &str> {
        self.0.contents.attachments.iter().map(|(name, _)| name.as_str())
    }

    /// The last attachment called `name`.
    pub fn attachment(&self, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let reader = &self.0.reader;
        let read = |at| encoding::decompress(&reader.read(at, kind::DATA)?).map_err(reader.malformed(at));
        self.0.contents.attachments.iter().rfind(|(known, _)| known == name).map(|&(_, at)| read(at)).transpose()
    }

    /// The point that `time` means. Instruction counts are those of `processor`.
    pub fn resolve(&self, time: &TimeExpr, processor: usize) -> Result<Point, TimeError> {
        let position = |mark: &Mark| {
            // A mark knows only its own processor's count.
            let own = mark.moment.processor == processor;
            let counts = Counts { instructions: mark.moment.instructions, ..Counts::default() };
            let counts = if own { vec![counts; processor + 1] } else { Vec::new() };
            Position { time: mark.moment.time, entries: mark.entry.saturating_add(1), counts }
        };
        let positions: Vec<_> = self.marks().iter().map(position).collect();
        let mut named = vec![("start", self.live_from()), ("end", self.end())];
        named.extend(self.marks().iter().map(|mark| mark.name.as_str()).zip(&positions));
        let point = time.resolve(&named, processor)?;
        self.require(point).map_err(|_| self.past_end(time.to_string(), processor))?;
        Ok(point)
    }

    /// Fails if `point` is past the end.
    pub(crate) fn require(&self, point: Point) -> Result<(), TimeError> {
        match point {
            Point::Time { time, .. } if time > self.end().time => {
                Err(self.past_end(format!("{} s", time.seconds()), 0))
            }
            Point::Instruction { processor, count } if count > self.end().instructions(processor) => {
                Err(self.past_end(format!("instruction {}", Count(count)), processor))
            }
            _ => Ok(()),
        }
    }

    fn past_end(&self, asked: String, processor: usize) -> TimeError {
        TimeError::PastEnd { asked, time: self.end().time, instructions: self.end().instructions(processor) }
    }

    pub(crate) fn sections(&self, checkpoint: &Checkpoint) -> Result<Vec<Section>, StoreError> {
        let (reader, at) = (&self.0.reader, checkpoint.state);
        let bytes = encoding::decompress(&reader.read(at, kind::STATE)?).map_err(reader.malformed(at))?;
        if checkpoint.image.digest.then(&bytes) != checkpoint.digest {
            return Err(reader.damaged(at, "a checkpoint's state does not match its hash"));
        }
        encoding::decode(&bytes).map_err(reader.malformed(at))
    }

    pub(crate) fn identity(&self) -> Digest {
        self.0.session.identity
    }

    pub(crate) fn reader(&self) -> &Arc<FrameReader> {
        &self.0.reader
    }

    pub(super) fn contents(&self) -> &Contents {
        &self.0.contents
    }
}

/// Walks through the input log, with one frame of it in memory. It ends after an error.
#[derive(Debug)]
pub struct Entries {
    recording: Recording,
    /// The number of the next entry.
    pub(crate) next: u64,
    first_loaded: u64,
    loaded: Vec<Entry>,
}

impl Entries {
    pub(crate) fn peek(&mut self) -> Result<Option<&Entry>, StoreError> {
        let Opened { reader, contents, .. } = &*self.recording.0;
        if self.next >= contents.end.entries {
            return Ok(None);
        }
        let is_loaded = self.next.checked_sub(self.first_loaded).is_some_and(|index| index < self.loaded.len() as u64);
        let frame = contents.log[..contents.log.partition_point(|frame| frame.first <= self.next)].last();
        if let Some(frame) = frame.filter(|_| !is_loaded) {
            (self.first_loaded, self.loaded) = (frame.first, read_log(reader, frame.at, frame.previous)?);
        }
        let missing = || reader.damaged(frame.map_or(Offset::FIRST, |frame| frame.at), "the input log has a gap");
        self.loaded.get(self.next.wrapping_sub(self.first_loaded) as usize).map(Some).ok_or_else(missing)
    }
}

impl Iterator for Entries {
    type Item = Result<Entry, StoreError>;

    fn next(&mut self) -> Option<Self::Item> {
        let entry = self.peek().map(Option::<&Entry>::cloned).transpose()?;
        self.next = if entry.is_ok() { self.next + 1 } else { u64::MAX };
        Some(entry)
    }
}
