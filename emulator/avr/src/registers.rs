//! The register file.

use sysemu_core::{Layout, NamedRegister, Registers, Tagged};
use sysemu_ir::Reg;
use sysemu_ir::Width::{W8, W16, W32, W64};

use crate::{map, status};

/// R0 to R31.
pub const fn general(number: u8) -> Reg {
    Reg::new(number as usize % 32, W8)
}

/// A byte address.
pub const PC: Reg = Reg::new(0x20, W64);
/// A data address.
pub const SP: Reg = Reg::new(0x28, W16);
pub const RAMPZ: Reg = Reg::new(0x2a, W8);
/// The tick of the instruction after the last `sei` or `reti`, which runs before any interrupt.
pub(crate) const UNINTERRUPTIBLE: Reg = Reg::new(0x30, W64);

/// Whether an interrupt is pending. Set by every poll, so that enabling interrupts seldom needs one.
pub(crate) const PENDING: Reg = Reg::new(0x60, W8);
/// Where `lpm` reads. Set by every poll.
pub(crate) const PROGRAM_BASE: Reg = Reg::new(0x64, W32);

/// The data addresses of the core's own I/O registers.
pub(crate) const RAMPZ_ADDRESS: u16 = 0x5b;
pub(crate) const SPL_ADDRESS: u16 = 0x5d;
pub(crate) const SPH_ADDRESS: u16 = 0x5e;
pub(crate) const SREG_ADDRESS: u16 = 0x5f;

pub fn sreg(registers: &Registers) -> u8 {
    status::pack(|register| registers.get(register))
}

pub fn set_sreg(registers: &mut Registers, sreg: u8) {
    for (register, value) in status::unpack(sreg) {
        registers.set_tagged(register, Tagged::clean(value));
    }
}

/// The byte of the register file that a data address stands for, unless that is SREG's or a peripheral's.
fn mapped_byte(address: u16) -> Option<Reg> {
    match address {
        0..32 => Some(general(address as u8)),
        RAMPZ_ADDRESS => Some(RAMPZ),
        SPL_ADDRESS | SPH_ADDRESS => Some(Reg::new(usize::from(SP.offset + address - SPL_ADDRESS), W8)),
        _ => None,
    }
}

/// The byte at a data address, if that is one of the core's registers.
pub fn read_mapped(registers: &Registers, address: u16) -> Option<Tagged> {
    if address != SREG_ADDRESS {
        return mapped_byte(address).map(|register| registers.get_tagged(register));
    }
    let tags = status::REGISTERS.iter().flat_map(|register| registers.get(register.tags()).to_le_bytes());
    Some(Tagged { value: sreg(registers).into(), tags: tags.fold(0, |all, tag| all | tag).into() })
}

/// Writes the byte at a data address, and returns `None` unless that is one of the core's registers.
pub fn write_mapped(registers: &mut Registers, address: u16, byte: Tagged) -> Option<()> {
    if address == SREG_ADDRESS {
        for (register, value) in status::unpack(byte.value as u8) {
            registers.set_tagged(register, Tagged { value: value.into(), tags: byte.tags * 0x0101 });
        }
    } else {
        let value = if address == RAMPZ_ADDRESS { byte.value & 1 } else { byte.value };
        registers.set_tagged(mapped_byte(address)?, Tagged { value, ..byte });
    }
    Some(())
}

pub(crate) fn layout() -> Layout {
    let others = [
        ("pc", PC),
        ("sp", SP),
        ("rampz", RAMPZ),
        ("uninterruptible", UNINTERRUPTIBLE),
        ("sreg.c", status::CARRY),
        ("sreg.z", status::NONZERO),
        ("sreg.n", status::NEGATIVE),
        ("sreg.v", status::TOP_CARRIES),
        ("sreg.h", status::HALF_CARRIES),
        ("sreg.t", status::TRANSFER),
        ("sreg.i", status::INTERRUPTS),
    ];
    let generals = (0..32).map(|number| NamedRegister::new(format!("r{number}"), general(number)));
    Layout {
        pc: PC,
        stack_pointer: SP,
        flags: None,
        // avr-gcc passes each 16-bit argument in the next pair down.
        arguments: (4..13).rev().map(|pair| Reg::new(2 * pair, W16)).collect(),
        results: (18..26).rev().map(general).collect(),
        hot: [24, 25, 30, 31, 18, 19, 20, 21, 22, 23, 26, 27].map(general).to_vec(),
        registers: generals.chain(others.map(|(name, register)| NamedRegister::new(name, register))).collect(),
        // A skip needs the length of the next instruction.
        lookahead: 2,
        one_tick_each: false,
        general_bytes: 32,
        runs_long: false,
        data_page: Some(map::data(map::SRAM_ADDRESSES.start)),
    }
}
