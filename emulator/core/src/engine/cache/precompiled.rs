//! Compiles the supervisor's code that has run, for another processor to start with.

use std::io::{self, Read, Write};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::Cache;
use super::deferred::Snapshot;
use super::page::{Body, Entry, Page, Variant, key};
use crate::address::{PAGE_BYTES, PhysAddr, VirtAddr};
use crate::compiler::{Code, CodePage, Compiler, Readiness};
use crate::encoding::{read_value, write_value};
use crate::engine::history::BranchHistory;
use crate::engine::translate::{Head, Tagging};
use crate::interest::Interest;
use crate::state::State;
use crate::walk::Privilege;

/// The pages whose code the compiler has loaded, and that have yet to be mapped.
pub(super) type Precompiled = FxHashMap<VirtAddr, SavedPage>;

#[derive(Serialize, Deserialize)]
pub(super) struct SavedPage {
    id: u32,
    /// Of all its bytes. Its code is used only for a page that has the same.
    hash: u64,
    /// The key of each, its code and the most ticks that it takes.
    blocks: Vec<(u64, Code, u16)>,
}

/// A page whose blocks are being compiled anew.
struct Draft<'a> {
    page: &'a Page,
    bytes: Arc<[u8]>,
    history: BranchHistory,
    saved: SavedPage,
}

impl Cache {
    pub fn save_code(&self, state: &mut State, to: &mut dyn Write) -> io::Result<()> {
        let sibling = self.compiler.as_ref().and_then(|it| it.sibling(self.architecture.layout()));
        let (mut compiler, mut drafts) = (sibling.ok_or(io::ErrorKind::Unsupported)?, Vec::new());
        for (id, page) in (0..).zip(&self.pages).filter_map(|(id, page)| Some((id, page.as_deref()?))) {
            if state.mapping().code_id(page.address, page.physical) == Some(id) {
                let bytes: Arc<[u8]> = state.memory.page(page.physical.page_number()).into();
                let saved = SavedPage { id, hash: XxHash3_64::oneshot(&bytes), blocks: Vec::new() };
                drafts.push(Draft { page, bytes, history: page.history.clone(), saved });
            }
        }
        // Hot code comes first, so that it lies together and no seldom used entry cuts its traces short.
        for is_hot in [true, false] {
            drafts.iter_mut().try_for_each(|draft| self.precompile(draft, is_hot, &mut *compiler, state))?;
        }
        let pages = drafts.into_iter().map(|draft| (draft.page.address, draft.saved));
        write_value(to, &pages.filter(|(_, saved)| !saved.blocks.is_empty()).collect::<Precompiled>())?;
        compiler.save(to)
    }

    fn precompile(&self, draft: &mut Draft, hot: bool, compiler: &mut dyn Compiler, state: &State) -> io::Result<()> {
        let &Page { address, physical, ref blocks, .. } = draft.page;
        let is_due = |entry: &&Entry| match entry.body {
            Body::Compiled(_) | Body::Interpreted { ordered: Some(_), .. } => hot,
            // One that has no runs of its own lies within a trace.
            Body::Interpreted { runs, .. } => !hot && runs > 0,
            Body::Probed => false,
        };
        let entries = blocks.iter().filter(is_due).filter(|entry| entry.next_page.is_none());
        let mut starts = Vec::new();
        for (mode, offset, variant) in entries.filter_map(Entry::as_plain_trace) {
            if mode.privilege == Privilege::Supervisor {
                starts.push((mode, address + offset as u64, variant));
                if variant == Variant::Long(Tagging::Plain) {
                    draft.history.note_trace(offset);
                }
            }
        }
        for (mode, pc, variant) in starts {
            let (architecture, bytes) = (Arc::clone(&self.architecture), Arc::clone(&draft.bytes));
            let (history, interest) = (draft.history.clone(), Interest::default());
            let (source, summary) = Snapshot { architecture, mode, pc, physical, bytes, history, interest }.defer();
            let home = variant.home(state, mode, CodePage { address, id: draft.saved.id }, None);
            let code = compiler.compile(pc, source, home);
            if compiler.readiness(code, true) != Readiness::Ready {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            let max_ticks = summary.get().expect("it has been lifted").max_ticks;
            draft.saved.blocks.push((key(mode, pc, variant), code, max_ticks));
        }
        Ok(())
    }

    pub fn load_code(&mut self, state: &mut State, from: &mut dyn Read) -> io::Result<()> {
        self.clear(state);
        // A change in this part of the interest clears the cache again.
        let is_probed = state.interest.every_instruction || !state.interest.kinds.is_empty();
        let compiler = self.compiler.as_mut().filter(|_| !is_probed).ok_or(io::ErrorKind::Unsupported)?;
        let precompiled: Precompiled = read_value(from)?;
        compiler.load(from)?;
        // The code's links hold these ids, so no other page may get one.
        self.pages.resize_with(precompiled.values().map(|it| it.id as usize + 1).max().unwrap_or(0), || None);
        self.precompiled = precompiled;
        Ok(())
    }

    /// Starts the page of code at `address` with the blocks that were loaded for it, if they hold. Returns its id.
    pub(super) fn adopt_precompiled(
        &mut self,
        state: &mut State,
        address: VirtAddr,
        physical: PhysAddr,
    ) -> Option<u32> {
        let hash = self.precompiled.get(&address)?.hash;
        if !state.interest.within_page(address).addresses.is_empty()
            || hash != XxHash3_64::oneshot(state.memory.page(physical.page_number()))
        {
            return None;
        }
        let (SavedPage { id, blocks, .. }, mut page) =
            (self.precompiled.remove(&address)?, Page::new(address, physical));
        page.reserve(blocks.len());
        for (key, code, max_ticks) in blocks {
            page.history.note_trace(key as usize % PAGE_BYTES);
            page.insert(Entry { key, body: Body::Compiled(code), head: Head::default(), max_ticks, next_page: None });
        }
        state.mapping().watch_code(physical, PAGE_BYTES);
        self.weight += size_of::<Page>() + page.weight;
        self.pages[id as usize] = Some(Box::new(page));
        Some(id)
    }
}
