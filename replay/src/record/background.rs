//! The thread that hashes, compresses and writes, so that the CPU's thread only copies.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use sysemu_checkpoints::{PageBatch, StoreError};

use crate::entry::{Action, Entry};
use crate::file::{FileWriter, SavedState};
use crate::moment::Position;
use crate::tags::{CacheWriter, TagState, Touches};

/// The file is never further behind the run than this, plus what is queued.
const FLUSH_EVERY: Duration = Duration::from_secs(1);

/// Up to 32 MiB of pages. Beyond that the guest waits for the disk.
const QUEUE_LENGTH: usize = 256;

/// While the guest waits, up to so many batches of pages are taken at once and compressed on all cores.
const BATCHES_AT_ONCE: usize = 32;

/// A frame of the log ends once it has this many bytes of input, which bounds what a replay holds of the log.
const LOG_FRAME_BYTES: usize = 256 << 10;

/// Something to write.
pub(super) enum Job {
    Entry(Entry),
    Attachment { name: String, bytes: Vec<u8> },
    Pages(PageBatch),
    TagPages(PageBatch),
    Checkpoint(SavedState, Option<(TagState, Touches)>),
    Close,
}

type Thread = JoinHandle<Result<(), StoreError>>;

/// What the CPU's thread tells the other, ahead of the queue.
#[derive(Default)]
struct Status {
    position: Mutex<Position>,
    is_waiting: AtomicBool,
}

/// The CPU thread's end. Dropping it writes what is queued, and leaves the file incomplete.
pub(super) struct Background {
    path: PathBuf,
    running: Option<(SyncSender<Job>, Thread)>,
    status: Arc<Status>,
}

impl Background {
    /// Starts the thread, which first calls `open`.
    pub fn spawn(
        path: &Path,
        open: impl FnOnce() -> Result<(FileWriter, Option<CacheWriter>), StoreError> + Send + 'static,
    ) -> Result<Self, StoreError> {
        let (sender, jobs) = mpsc::sync_channel(QUEUE_LENGTH);
        let status = Arc::default();
        let shared = Arc::clone(&status);
        let thread = thread::Builder::new().name("recording".into()).spawn(move || {
            let (file, tags) = open()?;
            Worker { file, tags, entries: Vec::new(), entry_bytes: 0, status: shared }.work(&jobs)
        });
        let running = Some((sender, thread.map_err(StoreError::io("start writing", path))?));
        Ok(Self { path: path.to_owned(), running, status })
    }

    pub fn send(&mut self, job: Job) -> Result<(), StoreError> {
        let is_sent = self.running.as_ref().is_some_and(|(sender, _)| match sender.try_send(job) {
            Err(TrySendError::Full(job)) => {
                self.status.is_waiting.store(true, Ordering::Relaxed);
                let sent = sender.send(job);
                self.status.is_waiting.store(false, Ordering::Relaxed);
                sent.is_ok()
            }
            sent => sent.is_ok(),
        });
        if is_sent { Ok(()) } else { self.join() }
    }

    /// Says how far the run has come, and reports a failure to write.
    pub fn advance(&mut self, position: Position) -> Result<(), StoreError> {
        *self.status.position.lock().unwrap_or_else(PoisonError::into_inner) = position;
        if self.running.as_ref().is_some_and(|(_, thread)| !thread.is_finished()) { Ok(()) } else { self.join() }
    }

    /// Waits until everything is written.
    pub fn join(&mut self) -> Result<(), StoreError> {
        let stopped = || StoreError::io("write", &self.path)(io::Error::other("an earlier write failed"));
        let (sender, thread) = self.running.take().ok_or_else(stopped)?;
        self.status.is_waiting.store(true, Ordering::Relaxed);
        drop(sender);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        _ = self.join();
    }
}

struct Worker {
    file: FileWriter,
    tags: Option<CacheWriter>,
    /// Not yet written.
    entries: Vec<Entry>,
    entry_bytes: usize,
    status: Arc<Status>,
}

impl Worker {
    fn work(&mut self, jobs: &Receiver<Job>) -> Result<(), StoreError> {
        let (mut flushed, mut next) = (Instant::now(), None);
        loop {
            match next.take().map_or_else(|| jobs.recv_timeout(FLUSH_EVERY.saturating_sub(flushed.elapsed())), Ok) {
                Ok(Job::Pages(first)) if self.status.is_waiting.load(Ordering::Relaxed) => {
                    next = self.hurry(first, jobs)?;
                }
                Ok(Job::Close) => return self.flush_log().and_then(|()| self.file.close()),
                Ok(job) => self.write(job)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.flush(),
            }
            if flushed.elapsed() >= FLUSH_EVERY {
                self.flush()?;
                flushed = Instant::now();
            }
        }
    }

    /// Writes the batches that are queued in a row, which are all of one checkpoint. Returns a job that ends the row.
    fn hurry(&mut self, first: PageBatch, jobs: &Receiver<Job>) -> Result<Option<Job>, StoreError> {
        let mut batches = vec![first];
        let next = jobs.try_iter().take(BATCHES_AT_ONCE - 1).find_map(|job| match job {
            Job::Pages(batch) => {
                batches.push(batch);
                None
            }
            other => Some(other),
        });
        self.file.add_pages_in_parallel(&batches)?;
        Ok(next)
    }

    fn write(&mut self, job: Job) -> Result<(), StoreError> {
        match job {
            Job::Entry(entry) => {
                let input = if let Action::Input { bytes, .. } = &entry.action { bytes.len() } else { 0 };
                self.entry_bytes += size_of::<Entry>() + input;
                self.entries.push(entry);
                if self.entry_bytes >= LOG_FRAME_BYTES {
                    self.flush_log()?;
                }
            }
            Job::Attachment { name, bytes } => self.file.attach(&name, &bytes)?,
            Job::Pages(batch) => self.file.add_pages(&batch)?,
            Job::TagPages(batch) => self.cache(|tags| tags.add(&batch)),
            Job::Checkpoint(state, tag_state) => {
                self.flush_log()?;
                let number = self.file.checkpoint(state)?;
                tag_state.inspect(|(state, touches)| self.cache(|tags| tags.commit(number, state, touches)));
            }
            Job::Close => {}
        }
        Ok(())
    }

    /// Tags can be derived again, so a cache that fails is given up and the recording goes on.
    fn cache(&mut self, write: impl FnOnce(&mut CacheWriter) -> Result<(), StoreError>) {
        self.tags = self.tags.take().and_then(|mut tags| write(&mut tags).is_ok().then_some(tags));
    }

    fn flush_log(&mut self) -> Result<(), StoreError> {
        self.entry_bytes = 0;
        self.file.log(&std::mem::take(&mut self.entries))
    }

    fn flush(&mut self) -> Result<(), StoreError> {
        self.flush_log()?;
        let position = self.status.position.lock().unwrap_or_else(PoisonError::into_inner).clone();
        // While entries are still queued, the file cannot vouch for the time since.
        let end = self.file.end();
        if position.entries == end.entries && position.time >= end.time && position != *end {
            self.file.progress(position)?;
        }
        Ok(())
    }
}
