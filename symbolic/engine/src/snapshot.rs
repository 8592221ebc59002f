//! A machine's state in memory, from which many runs start.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use rustc_hash::FxHashMap;
use sysemu_core::{Machine, PAGE_BYTES, PhysAddr, Section};

static ZEROS: [u8; PAGE_BYTES] = [0; PAGE_BYTES];

pub struct Snapshot {
    id: u64,
    /// For each memory, the pages that are not all zero.
    memories: Vec<FxHashMap<usize, Box<[u8]>>>,
    sections: Vec<Section>,
}

impl Snapshot {
    pub fn of(machine: &dyn Machine) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let copy = |memory: &sysemu_core::Memory| {
            let pages = (0..memory.page_count()).map(|number| (number, memory.page(number)));
            pages.filter(|(_, page)| **page != ZEROS).map(|(number, page)| (number, page.into())).collect()
        };
        let memories = machine.memories().into_iter().map(copy).collect();
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), memories, sections: machine.save() }
    }

    /// Puts a machine of the same description into this state. `last` remembers which snapshot that machine has had,
    /// since going back to the same one takes only the pages that were written.
    pub fn restore(&self, machine: &mut dyn Machine, last: &mut Option<u64>) -> Result<()> {
        let is_same = last.replace(self.id) == Some(self.id);
        for (memory, pages) in machine.memories_mut().into_iter().zip(&self.memories) {
            let stale = if is_same { memory.take_dirty() } else { (0..memory.page_count()).collect() };
            for number in stale {
                let page = pages.get(&number).map_or(&ZEROS[..], |page| page);
                // A write would discard the code that was translated from the page.
                if memory.page(number) != page {
                    memory.write(PhysAddr((number * PAGE_BYTES) as u64), page);
                }
            }
            memory.take_dirty();
        }
        machine.restore(&self.sections)?;
        machine.take_output();
        Ok(())
    }
}
