//! The x86-64 back end: compiles blocks, links them, and runs them.

mod abi;
mod assembler;
mod emit;
mod float_flags;
mod output;
mod patterns;
mod places;
mod plan;
mod runtime;
mod sharing;
mod space;

use rustc_hash::{FxHashMap, FxHashSet};
use sysemu_core::{Code, CodePage, Compiler, Context, Home, Layout, Left, Trap};
use sysemu_ir::Block;

use abi::{Counter, Pinning, Reason};
use assembler::{Assembler, Position, RAX, RDX, displacement};
use emit::Surroundings;
use float_flags::FloatFlags;
use output::{Entries, Family, Guard, Output, Section, Site};
use runtime::{Pair, Routines, Session};
use space::CodeSpace;

const ROUTINE_BYTES: usize = 4096;
const JUMP_TABLES: usize = 64;
const JUMP_TABLE_BYTES: usize = 8 << 16;
/// Room for the largest block.
const MIN_CAPACITY: usize = 4 << 20;
/// Each [`Section`]'s share of the capacity, in 64ths.
const SHARES: [usize; 4] = [22, 8, 33, 1];
/// How often a block's shared lookups may fail before it is compiled without them.
const MAX_SHARING_FAILURES: u32 = 100;

struct Compiled {
    pc: u64,
    family: Family,
    page: CodePage,
    entries: Entries,
    jump_table: Position,
    sharing_failures: u32,
}

pub struct Jit {
    space: CodeSpace,
    /// Where each section starts, and where the last one ends.
    bounds: [Position; 5],
    /// For plain and for tracked code.
    conventions: [(Pinning, Routines); 2],
    counter: Counter,
    out: Output,
    blocks: Vec<Compiled>,
    jump_tables: FxHashMap<Family, Position>,
    /// Addresses of blocks that must not share lookups.
    unshared: FxHashSet<u64>,
    /// The jump that was last left for want of a link.
    unlinked: Option<Site>,
    /// Whether the last stay may have ended in a computed jump that its table could not serve.
    missed_table: bool,
    float_flags: FloatFlags,
}

impl Jit {
    /// Returns `None` if the host lacks the instructions or forbids the memory.
    pub fn new(layout: &Layout, capacity: usize) -> Option<Self> {
        use std::arch::is_x86_feature_detected as has;
        if !(has!("avx2")
            && has!("fma")
            && has!("f16c")
            && has!("bmi1")
            && has!("bmi2")
            && has!("lzcnt")
            && has!("popcnt"))
        {
            return None;
        }
        let unit = capacity.max(MIN_CAPACITY).div_ceil(64).next_multiple_of(4096);
        let mut bounds = [Position((ROUTINE_BYTES + JUMP_TABLES * JUMP_TABLE_BYTES) as u32); 5];
        for (section, share) in SHARES.into_iter().enumerate() {
            bounds[section + 1] = Position(bounds[section].0.checked_add((share * unit).try_into().ok()?)?);
        }
        let mut space = CodeSpace::new(bounds[4].0 as usize)?;
        let mut asm = Assembler::default();
        let conventions = [false, true].map(|tracked| {
            let pinning = Pinning::new(layout, tracked);
            let routines = Routines::emit(&mut asm, layout, &pinning);
            (pinning, routines)
        });
        space.bytes_mut(Position(0), ROUTINE_BYTES)[..asm.bytes.len()].copy_from_slice(&asm.bytes);
        let (out, blocks, jump_tables, unshared, float_flags) = Default::default();
        let counter = Counter::new(layout);
        let mut jit = Self {
            space,
            bounds,
            conventions,
            counter,
            out,
            blocks,
            jump_tables,
            unshared,
            unlinked: None,
            missed_table: false,
            float_flags,
        };
        jit.clear();
        Some(jit)
    }

    /// Copies new code to the code space, if it fits.
    fn commit(&mut self) -> Option<()> {
        if self.out.sections.iter().zip(&self.bounds[1..]).any(|(asm, end)| asm.here().0 > end.0) {
            return None;
        }
        for asm in &mut self.out.sections {
            self.space.write(asm.origin, &asm.bytes);
            asm.origin = asm.here();
            asm.bytes.clear();
        }
        Some(())
    }

    /// Lets the jump that left reach a block without the engine from now on.
    fn link(&mut self, index: usize) {
        let block = &self.blocks[index];
        if let Some(site) = self.unlinked.take().filter(|site| (site.target, site.family) == (block.pc, block.family)) {
            match site.guard {
                Guard::SamePage(page) if page != block.page => return,
                Guard::SamePage(_) => {}
                Guard::Id(id) => self.space.patch(id, block.page.id.to_le_bytes()),
            }
            self.space.patch(site.displacement, displacement(site.displacement, block.entries.direct));
        }
        if !self.missed_table {
            return;
        }
        let origin = self.conventions[usize::from(block.family.tracked)].1.leave_by_jump;
        let slot = self.space.bytes_mut(Position(block.jump_table.0 + 8 * u32::from(block.pc as u16)), 8);
        let entry = (block.entries.computed.0 - origin.0).to_le_bytes();
        if slot[..4] != entry && slot[4..] != entry {
            slot.copy_within(..4, 4);
            slot[..4].copy_from_slice(&entry);
        }
    }

