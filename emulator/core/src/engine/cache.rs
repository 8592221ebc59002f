//! Finds the block for an address, lifting or compiling it when that is due.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sysemu_ir::Block;

use super::commons::Commons;
use super::translate::{Extent, Head, Request, Translation, Translator};
use crate::address::{PAGE_BYTES, PhysAddr, VirtAddr};
use crate::architecture::{Architecture, LiftError, Mode};
use crate::compiler::{Code, CodePage, Compiler, Home, Left};
use crate::context::Context;
use crate::mmu::TlbEntry;
use crate::state::State;
use crate::trap::{Halt, Trap};
use crate::walk::Access;

/// How often a block is interpreted before it is compiled.
pub const DEFAULT_COMPILE_THRESHOLD: u32 = 24;
/// About how many bytes of blocks are kept before the cache starts afresh.
const MAX_WEIGHT: usize = 128 << 20;
const RECENT: usize = 1024;

/// Which of the blocks at one address is meant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Variant {
    Plain,
    Tracked,
    /// One instruction of each kind, for where a longer block would pass a deadline.
    PlainShort,
    TrackedShort,
    /// One instruction to run alone. It is tracked if there is a pass, and never compiled.
    Single,
}

pub(super) enum Body {
    Interpreted {
        block: Arc<Block>,
        runs: u32,
    },
    Compiled(Code),
    /// The probe wants the first instruction.
    Probed,
}

pub(super) struct Entry {
    pub body: Body,
    pub head: Head,
    pub max_ticks: u16,
    next_page: Option<CodePage>,
}

impl Entry {
    /// About how many bytes it takes.
    fn weight(&self) -> usize {
        let ir = match &self.body {
            Body::Interpreted { block, .. } => size_of::<Block>() + size_of_val(&block.ops[..]) * 2,
            _ => 0,
        };
        2 * size_of::<Self>() + ir
    }
}

/// The blocks of one [`CodePage`].
pub(super) struct Page {
    address: VirtAddr,
    physical: PhysAddr,
    entries: FxHashMap<u64, u32>,
    weight: usize,
    pub blocks: Vec<Entry>,
    /// For each branch by its offset, how much more often the interpreter saw it taken than not.
    pub bias: FxHashMap<u16, i32>,
}

pub(super) struct Cache {
    architecture: Arc<dyn Architecture>,
    pub translator: Translator,
    pub compiler: Option<Box<dyn Compiler>>,
    pub threshold: u32,
    /// By id.
    pages: Vec<Option<Box<Page>>>,
    weight: usize,
    /// Compiled blocks that were found lately, by a hash of their key. It is empty or has [`RECENT`] slots.
    recent: Vec<Recent>,
    /// It has these if several processors use it.
    pub commons: Option<Commons>,
    /// How often it has been cleared. Each time, every processor that uses it must forget its code.
    pub generation: u64,
}

/// Everything needed to enter a compiled block, in one cache line rather than five.
#[derive(Clone, Copy, Default)]
struct Recent {
    key: u64,
    pc: VirtAddr,
    /// That of its page. Zero in an empty slot.
    id: u32,
    code: Code,
    max_ticks: u16,
}

impl Cache {
    pub fn new(architecture: Arc<dyn Architecture>) -> Self {
        let (translator, compiler, threshold, pages, weight, recent, commons, generation) = Default::default();
        Self { architecture, translator, compiler, threshold, pages, weight, recent, commons, generation }
    }

