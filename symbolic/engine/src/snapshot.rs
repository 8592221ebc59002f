//! A machine's state in memory, from which many runs start.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use rustc_hash::FxHashMap;
use sysemu_core::{Machine, Memory, PAGE_BYTES, PhysAddr, Section};

static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];

#[derive(Default)]
pub struct Snapshot {
    id: u64,
    memories: Vec<Pages>,
    sections: Vec<Section>,
}

/// The pages of one memory. Those that are missing are all zero.
#[derive(Default)]
struct Pages {
    bytes: Vec<[u8; PAGE_BYTES]>,
    /// By the number of the page.
    indices: FxHashMap<usize, usize>,
}

impl Pages {
    fn copy(&mut self, memory: &Memory, number: usize) {
        let page = memory.page(number);
        if let Some(&index) = self.indices.get(&number) {
            self.bytes[index].copy_from_slice(page);
        } else if *page != ZEROS {
            self.indices.insert(number, self.bytes.len());
            self.bytes.extend_from_slice(page.as_chunks().0);
        }
    }

    fn get(&self, number: usize) -> &[u8] {
        self.indices.get(&number).map_or(&ZEROS, |&index| &self.bytes[index])
    }
}

fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Snapshot {
    pub fn of(machine: &dyn Machine) -> Self {
        let copy = |memory: &Memory| {
            let mut pages = Pages::default();
            pages.bytes.reserve(memory.written_pages().count());
            memory.written_pages().for_each(|number| pages.copy(memory, number));
            pages
        };
        Self { id: new_id(), memories: machine.memories().into_iter().map(copy).collect(), sections: machine.save() }
    }

    /// Moves on to the present state of a machine that was last restored from this snapshot.
    pub fn advance(&mut self, scratch: &mut Scratch) {
        assert_eq!(scratch.snapshot, Some(self.id), "only the pages that have been written since are copied");
        for (memory, pages) in scratch.machine.memories_mut().into_iter().zip(&mut self.memories) {
            memory.take_dirty().into_iter().for_each(|number| pages.copy(memory, number));
        }
        (self.id, self.sections) = (new_id(), scratch.machine.save());
        scratch.snapshot = Some(self.id);
    }
}

/// A machine on which runs are tried out.
pub struct Scratch {
    pub machine: Box<dyn Machine>,
    /// The one that it was last restored from. Going back to that takes only the pages that were written.
    snapshot: Option<u64>,
}

impl Scratch {
    /// `machine` has just been built.
    pub fn new(machine: Box<dyn Machine>) -> Self {
        Self { machine, snapshot: None }
    }

    /// Takes a snapshot of `machine`, which has no tags, and goes on from there.
    pub fn with_snapshot(mut machine: Box<dyn Machine>) -> (Self, Snapshot) {
        let snapshot = Snapshot::of(&*machine);
        machine.memories_mut().into_iter().for_each(|memory| drop(memory.take_dirty()));
        (Self { machine, snapshot: Some(snapshot.id) }, snapshot)
    }

    /// `snapshot` is of a machine of the same description.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<&mut dyn Machine> {
        let last = self.snapshot.replace(snapshot.id);
        for (memory, pages) in self.machine.memories_mut().into_iter().zip(&snapshot.memories) {
            let stale = match last {
                None => memory.take_dirty().into_iter().chain(pages.indices.keys().copied()).collect(),
                Some(id) if id == snapshot.id => memory.take_dirty(),
                Some(_) => (0..memory.page_count()).collect(),
            };
            for number in stale {
                // A write would discard the code that was translated from the page.
                if last.is_none() || memory.page(number) != pages.get(number) {
                    memory.write(PhysAddr((number * PAGE_BYTES) as u64), pages.get(number));
                }
            }
            memory.take_dirty();
        }
        self.machine.restore(&snapshot.sections)?;
        self.machine.take_output();
        Ok(&mut *self.machine)
    }
}
