//! Adds pages and blocks to the cache.

use std::num::NonZeroU32;
use std::sync::Arc;

use sysemu_ir::Op;

use super::Cache;
use super::deferred::Snapshot;
use super::page::{Body, End, Entry, Ir, MAX_COUNTED_RUNS, Order, Page, Variant, key};
use super::shared::SharedPages;
use crate::address::{PAGE_BYTES, VirtAddr};
use crate::architecture::{LiftError, Mode};
use crate::compiler::{CodePage, Readiness};
use crate::context::Context;
use crate::engine::translate::{Extent, Request, Tagging, Translation};
use crate::pass::Profiling;
use crate::state::State;
use crate::trap::{Halt, Trap};
use crate::walk::Access;

/// About how many bytes of blocks are kept, beside the pool.
const MAX_WEIGHT: usize = 64 << 20;

impl Cache {
    /// Finds or starts the page of code at `address`, puts it in the TLB, and returns its id.
    #[inline(never)]
    pub(super) fn map(&mut self, context: &mut Context<'_>, address: VirtAddr) -> Result<u32, Trap> {
        let (state, privilege) = (&mut *context.state, context.privilege);
        let walk = self.architecture.walk(state.registers(), &state.memory, address, Access::Fetch, privilege)?;
        let physical = walk.physical.page_start();
        if state.memory.range(physical, PAGE_BYTES).is_none() {
            return Err(Halt::Unsupported { pc: address.0, what: "code outside of memory".into() }.into());
        }
        if state.is_parallel
            && !(state.mapping().may_adopt_in_parallel(&walk) && state.mmu.claim(physical.page_number(), false))
        {
            return Err(Trap::Step);
        }
        state.mapping().adopt(address, &walk);
        let new_id = self.pages.len().max(1) as u32;
        let id = match (state.mapping().code_id(address, physical), &mut self.shared) {
            (Some(id), _) => id,
            (None, None) => self.adopt_precompiled(state, address.page_start(), physical).unwrap_or(new_id),
            (None, Some(shared)) => {
                // Another processor may lift any of it.
                state.mapping().watch_code(physical, PAGE_BYTES);
                shared.join((address.page_start(), physical), state.memory.page(physical.page_number()), new_id)
            }
        };
        state.mapping().fill_code(address, privilege, physical, id);
        if id == new_id {
            self.pages.resize_with(id as usize + 1, || None);
            self.pages[id as usize] = Some(Box::new(Page::new(address.page_start(), physical)));
            self.weight += size_of::<Page>() + self.shared.as_ref().map_or(0, |_| SharedPages::PAGE_WEIGHT);
        }
        Ok(id)
    }

    /// Adds a block to its page, unless the cache turns out to be full and makes room instead.
    #[cold]
    pub(super) fn make(
        &mut self,
        context: &mut Context<'_>,
        mode: Mode,
        pc: VirtAddr,
        variant: Variant,
        id: u32,
        hot: bool,
    ) -> Result<(), Trap> {
        // A page that is shared outlives one processor's use of it.
        for retired in context.state.mmu.retired_code.drain(..).filter(|_| self.shared.is_none()) {
            self.weight -= self.pages[retired as usize].take().map_or(0, |page| page.weight);
        }
        // Walking to the next page may have marked a table entry that is also code in this one.
        if self.pages[id as usize].is_none() {
            return Ok(());
        }
        let own = CodePage { address: pc.page_start(), id };
        let entry = match self.build(context, mode, pc, variant, (own, None), hot) {
            Err(LiftError::Truncated) => {
                let address = pc.page_start() + PAGE_BYTES as u64;
                let next = CodePage { address, id: self.fetch(context, address)? };
                self.build(context, mode, pc, variant, (own, Some(next)), hot)
            }
            built => built,
        };
        let unsupported = |what| Err(Halt::Unsupported { pc: pc.0, what }.into());
        match entry {
            Ok(Some(entry)) if self.weight < MAX_WEIGHT => {
                let page = self.page(id);
                let before = page.weight;
                page.insert(entry);
                let after = page.weight;
                self.weight = self.weight + after - before;
            }
            Ok(Some(_)) => self.make_room(context.state),
            Ok(None) => self.clear(context.state),
            Err(LiftError::Unsupported(what)) => return unsupported(what),
            Err(LiftError::Truncated) => return unsupported("an endless instruction".into()),
        }
        Ok(())
    }

    /// Compiled blocks cost the most to make again and take little room here, so they are kept if that frees enough.
    fn make_room(&mut self, state: &mut State) {
        for page in self.pages.iter_mut().flatten() {
            self.weight -= page.weight;
            page.drop_interpreted();
            self.weight += page.weight;
        }
        if self.weight > MAX_WEIGHT / 2 {
            self.clear(state);
        }
    }