    pub fn clear(&mut self, state: &mut State) {
        state.mapping().forget_code();
        self.pages.clear();
        self.weight = 0;
        self.recent.clear();
        self.commons.iter_mut().for_each(Commons::forget_pages);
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

    /// Discards the block that was just found.
    pub fn forget(&mut self, context: &mut Context<'_>, mode: Mode, pc: VirtAddr, variant: Variant) {
        if let Ok(id) = self.fetch(context, pc) {
            self.page(id).entries.remove(&key(mode, pc, variant));
        }
        self.recent.get_mut(recent_slot(pc, variant)).into_iter().for_each(|slot| *slot = Recent::default());
    }

    /// The block at `pc`, if it is compiled, was found lately, and takes no more than `ticks`.
    #[inline]
    pub fn recall(
        &self,
        context: &Context<'_>,
        mode: Mode,
        pc: VirtAddr,
        variant: Variant,
        ticks: u64,
    ) -> Option<Code> {
        let (recent, id) = (self.recent.get(recent_slot(pc, variant))?, mapped_id(context, pc));
        let is_current = (recent.key, recent.pc, recent.id) == (key(mode, pc, variant), pc, id) && id != 0;
        (is_current && u64::from(recent.max_ticks) <= ticks).then_some(recent.code)
    }

    #[inline]
    pub fn run(&mut self, code: Code, context: &mut Context<'_>, ticks: u64) -> Left {
        let left = self.compiler.as_mut().expect("it compiled the block").run(code, context, ticks);
        let used_ports = context.state.early.keep_only(context.state.counts.ticks);
        // The next deadline may have moved, though not into the time that has run.
        if used_ports && left == Left::Jump { Left::Poll } else { left }
    }

    /// The block at `pc`, as its page and its index there.
    #[inline]
    pub fn find(
        &mut self,
        context: &mut Context<'_>,
        mode: Mode,
        pc: VirtAddr,
        variant: Variant,
    ) -> Result<(&mut Page, usize), Trap> {
        let key = key(mode, pc, variant);
        loop {
            let id = self.fetch(context, pc)?;
            let threshold =
                if self.compiler.is_some() && variant != Variant::Single { self.threshold } else { u32::MAX };
            let page = self.page(id);
            let mut hot = threshold == 0;
            if let Some(&index) = page.entries.get(&key) {
                let entry = &page.blocks[index as usize];
                hot |= matches!(entry.body, Body::Interpreted { runs, .. } if runs >= threshold);
                let outgrown = hot && matches!(entry.body, Body::Interpreted { .. });
                if let &Entry { body: Body::Compiled(code), max_ticks, next_page: None, .. } = entry {
                    self.recent.resize(RECENT, Recent::default());
                    self.recent[recent_slot(pc, variant)] = Recent { key, pc, id, code, max_ticks };
                    return Ok((self.page(id), index as usize));
                }
                let current = match entry.next_page {
                    Some(next) => self.fetch(context, next.address)? == next.id,
                    None => true,
                };
                if current && !outgrown {
                    return Ok((self.page(id), index as usize));
                }
            }
            self.make(context, mode, pc, variant, (id, key), hot)?;
        }
    }

    /// The one instruction at `pc`.
    #[inline]
    pub fn single(&mut self, context: &mut Context<'_>, mode: Mode, pc: VirtAddr) -> Result<(&Arc<Block>, Head), Trap> {
        let (page, index) = self.find(context, mode, pc, Variant::Single)?;
        match &page.blocks[index] {
            Entry { body: Body::Interpreted { block, .. }, head, .. } => Ok((block, *head)),
            _ => unreachable!("single instructions are interpreted"),
        }
    }

    #[inline]
    fn page(&mut self, id: u32) -> &mut Page {
        self.pages[id as usize].as_mut().expect("the TLB holds only live code")
    }

    /// The id of the code that is mapped at `address`.
    #[inline]
    fn fetch(&mut self, context: &mut Context<'_>, address: VirtAddr) -> Result<u32, Trap> {
        let id = mapped_id(context, address);
        match self.pages.get(id as usize) {
            Some(Some(page)) if page.address == address.page_start() => Ok(id),
            _ => self.map(context, address),
        }
    }

    fn map(&mut self, context: &mut Context<'_>, address: VirtAddr) -> Result<u32, Trap> {
        let (state, privilege) = (&mut *context.state, context.privilege);
        let walk = self.architecture.walk(state.registers(), &state.memory, address, Access::Fetch, privilege)?;
        let physical = walk.physical.page_start();
        if state.memory.range(physical, PAGE_BYTES).is_none() {
            return Err(Halt::Unsupported { pc: address.0, what: "code outside of memory".into() }.into());
        }
        state.mapping().adopt(address, &walk);
        let new_id = self.pages.len().max(1) as u32;
        let id = match (state.mapping().code_id(address, physical), &mut self.commons) {
            (Some(id), _) => id,
            (None, None) => new_id,
            (None, Some(commons)) => {
                // Another processor may lift any of it.
                state.mapping().watch_code(physical, PAGE_BYTES);
                commons.join((address.page_start(), physical), state.memory.page(physical.page_number()), new_id)
            }
        };
        state.mapping().fill_code(address, privilege, physical, id);
        if id == new_id {
            self.pages.resize_with(id as usize + 1, || None);
            let (entries, weight, blocks, bias) = Default::default();
            self.pages[id as usize] =
                Some(Box::new(Page { address: address.page_start(), physical, entries, weight, blocks, bias }));
            self.weight += size_of::<Page>() + self.commons.as_ref().map_or(0, |_| Commons::PAGE_WEIGHT);
        }
        Ok(id)
    }

    /// Adds a block to its page, unless the cache turns out to be full and is cleared instead.
    #[cold]
    fn make(
        &mut self,
        context: &mut Context<'_>,
        mode: Mode,
        pc: VirtAddr,
        variant: Variant,
        (id, key): (u32, u64),
        hot: bool,
    ) -> Result<(), Trap> {
        // A page that is shared outlives one processor's use of it.
        for retired in context.state.mmu.retired_code.drain(..).filter(|_| self.commons.is_none()) {
            self.weight -= self.pages[retired as usize].take().map_or(0, |page| page.weight);
        }
        // Walking to the next page may have marked a table entry that is also code in this one.
        if self.pages[id as usize].is_none() {
            return Ok(());
        }
        let home = CodePage { address: pc.page_start(), id };
        let entry = match self.build(context, mode, pc, variant, (home, None), hot) {
            Err(LiftError::Truncated) => {
                let address = pc.page_start() + PAGE_BYTES as u64;
                let next = CodePage { address, id: self.fetch(context, address)? };
                self.build(context, mode, pc, variant, (home, Some(next)), hot)
            }
            built => built,
        };
        let unsupported = |what| Err(Halt::Unsupported { pc: pc.0, what }.into());
        match entry {
            Ok(Some(entry)) if self.weight < MAX_WEIGHT => {
                self.weight += entry.weight();
                let page = self.page(id);
                page.weight += entry.weight();
                let index = *page.entries.entry(key).or_insert(page.blocks.len() as u32) as usize;
                if index == page.blocks.len() { page.blocks.push(entry) } else { page.blocks[index] = entry }
            }
            Ok(_) => self.clear(context.state),
            Err(LiftError::Unsupported(what)) => return unsupported(what),
            Err(LiftError::Truncated) => return unsupported("an endless instruction".into()),
        }
        Ok(())
    }

    /// Returns `None` if the cache must be cleared first: the compiler has no room, or a page cannot be shared after all.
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
        let request = Request {
            architecture: &*self.architecture,
            mode,
            pc,
            physical: find(page).physical + pc.page_offset() as u64,
            next_page: next_page.map(|next| find(next).physical),
            extent: match variant {
                Variant::Single | Variant::PlainShort | Variant::TrackedShort => Extent::Single,
                _ if hot => Extent::Trace(&find(page).bias),
                _ => Extent::Basic,
            },
            tracked: !matches!(variant, Variant::Plain | Variant::PlainShort),
        };
        let Translation { block, head, sources } = self.translator.translate(context.state, &request)?;
        for &(start, len) in sources {
            let is_home = start.page_start() == request.physical.page_start();
            let (id, bytes) =
                (next_page.filter(|_| !is_home).unwrap_or(page).id, start.page_offset()..start.page_offset() + len);
            if self.commons.as_mut().is_some_and(|commons| !commons.claim(id, start.page_start(), bytes)) {
                return Ok(None);
            }
            context.state.mapping().watch_code(start, len);
        }
        let body = match &mut self.compiler {
            _ if variant != Variant::Single
                && context.state.interest.wants_instruction(pc.0, head.kind, mode.privilege) =>
            {
                Body::Probed
            }
            Some(compiler) if hot => {
                let (layout, tag_distance) = (self.architecture.layout(), context.state.memory.tag_distance());
                let short = matches!(request.extent, Extent::Single);
                let home = Home { layout, mode, tracked: request.tracked, short, page, next_page, tag_distance };
                let Some(code) = compiler.compile(block, home) else { return Ok(None) };
                Body::Compiled(code)
            }
            _ => Body::Interpreted { block: Arc::new(block.clone()), runs: 0 },
        };
        Ok(Some(Entry { body, head, max_ticks: block.max_ticks(), next_page }))
    }
}

#[inline]
fn mapped_id(context: &Context<'_>, address: VirtAddr) -> u32 {
    context.state.frame.tlb[context.privilege as usize][TlbEntry::index(address)].code
}

#[inline]
fn recent_slot(pc: VirtAddr, variant: Variant) -> usize {
    (pc.0 ^ pc.0 >> 11 ^ (variant as u64) << 8) as usize % RECENT
}

/// Tells apart the blocks of one page.
#[inline]
fn key(mode: Mode, pc: VirtAddr, variant: Variant) -> u64 {
    u64::from(mode.bits) << 16 | (variant as u64) << 13 | (mode.privilege as u64) << 12 | pc.page_offset() as u64
}
