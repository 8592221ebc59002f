//! Tells from its code alone that an image is for another chip. Records say nothing else about that.

use sysemu_avr::decode::{Binary, Instruction, Operand, Place, Target};
use sysemu_avr::map::SRAM_ADDRESSES;

use super::error::Problem;

const VECTORS: usize = 35;
const SPH: Place = Place::Io(0x5e);
const SPL: Place = Place::Io(0x5d);

/// The address that gives the image away, and what it shows.
pub fn other_chip(flash: &[u8]) -> Option<(u64, Problem)> {
    const MSP430_RESET_VECTOR: usize = 0xfffe;
    // Its flash ends at 64 KiB with its reset vector, and begins above its RAM.
    if flash.len() == MSP430_RESET_VECTOR + 2 && flash[..0x200].iter().all(|&byte| byte == 0xff) {
        return Some((MSP430_RESET_VECTOR as u64, Problem::OtherChip("an MSP430, to judge by its vectors".into())));
    }
    let start = jump_at(flash, 0)?;
    let (address, top) = (start..start + 16).step_by(2).find_map(|at| Some((at, stack_set_at(flash, at)?)))?;
    // Either alone can be a choice of the firmware's.
    let has_own_vectors = (0..VECTORS as u32).all(|number| jump_at(flash, 4 * number).is_some())
        && jump_at(flash, 4 * VECTORS as u32).is_none();
    let chip = format!("an AVR whose RAM ends at {top:#x}, to judge by its start-up code");
    (top != SRAM_ADDRESSES.end - 1 && !has_own_vectors).then(|| (address.into(), Problem::OtherChip(chip)))
}

fn instruction_at(flash: &[u8], address: u32) -> Option<Instruction> {
    let &[a, b, c, d] = flash.get(address as usize..)?.first_chunk()?;
    Instruction::decode(address, [[a, b], [c, d]].map(u16::from_le_bytes))
}

fn jump_at(flash: &[u8], address: u32) -> Option<u32> {
    match instruction_at(flash, address)? {
        Instruction::Jump(Target::Relative(target) | Target::Absolute(target)) => Some(target),
        _ => None,
    }
}

/// The stack pointer that avr-libc's start-up code sets, if that begins at `address`.
fn stack_set_at(flash: &[u8], address: u32) -> Option<u16> {
    match [0, 2, 4, 6].map(|offset| instruction_at(flash, address + offset)) {
        [
            Some(Instruction::Binary(Binary::Mov, 28, Operand::Constant(low))),
            Some(Instruction::Binary(Binary::Mov, 29, Operand::Constant(high))),
            Some(Instruction::Store(SPH, 29)),
            Some(Instruction::Store(SPL, 28)),
        ] => Some(u16::from_le_bytes([low, high])),
        _ => None,
    }
}
