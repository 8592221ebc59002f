//! Notes every change to tainted memory during a stretch of a run.

use rustc_hash::FxHashSet;
use sysemu_core::{Control, Interest, Probe, State, Step};

use super::site::{Place, Write};
use sysemu_guest::{Guest, Site};

/// What an instruction left in a byte of memory that is, or was, tainted.
#[derive(Debug, Clone, Copy)]
pub(super) struct Change {
    pub site: Site,
    pub physical: u64,
    pub value: u8,
    pub tag: u8,
    /// False if the instruction only read the byte, which a device may have put there.
    pub written: bool,
    /// The physical address of the byte that it came from, if the kernel copied a whole page for its own ends.
    pub original: Option<u64>,
}

/// A probe that stops the run once it holds as many changes as it may.
pub(super) struct ChangeLog<'a> {
    guest: &'a Guest,
    pub changes: Vec<Change>,
    capacity: usize,
    /// The tainted bytes that `changes` already accounts for.
    known: FxHashSet<Place>,
}

impl<'a> ChangeLog<'a> {
    pub fn new(guest: &'a Guest, capacity: usize) -> Self {
        Self { guest, changes: Vec::new(), capacity, known: FxHashSet::default() }
    }

    pub fn is_full(&self) -> bool {
        self.changes.len() >= self.capacity
    }
}

impl Probe for ChangeLog<'_> {
    fn interest(&self, _: usize) -> Interest {
        Interest { tagged_memory: true, ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let Write { site, copied_page } = Write::of(step);
        let copied_page = copied_page.filter(|_| self.guest.is_page_copier(site.pc));
        for access in step.accesses.iter().filter(|it| !it.port && state.memory.range(it.physical, 1).is_some()) {
            for (index, (&value, &tag)) in access.bytes.iter().zip(&access.tags).enumerate() {
                let physical = access.physical.0 + index as u64;
                let place = (step.processor, physical);
                let is_news = if tag == 0 {
                    self.known.remove(&place);
                    access.old_tags.get(index).is_some_and(|&old| old != 0)
                } else {
                    self.known.insert(place) || access.write
                };
                if is_news {
                    let original = copied_page.filter(|_| access.write).map(|page| page + index as u64);
                    self.changes.push(Change { site, physical, value, tag, written: access.write, original });
                }
            }
        }
        if self.is_full() { Control::Stop } else { Control::Continue }
    }
}
