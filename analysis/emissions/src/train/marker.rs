//! The code that marked firmware runs at reset: a marker that can be found in any chip's emissions, and then every
//! kind of instruction, in an order that is known to the cycle. The firmware's own code stays as and where it is.

use sysemu_sparse::{Graph, with_prologue};

use crate::error::Error;

/// For each bit, the marker either multiplies or does nothing for so many cycles.
pub const PATTERN: u64 = 0x034b_1e7d_49c6_e8ab;
pub const BIT_CYCLES: usize = 8;
/// The cycles from the reset to the marker: a jump, and the set-up.
pub const LEAD_CYCLES: usize = 3 + SET_UP.len() + 1;
const CALIBRATION_PIECES: usize = 900;

const NOP: u16 = 0;
/// The stack at 0x10ff; Z at 0x200; and the red LED's pin low, for an oscilloscope's trigger.
const SET_UP: [u16; 7] = [0xef0f, 0xbf0d, 0xe100, 0xbf0e, 0xe0e0, 0xe0f2, 0x9ad2];
/// Frees that pin, and clears r1 and EEDR.
const CLEAN_UP: [u16; 3] = [0x98d2, 0x2411, 0xba1d];

/// The ELF file to capture for training.
pub fn marked_firmware(graph: &Graph<'_>) -> Result<Vec<u8>, Error> {
    Ok(with_prologue(graph, |origin| {
        let (mut code, mut random) = (SET_UP.to_vec(), fastrand::Rng::with_seed(1));
        for bit in 0..u64::BITS {
            // The two multiplications differ in every bit that names a register.
            code.extend(if PATTERN >> bit & 1 == 1 {
                &[0x9c00, 0x9fff, 0x9c00, 0x9fff][..]
            } else {
                &[NOP; BIT_CYCLES]
            });
        }
        for _ in 0..CALIBRATION_PIECES {
            code.extend(piece(&mut random, ((origin / 2) as u16).wrapping_add(code.len() as u16)));
        }
        [code, CLEAN_UP.into()].concat()
    })?)
}

/// A few instructions for the word address `here`, whose cycles depend on no data that a reset leaves open.
fn piece(random: &mut fastrand::Rng, here: u16) -> Vec<u16> {
    let (register, constant) = (random.u16(16..26) << 4, random.u16(..) & 0x0f0f);
    let load_constant = 0xe000 | register & 0xf0 | constant;
    match random.u8(..13) {
        0 => vec![load_constant],
        // add, sub, eor or mov
        1 => vec![[0x0e00, 0x1a00, 0x2600, 0x2e00][random.usize(..4)] | register | random.u16(..10)],
        // adiw
        2 => vec![0x9600 | constant & 15],
        // mul
        3 => vec![0x9e00 | register | random.u16(..10)],
        // std and ldd
        4 => vec![0x8200 | register | constant & 7, load_constant, 0x8000 | register | constant & 7],
        // sts and lds
        5 => vec![0x9200 | register, 0x200 + (constant & 0xff), 0x9000 | register, 0x200 + (constant & 0xff)],
        // push and pop
        6 => vec![0x920f | register, 0x900f | register],
        // out and in, with EEDR
        7 => vec![0xba0d | register, 0xb20d | register],
        // lpm
        8 => vec![0x9004 | register],
        // sec or clc, and a branch on the carry to the next instruction
        9 => vec![0x9408 | random.u16(..2) << 7, 0xf000 | random.u16(..2) << 10],
        // rcall to a ret, and an rjmp over that
        10 => vec![0xd001, 0xc001, 0x9508],
        // jmp
        11 => vec![0x940c, here.wrapping_add(2)],
        // movw
        _ => vec![0x0180 | random.u16(..4) << 4 | random.u16(8..13), NOP],
    }
}
