//! The peripherals and their board, as the core's bus.

use sysemu_avr::link;
use sysemu_core::{Bus, BusAccess, EarlyAccess, Memory, Tagged, Target};

use super::Peripherals;
use super::map::{Register, SPSR};
use crate::board::Board;
use crate::byte::Byte;
use crate::pins::{Pins, Port};
use crate::polling::SteadyRead;
use crate::power::Cpu;

pub struct Wired<'a> {
    pub chip: &'a mut Peripherals,
    pub board: &'a mut dyn Board,
    /// Whether to stop the core after a read that may be part of a polling loop, and that read.
    stops_for_polling: bool,
    pub steady_read: Option<SteadyRead>,
    /// The port and the cycle of the last read.
    last_read: (u64, u64),
}

impl<'a> Wired<'a> {
    pub fn new(chip: &'a mut Peripherals, board: &'a mut dyn Board, stops_for_polling: bool) -> Self {
        Self { chip, board, stops_for_polling, steady_read: None, last_read: (0, 0) }
    }

    #[inline(always)]
    fn read_register(&mut self, port: u64, now: u64) -> Byte {
        // Reserved addresses, and external memory that is not there, read as zero.
        let Some(register) = register(port) else { return Byte::default() };
        let byte = self.chip.read(register, now, self.board);
        let (last_port, then) = std::mem::replace(&mut self.last_read, (port, now));
        let is_repeated = last_port == port && now <= then + SteadyRead::LONGEST_ROUND;
        if is_repeated && self.stops_for_polling && self.chip.keeps_still(now) && self.chip.is_awaited(register, now) {
            self.steady_read = Some(SteadyRead { address: port as u16, byte });
        }
        byte
    }

    fn write_port(&mut self, port: u64, data: Tagged, now: u64, memory: &mut Memory) {
        let chip = &mut *self.chip;
        // `sbi` and `cbi` read a register, and then change it.
        self.steady_read = None;
        match port {
            link::SLEEP => chip.cpu = Cpu::Dozing { interrupts: data.value != 0 },
            link::WATCHDOG => chip.watchdog.restart(now),
            link::STORE_PROGRAM => {
                let cycles = chip.flash.execute(data, now, (&mut chip.fuses, chip.clocks.frequencies), memory);
                chip.stall(cycles);
            }
            _ => {
                let Some(register) = register(port) else { return };
                if port == link::SHIFTING_PORT {
                    let changed = chip.ports.port[Port::D as usize].value ^ data.value as u8;
                    self.board.shifting(Pins::of(Port::D, changed), (data.tags | data.tags >> 8) as u8);
                }
                let byte = Byte { value: data.value as u8, tag: data.tags as u8 };
                if chip.is_unaffected_by(register, byte) {
                    return;
                }
                chip.write(register, byte, now, self.board, memory);
                if matches!(register, Register::Spdr) {
                    // The loop that waits for the transfer is likely to follow at once.
                    let status =
                        chip.spi.status_during_transfer().filter(|_| self.stops_for_polling && chip.keeps_still(now));
                    self.steady_read = status.map(|status| SteadyRead { address: SPSR, byte: status.into() });
                    return chip.follow_spi();
                }
                return chip.follow_write(register, now, self.board);
            }
        }
        chip.settle(now, self.board);
    }

    /// Whether an access has left no deadline before cycle `horizon`, no loop to skip, and no new interrupt.
    #[inline]
    fn is_calm(&self, horizon: u64, was_pending: bool) -> bool {
        self.chip.deadline >= horizon && !self.needs_board() && (was_pending || !self.interrupt_pending())
    }
}

impl Peripherals {
    fn status(&self) -> u64 {
        let bit = |condition: bool, bit: u64| if condition { bit } else { 0 };
        bit(self.cpu != Cpu::Running, link::HALTED)
            | bit(self.is_halted_for_good(), link::HALTED_FOR_GOOD)
            | bit(self.reset_pending, link::RESET)
            | bit(self.flash.reads_fuses(), link::READS_FUSES)
    }

    /// Whether nothing is due during the current instruction, nor for a while after it.
    fn keeps_still(&self, now: u64) -> bool {
        self.deadline > now + SteadyRead::WORTHWHILE_CYCLES
    }

    /// What reading an I/O register would give, without the effects of reading it.
    pub fn peek(&self, address: u16, now: u64) -> Option<Byte> {
        match Register::at(address)? {
            Register::Acsr => Some(self.comparator.acsr.into()),
            register => Some(self.clone().read(register, now, &mut ())),
        }
    }
}

fn register(port: u64) -> Option<Register> {
    Register::at(port.try_into().ok()?)
}

impl Bus for Wired<'_> {
    fn read(&mut self, BusAccess { target, now, .. }: BusAccess<'_>) -> Tagged {
        let (Target::Port(port), chip) = (target, &mut *self.chip) else { return Tagged::clean(0) };
        match port {
            link::STATUS => Tagged::clean(chip.status()),
            link::VECTOR_TABLE => Tagged::clean(chip.vector_table().into()),
            link::FUSES.. => {
                let fuses = chip.fuses;
                Tagged::clean([fuses.low, fuses.lock, fuses.extended, fuses.high][port as usize % 4].into())
            }
            _ => {
                let Byte { value, tag } = self.read_register(port, now);
                Tagged::byte(value, tag)
            }
        }
    }

    fn write(&mut self, BusAccess { target, now, memory, .. }: BusAccess<'_>, data: Tagged) {
        if let Target::Port(port) = target {
            self.write_port(port, data, now, memory);
        }
    }

    fn advance(&mut self, now: u64, _: &mut Memory) -> u64 {
        self.chip.catch_up(now, self.board);
        self.chip.deadline
    }

    fn needs_board(&self) -> bool {
        self.steady_read.is_some()
    }

    fn read_early(&mut self, port: u32, now: u64, horizon: u64) -> Option<EarlyAccess> {
        let was_pending = self.interrupt_pending();
        let Byte { value, tag } = self.read_register(port.into(), now);
        Some(EarlyAccess { value, tag, is_calm: self.is_calm(horizon, was_pending) })
    }

    fn write_early(
        &mut self,
        port: u32,
        value: u8,
        now: u64,
        horizon: u64,
        memory: &mut Memory,
    ) -> Option<EarlyAccess> {
        let (was_pending, status) = (self.interrupt_pending(), self.chip.flash.reads_fuses());
        self.write_port(port.into(), Tagged::clean(value.into()), now, memory);
        let is_unchanged = self.chip.cpu == Cpu::Running && self.chip.flash.reads_fuses() == status;
        Some(EarlyAccess { value: 0, tag: 0, is_calm: is_unchanged && self.is_calm(horizon, was_pending) })
    }

    fn interrupt_pending(&self) -> bool {
        self.chip.requests_interrupt()
    }

    fn acknowledge_interrupt(&mut self, now: u64) -> u8 {
        let vector = self.chip.acknowledge(now);
        self.chip.settle(now, self.board);
        vector
    }
}
