//! `rep movs` and `rep stos` with a small count that the block itself has just set, as compilers emit for structs.
//!
//! They become plain loads and stores. Whatever is unusual steps instead, and alone the instruction has no known
//! count, so it takes the general way. The same holds in tracked code.

use iced_x86::Mnemonic::{Movsb, Movsd, Movsq, Movsw, Stosb, Stosd, Stosq, Stosw};
use sysemu_core::PAGE_BYTES;
use sysemu_ir::Width::{self, W8, W16, W32, W64, W128};
use sysemu_ir::{Cond, Reg, Value};

use crate::bits::rflags;
use crate::lifter::Lifter;
use crate::mode::Mode;
use crate::registers as reg;

const MAX_BYTES: u64 = 128;

/// Lifts a repeated instruction with 64-bit addresses, if it is of this kind.
pub(super) fn lift(l: &mut Lifter, width: Width) -> bool {
    let copies = matches!(l.instruction.mnemonic(), Movsb | Movsw | Movsd | Movsq);
    let fills = matches!(l.instruction.mnemonic(), Stosb | Stosw | Stosd | Stosq);
    let is_plain = !l.mode.has(Mode::DEBUGGING | Mode::ALIGNMENT_CHECK) && !l.instruction.has_segment_prefix();
    let count = l.ir.get(reg::RCX);
    let len = l.ir.block().constant(count).and_then(|count| count.checked_mul(width.bytes() as u64));
    let Some(len) = len.filter(|len| (1..=MAX_BYTES).contains(len) && is_plain && (copies || fills)) else {
        return false;
    };
    let backward = l.bits_of(reg::SYSTEM_FLAGS, rflags::DF);
    l.ir.step_if(backward);
    let to = within_page(l, reg::RDI, len);
    if copies {
        let from = within_page(l, reg::RSI, len);
        let distance = l.ir.sub(W64, to, from);
        let distance = l.ir.add_imm(W64, distance, len);
        let overlaps = l.ir.compare_imm(Cond::Below, W64, distance, 2 * len);
        l.ir.step_if(overlaps);
        // All loads come first: the two may be different views of the same memory.
        let loaded: Vec<_> = parts(len)
            .map(|(offset, part)| {
                let address = l.ir.add_imm(W64, from, offset);
                l.ir.load(part, address)
            })
            .collect();
        store(l, to, len, |index, _| loaded[index]);
        advance(l, reg::RSI, from, len);
    } else {
        let element = l.ir.get(reg::RAX);
        let element = l.ir.zero_extend(width, element);
        let word = l.ir.mul_imm(W64, element, u64::MAX / width.mask());
        let vector = l.ir.pair(word, word);
        store(l, to, len, |_, part| if part == W128 { vector } else { word });
    }
    advance(l, reg::RDI, to, len);
    l.ir.put(reg::RCX, Value::ZERO);
    true
}

/// The address in `pointer`. Reaching into another page would take a second chunk.
fn within_page(l: &mut Lifter, pointer: Reg, len: u64) -> Value {
    let address = l.ir.get(pointer);
    let offset = l.ir.and_imm(W32, address, PAGE_BYTES as u64 - 1);
    let straddles = l.ir.compare_imm(Cond::Above, W32, offset, PAGE_BYTES as u64 - len);
    l.ir.step_if(straddles);
    address
}

/// The offsets and widths of the fewest accesses that cover `len` bytes.
fn parts(len: u64) -> impl Iterator<Item = (u64, Width)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let part = [W128, W64, W32, W16, W8].into_iter().find(|part| part.bytes() as u64 <= len - done)?;
        done += part.bytes() as u64;
        Some((done - part.bytes() as u64, part))
    })
}

fn store(l: &mut Lifter, to: Value, len: u64, value: impl Fn(usize, Width) -> Value) {
    for (index, (offset, part)) in parts(len).enumerate() {
        let address = l.ir.add_imm(W64, to, offset);
        l.ir.store(part, address, value(index, part));
    }
}

fn advance(l: &mut Lifter, pointer: Reg, address: Value, len: u64) {
    let end = l.ir.add_imm(W64, address, len);
    l.ir.put(pointer, end);
}
