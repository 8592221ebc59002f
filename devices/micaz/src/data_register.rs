//! The registers through which firmware hands a byte to a device that can give it back.

use sysemu_avr::map;
use sysemu_core::{MemoryAccess, PhysAddr};

use crate::mote::Mote;

const SPDR: u16 = 0x2f;
const PIND: u16 = 0x30;
const PORTD: u16 = 0x32;
const EEDR: u16 = 0x3d;
const EEAR: [u16; 2] = [0x3e, 0x3f];

/// Named after the device behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataRegister {
    Radio,
    Flash,
    Eeprom,
}

impl DataRegister {
    /// The one that an access of a mote reaches.
    pub fn of(access: &MemoryAccess) -> Option<Self> {
        let address = if access.port { access.address.0 as u16 } else { map::data_address(access.address) };
        match (address, access.write) {
            (SPDR, _) => Some(Self::Radio),
            (PIND, false) | (PORTD, true) => Some(Self::Flash),
            (EEDR, _) => Some(Self::Eeprom),
            _ => None,
        }
    }
}

impl Mote {
    /// The byte of EEPROM that the address register points at.
    pub fn selected_eeprom_byte(&self) -> PhysAddr {
        let address = u16::from_le_bytes(EEAR.map(|register| self.chip.peek(register).value));
        map::EEPROM + u64::from(address % map::EEPROM_BYTES)
    }
}
