//! The ports through which the core and the rest of the chip talk. Those below 0x10000 are data addresses.

/// Written by `sleep`, with the I flag.
pub const SLEEP: u64 = 0x1_0000;
/// Written by `wdr`.
pub const WATCHDOG: u64 = 0x1_0001;
/// Written by `spm`, with 16 bits each of R1:R0, Z, RAMPZ and its own word address.
pub const STORE_PROGRAM: u64 = 0x1_0002;
/// Written by the instruction at address 0, unless it accesses something itself. No guest can tell.
pub const START: u64 = 0x1_0003;
/// Read before an interrupt or a reset is acknowledged, for the byte address of vector 0.
pub const VECTOR_TABLE: u64 = 0x1_0004;
/// The first of the four that `lpm` reads under [`READS_FUSES`].
pub const FUSES: u64 = 0x1_0008;

/// PORTD, whose pins can shift data out. A write to it has a second tag byte: that of the test which led to it.
pub const SHIFTING_PORT: u64 = 0x32;

/// The first bit of the bus's [`status`](sysemu_core::Bus::status): the CPU's clock is stopped.
pub const HALTED: u64 = 1;
/// And nothing can ever start it again.
pub const HALTED_FOR_GOOD: u64 = 2;
/// The chip has been reset. The core acknowledges that as interrupt 0.
pub const RESET: u64 = 4;
/// `lpm` reads fuse and lock bits.
pub const READS_FUSES: u64 = 8;
