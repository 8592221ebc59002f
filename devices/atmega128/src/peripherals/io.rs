//! Reads and writes of I/O registers.

use sysemu_core::Memory;

use super::Peripherals;
use super::map::Register;
use crate::board::Board;
use crate::byte::{Byte, flag, merge};
use crate::clock::NEVER;
use crate::pins::Port;
use crate::power::Cpu;
use crate::serial::usart;

const IVCE: u8 = 0x01;
pub const IVSEL: u8 = 0x02;

const TSM: u8 = 0x80;
const ACME: u8 = 0x08;
const PUD: u8 = 0x04;

impl Peripherals {
    /// The value of `register`, if it is one that firmware reads in order to change a bit. That has no effect.
    #[inline(always)]
    pub(super) fn setting(&self, register: Register) -> Option<u8> {
        match register {
            Register::Ddr(port) => Some(self.ports.ddr[port as usize]),
            // Cut: each later `sbi` would write the tag back, and so keep the port tainted for good.
            Register::Port(port) => Some(self.ports.port[port as usize].value),
            Register::Spcr => Some(self.spi.spcr),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn read(&mut self, register: Register, now: u64, board: &mut dyn Board) -> Byte {
        let value = match register {
            Register::Pin(port) => {
                return Byte { value: self.levels.port(port), tag: board.drive().tags[port as usize] };
            }
            Register::Ddr(_) | Register::Port(_) | Register::Spcr => self.setting(register).unwrap_or_default(),
            Register::Usart(number, register) => {
                let byte = self.usarts[number].read(register);
                self.requests = self.gather_requests();
                return byte;
            }
            Register::Spdr => {
                let byte = self.spi.read_spdr();
                self.follow_spi_request();
                return byte;
            }
            Register::Twdr => return self.twi.twdr,
            Register::Adc(index) => return self.adc.read_result(index),
            Register::Eedr => return self.eeprom.eedr,
            Register::Timer(number, register) => self.timers.read(number, register, &self.clocks, now),
            Register::TimerFlags(bank) => self.timers.flags(bank, &self.clocks, now),
            Register::TimerMask(bank) => self.timers.mask(bank),
            Register::Assr => self.timers.assr(),
            Register::Sfior => self.sfior,
            Register::Spsr => self.spi.read_spsr(),
            Register::Twbr => self.twi.twbr,
            Register::Twsr => self.twi.twsr(),
            Register::Twar => self.twi.twar,
            Register::Twcr => self.twi.twcr,
            Register::Adcsra => self.adc.adcsra(),
            Register::Admux => self.adc.admux,
            Register::Acsr => {
                self.compare(now, board);
                self.settle(now, board);
                self.comparator.acsr
            }
            Register::Eecr => self.eeprom.eecr(now),
            Register::Eear(index) => self.eeprom.eear[index],
            Register::Eicr(index) => self.external.control[index],
            Register::Eimsk => self.external.eimsk,
            Register::Eifr => self.external.eifr,
            Register::Wdtcr => self.watchdog.wdtcr(now),
            Register::Mcucr => self.mcucr | flag(self.vector_change.is_open(now), IVCE),
            Register::Mcucsr => self.mcucsr,
            Register::Spmcsr => self.flash.spmcsr(),
            Register::Inert(index) => self.inert[index],
        };
        value.into()
    }

    /// Whether `register` keeps its value until the next deadline, and firmware may be waiting for it to change.
    pub(super) fn is_awaited(&self, register: Register, now: u64) -> bool {
        match register {
            Register::Spsr => self.spi.deadline() != NEVER,
            Register::Eecr => self.eeprom.is_busy() && self.eeprom.eecr(now) == self.eeprom.eecr(self.deadline),
            Register::Usart(_, usart::Register::StatusA) => true,
            Register::Pin(_) | Register::Adcsra | Register::Assr | Register::Twcr | Register::Eifr => true,
            _ => false,
        }
    }

    /// Whether `register` holds `byte` already, so that writing it does nothing. Drivers set most bits just in case.
    #[inline]
    pub(super) fn is_unaffected_by(&self, register: Register, byte: Byte) -> bool {
        let held = if let Register::Port(port) = register {
            Some(self.ports.port[port as usize])
        } else {
            self.setting(register).map(Byte::from)
        };
        // The comparator samples its noisy inputs at every write.
        held == Some(byte) && !self.comparator.is_watched()
    }

    pub(super) fn write(
        &mut self,
        register: Register,
        byte: Byte,
        now: u64,
        board: &mut dyn Board,
        memory: &mut Memory,
    ) {
        let (value, clocks) = (byte.value, &self.clocks);
        let existing = |port| value & if port == Port::G { 0x1f } else { 0xff };
        match register {
            Register::Pin(_) | Register::Adc(_) => {}
            Register::Ddr(port) => self.ports.ddr[port as usize] = existing(port),
            Register::Port(port) => self.ports.port[port as usize] = Byte { value: existing(port), ..byte },
            Register::Timer(number, register) => self.timers.write(number, register, value, clocks, now),
            Register::TimerFlags(bank) => self.timers.clear_flags(bank, value, clocks, now),
            Register::TimerMask(bank) => self.timers.set_mask(bank, value, clocks, now),
            Register::Assr => self.timers.set_assr(value, clocks, now),
            Register::Sfior => {
                self.timers.set_sfior(value, clocks, now);
                // The prescaler resets clear themselves, except under TSM.
                self.sfior = value & (TSM | ACME | PUD | flag(value & TSM != 0, 3));
                (self.comparator.multiplexed, self.ports.pull_ups_disabled) = (value & ACME != 0, value & PUD != 0);
            }
            Register::Usart(number, register) => self.usarts[number].write(register, byte, clocks.io.at(now)),
            Register::Spcr => self.spi.set_spcr(value),
            Register::Spsr => self.spi.set_spsr(value),
            Register::Spdr => self.spi.set_spdr(byte, clocks.io.at(now)),
            Register::Twbr => self.twi.twbr = value,
            Register::Twsr => self.twi.set_twsr(value),
            Register::Twar => self.twi.twar = value,
            Register::Twdr => self.twi.set_twdr(byte),
            Register::Twcr => self.twi.set_twcr(value, clocks.io.at(now)),
            Register::Adcsra => self.adc.set_adcsra(value, clocks.adc.at(now)),
            Register::Admux => self.adc.admux = value,
            Register::Acsr => {
                self.compare(now, board);
                self.comparator.set_acsr(value);
            }
            Register::Eecr => {
                let cycles =
                    self.eeprom.set_eecr(value, now, memory, || board.eeprom_write_cycles(now, clocks.frequencies));
                self.stall(cycles);
            }
            Register::Eedr => self.eeprom.eedr = byte,
            Register::Eear(index) => self.eeprom.set_eear(index, value),
            Register::Eicr(index) => self.external.set_control(index, value),
            Register::Eimsk => self.external.eimsk = value,
            Register::Eifr => self.external.eifr &= !value,
            Register::Wdtcr => self.watchdog.set_wdtcr(value, now),
            Register::Mcucr => {
                let moves_vectors = value & IVCE == 0 && self.vector_change.take(now);
                self.mcucr = merge(self.mcucr, value, !(IVCE | flag(!moves_vectors, IVSEL)));
                if value & IVCE != 0 {
                    self.vector_change.open(now);
                }
            }
            // A reset flag is cleared by writing zero to it. The top bit is JTD.
            Register::Mcucsr => self.mcucsr = self.mcucsr & value & 0x1f | value & 0x80,
            Register::Spmcsr if self.eeprom.is_busy() => {}
            Register::Spmcsr => self.flash.set_spmcsr(value, now),
            Register::Inert(index) => self.inert[index] = value,
        }
    }

    pub(super) fn stall(&mut self, cycles: u64) {
        if cycles > 0 {
            self.cpu = Cpu::Stalling { cycles };
        }
    }
}
