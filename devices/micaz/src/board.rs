//! The MicaZ board: what the ATmega128's pins are connected to.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use sysemu_atmega128::{self as chip, Analog, Byte, Drive, Frequencies, Pins, SleepMode, Voltage};
use sysemu_core::{Memory, Nanos, Revision};

use crate::air::{Emission, Path};
use crate::cc2420::{Cc2420, Outbox};
use crate::clock::Clock;
use crate::event::{MoteEventKind, MoteState, Part};
use crate::parts::at45db::{At45db, Surroundings};
use crate::parts::ds2401::Ds2401;
use crate::parts::sensors::Sensors;
use crate::parts::wiring::*;
use crate::restart::{RestartCause, RestartLog};
use crate::rng::{Purpose, Rng};

/// Wan and Cao timed 16 EEPROM writes on a real mote: 919,869 to 920,022 cycles. These give that mean and spread.
const EEPROM_WRITE_CYCLES: u64 = 57_496;
const EEPROM_WRITE_SPREAD: u32 = 24;

/// The state of a board.
#[derive(Clone, Serialize, Deserialize)]
pub struct Parts {
    pub radio: Cc2420,
    flash: At45db,
    serial_id: Ds2401,
    pub sensors: Sensors,
    /// What the host has sent to USART0, and the line has not yet carried.
    pub serial_input: VecDeque<Byte>,
    pub chance: Rng,
    /// What the chip does to the pins.
    chip: Drive,
    sleep: Option<SleepMode>,
}

impl Parts {
    pub fn new(index: usize, chance: Rng, revision: Revision) -> Self {
        let (radio, serial_id) = (Cc2420::new(index, revision), Ds2401::new(chance.mote));
        let (flash, sensors, serial_input, chip, sleep) = Default::default();
        Self { radio, flash, serial_id, sensors, serial_input, chance, chip, sleep }
    }

    fn deadline(&self) -> u64 {
        self.radio.deadline().min(self.flash.deadline()).min(self.serial_id.deadline())
    }

    fn drive(&self) -> Drive {
        let mut drive = Drive::default();
        LEDS.into_iter().for_each(|pin| drive.high.set(pin, true));
        drive.high.set(SERIAL_ID, true);
        if let Some(radio) = self.radio.outputs() {
            drive.set(RADIO_FIFO, radio.fifo);
            drive.set(RADIO_FIFOP, radio.fifop);
            drive.set(RADIO_SFD, radio.sfd);
            drive.set(RADIO_CCA, radio.cca);
        }
        if let Some(bit) = self.flash.output() {
            drive.set(FLASH_OUT, bit.value != 0);
            drive.tags[FLASH_OUT.port() as usize] = bit.tag;
        }
        if self.serial_id.pulls_low() {
            drive.set(SERIAL_ID, false);
        }
        drive
    }

    /// Whatever can hold tags, by name.
    pub fn data(&mut self) -> impl Iterator<Item = (&'static str, Vec<&mut Byte>)> {
        let line = ("serial line", self.serial_input.iter_mut().collect());
        self.radio.data().into_iter().chain(self.flash.data()).chain([line])
    }

    /// What each of [`Part::ALL`] draws at 3 V, in nanoamperes. The figures are those of Avrora's model.
    fn currents(&self) -> [u32; 5] {
        let cpu = match self.sleep {
            None => 7_566_700,
            Some(SleepMode::Idle) => 3_343_300,
            Some(SleepMode::AdcNoiseReduction) => 988_400,
            Some(SleepMode::PowerDown) => 115_800,
            Some(SleepMode::PowerSave) => 123_700,
            Some(SleepMode::Standby) => 235_600,
            Some(SleepMode::ExtendedStandby) => 243_300,
        };
        let lit = self.state().leds.into_iter().map(u32::from).sum::<u32>();
        let senses = SENSOR_POWER.into_iter().any(|pin| self.chip.level(pin) == Some(true));
        [cpu, self.radio.current(), self.flash.current(), lit * 2_200_000, u32::from(senses) * 700_000]
    }

    fn state(&self) -> MoteState {
        let leds = LEDS.map(|pin| self.chip.level(pin) == Some(false));
        MoteState { is_on: true, is_awake: self.sleep.is_none(), radio: self.radio.state(), leds }
    }
}

