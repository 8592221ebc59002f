//! Guesses that a pointer through which whole words are accessed is aligned. A load that rounds such an address down then
//! needs no arithmetic, and often reads what has just been read.

use std::borrow::Cow;

use smallvec::SmallVec;
use sysemu_ir::{Address, Block, Op, Space, Value, Width};

use super::sharing::{AlignedLoad, Lookup, root_of};

pub const WORD: i64 = 8;

/// Each operation keeps its index.
pub fn guess_alignment(block: &mut Cow<'_, Block>, lookups: &mut [Lookup], loads: &[AlignedLoad]) {
    let places: SmallVec<[_; 16]> = loads.iter().filter_map(|&load| Place::of(block, lookups, load)).collect();
    for place in places.iter().filter(|it| it.is_whole_word) {
        if let Lookup::Own(own) = &mut lookups[place.leader] {
            (own.needs_aligned_base, own.is_speculative) = (true, true);
        }
    }
    let mut replacements = SmallVec::<[(Value, Value); 16]>::new();
    for Place { load: AlignedLoad { load, access }, leader, word, is_whole_word } in places {
        if !matches!(&lookups[leader], Lookup::Own(own) if own.needs_aligned_base) {
            continue;
        }
        let block = block.to_mut();
        block.ops[load] = Op::Load { width: Width::W64, space: Space::Memory, address: word };
        let has_tags = |load: usize| matches!(block.ops[load + 1], Op::LoadedTags(_));
        let is_unchanged = !block.ops[access..load].iter().any(|op| op.serves_probe());
        if is_whole_word && is_unchanged && has_tags(access) && has_tags(load) {
            for result in 0..2 {
                replacements.push((Value::of_op(load + result), Value::of_op(access + result)));
                block.remove_op(load + result);
            }
            let addend = std::mem::take(&mut lookups[load]).addend();
            let is_still_shared = lookups[leader + 1..].iter().any(|it| it.addend() == addend);
            if let Lookup::Own(own) = &mut lookups[leader] {
                own.result = addend.filter(|_| is_still_shared);
            }
        }
    }
    if let Some(&(first, _)) = replacements.first() {
        for op in &mut block.to_mut().ops[first.slot()..] {
            op.map_operands(|operand| {
                *operand = replacements.iter().find(|(old, _)| old == operand).map_or(*operand, |&(_, new)| new);
            });
        }
    }
}

/// What becomes of a load if the guess is made.
struct Place {
    load: AlignedLoad,
    /// The access that makes its lookup.
    leader: usize,
    word: Address,
    /// Whether the access before it is to just that word.
    is_whole_word: bool,
}

impl Place {
    fn of(block: &Block, lookups: &[Lookup], load: AlignedLoad) -> Option<Self> {
        let Op::Load { width: Width::W64, space: Space::Memory, .. } = block.ops[load.load] else { return None };
        let addend = lookups[load.load].addend();
        let leader =
            lookups[..load.load].iter().rposition(|it| matches!(it, Lookup::Own(own) if own.result == addend))?;
        let [(_, first), (width, address)] = [access_at(block, leader)?, access_at(block, load.access)?];
        let [(root, base), (own_root, offset)] = [Address { offset: 0, ..first }, address].map(|it| root_of(block, it));
        let excess = offset.wrapping_sub(base).rem_euclid(WORD) as i32;
        let word = Address { offset: address.offset.checked_sub(excess)?, ..address };
        (root == own_root).then_some(Self { load, leader, word, is_whole_word: (width, excess) == (Width::W64, 0) })
    }
}

fn access_at(block: &Block, index: usize) -> Option<(Width, Address)> {
    match block.ops[index] {
        Op::Load { width, address, .. } | Op::Store { width, address, .. } => Some((width, address)),
        _ => None,
    }
}
