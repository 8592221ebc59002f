//! Firmware for a mote: ELF, Intel HEX or S-records.

mod chip;
mod elf;
mod error;
mod examples;
mod records;

use std::ops::Range;
use std::path::Path;

use sysemu_avr::map::{self, EEPROM_BYTES, FLASH_BYTES};
use sysemu_micaz::{self as micaz, Fuses};
use sysemu_text::{MAX_FILE_BYTES, read_at_most};

pub use self::elf::Variable;
pub use self::error::{FirmwareError, Problem};
pub use self::examples::EXAMPLE_FIRMWARE;

/// Variables that hold a node's ID: TinyOS's, under both of nesC's separators, and our examples'.
const ID_VARIABLES: [&str; 4] = ["TOS_NODE_ID", "ActiveMessageAddressC__addr", "ActiveMessageAddressC$addr", "mote_id"];
/// Contiki reads its ID from the EEPROM in this function, and prints it from this variable.
const CONTIKI_SYMBOLS: [&str; 2] = ["node_id_restore", "node_id"];
const CONTIKI_MAGIC: u16 = 0xdead;
/// The toolchain puts nothing of an AVR at or above this address.
const END_OF_SPACES: u64 = 0x86_0000;

/// What a programmer would write to an ATmega128.
#[derive(Clone, Debug)]
pub struct Firmware {
    /// From address 0 to the last byte that the file sets, with 0xff in any gap.
    pub flash: Vec<u8>,
    /// Likewise.
    pub eeprom: Vec<u8>,
    pub fuses: Fuses,
    /// The file, if it is ELF, for its symbols and lines.
    pub elf: Option<Vec<u8>>,
}

impl Firmware {
    /// Reads a file, or with `example:NAME` one of [`EXAMPLE_FIRMWARE`].
    pub fn read(path: &Path) -> Result<Self, FirmwareError> {
        let bytes = match path.to_str().and_then(|path| path.strip_prefix("example:")) {
            Some(name) => examples::named(name).map(<[u8]>::to_vec),
            None => read_at_most(path, MAX_FILE_BYTES).map_err(Problem::Unreadable),
        };
        bytes.and_then(|bytes| Self::parse(&bytes)).map_err(|problem| FirmwareError { path: path.into(), problem })
    }

