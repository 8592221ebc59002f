//! Finds where a module's inlined code lies, and where other code enters it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use sysemu_avr::decode::{self, Binary as Operation, Instruction, Operand, Place};
use sysemu_symbolic::{Flow, Function};
use sysemu_symbols::Binary;

#[derive(Default)]
pub struct Layout {
    /// The instructions of the blocks that hold the module's code, and of those that lie between them.
    pub code: BTreeSet<u64>,
    /// By the function that they are the start of.
    pub entries: BTreeMap<String, BTreeSet<u64>>,
}

/// What runs only while the mote boots is no event.
fn is_event(name: &str) -> bool {
    !name.ends_with("__booted") && !name.ends_with("Init__init")
}

fn word(binary: &Binary, address: u64) -> Option<u16> {
    Some(u16::from_le_bytes(*binary.code_at(address)?.first_chunk()?))
}

pub fn instructions(binary: &Binary, addresses: &Range<u64>) -> impl Iterator<Item = (u64, Option<Instruction>)> {
    let next = |&pc: &u64| Some(pc + u64::from(decode::length(word(binary, pc)?)));
    let decoded = |pc| Instruction::decode(pc as u32, [word(binary, pc)?, word(binary, pc + 2).unwrap_or(0)]);
    std::iter::successors(Some(addresses.start), next)
        .take_while(|pc| addresses.contains(pc))
        .map(move |pc| (pc, decoded(pc)))
}

pub fn is_table_jump(binary: &Binary, pc: u64) -> bool {
    binary.symbols().containing(pc).is_some_and(|it| it.name.starts_with("__tablejump"))
}

/// Where the table of a `switch` lies, if this block adds that to Z and leaves for libgcc's jump through it.
fn switch_table(binary: &Binary, function: &Function, block: usize) -> Option<u64> {
    let block = &function.blocks[block];
    let Flow::Jump(targets) = &block.flow else { return None };
    is_table_jump(binary, targets[0]).then_some(())?;
    let subtracted = |wanted| {
        let constants = instructions(binary, &block.addresses).filter_map(|(_, instruction)| match instruction? {
            Instruction::Binary(Operation::Sub | Operation::Sbc, register, Operand::Constant(it)) => {
                (register == wanted).then_some(it)
            }
            _ => None,
        });
        constants.last()
    };
    Some(2 * u64::from(u16::from_le_bytes([subtracted(30)?, subtracted(31)?]).wrapping_neg()))
}

fn successors(binary: &Binary, function: &Function) -> Vec<Vec<usize>> {
    let tables: Vec<_> = (0..function.blocks.len()).map(|block| switch_table(binary, function, block)).collect();
    let holding = |address| function.blocks.iter().position(|block| block.addresses.contains(&address));
    let of = |(block, table): (&sysemu_symbolic::BasicBlock, &Option<u64>)| match (&block.flow, *table) {
        (_, Some(table)) => {
            let slots = (table..).step_by(2).take_while(|&slot| slot == table || !tables.contains(&Some(slot)));
            slots.map_while(|slot| holding(2 * u64::from(word(binary, slot)?))).collect()
        }
        (Flow::Jump(targets), _) => targets.iter().filter_map(|&target| holding(target)).collect(),
        (Flow::Call(_), _) => Vec::from_iter(holding(block.addresses.end)),
        (Flow::ComputedJump | Flow::Return, _) => Vec::new(),
    };
    function.blocks.iter().zip(&tables).map(of).collect()
}

/// The blocks that `starts` lead to, with those themselves.
fn reached(starts: impl IntoIterator<Item = usize>, next: impl Fn(usize) -> Vec<usize>) -> BTreeSet<usize> {
    let (mut seen, mut waiting) = (BTreeSet::new(), Vec::from_iter(starts));
    while let Some(block) = waiting.pop() {
        if seen.insert(block) {
            waiting.extend(next(block));
        }
    }
    seen
}

impl Layout {
    /// `within` has the module's functions that each of its instructions lies in, the innermost first.
    pub fn of(binary: &Binary, functions: &[Function], within: &BTreeMap<u64, Vec<String>>) -> Self {
        let mut layout = Self::default();
        let (whole, others): (Vec<_>, Vec<_>) = functions.iter().partition(|it| {
            within
                .get(&it.addresses.start)
                .and_then(|names| names.last())
                .is_some_and(|name| it.name.split('.').next() == Some(name))
        });
        others.into_iter().for_each(|function| layout.add_inlined(binary, function, within));
        layout.code.extend(whole.iter().flat_map(|it| instructions(binary, &it.addresses)).map(|(pc, _)| pc));
        for function in whole {
            let start = function.addresses.start;
            let leads_there = |flow: &Flow| match flow {
                Flow::Jump(targets) => targets.contains(&start),
                flow => *flow == Flow::Call(Some(start)),
            };
            let callers: Vec<_> =
                functions.iter().flat_map(|it| &it.blocks).filter(|it| leads_there(&it.flow)).collect();
            if callers.is_empty()
                || callers.iter().any(|block| !layout.code.contains(&block.last) && !within.contains_key(&block.last))
            {
                layout.entries.entry(within[&start].last().cloned().unwrap_or_default()).or_default().insert(start);
            }
        }
        layout.entries.retain(|name, _| is_event(name));
        layout
    }

    fn add_inlined(&mut self, binary: &Binary, function: &Function, within: &BTreeMap<u64, Vec<String>>) {
        // A compiler loads a register long before the code that it is for, and lets all code share one way out.
        // But a call may have no more than its argument or its jump.
        let is_telling = |names: &[String], instruction| match instruction {
            Some(Instruction::Ret | Instruction::Reti | Instruction::Load(_, Place::Stack)) => false,
            Some(Instruction::Binary(Operation::Mov, ..) | Instruction::Movw(..) | Instruction::Jump(_)) => {
                names.len() > 1
            }
            _ => true,
        };
        let name = |block: &sysemu_symbolic::BasicBlock| {
            let mut own = instructions(binary, &block.addresses).filter_map(|(pc, it)| Some((within.get(&pc)?, it)));
            own.find(|&(names, instruction)| is_telling(names, instruction))
                .and_then(|(names, _)| names.last())
                .filter(|name| is_event(name))
        };
        let names: Vec<_> = function.blocks.iter().map(name).collect();
        let own = || (0..names.len()).filter(|&block| names[block].is_some());
        if own().next().is_none() {
            return;
        }
        let next = successors(binary, function);
        let outside = reached([0], |block| if names[block].is_some() { Vec::new() } else { next[block].clone() });
        for (&block, name) in outside.iter().filter_map(|block| Some((block, names[*block]?))) {
            self.entries.entry(name.clone()).or_default().insert(function.blocks[block].addresses.start);
        }
        // What other code reaches by itself is not the module's, even if it leads back there.
        let leads_on = |&block: &usize| {
            let onward =
                reached([block], |block| if outside.contains(&block) { Vec::new() } else { next[block].clone() });
            onward.into_iter().any(|block| names[block].is_some())
        };
        let between = reached(own(), |block| next[block].clone()).into_iter().filter(|it| !outside.contains(it));
        for block in between.filter(leads_on).chain(own()) {
            self.code.extend(instructions(binary, &function.blocks[block].addresses).map(|(pc, _)| pc));
        }
    }
}