/// The tags that sources inside a mote give.
#[derive(Clone, Copy, Default)]
pub struct SourceTags {
    pub radio: u8,
    pub adc: u8,
}

/// A board's state, and what surrounds it.
pub struct Board {
    pub parts: Parts,
    /// The AT45DB's array.
    pub flash: Memory,
    pub clock: Clock,
    noise: u16,
    pub revision: Revision,
    /// Whether the mote has no supply. The chip's state holds that.
    pub is_off: bool,
    pub tags: SourceTags,
    /// How many bytes those sources have tagged.
    pub tagged_bytes: u64,
    pub outbox: Outbox,
    pub serial_output: Vec<(Nanos, Byte)>,
    pub restarts: RestartLog,
    /// These follow from `parts`. The chip asks for them far more often than they change.
    drive: Drive,
    deadline: u64,
    /// The levels and currents last reported, while someone observes.
    observed: Option<(Pins, [u32; 5], MoteState)>,
}

impl Board {
    pub fn new(parts: Parts, flash: Memory, clock: Clock, noise: u16, revision: Revision) -> Self {
        let (tags, tagged_bytes, outbox, serial_output, restarts, observed) = Default::default();
        let (drive, deadline) = (parts.drive(), clock.first_cycle_from(parts.deadline()));
        Self {
            parts,
            flash,
            clock,
            noise,
            revision,
            is_off: false,
            tags,
            tagged_bytes,
            outbox,
            serial_output,
            restarts,
            drive,
            deadline,
            observed,
        }
    }

    /// Must follow each change to `parts` that can move a pin or the deadline.
    pub fn follow_parts(&mut self) {
        (self.drive, self.deadline) = (self.parts.drive(), self.clock.first_cycle_from(self.parts.deadline()));
    }

    /// What losing the supply does to the external flash. The radio loses its own with the chip's pins.
    pub fn reset_flash(&mut self, now: u64) {
        self.parts.flash = At45db::default();
        self.follow_parts();
        self.report(now);
    }

    /// Takes what another radio has announced, and says whether that brings the deadline forward.
    pub fn hear(&mut self, path: &Path, emissions: impl Iterator<Item = Emission>) -> bool {
        let Parts { radio, chance, .. } = &mut self.parts;
        emissions.for_each(|emission| path.carry(emission, &mut radio.signals, *chance));
        let before = self.deadline;
        self.deadline = before.min(self.clock.first_cycle_from(radio.deadline()));
        self.deadline < before
    }

    /// Reports the pins and currents as they are, and from now on each change.
    pub fn start_reporting(&mut self, now: u64) {
        if self.observed.is_none() {
            self.observed = Some((Pins(u64::MAX), [u32::MAX; 5], MoteState::default()));
            self.report(now);
        }
    }

    pub fn report(&mut self, cycles: u64) {
        let Some((old_pins, old_currents, old_state)) = self.observed else { return };
        let pins = self.parts.chip.resolve(&self.drive);
        let currents = if self.is_off { [0; 5] } else { self.parts.currents() };
        let changed =
            Part::ALL.into_iter().zip(currents).filter(|&(part, current)| old_currents[part as usize] != current);
        let changes = changed.map(|(part, current)| MoteEventKind::Current(part, current));
        let time = self.clock.time_of(cycles);
        self.outbox
            .events
            .extend(changes.chain((pins != old_pins).then_some(MoteEventKind::Pins(pins))).map(|it| (time, it)));
        let state = if self.is_off { MoteState::default() } else { self.parts.state() };
        self.outbox.events.extend((state != old_state).then_some((time, MoteEventKind::State(state))));
        self.observed = Some((pins, currents, state));
    }

    pub fn note_restart(&mut self, cycles: u64, cause: RestartCause) {
        let time = self.clock.time_of(cycles);
        self.restarts.note(self.parts.chance.mote, Nanos(time), cause);
        self.outbox.events.extend(self.observed.map(|_| (time, MoteEventKind::Restarted(cause))));
    }
}

impl chip::Board for Board {
    fn deadline(&self) -> u64 {
        self.deadline
    }

