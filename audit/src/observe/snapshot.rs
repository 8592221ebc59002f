//! What the program's processes and files hold at one moment, to be compared with another run's.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use sysemu_core::{Memory, PAGE_BYTES, PhysAddr};
use sysemu_linux::{Process, Vmi};
use sysemu_replay::Point;
use xxhash_rust::xxh3::xxh3_128;

use crate::channel::Channel;

/// The bytes of a page, or its tags. Equal ones from one [`PagePool`] are the same allocation.
pub type Page = Arc<[u8]>;

/// Keeps each page once, for all the snapshots of all the runs of an audit.
#[derive(Clone, Default)]
pub struct PagePool(Arc<Mutex<HashMap<u128, Page>>>);

impl PagePool {
    /// `None` for a page of zeros. A short one is filled up with zeros.
    fn keep(&self, bytes: &[u8]) -> Option<Page> {
        if bytes == &[0; PAGE_BYTES][..bytes.len()] {
            return None;
        }
        let (hash, filled) = (xxh3_128(bytes), || [bytes, &[0; PAGE_BYTES][bytes.len()..]].concat().into());
        Some(Arc::clone(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(hash).or_insert_with(filled)))
    }
}

/// Names a moment in a way that holds for every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TakenAt {
    /// The check with this index.
    Check(usize),
    /// The later look at the descendants that belongs to that check.
    Grace(usize),
    /// The process with this ID is about to lose its memory.
    Exit(u32),
    /// The run is over.
    End,
}

/// What an address is counted in. Physical pages differ from run to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Container {
    Process(u32),
    File {
        id: (u64, u64),
        is_linked: bool,
    },
    /// What was published there.
    Channel(Channel),
    /// The contents of the [`FreedLog`](super::discards::FreedLog).
    Freed,
}

/// One page of a container.
#[derive(Clone, Default)]
pub struct Contents {
    pub bytes: Option<Page>,
    pub tags: Option<Page>,
    pub physical: Option<PhysAddr>,
}

/// The program's memory and files.
pub struct Snapshot {
    pub taken_at: TakenAt,
    pub point: Point,
    pub instructions: u64,
    /// By the address or the offset at which each starts.
    pub pages: BTreeMap<(Container, u64), Contents>,
    /// The pages of programs and libraries that the processes have mapped, by ID and address.
    pub mapped_files: BTreeMap<(u32, u64), Page>,
}

impl Snapshot {
    pub fn new(taken_at: TakenAt, point: Point, instructions: u64) -> Self {
        Self { taken_at, point, instructions, pages: BTreeMap::new(), mapped_files: BTreeMap::new() }
    }

    pub fn add_process(&mut self, guest: Vmi, memory: &Memory, process: &Process, pool: &PagePool) {
        for page in guest.resident_pages(process) {
            if page.is_anonymous {
                self.pages
                    .insert((Container::Process(process.pid), page.address.0), contents(memory, page.physical, pool));
            } else if let Some(bytes) = pool.keep(memory.page(page.physical.page_number())) {
                self.mapped_files.insert((process.pid, page.address.0), bytes);
            }
        }
    }

    pub fn add_files(&mut self, guest: Vmi, memory: &Memory, pool: &PagePool) {
        for file in guest.data_files() {
            let container = Container::File { id: file.id, is_linked: file.is_linked };
            self.pages.extend(file.pages.iter().map(|&(offset, at)| ((container, offset), contents(memory, at, pool))));
        }
    }

    /// Adds a container that is not in RAM.
    pub fn add_bytes(&mut self, container: Container, bytes: &[u8], tags: &[u8], pool: &PagePool) {
        let pages = bytes.chunks(PAGE_BYTES).zip(tags.chunks(PAGE_BYTES));
        for (offset, (bytes, tags)) in (0..).step_by(PAGE_BYTES).zip(pages) {
            let contents = Contents { bytes: pool.keep(bytes), tags: pool.keep(tags), physical: None };
            self.pages.insert((container, offset), contents);
        }
    }

    /// The pages of `container`, with their addresses.
    pub fn pages_of(&self, container: Container) -> impl Iterator<Item = (u64, &Contents)> {
        self.pages.range((container, 0)..=(container, u64::MAX)).map(|(&(_, address), contents)| (address, contents))
    }

    /// The bytes at `address`, with zeros for those that are not there.
    pub fn read(&self, container: Container, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let at = address + bytes.len() as u64;
            let offset = at as usize % PAGE_BYTES;
            let page = self.pages.get(&(container, at - offset as u64)).and_then(|page| page.bytes.as_deref());
            bytes.extend(&page.unwrap_or(&[0; PAGE_BYTES])[offset..PAGE_BYTES.min(offset + length - bytes.len())]);
        }
        bytes
    }

    /// Whether `word` is the address of something that the process has in RAM.
    pub fn is_pointer(&self, container: Container, word: u64) -> bool {
        let page = word - word % PAGE_BYTES as u64;
        matches!(container, Container::Process(pid)
            if self.pages.contains_key(&(container, page)) || self.mapped_files.contains_key(&(pid, page)))
    }
}

fn contents(memory: &Memory, physical: PhysAddr, pool: &PagePool) -> Contents {
    let number = physical.page_number();
    Contents {
        bytes: pool.keep(memory.page(number)),
        tags: pool.keep(memory.page_tags(number)),
        physical: Some(physical),
    }
}
