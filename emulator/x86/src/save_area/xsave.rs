//! The areas of `fxsave` and `xsave` (Intel SDM volume 1, 10.5 and 13.4).
//!
//! Every component counts as in use, and the selectors beside the x87's pointers are saved as zero.

use std::ops::Range;

use sysemu_core::{Access, Context, Helper, HelperTags, Registers, Trap, VirtAddr};
use sysemu_ir::Reg;

use super::image::{EXTENDED_BYTES, Image, set_clean, watching_mode};
use crate::bits::xcr0::{AVX, SSE, X87};
use crate::exception::Exception;
use crate::fpu_registers::{self as fpu, MXCSR, ST, X87_CONTROL, X87_INSTRUCTION, X87_OPCODE, X87_OPERAND, YMM, mxcsr};
use crate::registers::XCR0;

/// Options: `xsave` rather than `fxsave`.
pub(super) const WITH_HEADER: u64 = 1;
/// The x87's pointers have 64 bits.
pub(super) const LONG_POINTERS: u64 = 2;
/// Sixteen vector registers rather than eight.
pub(super) const ALL_REGISTERS: u64 = 4;

const CONTROL_WORD: usize = 0;
const STATUS_WORD: usize = 2;
const TAG_WORD: usize = 4;
const OPCODE: usize = 6;
const POINTERS: [(usize, Reg); 2] = [(8, X87_INSTRUCTION), (16, X87_OPERAND)];
const SSE_CONTROL: usize = 24;
const SSE_CONTROL_MASK: usize = 28;
const STACK: usize = 32;
const HEADER: usize = 512;
/// Where the low and the high halves of the vector registers start, and the component that each is.
const VECTORS: [(usize, u64); 2] = [(160, SSE), (576, AVX)];

pub(super) static SAVE: Helper = Helper { name: "xsave", run: save, tags: HelperTags::Moves, uses_floats: true };
pub(super) static RESTORE: Helper = Helper { name: "xrstor", run: restore, tags: HelperTags::Moves, uses_floats: true };

fn register_count(options: u64) -> usize {
    if options & ALL_REGISTERS != 0 { 16 } else { 8 }
}

fn pointer_bytes(options: u64) -> usize {
    if options & LONG_POINTERS != 0 { 8 } else { 4 }
}

/// The parts of the area that hold `components`, in order. Neighbours are joined, to be moved at once.
fn ranges(components: u64, options: u64) -> impl Iterator<Item = Range<usize>> {
    let [low, high] = VECTORS.map(|(start, component)| (component, start..start + 16 * register_count(options)));
    let all = [(X87, 0..SSE_CONTROL), (SSE | AVX, SSE_CONTROL..STACK), (X87, STACK..low.1.start), low, high];
    let mut parts = all.into_iter().filter(move |(owners, _)| owners & components != 0).map(|it| it.1).peekable();
    std::iter::from_fn(move || {
        let mut joined = parts.next()?;
        while let Some(next) = parts.next_if(|next| next.start == joined.end) {
            joined.end = next.end;
        }
        Some(joined)
    })
}

fn save(context: &mut Context<'_>, [address, options, components, _]: [u64; 4]) -> Result<u64, Trap> {
    let mut image = Image::zeroed();
    capture(&mut image, context.registers(), options, components);
    let end = ranges(components, options).last().map_or(0, |range| range.end);
    context.check(
        VirtAddr(address),
        end.max(HEADER + if options & WITH_HEADER != 0 { 8 } else { 0 }),
        Access::Write,
    )?;
    if options & WITH_HEADER != 0 {
        image.read(context, address, HEADER..HEADER + 8)?;
        image.set_number(HEADER, 8, image.number(HEADER, 8) | components);
        image.write(context, address, HEADER..HEADER + 8)?;
    }
    ranges(components, options).try_for_each(|range| image.write(context, address, range))?;
    Ok(0)
}

/// The halves of the vector registers that belong to `components`, each with its offset in the area.
fn for_each_vector(components: u64, options: u64, mut visit: impl FnMut(usize, Reg)) {
    for (half, (start, _)) in VECTORS.into_iter().enumerate().filter(|(_, (_, owner))| owner & components != 0) {
        for (index, register) in YMM[..register_count(options)].iter().enumerate() {
            visit(start + 16 * index, register[half]);
        }
    }
}

fn capture(image: &mut Image, registers: &Registers, options: u64, components: u64) {
    let get = |register| registers.get(register);
    image.set_number(CONTROL_WORD, 2, get(X87_CONTROL));
    image.set_number(STATUS_WORD, 2, fpu::status_word(get).into());
    image.set_number(TAG_WORD, 1, fpu::abridged_tag_word(get).into());
    image.set_number(OPCODE, 2, get(X87_OPCODE));
    for (offset, register) in POINTERS {
        image.set(offset, pointer_bytes(options), registers.get_tagged(register));
    }
    image.set_number(SSE_CONTROL, 4, get(MXCSR));
    image.set_number(SSE_CONTROL_MASK, 4, mxcsr::WRITABLE);
    for (index, register) in ST.into_iter().enumerate() {
        image.set(STACK + 16 * index, EXTENDED_BYTES, registers.get_tagged(register));
    }
    for_each_vector(components, options, |offset, register| image.set(offset, 16, registers.get_tagged(register)));
}

fn restore(context: &mut Context<'_>, [address, options, components, _]: [u64; 4]) -> Result<u64, Trap> {
    let malformed = || Exception::GeneralProtection.with_code(0);
    // A component that is asked for but absent gets its initial value, which but for one word is zero.
    let (mut image, mut present) = (Image::zeroed(), components);
    image.set_number(CONTROL_WORD, 2, fpu::control::INITIAL);
    if options & WITH_HEADER != 0 {
        image.read(context, address, HEADER..HEADER + 24)?;
        if image.number(HEADER, 8) & !context.registers().get(XCR0) != 0 || image.get(HEADER + 8, 16).value != 0 {
            return Err(malformed());
        }
        present &= image.number(HEADER, 8);
    } else {
        context.check(VirtAddr(address), HEADER, Access::Read)?;
    }
    let with_mxcsr = components & (SSE | AVX) != 0;
    let mut needed = ranges(present, options).chain(with_mxcsr.then_some(SSE_CONTROL..STACK));
    needed.try_for_each(|range| image.read(context, address, range))?;
    if image.number(SSE_CONTROL, 4) & !mxcsr::WRITABLE != 0 {
        return Err(malformed());
    }
    Ok(watching_mode(context.registers_mut(), |registers| {
        if components & X87 != 0 {
            install_x87(registers, &image, options);
        }
        if with_mxcsr {
            set_clean(registers, [(MXCSR, image.number(SSE_CONTROL, 4))]);
        }
        for_each_vector(components, options, |offset, register| registers.set_tagged(register, image.get(offset, 16)));
    }))
}

fn install_x87(registers: &mut Registers, image: &Image, options: u64) {
    let word = |offset| image.number(offset, 2) as u16;
    set_clean(registers, fpu::from_words(word(CONTROL_WORD), word(STATUS_WORD), word(TAG_WORD) as u8));
    set_clean(registers, [(X87_OPCODE, image.number(OPCODE, 2) & fpu::OPCODE_MASK)]);
    for (offset, register) in POINTERS {
        registers.set_tagged(register, image.get(offset, pointer_bytes(options)));
    }
    for (index, register) in ST.into_iter().enumerate() {
        registers.set_tagged(register, image.get(STACK + 16 * index, EXTENDED_BYTES));
    }
}