    /// Turns a block's entry into a jump that will be linked to its replacement.
    fn retire(&mut self, index: usize) {
        let Compiled { pc, family, page, entries, .. } = self.blocks[index];
        self.unshared.insert(pc);
        let cold = &mut self.out.sections[Section::Cold as usize];
        let mut entry = Assembler { origin: entries.direct, bytes: Vec::new() };
        let displacement = entry.jump(None, cold.here());
        cold.load_imm(RAX, pc);
        cold.load_imm(RDX, Reason::Unlinked(self.out.sites.len() as u32).encode());
        cold.jump(None, self.conventions[usize::from(family.tracked)].1.leave);
        self.out.sites.push(Site { target: pc, family, displacement, guard: Guard::SamePage(page) });
        if self.commit().is_some() {
            self.space.write(entry.origin, &entry.bytes);
        }
    }
}

impl Compiler for Jit {
    fn compile(&mut self, block: &Block, home: Home<'_>) -> Option<Code> {
        let (pc, family) = (block.instructions[0].address, Family::of(home));
        let tables = self.jump_tables.len();
        if tables == JUMP_TABLES {
            return None;
        }
        let next_table = Position((ROUTINE_BYTES + tables * JUMP_TABLE_BYTES) as u32);
        let jump_table = *self.jump_tables.entry(family).or_insert(next_table);
        let (pinning, routines) = &self.conventions[usize::from(home.tracked)];
        let (index, share_lookups) = (self.blocks.len() as u32, !self.unshared.contains(&pc));
        let around = Surroundings { home, pinning, routines, jump_table, index, share_lookups };
        self.float_flags.adopt(block);
        let entries = emit::emit(block, &around, &mut self.out);
        self.commit()?;
        self.blocks.push(Compiled { pc, family, page: home.page, entries, jump_table, sharing_failures: 0 });
        Some(Code(index))
    }

    fn sibling(&self, layout: &Layout) -> Option<Box<dyn Compiler>> {
        Some(Box::new(Self::new(layout, (self.bounds[4].0 - self.bounds[0].0) as usize)?))
    }

    fn clear(&mut self) {
        for (_, table) in self.jump_tables.drain() {
            self.space.bytes_mut(table, JUMP_TABLE_BYTES).fill(0);
        }
        self.out = Output::default();
        self.out.sections.iter_mut().zip(self.bounds).for_each(|(asm, start)| asm.origin = start);
        self.blocks.clear();
        self.unlinked = None;
    }

    fn run(&mut self, code: Code, context: &mut Context<'_>, ticks: u64) -> Left {
        let index = code.0 as usize;
        if self.blocks[index].sharing_failures >= MAX_SHARING_FAILURES {
            return Left::Outdated;
        }
        self.link(index);
        let (block, ticks) = (&self.blocks[index], ticks.min(Counter::MAX_TICKS));
        let routines = &self.conventions[usize::from(block.family.tracked)].1;
        let last_tick = context.state.counts.ticks + ticks;
        self.float_flags.arm(context.registers());
        let mut session = Session { context, sharing_failed: false, float_flags: self.float_flags, last_tick };
        let Pair(counter, reason) =
            routines.run(&self.space, block.entries.direct, &mut session, ticks << self.counter.tick_shift);
        self.float_flags.harvest(session.context.registers_mut());

        let (counts, [ticks, instructions, branches]) =
            (&mut session.context.state.counts, self.counter.spent(ticks, counter));
        counts.ticks += ticks;
        counts.instructions += instructions;
        counts.branches += branches;
        let reason = Reason::decode(reason);
        self.missed_table = reason == Reason::Jump;
        match reason {
            Reason::Jump => Left::Jump,
            Reason::Poll => Left::Poll,
            Reason::Unlinked(site) => {
                self.unlinked = Some(self.out.sites[site as usize]);
                Left::Jump
            }
            Reason::SharedStep(block) if session.sharing_failed => {
                let failures = &mut self.blocks[block as usize].sharing_failures;
                *failures = failures.saturating_add(1);
                if *failures == MAX_SHARING_FAILURES {
                    self.retire(block as usize);
                }
                Left::Trap(Trap::Step)
            }
            Reason::Step | Reason::SharedStep(_) => Left::Trap(Trap::Step),
        }
    }
}
