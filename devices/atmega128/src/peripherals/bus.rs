//! The peripherals and their board, as the core's bus.

use sysemu_avr::{link, registers};
use sysemu_core::{Bus, BusAccess, Early, EarlyRead, Limit, Memory, State, Tagged, Target};

use super::Peripherals;
use super::map::{Register, SPSR, XDIV};
use crate::board::Board;
use crate::byte::Byte;
use crate::pins::{Pins, Port};
use crate::polling::{PollingLoops, SteadyRead};
use crate::power::Cpu;

/// The I bit of SREG.
const INTERRUPTS_ENABLED: u8 = 0x80;

const XDIVEN: u8 = 0x80;

pub struct Wired<'a> {
    chip: &'a mut Peripherals,
    board: &'a mut dyn Board,
    /// With these, the core is stopped after a read that may be part of a polling loop. This is that read.
    loops: Option<&'a mut PollingLoops>,
    steady_read: Option<SteadyRead>,
    /// The port and the cycle of the last read.
    last_read: (u64, u64),
}

impl<'a> Wired<'a> {
    pub fn new(chip: &'a mut Peripherals, board: &'a mut dyn Board, loops: Option<&'a mut PollingLoops>) -> Self {
        Self { chip, board, loops, steady_read: None, last_read: (0, 0) }
    }

    /// Whether XDIV is on, so that the chip cannot go on.
    #[inline]
    pub fn has_divided_clock(&self) -> bool {
        self.chip.inert[XDIV] & XDIVEN != 0 && !self.board.ignores_clock_divider()
    }

    #[inline(always)]
    fn read_register(&mut self, port: u64, now: u64) -> Byte {
        // Reserved addresses, and external memory that is not there, read as zero.
        let Some(register) = register(port) else { return Byte::default() };
        let byte = self.chip.read(register, now, self.board);
        let (last_port, then) = std::mem::replace(&mut self.last_read, (port, now));
        let is_repeated = last_port == port && now <= then + SteadyRead::LONGEST_ROUND;
        if is_repeated && self.loops.is_some() && self.chip.keeps_still(now) && self.chip.is_awaited(register, now) {
            self.steady_read = Some(SteadyRead { address: port as u16, byte });
        }
        byte
    }

    fn write_port(&mut self, port: u64, data: Tagged, now: u64, memory: &mut Memory) {
        let chip = &mut *self.chip;
        // `sbi` and `cbi` read a register, and then change it.
        self.steady_read = None;
        match port {
            link::SLEEP => {
                chip.cpu = Cpu::Dozing { interrupts: data.value != 0 };
                return chip.follow_nothing(now, self.board);
            }
            link::START => return self.board.passed_address_zero(now),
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
                chip.write(register, byte, now, self.board, memory);
                if matches!(register, Register::Spdr) {
                    // The loop that waits for the transfer is likely to follow at once.
                    let status =
                        chip.spi.status_during_transfer().filter(|_| self.loops.is_some() && chip.keeps_still(now));
                    self.steady_read = status.map(|status| SteadyRead { address: SPSR, byte: status.into() });
                    return chip.follow_spi();
                }
                return chip.follow_write(register, now, self.board);
            }
        }
        chip.settle(now, self.board);
    }

    #[inline(never)]
    fn read_other_early(&mut self, port: u32, now: u64, horizon: u64) -> EarlyRead {
        if let Some(Register::Timer(number, register)) = register(port.into()) {
            return calm(self.chip.timers.read(number, register, &self.chip.clocks, now));
        }
        let was_pending = self.interrupt_pending();
        let Byte { value, tag } = self.read_register(port.into(), now);
        EarlyRead { outcome: outcome(tag == 0 && self.is_calm(horizon, was_pending)), value, tag }
    }

    #[inline(never)]
    fn write_other_early(&mut self, port: u32, value: u8, now: u64, horizon: u64, memory: &mut Memory) -> Early {
        let (was_pending, read_fuses) = (self.interrupt_pending(), self.chip.flash.reads_fuses());
        self.write_port(port.into(), Tagged::clean(value.into()), now, memory);
        let is_unchanged = self.chip.cpu == Cpu::Running && self.chip.flash.reads_fuses() == read_fuses;
        outcome(is_unchanged && self.is_calm(horizon, was_pending))
    }

    /// Whether an access has left no deadline before cycle `horizon`, no loop to skip, and no new interrupt.
    #[inline]
    fn is_calm(&self, horizon: u64, was_pending: bool) -> bool {
        self.chip.deadline >= horizon && !self.needs_board() && (was_pending || !self.interrupt_pending())
    }
}

impl Peripherals {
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

fn outcome(is_calm: bool) -> Early {
    if is_calm { Early::Calm } else { Early::Eventful }
}

fn calm(value: u8) -> EarlyRead {
    EarlyRead { outcome: Early::Calm, value, tag: 0 }
}

fn register(port: u64) -> Option<Register> {
    Register::at(port.try_into().ok()?)
}

impl Bus for Wired<'_> {
    fn read(&mut self, BusAccess { target, now, .. }: BusAccess<'_>) -> Tagged {
        let (Target::Port(port), chip) = (target, &mut *self.chip) else { return Tagged::clean(0) };
        match port {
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
        self.steady_read.is_some() || self.has_divided_clock()
    }

    fn skip_waiting(&mut self, state: &mut State, limit: Limit) -> bool {
        let is_interrupted = self.interrupt_pending() && registers::sreg(state.registers()) & INTERRUPTS_ENABLED != 0;
        if let (Some(read), Some(loops)) = (self.steady_read.take().filter(|_| !is_interrupted), &mut self.loops) {
            loops.skip_rounds(read, state, Limit { ticks: limit.ticks.min(self.chip.deadline), ..limit });
        }
        !self.has_divided_clock()
    }

    fn read_early(&mut self, port: u32, now: u64, horizon: u64) -> EarlyRead {
        // These are most of all reads, and neither can have any news.
        let value = register(port.into()).and_then(|register| match register {
            Register::Timer(number, half) => self.chip.timers.read_count_quietly(number, half, &self.chip.clocks, now),
            _ => self.chip.setting(register),
        });
        value.map_or_else(|| self.read_other_early(port, now, horizon), calm)
    }

    fn write_early(&mut self, port: u32, value: u8, now: u64, horizon: u64, memory: &mut Memory) -> Early {
        let is_idle =
            |register| u64::from(port) != link::SHIFTING_PORT && self.chip.is_unaffected_by(register, value.into());
        if register(port.into()).is_some_and(is_idle) {
            return Early::Calm;
        }
        self.write_other_early(port, value, now, horizon, memory)
    }

    fn status(&self) -> u64 {
        let (chip, bit) = (&*self.chip, |condition: bool, bit: u64| if condition { bit } else { 0 });
        bit(chip.cpu != Cpu::Running, link::HALTED)
            | bit(chip.is_halted_for_good(), link::HALTED_FOR_GOOD)
            | bit(chip.reset_pending, link::RESET)
            | bit(chip.flash.reads_fuses(), link::READS_FUSES)
    }

    fn interrupt_pending(&self) -> bool {
        self.chip.requests_interrupt()
    }

    fn acknowledge_interrupt(&mut self, now: u64) -> u8 {
        let vector = self.chip.acknowledge(now);
        if vector == 0 {
            self.chip.settle(now, self.board)
        } else {
            self.board.interrupt_taken(now, vector);
            self.chip.follow_levels(now, self.board)
        }
        vector
    }
}
