//! Shows every change to tainted memory during a stretch of a run.

use sysemu_core::{Control, Interest, Machine, PAGE_BYTES, PhysAddr, Probe, State, Step};
use sysemu_guest::{Guest, Site};

use super::site::Write;

/// What some bytes within one page hold from `site` on. They may have held it before.
#[derive(Clone, Copy)]
pub(super) struct Change<'a> {
    pub site: Site,
    pub physical: u64,
    pub bytes: &'a [u8],
    pub tags: &'a [u8],
    /// False if a device put them there, at some time before `site`.
    pub written: bool,
    /// The physical address that they came from, if the kernel copied a whole page for its own ends.
    pub original: Option<u64>,
}

pub(super) trait ChangeSink {
    fn change(&mut self, change: Change<'_>);

    /// The processor of `site` has tags in no other `pages` than these, which are in ascending order.
    fn only_pages(&mut self, site: Site, pages: &[usize]);

    /// Whether it wants no more.
    fn is_full(&self) -> bool {
        false
    }
}

/// Feeds a sink, and stops the run once that is full.
pub(super) struct ChangeProbe<'a, S> {
    pub guest: &'a Guest,
    /// The one processor to watch, if not all.
    pub only: Option<usize>,
    pub sink: &'a mut S,
}

impl<S: ChangeSink> ChangeProbe<'_, S> {
    /// Shows all the tainted memory of `machine` as it stands.
    pub fn scan(&mut self, machine: &dyn Machine) {
        let processors = machine.processors().into_iter().enumerate();
        for (index, processor) in processors.filter(|&(index, _)| self.only.is_none_or(|only| only == index)) {
            let site = Site { processor: index, counts: processor.state.counts, pc: processor.pc() };
            let memory = &processor.state.memory;
            let pages: Vec<_> = memory.tagged_pages().collect();
            self.sink.only_pages(site, &pages);
            for page in pages {
                if self.sink.is_full() {
                    return;
                }
                let (physical, bytes, tags) = ((page * PAGE_BYTES) as u64, memory.page(page), memory.page_tags(page));
                self.sink.change(Change { site, physical, bytes, tags, written: false, original: None });
            }
        }
    }

    /// Shows what devices and tools wrote before `step`.
    fn catch_up(&mut self, step: &Step<'_>, state: &mut State) {
        for range in state.memory.take_outside_writes() {
            let mut bytes = state.memory.bytes()[range.clone()].to_vec();
            let mut tags = state.memory.tags()[range.clone()].to_vec();
            for access in step.accesses.iter().rev() {
                let old = (access.physical.0 as usize..).zip(access.old_bytes.iter().zip(&access.old_tags));
                for (address, (&byte, &tag)) in old.filter(|(address, _)| range.contains(address)) {
                    (bytes[address - range.start], tags[address - range.start]) = (byte, tag);
                }
            }
            let (site, physical) = (Site::of(step), range.start as u64);
            self.sink.change(Change { site, physical, bytes: &bytes, tags: &tags, written: false, original: None });
        }
    }
}

impl<S: ChangeSink> Probe for ChangeProbe<'_, S> {
    fn interest(&self, index: usize) -> Interest {
        let wanted = self.only.is_none_or(|only| only == index);
        // A card's interrupt follows its transfer, which dates that closely.
        Interest { tagged_memory: wanted, interrupts: wanted && self.guest.has_processes(), ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.catch_up(step, state);
        let is_in_memory = |physical: PhysAddr| state.memory.range(physical, 1).is_some();
        let writes = step.accesses.iter().filter(|it| it.write && !it.port && is_in_memory(it.physical));
        for access in writes.filter(|access| access.touches_tags()) {
            let Write { site, copied_page } = Write::of(step);
            let original = copied_page.filter(|_| self.guest.is_page_copier(site.pc));
            let (physical, bytes, tags) = (access.physical.0, &access.bytes[..], &access.tags[..]);
            self.sink.change(Change { site, physical, bytes, tags, written: true, original });
        }
        if self.sink.is_full() { Control::Stop } else { Control::Continue }
    }
}
