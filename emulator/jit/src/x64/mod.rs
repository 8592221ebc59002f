//! The x86-64 back end: compiles blocks, links them, and runs them.

mod abi;
mod assembler;
mod callbacks;
mod emit;
mod fill;
mod float_flags;
mod misses;
mod output;
mod patterns;
mod places;
mod plan;
mod queue;
mod routines;
mod saved;
mod session;
mod sharing;
mod space;
mod stack_steps;
mod tag_checks;
mod writer;

use std::io::{self, Read, Write};

use rustc_hash::FxHashMap;
use sysemu_core::{BlockSource, Code, Compiler, Context, Home, Interceptor, Layout, Left, Readiness, Trap, VirtAddr};

use abi::{Counter, JUMP_TABLE_BYTES, JUMP_TABLES, Pinning, ROUTINE_BYTES, Reason};
use assembler::{Assembler, Position, displacement};
use float_flags::FloatFlags;
use output::{Compiled, Entries, Family, Fill, Guard, Site};
use queue::CompileQueue;
use routines::Routines;
use session::{Interceptions, Session};
use space::CodeSpace;
use writer::{Conventions, HostCode, Request, Writer};

/// Room for the largest block.
const MIN_CAPACITY: usize = 4 << 20;
/// Each [`Section`](output::Section)'s share of the capacity, in 64ths.
const SHARES: [usize; 4] = [22, 8, 33, 1];
/// So many blocks may be queued. Beyond that, the guest waits.
const MAX_PENDING: usize = 4096;

pub struct Jit {
    space: CodeSpace,
    conventions: Conventions,
    in_background: bool,
    queue: CompileQueue,
    blocks: Vec<Compiled>,
    /// So many of the first blocks are in the code space.
    ready: usize,
    /// Where they end in each section.
    ends: [Position; 4],
    is_full: bool,
    sites: Vec<Site>,
    jump_tables: FxHashMap<Family, Position>,
    /// The jump that was last left for want of a link.
    unlinked: Option<Site>,
    /// Whether the last stay may have ended in a computed jump that its table could not serve.
    missed_table: bool,
    float_flags: FloatFlags,
}

pub fn is_supported() -> bool {
    use std::arch::is_x86_feature_detected as has;
    has!("avx2") && has!("fma") && has!("f16c") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt")
}

impl Jit {
    /// Returns `None` if the host lacks the instructions or forbids the memory.
    pub fn new(layout: &Layout, capacity: usize, in_background: bool) -> Option<Self> {
        is_supported().then_some(())?;
        let unit = capacity.max(MIN_CAPACITY).div_ceil(64).next_multiple_of(4096);
        let mut bounds = [Position((ROUTINE_BYTES + JUMP_TABLES * JUMP_TABLE_BYTES) as u32); 5];
        for (section, share) in SHARES.into_iter().enumerate() {
            bounds[section + 1] = Position(bounds[section].0.checked_add((share * unit).try_into().ok()?)?);
        }
        let mut space = CodeSpace::new(bounds[4].0 as usize)?;
        // A network has a code space for each mote, and little code in it.
        if layout.runs_long {
            space.mapping().prefer_huge_pages(bounds[0].0..bounds[3].0);
        }
        let mut asm = Assembler::default();
        let calling = [false, true].map(|tracked| {
            let pinning = Pinning::new(layout, tracked);
            let routines = Routines::emit(&mut asm, layout, &pinning);
            (pinning, routines)
        });
        space.bytes_mut(Position(0), ROUTINE_BYTES)[..asm.bytes.len()].copy_from_slice(&asm.bytes);
        let conventions = Conventions {
            bounds,
            calling,
            counter: Counter::new(layout),
            stack_pointer: layout.runs_long.then_some(layout.stack_pointer),
            data_page: layout.data_page,
        };
        let (blocks, sites, jump_tables, float_flags) = Default::default();
        let queue =
            CompileQueue::new(Writer::new(&conventions, conventions.no_fill()), in_background.then(|| space.mapping()));
        Some(Self {
            space,
            queue,
            ends: conventions.no_fill().ends,
            conventions,
            in_background,
            blocks,
            ready: 0,
            is_full: false,
            sites,
            jump_tables,
            unlinked: None,
            missed_table: false,
            float_flags,
        })
    }

    /// Drops what is queued, and puts the next block after `fill`.
    fn go_on_from(&mut self, fill: Fill) {
        let mapping = self.in_background.then(|| self.space.mapping());
        (self.queue, self.ends) = (CompileQueue::new(Writer::new(&self.conventions, fill), mapping), fill.ends);
    }

    /// Copies the next block's code to the code space.
    fn install(&mut self, compiled: HostCode) {
        for ((at, bytes), end) in compiled.parts().zip(&mut self.ends) {
            self.space.write(at, bytes);
            *end = Position(at.0 + bytes.len() as u32);
        }
        self.sites.extend(compiled.sites);
        self.float_flags.adopt(compiled.float_flags);
        let block = &mut self.blocks[self.ready];
        (block.entries, self.ready) = (compiled.entries, self.ready + 1);
    }

