//! What happens by itself: deadlines, changes on pins, sleep and resets.

use super::map::Register;
use super::{POWER_ON_RESET, Peripherals, WATCHDOG_RESET};
use crate::board::Board;
use crate::clock::NEVER;
use crate::eeprom::Eeprom;
use crate::pins::{Drive, Pin, Pins, Port};
use crate::power::{Cpu, SleepMode};
use crate::timer::Register::{High, Low};
use crate::watchdog::Watchdog;

const SS: Pin = Port::B.pin(0);
/// Those that can interrupt, or that a timer counts or captures.
const SENSED_PINS: Pins = Pins(Pins::of(Port::D, 0xdf).0 | Pins::of(Port::E, 0xf0).0);
/// The receive and transmit pins of each USART.
const USART_PINS: [(Pin, Pin); 2] = [(Port::E.pin(0), Port::E.pin(1)), (Port::D.pin(2), Port::D.pin(3))];
/// How long the CPU stays halted after its clock has started.
const WAKE_UP_CYCLES: u64 = 4;

impl Peripherals {
    /// Does what is due by `now`, each thing at its own time.
    #[inline]
    pub fn catch_up(&mut self, now: u64, board: &mut dyn Board) {
        while self.deadline <= now {
            self.fire(self.deadline, board);
        }
        if matches!(self.cpu, Cpu::Dozing { .. } | Cpu::Stalling { .. }) {
            self.halt(now, board);
        }
    }

    fn fire(&mut self, now: u64, board: &mut dyn Board) {
        if board.deadline() <= now {
            board.advance(now);
        }
        if now < self.quiet_until {
            self.finish_spi(now, board);
            return self.follow_drive(now, board);
        }
        let (clocks, io_time) = (&self.clocks, self.clocks.io.at(now));
        self.timers.advance(clocks, now);
        for (number, usart) in self.usarts.iter_mut().enumerate() {
            if clocks.io.when(usart.deadline()) <= now
                && let Some(byte) = usart.advance(io_time)
            {
                board.usart_transmit(now, number, byte);
            }
        }
        self.finish_spi(now, board);
        let clocks = &self.clocks;
        if clocks.io.when(self.twi.deadline()) <= now {
            self.twi.complete(io_time, |request| board.twi(now, request));
        }
        if clocks.adc.when(self.adc.deadline()) <= now {
            self.adc.complete(clocks.adc.at(now), |pin| board.voltage(now, pin));
        }
        if self.eeprom.deadline() <= now {
            self.eeprom.complete();
        }
        if self.flash.deadline() <= now {
            self.flash.complete();
        }
        match self.cpu {
            _ if self.watchdog.deadline(clocks.frequencies) <= now => self.reset(now, board),
            Cpu::Waking { until } if until <= now => self.wake(now, board),
            Cpu::Stalled { until } if until <= now => self.cpu = Cpu::Running,
            _ => {}
        }
        self.settle(now, board);
    }

    fn finish_spi(&mut self, now: u64, board: &mut dyn Board) {
        if self.spi_deadline() <= now {
            self.spi.complete(|byte| board.spi_exchange(now, byte));
        }
    }

    /// Follows a change through the pins to the interrupts, and finds the next deadline.
    pub fn settle(&mut self, now: u64, board: &mut dyn Board) {
        self.update_drive(now, board);
        self.update_levels(now, board);
        self.follow_levels(now, board);
    }

    /// All that [`settle`](Self::settle) would do after a write to `register`.
    pub(super) fn follow_write(&mut self, register: Register, now: u64, board: &mut dyn Board) {
        match register {
            Register::Port(_) | Register::Ddr(_) => {
                self.update_drive(now, board);
                self.follow_drive(now, board);
            }
            Register::Spcr | Register::Spsr => self.follow_drive(now, board),
            Register::Mcucr => self.follow_nothing(now, board),
            Register::TimerFlags(_) | Register::TimerMask(_) | Register::Timer(_, Low(_) | High(_)) => {
                self.follow_levels(now, board);
            }
            _ => self.settle(now, board),
        }
    }

