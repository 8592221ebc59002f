//! Finds the block for an address, lifting or compiling it when that is due.

mod deferred;
mod fill;
mod page;
mod pool;
mod precompiled;
mod recent;
mod shared;

use std::sync::Arc;

use sysemu_ir::Block;

pub(super) use self::page::{Body, Entry, Variant};
use self::page::{Ir, Page, key};
use self::pool::Pool;
use self::precompiled::Precompiled;
use self::recent::mapped_id;
pub(super) use self::recent::{Place, Recent};
use self::shared::SharedPages;
use super::translate::{Head, Tagging, Translator};
use crate::address::{PAGE_BYTES, VirtAddr};
use crate::architecture::{Architecture, Mode};
use crate::compiler::{Code, Compiler, Left};
use crate::context::Context;
use crate::profile::SAMPLES;
use crate::state::State;
use crate::trap::Trap;

pub(super) struct Cache {
    architecture: Arc<dyn Architecture>,
    pub translator: Translator,
    pub compiler: Option<Box<dyn Compiler>>,
    pub threshold: u32,
    /// By id.
    pages: Vec<Option<Box<Page>>>,
    /// That of the pages.
    weight: usize,
    pool: Pool,
    /// The page that the last deferred trace is lifted from. The next is often from there too.
    last_copy: Arc<[u8]>,
    precompiled: Precompiled,
    pub recent: Recent,
    /// It has these if several processors use it.
    shared: Option<SharedPages>,
    /// How often it has been cleared. Each time, every processor that uses it must forget its code.
    pub generation: u64,
    /// Whether its blocks run at a time that is known only afterwards.
    pub lacks_clock: bool,
}

impl Cache {
    pub fn new(architecture: Arc<dyn Architecture>) -> Self {
        let (translator, compiler, threshold, pages, weight, recent, shared, generation) = Default::default();
        let (pool, last_copy, precompiled, lacks_clock) = Default::default();
        Self {
            architecture,
            translator,
            compiler,
            threshold,
            pages,
            weight,
            pool,
            last_copy,
            precompiled,
            recent,
            shared,
            generation,
            lacks_clock,
        }
    }

    /// Makes it fit for several processors. It must be empty.
    pub fn open_to_others(&mut self) {
        self.shared = Some(SharedPages::default());
    }

    pub fn clear(&mut self, state: &mut State) {
        state.mapping().forget_code();
        (self.pages, self.weight, self.pool, self.precompiled, self.recent) = Default::default();
        self.shared.iter_mut().for_each(SharedPages::forget_pages);
        self.generation += 1;
        if let Some(compiler) = &mut self.compiler {
            compiler.clear();
        }
    }

    /// Discards the blocks that may hold the instruction at `address`.
    pub fn discard(&mut self, state: &mut State, address: VirtAddr) {
        for page in self.pages.iter().flatten().filter(|page| page.address == address.page_start()) {
            state.mapping().retire_code(page.physical.page_number());
        }
    }

    #[inline]
    pub fn run(&mut self, code: Code, context: &mut Context<'_>, ticks: u64) -> Left {
        let left = self.compiler.as_mut().expect("it compiled the block").run(code, context, ticks, None);
        let used_ports = context.state.early.keep_only(context.state.counts.ticks);
        // The next deadline may have moved, though not into the time that has run.
        if used_ports && matches!(left, Left::Jump | Left::Fallback) { Left::Poll } else { left }
    }

    /// The block at `pc`, as its page and its index there, with the pool that may hold it.
    #[inline]
    pub fn find(
        &mut self,
        context: &mut Context<'_>,
        mode: Mode,
        pc: VirtAddr,
        variant: Variant,
    ) -> Result<(&mut Page, usize, &Pool), Trap> {
        let key = key(mode, pc, variant);
        let (id, index) = loop {
            let id = self.fetch(context, pc)?;
            let page = self.pages[id as usize].as_mut().expect("the TLB holds only live code");
            let threshold = match self.threshold {
                _ if self.compiler.is_none() || !variant.is_ever_compiled() => u32::MAX,
                runs @ 1.. if variant.tagging() != Tagging::Plain && page.profile.is_in_use() => {
                    runs.max(SAMPLES.into())
                }
                runs => runs,
            };
            let mut hot = threshold == 0;
            if let Some(index) = page.index_of(key) {
                let entry = &page.blocks[index];
                let outgrown = matches!(entry.body, Body::Interpreted { runs, ordered: None, .. } if u32::from(runs) >= threshold)
                    && page.covered != Some(pc.0);
                let is_awaited = matches!(entry.body, Body::Interpreted { ordered: Some(_), .. });
                hot |= outgrown;
                if outgrown && matches!(variant, Variant::Long(_)) {
                    page.history.note_trace(pc.page_offset());
                }
                if let &Entry { body: Body::Compiled(code), max_ticks, next_page: None, .. } = entry {
                    self.recent.note_code(Place::of(context, mode, pc, variant), code, max_ticks);
                    break (id, index);
                }
                let is_in_one_page = entry.next_page.is_none();
                let is_evicted =
                    matches!(&entry.body, Body::Interpreted { block: Ir::Pooled(it), .. } if !self.pool.has(it));
                let current = match entry.next_page {
                    Some(next) => self.fetch(context, pc.page_start() + PAGE_BYTES as u64)? == next.get(),
                    None => true,
                };
                if current && !outgrown {
                    if is_awaited && self.take_delivery(context.state, id, index) {
                        continue;
                    }
                    if !is_evicted {
                        break (id, index);
                    }
                } else if is_in_one_page && self.defer_trace(context.state, (mode, pc, variant), id, index) {
                    continue;
                }
            }
            self.make(context, mode, pc, variant, id, hot)?;
        };
        Ok((self.pages[id as usize].as_mut().expect("the TLB holds only live code"), index, &self.pool))
    }

    /// The one instruction at `pc`.
    #[inline]
    pub fn single(&mut self, context: &mut Context<'_>, mode: Mode, pc: VirtAddr) -> Result<(&Arc<Block>, Head), Trap> {
        let (page, index, _) = self.find(context, mode, pc, Variant::Single)?;
        match &page.blocks[index] {
            Entry { body: Body::Interpreted { block: Ir::Shared(block), .. }, head, .. } => Ok((block, *head)),
            _ => unreachable!("single instructions are interpreted"),
        }
    }

    #[inline]
    fn page(&mut self, id: u32) -> &mut Page {
        self.pages[id as usize].as_mut().expect("the TLB holds only live code")
    }

    /// The id of the code that is mapped at `address`.
    #[inline(always)]
    fn fetch(&mut self, context: &mut Context<'_>, address: VirtAddr) -> Result<u32, Trap> {
        let id = mapped_id(context, address);
        match self.pages.get(id as usize) {
            Some(Some(page)) if page.address == address.page_start() => Ok(id),
            _ => self.map(context, address),
        }
    }
}
