//! A mote. avr-gdb sees flash, data and EEPROM as parts of one address space.

use sysemu_avr::{map, registers};
use sysemu_core::{PhysAddr, Processor, VirtAddr};
use sysemu_micaz::Network;

use super::{File, RegisterByte, Subject, known, read_to_page_end};
use crate::cursor::Cursor;

const SYMBOL_FILE: &str = "/firmware";

pub(crate) struct Mote {
    pub firmware: Option<File>,
}

fn in_data_space(address: u64) -> Option<u16> {
    address.checked_sub(map::ELF_DATA)?.try_into().ok()
}

impl Subject for Mote {
    fn description(&self) -> Option<String> {
        None
    }

    fn registers(&self, processor: &Processor, _: u32) -> Option<Vec<RegisterByte>> {
        let file = processor.state.registers();
        let general = (0..32).map(|number| (file.get(registers::general(number)), 1));
        let others = [(registers::sreg(file).into(), 1), (file.get(registers::SP), 2), (file.get(registers::PC), 4)];
        Some(general.chain(others).flat_map(|(value, bytes)| known(value.into(), bytes)).collect())
    }

    fn physical(&self, _: &Processor, address: u64) -> Option<PhysAddr> {
        map::of_elf_address(address)
    }

    fn read(&self, cursor: &Cursor, address: u64) -> Option<Vec<u8>> {
        match in_data_space(address).filter(|&data| data < map::SRAM_ADDRESSES.start) {
            Some(register) => {
                Some(vec![Network::of(cursor.timeline.machine())?.motes[cursor.processor].chip.peek(register).value])
            }
            None => read_to_page_end(cursor.cpu(), self.physical(cursor.cpu(), address)?),
        }
    }

    fn data_address(&self, address: u64) -> Option<VirtAddr> {
        in_data_space(address).map(map::data)
    }

    fn executable(&self, _: &Processor) -> Option<String> {
        self.firmware.as_ref().map(|_| SYMBOL_FILE.into())
    }

    fn file(&self, _: &Processor, name: &str) -> Option<File> {
        self.firmware.clone().filter(|_| name == SYMBOL_FILE)
    }
}
