//! The images of `fnstenv` and `fnsave` (Intel SDM volume 1, 8.1.10): seven slots of 16 or 32 bits, and then perhaps
//! the stack. Selectors are saved as zero.

use sysemu_core::{Context, Helper, HelperTags, Registers, Trap};
use sysemu_float::{Class, Extended, Format};

use super::image::{EXTENDED_BYTES, Image, set_clean, watching_mode};
use crate::fpu_registers::{
    self as fpu, EXCEPTIONS, OPCODE_MASK, ST, X87_CONTROL, X87_INSTRUCTION, X87_OPCODE, X87_OPERAND, X87_TOP,
};

/// Options: slots have 32 bits.
pub(super) const WIDE: u64 = 1;
/// The eight registers follow.
pub(super) const WITH_STACK: u64 = 2;
/// Pointers are split over two slots each.
pub(super) const REAL_MODE: u64 = 4;

const SLOTS: usize = 7;
/// The unused half of a wide slot reads as ones.
const UNUSED: u64 = 0xffff_0000;
const EMPTY: u64 = 3;

pub(super) static SAVE: Helper = Helper { name: "fnstenv", run: save, tags: HelperTags::Moves, uses_floats: true };
pub(super) static RESTORE: Helper = Helper { name: "fldenv", run: restore, tags: HelperTags::Moves, uses_floats: true };

/// The size of a slot, and the size of the whole image.
fn sizes(options: u64) -> (usize, usize) {
    let slot = if options & WIDE != 0 { 4 } else { 2 };
    (slot, SLOTS * slot + if options & WITH_STACK != 0 { ST.len() * EXTENDED_BYTES } else { 0 })
}

/// Two bits for each physical register: valid, zero, special or empty.
fn tag_word(registers: &Registers) -> u64 {
    let (valid, top) = (fpu::abridged_tag_word(|register| registers.get(register)), registers.get(X87_TOP) as usize);
    let tag = |physical: usize| {
        let value = Extended::from_bits(registers.get_wide(ST[physical.wrapping_sub(top) % 8])).unpack();
        match value.class() {
            _ if valid >> physical & 1 == 0 => EMPTY,
            Class::Finite if !value.is_denormal() => 0,
            Class::Zero => 1,
            _ => 2,
        }
    };
    (0..8).map(|physical| tag(physical) << (2 * physical)).sum()
}

/// Saving also masks every exception.
fn save(context: &mut Context<'_>, [address, options, ..]: [u64; 4]) -> Result<u64, Trap> {
    let (registers, (slot_bytes, length)) = (context.registers(), sizes(options));
    let [control, opcode, code, data] =
        [X87_CONTROL, X87_OPCODE, X87_INSTRUCTION, X87_OPERAND].map(|register| registers.get(register));
    let words = [control, fpu::status_word(|register| registers.get(register)).into(), tag_word(registers)];
    let pointers = match options & REAL_MODE {
        0 => [code, opcode << 16, data, UNUSED],
        _ => [code | UNUSED, (code >> 16 & 0xffff) << 12 | opcode, data | UNUSED, (data >> 16 & 0xffff) << 12],
    };
    let mut image = Image::zeroed();
    for (index, slot) in words.map(|word| word | UNUSED).into_iter().chain(pointers).enumerate() {
        image.set_number(index * slot_bytes, slot_bytes, slot);
    }
    for (index, register) in ST.into_iter().enumerate() {
        image.set(SLOTS * slot_bytes + index * EXTENDED_BYTES, EXTENDED_BYTES, registers.get_tagged(register));
    }
    image.write(context, address, 0..length)?;
    Ok(watching_mode(context.registers_mut(), |registers| registers.set(X87_CONTROL, control | EXCEPTIONS)))
}

fn restore(context: &mut Context<'_>, [address, options, ..]: [u64; 4]) -> Result<u64, Trap> {
    let (mut image, (slot_bytes, length)) = (Image::zeroed(), sizes(options));
    image.read(context, address, 0..length)?;
    let [control, status, tags, code, beside_code, data, beside_data]: [u64; SLOTS] =
        std::array::from_fn(|index| image.number(index * slot_bytes, slot_bytes));
    let valid = (0..8).map(|physical| u8::from(tags >> (2 * physical) & 3 != EMPTY) << physical).sum();
    let joined = |low: u64, high: u64| (high >> 12 & 0xffff) << 16 | low & 0xffff;
    let (opcode, code, data) = match options & REAL_MODE {
        0 => (beside_code >> 16, code, data),
        _ => (beside_code, joined(code, beside_code), joined(data, beside_data)),
    };
    Ok(watching_mode(context.registers_mut(), |registers| {
        let (old, old_top) = (ST.map(|register| registers.get_tagged(register)), registers.get(X87_TOP));
        set_clean(registers, fpu::from_words(control as u16, status as u16, valid));
        set_clean(registers, [(X87_OPCODE, opcode & OPCODE_MASK), (X87_INSTRUCTION, code), (X87_OPERAND, data)]);
        let moved = registers.get(X87_TOP).wrapping_sub(old_top) as usize % 8;
        for (index, register) in ST.into_iter().enumerate() {
            let saved = image.get(SLOTS * slot_bytes + index * EXTENDED_BYTES, EXTENDED_BYTES);
            registers.set_tagged(register, if options & WITH_STACK != 0 { saved } else { old[(index + moved) % 8] });
        }
    }))
}