    /// Lets the jump that left reach a block without the engine from now on.
    fn link(&mut self, index: usize) {
        let block = &self.blocks[index];
        if let Some(site) = self.unlinked.take().filter(|site| (site.target, site.family) == (block.pc, block.family)) {
            patch(&mut self.space, site, block);
        }
        if !(self.missed_table && block.is_in_table) {
            return;
        }
        let origin = self.conventions.calling[usize::from(block.family.tracked)].1.exits.leave_by_jump;
        let slot = self.space.bytes_mut(Position(block.jump_table.0 + 8 * u32::from(block.pc as u16)), 8);
        let entry = (block.entries.computed.0 - origin.0).to_le_bytes();
        if slot[..4] != entry && slot[4..] != entry {
            slot.copy_within(..4, 4);
            slot[..4].copy_from_slice(&entry);
        }
    }
}

/// Links `site` to the `block` that it wants, unless that is of another page at the address of its own.
fn patch(space: &mut CodeSpace, site: Site, block: &Compiled) {
    match site.guard {
        Guard::SamePage(page) if page != block.page => return,
        Guard::SamePage(_) => {}
        Guard::Id(id) => space.patch(id, block.page.to_le_bytes()),
    }
    space.patch(site.displacement, displacement(site.displacement, block.entries.direct));
}

impl Compiler for Jit {
    fn compile(&mut self, VirtAddr(pc): VirtAddr, source: BlockSource, home: Home) -> Code {
        let (family, index) = (Family::of(home, home.variant), self.blocks.len());
        if let Some(earlier) = index.checked_sub(MAX_PENDING) {
            self.readiness(Code(earlier as u32), true);
        }
        let tables = self.jump_tables.len();
        self.is_full |= tables == JUMP_TABLES;
        if !self.is_full {
            let next_table = Position((ROUTINE_BYTES + tables * JUMP_TABLE_BYTES) as u32);
            let jump_table = *self.jump_tables.entry(Family::of(home, home.successors)).or_insert(next_table);
            self.queue.submit(Request { source, home, jump_table });
            let (entries, is_in_table) = (Entries::default(), home.variant == home.successors);
            self.blocks.push(Compiled { pc, family, page: home.page.id, entries, jump_table, is_in_table });
        }
        Code(index as u32)
    }

    fn readiness(&mut self, Code(index): Code, wait: bool) -> Readiness {
        while self.ready <= index as usize {
            match if self.is_full { Some(None) } else { self.queue.collect(wait) } {
                Some(Some(compiled)) => self.install(compiled),
                Some(None) => {
                    self.is_full = true;
                    return Readiness::Full;
                }
                None => return Readiness::Pending,
            }
        }
        Readiness::Ready
    }

    fn sibling(&self, layout: &Layout) -> Option<Box<dyn Compiler>> {
        let [first, .., end] = self.conventions.bounds;
        Some(Box::new(Self::new(layout, (end.0 - first.0) as usize, false)?))
    }

    fn save(&mut self, to: &mut dyn Write) -> io::Result<()> {
        let blocks: FxHashMap<_, _> = self.blocks.iter().map(|block| ((block.pc, block.family), block)).collect();
        for &site in &self.sites {
            blocks.get(&(site.target, site.family)).inspect(|block| patch(&mut self.space, site, block));
        }
        let (blocks, sites, jump_tables) = (&self.blocks, &self.sites, &self.jump_tables);
        saved::write(
            to,
            (&mut self.space, &self.conventions),
            self.ends,
            &(blocks, sites, jump_tables, self.float_flags),
        )
    }

    fn load(&mut self, from: &mut dyn Read) -> io::Result<()> {
        let (ends, tables) = saved::read(from, (&mut self.space, &self.conventions))?;
        (self.blocks, self.sites, self.jump_tables, self.float_flags) = tables;
        self.ready = self.blocks.len();
        self.go_on_from(Fill { ends, sites: self.sites.len() });
        Ok(())
    }

    fn clear(&mut self) {
        for (_, table) in self.jump_tables.drain() {
            self.space.bytes_mut(table, JUMP_TABLE_BYTES).fill(0);
        }
        if !self.blocks.is_empty() {
            self.go_on_from(self.conventions.no_fill());
        }
        self.blocks.clear();
        self.sites.clear();
        (self.ready, self.is_full, self.unlinked) = (0, false, None);
    }

    fn run(&mut self, code: Code, context: &mut Context<'_>, ticks: u64, interceptor: Option<Interceptor<'_>>) -> Left {
        let index = code.0 as usize;
        self.link(index);
        let (block, now) = (&self.blocks[index], context.state.counts.ticks);
        let routines = &self.conventions.calling[usize::from(block.family.tracked)].1;
        let mut session = Session {
            space: &self.space,
            exits: routines.exits,
            counter: self.conventions.counter,
            float_flags: self.float_flags,
            // Devices may compute with the host's floating point, and so raise its flags.
            uses_ports: !self.float_flags.is_in_use() && context.allows_early_ports(),
            last_tick: now + ticks.min(Counter::MAX_TICKS),
            jump_table: block.jump_table,
            interceptions: interceptor.map(|interceptor| Interceptions {
                interceptor,
                blocks: &self.blocks,
                since: now,
            }),
            context,
        };
        let reason = routines.run(block.entries.direct, &mut session);
        self.missed_table = reason == Reason::Jump;
        match reason {
            Reason::Jump => Left::Jump,
            Reason::Poll => Left::Poll,
            Reason::Unlinked(site) => {
                let site = self.unlinked.insert(self.sites[site as usize]);
                if site.is_fallback { Left::Fallback } else { Left::Jump }
            }
            Reason::Step => Left::Trap(Trap::Step),
        }
    }
}