    /// All that it would do after a change that reaches no pin, interrupt or deadline: let the comparator sample.
    pub(super) fn follow_nothing(&mut self, now: u64, board: &mut dyn Board) {
        if self.comparator.is_watched() {
            self.follow_levels(now, board);
        }
    }

    /// The rest of it, if nothing has changed but the SPI, the board and what the chip drives.
    fn follow_drive(&mut self, now: u64, board: &mut dyn Board) {
        let changed = self.update_levels(now, board);
        if changed.0 & SENSED_PINS.0 != 0
            || self.spi.requests()
            || self.comparator.is_watched()
            || self.quiet_until <= now
        {
            return self.follow_levels(now, board);
        }
        self.follow_spi_request();
        self.set_deadline(now, board);
    }

    /// The rest of it, if no pin has changed.
    pub(super) fn follow_levels(&mut self, now: u64, board: &mut dyn Board) {
        if self.comparator.is_watched() {
            self.compare(now, board);
        }
        if self.clocks.io.is_running() {
            for (number, usart) in self.usarts.iter_mut().enumerate() {
                usart.listen(self.clocks.io.at(now), || board.usart_receive(now, number));
            }
        }
        self.requests = self.gather_requests();
        if let Cpu::Asleep { mode, interrupts: true } = self.cpu
            && self.requests & mode.wake_sources() != 0
        {
            self.cpu = Cpu::Waking { until: now + mode.start_up_cycles(self.fuses) };
        }
        self.quiet_until = self.own_deadline();
        self.set_deadline(now, board);
    }

    /// All that [`settle`](Self::settle) would do after a write to SPDR, which is the most frequent by far.
    pub(super) fn follow_spi(&mut self) {
        self.follow_spi_request();
        self.deadline = self.deadline.min(self.spi_deadline());
    }

    fn set_deadline(&mut self, now: u64, board: &dyn Board) {
        self.deadline = self.quiet_until.min(self.spi_deadline()).min(board.deadline()).max(now);
    }

    fn spi_deadline(&self) -> u64 {
        self.clocks.io.when(self.spi.deadline())
    }

    /// The earliest deadline but for the SPI's.
    fn own_deadline(&self) -> u64 {
        let serial = [self.usarts[0].deadline(), self.usarts[1].deadline(), self.twi.deadline()];
        let deadlines = [
            self.timers.deadline(&self.clocks),
            self.clocks.io.when(serial.into_iter().fold(NEVER, u64::min)),
            self.clocks.adc.when(self.adc.deadline()),
            self.eeprom.deadline(),
            self.flash.deadline(),
            self.watchdog.deadline(self.clocks.frequencies),
            if let Cpu::Waking { until } | Cpu::Stalled { until } = self.cpu { until } else { NEVER },
        ];
        deadlines.into_iter().fold(NEVER, u64::min)
    }

    /// What the ports do to the pins, and the peripherals that override them.
    pub fn outputs(&self) -> Drive {
        let mut drive = self.ports.drive();
        self.timers.override_pins(&mut drive);
        for (usart, (receive_pin, transmit_pin)) in self.usarts.iter().zip(USART_PINS) {
            let (receives, transmits) = usart.owns_pins();
            if receives {
                drive.driven.set(receive_pin, false);
            }
            if transmits {
                drive.set(transmit_pin, true);
            }
        }
        drive
    }

    fn update_drive(&mut self, now: u64, board: &mut dyn Board) {
        let drive = self.outputs();
        // A change of tags alone must not call the board: tags never affect what the guest sees.
        let before = std::mem::replace(&mut self.drive, drive);
        if (before.driven, before.high) != (drive.driven, drive.high) {
            board.pins_changed(now, &drive);
        }
    }