    fn advance(&mut self, now: u64) {
        let time = self.clock.time_of(now);
        self.parts.radio.advance(time, &mut self.outbox);
        self.parts.flash.advance(time);
        self.parts.serial_id.advance(time);
        self.follow_parts();
        self.report(now);
    }

    fn drive(&self) -> Drive {
        self.drive
    }

    fn pins_changed(&mut self, now: u64, chip: &Drive) {
        let (time, parts) = (self.clock.time_of(now), &mut self.parts);
        let is_low = |drive: &Drive, pin| drive.level(pin) == Some(false);
        let of_radio =
            |drive: &Drive| [drive.high.has(RADIO_VREN), !is_low(drive, RADIO_RSTN), !is_low(drive, RADIO_CSN)];
        if of_radio(chip) != of_radio(&parts.chip) {
            parts.radio.set_pins(time, of_radio(chip), &mut self.outbox);
        }
        let (clock, data) = (chip.high.has(FLASH_CLOCK), chip.high.has(FLASH_IN));
        let (array, events) = (&mut self.flash, &mut self.outbox.events);
        let around = Surroundings { now: time, array, events, revision: self.revision };
        parts.flash.set_pins(is_low(chip, FLASH_CS), [clock, data], around);
        parts.serial_id.set_line(time, is_low(chip, SERIAL_ID));
        parts.chip = *chip;
        self.follow_parts();
        self.report(now);
    }

    /// A write that changes no pin is taken to repeat the last bit of data. So is an edge of the clock alone: a driver
    /// may skip the write for a bit that stays as it is.
    fn shifting(&mut self, changed: Pins, tag: u8) {
        if changed.has(FLASH_IN) || changed == Pins::default() {
            self.parts.flash.tag_input(tag);
        } else if changed.has(FLASH_CLOCK) {
            self.parts.flash.tag_incoming(tag);
        }
    }

    fn spi_exchange(&mut self, now: u64, byte: Byte) -> Byte {
        let (time, millivolts) = (self.clock.time_of(now), self.parts.sensors.microvolts(Analog::Avcc, 0) / 1000);
        let reply = self.parts.radio.exchange(time, byte, self.tags.radio, millivolts, &mut self.outbox);
        let bytes_read = std::mem::take(&mut self.outbox.bytes_read);
        self.tagged_bytes += if self.tags.radio == 0 { 0 } else { bytes_read };
        self.follow_parts();
        self.report(now);
        reply
    }

    fn usart_transmit(&mut self, now: u64, usart: usize, byte: Byte) {
        if usart == 0 {
            self.serial_output.push((Nanos(self.clock.time_of(now)), byte));
        }
    }

    fn usart_receive(&mut self, _: u64, usart: usize) -> Option<Byte> {
        if usart == 0 { self.parts.serial_input.pop_front() } else { None }
    }

    fn voltage(&mut self, now: u64, pin: Analog) -> Voltage {
        let noise = self.parts.chance.around_zero(self.noise.into(), Purpose::Noise, now);
        self.tagged_bytes += u64::from(self.tags.adc != 0);
        Voltage { microvolts: self.parts.sensors.microvolts(pin, noise), tag: self.tags.adc }
    }

    fn eeprom_write_cycles(&mut self, now: u64, _: Frequencies) -> u64 {
        EEPROM_WRITE_CYCLES.saturating_add_signed(self.parts.chance.around_zero(
            EEPROM_WRITE_SPREAD,
            Purpose::EepromWrite,
            now,
        ))
    }

    fn sleep_changed(&mut self, now: u64, mode: Option<SleepMode>) {
        self.parts.sleep = mode;
        self.report(now);
    }

    fn watchdog_expired(&mut self, now: u64) {
        self.note_restart(now, RestartCause::Watchdog);
    }

    fn interrupt_taken(&mut self, now: u64, vector: u8) {
        self.restarts.last_interrupt = Some((now, vector));
    }

    fn ignores_clock_divider(&self) -> bool {
        self.revision < Revision::Two
    }

    fn passed_address_zero(&mut self, now: u64) {
        if let Some(cause) = self.restarts.cause_of_start(now) {
            self.note_restart(now, cause);
        }
        self.restarts.has_started = true;
    }
}
