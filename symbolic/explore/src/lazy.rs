//! Lazy pointers and the in-bounds rule.
//!
//! A free pointer gets an object of its own when it is first followed. A run in which it does not point there is given
//! up, and the search then solves for one in which it does. The program's own tests make it null on other paths.

use std::ops::Range;

use rustc_hash::FxHashSet;
use sysemu_avr::map;
use sysemu_guest::Isa;
use sysemu_solver::{Expr, Op};
use sysemu_symbolic::{Abort, Path};

use crate::image::Image;

/// How many objects one run may have, which ends the unrolling of a linked list.
const MAX_OBJECTS: u64 = 32;
/// The size of an object whose own is not known.
const OBJECT_BYTES: u64 = 256;

#[derive(Default)]
pub struct Pointers {
    /// The variables that are fixed because they point to an object.
    bound: FxHashSet<u64>,
    objects: u64,
}

impl Pointers {
    /// Narrows a free `address` to one object.
    pub fn resolve(&mut self, address: Expr, image: &Image, path: &mut Path) -> Result<Expr, Abort> {
        let (mut base, mut open, mut waiting) = (0_u64, Vec::new(), vec![&address]);
        while let Some(term) = waiting.pop() {
            if term.variables().iter().all(|variable| self.bound.contains(&variable.id)) {
                base = base.wrapping_add(term.low());
            } else if term.op() == Some(Op::Add) && open.len() + waiting.len() < 8 {
                waiting.extend(term.operands());
            } else {
                open.push(term);
            }
        }
        let Some(&first) = open.first() else { return Ok(address.concrete()) };
        let (pointer, object) = match image.isa() {
            // Two bytes make a pointer. One is an index, and so is whatever leads into flash.
            Isa::Avr if address.bounds().1 < map::data(0).0.into() => return Ok(address),
            Isa::Avr if first.variables().iter().map(|it| it.width).sum::<u32>() < 16 => return Ok(address),
            Isa::Avr => (first, 0x2000 + 2 * OBJECT_BYTES * self.objects),
            Isa::X86 if (1 << 16..1 << 47).contains(&base) => {
                let Range { start, end } = extent(image, base);
                let is_inside = address.sub(&address.like(start)).below(&address.like(end - start));
                return if path.branch(&is_inside) { Ok(address) } else { Err(Abort::Fault) };
            }
            Isa::X86 => {
                let whole = open.iter().find(|term| matches!(term.op(), Some(Op::Variable(_))));
                (*whole.unwrap_or(&first), 0x6000_0000 + (self.objects << 20))
            }
        };
        if self.objects == MAX_OBJECTS || !path.branch(&pointer.is(object)) {
            return Err(Abort::Fault);
        }
        self.objects += 1;
        self.bound.extend(pointer.variables().iter().map(|variable| variable.id));
        self.resolve(address.clone(), image, path)
    }
}

/// The object that an index from `base` must stay in.
fn extent(image: &Image, base: u64) -> Range<u64> {
    let symbol = image.binary.symbols().containing(base.wrapping_sub(image.bias)).filter(|it| it.size > 0);
    let known = symbol.map(|it| it.address.wrapping_add(image.bias)..it.range().end.wrapping_add(image.bias));
    // A compiler folds the constant part of an index into the base, which may then lie before its object.
    known.filter(|it| it.contains(&base)).unwrap_or(base..base + 4 * OBJECT_BYTES)
}