    /// Returns the pins that have changed.
    fn update_levels(&mut self, now: u64, board: &mut dyn Board) -> Pins {
        let (drive, outside) = (self.drive, board.drive());
        let (before, after) = (self.levels, drive.resolve(&outside));
        if before != after {
            self.levels = after;
            self.external.observe(before, after, self.clocks.io.is_running());
            if self.clocks.io.is_running() {
                self.timers.observe(before, after, self.comparator.captures(), &self.clocks, now);
            }
        }
        if self.spi.is_master() && drive.level(SS).is_none() && outside.level(SS) == Some(false) {
            self.spi.lose_mastery();
        }
        Pins(before.0 ^ after.0)
    }

    pub(super) fn compare(&mut self, now: u64, board: &mut dyn Board) {
        if let Some(high) = self.comparator.compare(&self.adc, |pin| board.voltage(now, pin))
            && self.comparator.captures()
        {
            self.timers.capture_edge(1, high, &self.clocks, now);
        }
    }

    /// Stops the CPU, as the instruction that has just ended asked.
    fn halt(&mut self, now: u64, board: &mut dyn Board) {
        self.cpu = match (self.cpu, SleepMode::from_mcucr(self.mcucr)) {
            (Cpu::Stalling { cycles }, _) => Cpu::Stalled { until: now + cycles },
            // The oscillator has no time to stop.
            (Cpu::Dozing { interrupts: true }, Some(mode)) if self.requests & mode.wake_sources() != 0 => {
                Cpu::Stalled { until: now + WAKE_UP_CYCLES }
            }
            (Cpu::Dozing { interrupts }, Some(mode)) => {
                self.clocks.gate(now, Some(mode));
                if self.clocks.adc.is_running() {
                    self.adc.sleep(self.clocks.adc.at(now));
                }
                board.sleep_changed(now, Some(mode));
                Cpu::Asleep { mode, interrupts }
            }
            _ => Cpu::Running,
        };
        self.settle(now, board);
    }

    fn wake(&mut self, now: u64, board: &mut dyn Board) {
        if matches!(self.cpu, Cpu::Asleep { .. } | Cpu::Waking { .. }) {
            self.clocks.gate(now, None);
            board.sleep_changed(now, None);
        }
        self.cpu = Cpu::Stalled { until: now + WAKE_UP_CYCLES };
    }

    fn reset(&mut self, now: u64, board: &mut dyn Board) {
        self.wake(now, board);
        board.watchdog_expired(now);
        self.restart(self.mcucsr & 0x1f | WATCHDOG_RESET, now);
    }

    /// `causes` are the reset flags of MCUCSR.
    fn restart(&mut self, causes: u8, now: u64) {
        let fresh = Self::after_reset(self.clocks.clone(), self.fuses, causes, now);
        *self = Self {
            reset_pending: true,
            eeprom: self.eeprom.after_reset(),
            drive: self.drive,
            levels: self.levels,
            ..fresh
        };
    }

    pub fn switch_off(&mut self, now: u64, board: &mut dyn Board) {
        self.wake(now, board);
        self.restart(0, now);
        (self.cpu, self.watchdog, self.eeprom) = (Cpu::Off, Watchdog::new(false, now), Eeprom::default());
        self.settle(now, board);
    }

    pub fn switch_on(&mut self, now: u64, board: &mut dyn Board) {
        self.restart(POWER_ON_RESET, now);
        self.settle(now, board);
    }

    /// Whether the CPU sleeps with interrupts disabled, with no watchdog to reset it and no byte left to send.
    pub fn is_halted_for_good(&self) -> bool {
        matches!(self.cpu, Cpu::Asleep { interrupts: false, .. })
            && self.watchdog.deadline(self.clocks.frequencies) == NEVER
            && !(self.clocks.io.is_running() && self.usarts.iter().any(|usart| usart.is_transmitting()))
    }
}