    /// Tells the format from the contents.
    pub fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        let mut firmware = Self { flash: Vec::new(), eeprom: Vec::new(), fuses: Fuses::default(), elf: None };
        if bytes.starts_with(&object::elf::ELFMAG) {
            elf::segments(bytes)?.into_iter().try_for_each(|(address, data)| firmware.place(address, data))?;
            firmware.elf = Some(bytes.to_vec());
        } else {
            records::parse(bytes, |address, data| match address {
                ..END_OF_SPACES => firmware.place(address, data),
                _ => Err(Problem::OtherChip(format!("a chip with memory at {address:#x}"))),
            })?;
        }
        if let Some((address, problem)) = chip::other_chip(&firmware.flash) {
            return Err(if firmware.elf.is_some() { problem } else { records::blame(bytes, address, problem) });
        }
        if firmware.flash.is_empty() { Err(Problem::NoCode) } else { Ok(firmware) }
    }

    /// Stores bytes at an address of the AVR toolchain's one address space.
    fn place(&mut self, address: u64, data: &[u8]) -> Result<(), Problem> {
        const SIGNATURE: [u8; 3] = [0x02, 0x97, 0x1e];
        let offset = address % 0x1_0000;
        match address {
            ..map::ELF_DATA => return store(&mut self.flash, "flash", FLASH_BYTES as usize, address, data),
            map::ELF_EEPROM..0x82_0000 => return store(&mut self.eeprom, "EEPROM", EEPROM_BYTES.into(), offset, data),
            0x82_0000..0x83_0000 => {
                let fuses = [&mut self.fuses.low, &mut self.fuses.high, &mut self.fuses.extended];
                fuses.into_iter().skip(offset as usize).zip(data).for_each(|(fuse, &value)| *fuse = value);
            }
            0x83_0000 => self.fuses.lock = data.first().copied().unwrap_or(self.fuses.lock),
            0x84_0000 if data != SIGNATURE => {
                return Err(Problem::OtherChip(format!("the chip with signature {data:02x?}")));
            }
            // A programmer writes nothing to RAM, nor to the addresses of other tools' sections.
            _ => {}
        }
        Ok(())
    }

    /// Adds a program that is linked for a boot section, and sets the fuses BOOTRST and BOOTSZ to start there.
    pub fn add_bootloader(&mut self, path: &Path) -> Result<(), FirmwareError> {
        let (loader, refuse) = (Self::read(path)?, |problem| FirmwareError { path: path.into(), problem });
        let start = loader.flash.iter().position(|&byte| byte != 0xff).unwrap_or(0) & !1;
        let fuses = if loader.fuses == Fuses::default() { self.fuses } else { loader.fuses };
        let mut sizes = (0..4).map(|size| Fuses { high: fuses.high & !7 | size << 1, ..fuses });
        self.fuses = sizes.find(|it| it.boot_start() as usize == start).ok_or(refuse(Problem::NotBootloader(start)))?;
        if self.flash.len() > start {
            return Err(refuse(Problem::Overlap { start, end: self.flash.len() }));
        }
        self.flash.resize(start, 0xff);
        self.flash.extend(&loader.flash[start..]);
        Ok(())
    }

    /// Where the variable `name` lives.
    pub fn variable(&self, name: &str) -> Option<Variable> {
        elf::variable(self.elf.as_ref()?, name)
    }

    /// Whether it is an ELF file that has not been stripped.
    pub fn has_symbols(&self) -> bool {
        self.elf.as_deref().is_some_and(elf::has_symbols)
    }

    /// Gives the firmware a node ID in the way that its operating system expects. That needs its symbols.
    pub fn set_id(&mut self, id: u16) {
        for name in ID_VARIABLES {
            if let Some(Variable::Initialised(Range { start, end })) = self.variable(name)
                && let Some(value @ [_, _]) = self.flash.get_mut(start as usize..end as usize)
            {
                value.copy_from_slice(&id.to_le_bytes());
            }
        }
        let is_contiki = |file: &Vec<u8>| CONTIKI_SYMBOLS.iter().all(|name| elf::has_symbol(file, name));
        if self.elf.as_ref().is_some_and(is_contiki) && self.eeprom.iter().take(4).all(|&byte| byte == 0xff) {
            self.eeprom.resize(self.eeprom.len().max(4), 0xff);
            self.eeprom[..4].copy_from_slice([CONTIKI_MAGIC, id].map(u16::to_le_bytes).as_flattened());
        }
    }
}

/// A memory whose contents can come from a file of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Eeprom,
    ExternalFlash,
}

impl Storage {
    /// Reads Intel HEX, S-records or raw bytes.
    pub fn read(self, path: &Path) -> Result<Vec<u8>, FirmwareError> {
        let (name, size) = match self {
            Self::Eeprom => ("EEPROM", EEPROM_BYTES.into()),
            Self::ExternalFlash => ("external flash", micaz::FLASH_BYTES),
        };
        let mut image = Vec::new();
        let mut add = |address: u64, data: &[u8]| {
            store(&mut image, name, size, address.checked_sub(map::ELF_EEPROM).unwrap_or(address), data)
        };
        let added = read_at_most(path, MAX_FILE_BYTES).map_err(Problem::Unreadable).and_then(|bytes| {
            if records::begins_with_one(&bytes) { records::parse(&bytes, add) } else { add(0, &bytes) }
        });
        added.map(|()| image).map_err(|problem| FirmwareError { path: path.into(), problem })
    }
}

fn store(image: &mut Vec<u8>, memory: &'static str, size: usize, address: u64, data: &[u8]) -> Result<(), Problem> {
    let end = address.saturating_add(data.len() as u64);
    if end > size as u64 {
        return Err(Problem::TooLarge { memory, size, end });
    }
    image.resize(image.len().max(end as usize), 0xff);
    image[address as usize..end as usize].copy_from_slice(data);
    Ok(())
}
