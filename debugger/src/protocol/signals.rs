//! gdb numbers signals as BSD does.

/// gdb's number for each of Linux's, from 1 to 31.
const NUMBERS: [u8; 31] = [
    1, 2, 3, 4, 5, 6, 10, 8, 9, 30, 11, 31, 13, 14, 15, UNKNOWN, 20, 19, 17, 18, 21, 22, 16, 24, 25, 26, 27, 28, 23,
    32, 12,
];
const UNKNOWN: u8 = 143;

pub(super) fn from_linux(number: u8) -> u8 {
    match number {
        1..=31 => NUMBERS[usize::from(number) - 1],
        32 => 77,
        33..=63 => number + 12,
        64 => 78,
        _ => UNKNOWN,
    }
}