    /// Orders the trace that begins with a basic block, if the compiler can lift that itself. Returns whether it has.
    #[inline(never)]
    pub(super) fn defer_trace(
        &mut self,
        state: &State,
        (mode, pc, variant): (Mode, VirtAddr, Variant),
        id: u32,
        index: usize,
    ) -> bool {
        let (Some(compiler), Some(page)) = (&mut self.compiler, &mut self.pages[id as usize]) else { return false };
        if !Variant::PLAIN_TRACES.contains(&variant) || self.shared.is_some() || self.lacks_clock {
            return false;
        }
        let bytes = state.memory.page(page.physical.page_number());
        if *self.last_copy != *bytes {
            self.last_copy = bytes.into();
        }
        let snapshot = Snapshot {
            architecture: Arc::clone(&self.architecture),
            mode,
            pc,
            physical: page.physical,
            bytes: Arc::clone(&self.last_copy),
            history: page.history.clone(),
            interest: state.interest.within_page(pc),
        };
        let ((source, summary), code_page) = (snapshot.defer(), CodePage { address: page.address, id });
        let code = compiler.compile(pc, source, variant.home(state, mode, code_page, None));
        if let Body::Interpreted { runs, ordered, .. } = &mut page.blocks[index].body {
            (*runs, *ordered) = (0, Some(Box::new(Order { code, summary: Some(summary) })));
        }
        true
    }

    /// Replaces a block with the code that was ordered for it, if that is ready. If it never will be, or has been outdated,
    /// blocks are discarded instead. Returns whether it did either.
    #[inline(never)]
    pub(super) fn take_delivery(&mut self, state: &mut State, id: u32, index: usize) -> bool {
        let page = self.pages[id as usize].as_mut().expect("the page was just fetched");
        let entry = &mut page.blocks[index];
        let Body::Interpreted { runs, ordered: Some(ref order), .. } = entry.body else { return false };
        let Order { code, ref summary } = **order;
        match self.compiler.as_mut().expect("it took the order").readiness(code, runs >= MAX_COUNTED_RUNS) {
            Readiness::Pending => return false,
            Readiness::Full => self.clear(state),
            Readiness::Ready => {
                if let Some(summary) = summary.as_ref().map(|it| it.get().expect("it has been lifted")) {
                    if !summary.is_current(&state.memory) {
                        state.mapping().retire_code(page.physical.page_number());
                        return true;
                    }
                    summary.sources.iter().for_each(|&(start, len)| state.mapping().watch_code(start, len));
                    entry.max_ticks = summary.max_ticks;
                }
                let before = entry.weight();
                entry.body = Body::Compiled(code);
                let freed = before - entry.weight();
                page.weight -= freed;
                self.weight -= freed;
            }
        }
        true
    }

    /// Returns `None` if the cache must be cleared first, because a page cannot be shared after all.
    fn build(
        &mut self,
        context: &mut Context<'_>,
        mode: Mode,
        pc: VirtAddr,
        variant: Variant,
        (page, next_page): (CodePage, Option<CodePage>),
        hot: bool,
    ) -> Result<Option<Entry>, LiftError> {
        let find = |page: CodePage| self.pages[page.id as usize].as_deref().expect("the page was just fetched");
        let State { memory, interest, .. } = &*context.state;
        let content = |page: CodePage| (find(page).physical, memory.page(find(page).physical.page_number()));
        // Jumps can be linked to such a block, and it can ask the probe without leaving compiled code.
        let is_offer = matches!(variant, Variant::Long(tagging) if tagging != Tagging::Plain)
            && interest.lone_instructions
            && interest.addresses.contains(&pc.0);
        let extent = match variant {
            Variant::Single | Variant::Short(_) | Variant::Interpreted(_) => Extent::Single,
            _ if is_offer => Extent::Offer,
            _ if hot => Extent::Trace(&find(page).history),
            _ => Extent::Basic,
        };
        let request = Request {
            architecture: &*self.architecture,
            mode,
            pc,
            page: content(page),
            next_page: next_page.map(content),
            interest,
            extent,
            profiling: match extent {
                Extent::Basic if self.compiler.is_some() => Profiling::Observes,
                Extent::Trace(_) => Profiling::Speculates(&find(page).profile),
                _ => Profiling::Off,
            },
            is_fallback: matches!(variant, Variant::Fallback(_)),
            tagging: variant.tagging(),
            will_be_replaced: self.compiler.is_some(),
            runs_alone: variant == Variant::Single,
        };
        let Translation { block, head, sources } = self.translator.translate(&request)?;
        for &(start, len) in sources {
            let is_home = start.page_start() == find(page).physical;
            let (id, bytes) =
                (next_page.filter(|_| !is_home).unwrap_or(page).id, start.page_offset()..start.page_offset() + len);
            if self.shared.as_mut().is_some_and(|shared| !shared.claim(id, start.page_start(), bytes)) {
                return Ok(None);
            }
            context.state.mapping().watch_code(start, len);
        }
        let is_wanted = !(is_offer || matches!(variant, Variant::Fallback(_) | Variant::Single))
            && context.state.interest.wants_instruction(pc.0, head.kind, mode.privilege);
        let body = if is_wanted || variant != Variant::Single && self.lacks_clock && block.ops.contains(&Op::Now) {
            Body::Probed
        } else {
            let shared = (hot || variant == Variant::Single).then(|| Arc::new(block.clone()));
            let ordered = self.compiler.as_mut().zip(shared.clone()).filter(|_| hot).map(|(compiler, block)| {
                let home = variant.home(context.state, mode, page, next_page);
                Box::new(Order { code: compiler.compile(pc, Box::new(|| block), home), summary: None })
            });
            let ir = shared.map_or_else(|| Ir::Pooled(self.pool.add(block)), Ir::Shared);
            Body::Interpreted { end: End::of(block), block: ir, runs: 0, taken: 0, ordered }
        };
        let next_page = next_page.and_then(|page| NonZeroU32::new(page.id));
        Ok(Some(Entry { key: key(mode, pc, variant), body, head, max_ticks: block.max_ticks(), next_page }))
    }
}
