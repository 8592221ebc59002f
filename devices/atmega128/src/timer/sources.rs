//! How the timers' flags lie in the registers that they share, and which interrupt each raises.

use super::counter::{CAPTURE, OVERFLOW};
use crate::byte::flag;
use crate::vector;

/// The timer, flag and vector behind each bit of TIFR and TIMSK, then of ETIFR and ETIMSK. It is one array, so that
/// loops over it unroll.
const SOURCES: [(usize, u8, u8); 14] = [
    (0, OVERFLOW, vector::TIMER0_OVF),
    (0, 1, vector::TIMER0_COMP),
    (1, OVERFLOW, vector::TIMER1_OVF),
    (1, 2, vector::TIMER1_COMPB),
    (1, 1, vector::TIMER1_COMPA),
    (1, CAPTURE, vector::TIMER1_CAPT),
    (2, OVERFLOW, vector::TIMER2_OVF),
    (2, 1, vector::TIMER2_COMP),
    (1, 4, vector::TIMER1_COMPC),
    (3, 4, vector::TIMER3_COMPC),
    (3, OVERFLOW, vector::TIMER3_OVF),
    (3, 2, vector::TIMER3_COMPB),
    (3, 1, vector::TIMER3_COMPA),
    (3, CAPTURE, vector::TIMER3_CAPT),
];

/// The register of `bank`, given each timer's flags.
pub fn bits(bank: usize, flags: [u8; 4]) -> u8 {
    let both: u16 = (0..).zip(SOURCES).map(|(bit, (timer, mask, _))| u16::from(flags[timer] & mask != 0) << bit).sum();
    (both >> (8 * bank)) as u8
}

/// Each timer's flags, given the register of `bank`.
pub fn flags(bank: usize, bits: u8) -> [u8; 4] {
    let (both, mut flags) = (u16::from(bits) << (8 * bank), [0; 4]);
    (0..).zip(SOURCES).for_each(|(bit, (timer, mask, _))| flags[timer] |= flag(both >> bit & 1 != 0, mask));
    flags
}

/// One bit for each vector that each timer's flags stand for.
pub fn vectors(flags: [u8; 4]) -> u64 {
    SOURCES.iter().map(|&(timer, mask, vector)| u64::from(flags[timer] & mask != 0) << vector).sum()
}

/// The timer and the flag that raise `vector`, if any do.
pub fn of_vector(vector: u8) -> Option<(usize, u8)> {
    SOURCES.iter().find(|source| source.2 == vector).map(|&(timer, mask, _)| (timer, mask))
}
