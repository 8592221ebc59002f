//! One mote: a chip on its board.

use std::io;

use sysemu_atmega128::{Atmega128, Byte};
use sysemu_avr::map;
use sysemu_avr::registers::{PC, SP, general};
use sysemu_core::{
    AddressSpace, Channel, DeviceBuffer, Limit, Memory, Output, PhysAddr, Probe, Region, RestoreError, Revision,
    Section, Stop,
};

use crate::air::{Emission, Path};
use crate::board::{Board, Parts};
use crate::clock::{CRYSTALS, Clock};
use crate::config::NetworkConfig;
use crate::parts::at45db::FLASH_BYTES;
use crate::restart::{RestartCause, RestartLog, Restarts};
use crate::rng::Rng;

const SECTION_VERSION: u32 = 1;

pub struct Mote {
    pub id: u16,
    pub chip: Atmega128,
    index: usize,
    pub(crate) board: Board,
}

impl Mote {
    pub(crate) fn new(config: &NetworkConfig, index: usize, revision: Revision) -> io::Result<Self> {
        let own = &config.motes[index];
        let (chance, mut flash) = (Rng { seed: config.seed, mote: own.id }, Memory::new(FLASH_BYTES)?);
        flash.write(PhysAddr(0), &vec![0xff; FLASH_BYTES]);
        let board =
            Board::new(Parts::new(index, chance, revision), flash, Clock::new(config, index), config.noise, revision);
        Ok(Self { id: own.id, chip: Atmega128::new(index, CRYSTALS, own.fuses)?, index, board })
    }

    /// Programs it. Each image starts at address 0, and one that is too large for its memory is not written.
    pub fn load(&mut self, program: &[u8], eeprom: &[u8], external_flash: &[u8]) {
        let memory = &mut self.chip.processor.state.memory;
        if program.len() <= map::FLASH_BYTES as usize {
            memory.write(map::FLASH, program);
        }
        memory.write(map::EEPROM, eeprom);
        self.board.flash.write(PhysAddr(0), external_flash);
    }

    pub fn eeprom(&self) -> &[u8] {
        self.chip.processor.state.memory.page(map::EEPROM.page_number())
    }

    /// The contents of the AT45DB041, page after page.
    pub fn external_flash(&self) -> &[u8] {
        &self.board.flash.bytes()[..FLASH_BYTES]
    }

    /// Its restarts since it was built or restored.
    pub fn restarts(&self) -> impl Iterator<Item = Restarts> {
        self.board.restarts.by_cause.values().copied()
    }

    /// Gives its own readings `tag`, beside the one that all readings get.
    pub fn add_sensor_tag(&mut self, tag: u8) {
        self.board.tags.adc |= tag;
    }

    /// The time of its next cycle.
    pub(crate) fn time(&self) -> u64 {
        self.board.clock.time_of(self.chip.now())
    }

    /// Runs a turn that lasts until the network's time `end`, unless it reaches a count of `instructions` first.
    pub(crate) fn run(&mut self, end: u64, instructions: u64, probe: Option<&mut (dyn Probe + '_)>) -> Stop {
        let limit = Limit { ticks: self.board.clock.cycles_at(end), instructions };
        let is_on = self.board.clock.time_of(0) <= end;
        let stop = if is_on { self.chip.run(&mut self.board, limit, probe) } else { Stop::Limit };
        self.let_radio_catch_up(if is_on { self.time() } else { end });
        stop
    }

    /// Takes what another radio has announced, and says whether it is due sooner for that.
    pub(crate) fn hear(&mut self, path: &Path, emissions: impl Iterator<Item = Emission>) -> bool {
        let is_sooner = self.board.hear(path, emissions);
        if is_sooner {
            self.chip.board_is_due_sooner(&self.board);
        }
        is_sooner
    }

    /// Cuts its supply. Only its flash, its EEPROM and its external flash keep their contents.
    pub(crate) fn switch_off(&mut self) {
        self.board.is_off = true;
        self.chip.switch_off(&mut self.board);
        self.board.reset_flash(self.chip.now());
        self.chip.board_changed(&mut self.board);
    }

    pub(crate) fn reboot(&mut self) {
        self.switch_off();
        self.board.is_off = false;
        self.board.note_restart(self.chip.now(), RestartCause::Reboot);
        self.board.report(self.chip.now());
        self.chip.switch_on(&mut self.board);
    }

    /// Lets time pass for one that has halted for good, or is off.
    pub(crate) fn wait(&mut self, until: u64) {
        let cycles = self.board.clock.cycles_at(until);
        self.chip.wait(&mut self.board, cycles);
        self.let_radio_catch_up(if self.board.clock.time_of(0) <= until { self.time() } else { until });
    }

    /// This moves no pin and no deadline, but makes the state a function of the time.
    fn let_radio_catch_up(&mut self, time: u64) {
        self.board.parts.radio.advance(time, &mut self.board.outbox);
    }

    /// `now` is the network's time.
    pub(crate) fn input(&mut self, now: u64, channel: Channel, bytes: &[u8], tag: u8) {
        let Board { parts, outbox, .. } = &mut self.board;
        match channel {
            Channel::Serial => parts.serial_input.extend(bytes.iter().map(|&value| Byte { value, tag })),
            Channel::Radio => parts.radio.inject(now, bytes, tag, outbox),
            Channel::Adc => parts.sensors.update(bytes),
            _ => return,
        }
        self.board.follow_parts();
        self.chip.board_changed(&mut self.board);
    }

    pub(crate) fn unread_serial(&self) -> usize {
        self.board.parts.serial_input.len() + usize::from(self.chip.has_unread_input(0))
    }

    /// What it has sent on USART0, a line at a time.
    pub(crate) fn take_output(&mut self) -> Vec<Output> {
        let sent = std::mem::take(&mut self.board.serial_output);
        let output = |line: &[(_, Byte)]| {
            let (bytes, tags): (_, Vec<u8>) = line.iter().map(|(_, byte)| (byte.value, byte.tag)).unzip();
            let tags = if tags.iter().any(|&tag| tag != 0) { tags } else { Vec::new() };
            Output { processor: self.index, channel: Channel::Serial, time: line[0].0, bytes, tags }
        };
        sent.split_inclusive(|(_, byte)| byte.value == b'\n').map(output).collect()
    }

    /// `flash_memory` is the index of its external flash among the machine's memories.
    pub(crate) fn regions(&self, flash_memory: usize) -> impl Iterator<Item = Region> {
        let (processor, space) = (self.index, AddressSpace::Flash);
        let external = Region { processor, space, memory: flash_memory, bytes: 0..FLASH_BYTES, first_address: 0 };
        self.chip.regions().into_iter().chain([external])
    }

    fn board_buffers(&self) -> Vec<DeviceBuffer> {
        self.board.parts.clone().data().map(|(name, data)| Byte::buffer(self.index, name, &data)).collect()
    }

    pub(crate) fn write(&mut self, address: u16, value: u8) {
        let state = &mut self.chip.processor.state;
        if address < 32 {
            state.registers_mut().set(general(address as u8), value.into());
        } else if let Some(place) = map::sram(address) {
            state.memory.write(place, &[value]);
        }
    }

    pub(crate) fn jump(&mut self, word: u16, stack: u16) {
        let registers = self.chip.processor.state.registers_mut();
        registers.set(PC, 2 * u64::from(word));
        registers.set(SP, stack.into());
    }

    pub(crate) fn device_buffers(&self) -> impl Iterator<Item = DeviceBuffer> {
        self.chip.device_buffers().into_iter().chain(self.board_buffers())
    }

    fn section_name(&self, suffix: &str) -> String {
        format!("micaz-{}{suffix}", self.index)
    }

    pub(crate) fn save(&self) -> impl Iterator<Item = Section> {
        let mut parts = self.board.parts.clone();
        let (mac, transients) = parts.radio.prepare_save(self.time());
        let own = Section::encode(self.section_name(""), SECTION_VERSION, &parts);
        let mac = mac.map(|it| Section::encode(self.section_name("-mac"), SECTION_VERSION, &it));
        let transients = transients.map(|it| Section::encode(self.section_name("-radio"), SECTION_VERSION, &it));
        let has_started = (self.board.revision >= Revision::Two).then_some(self.board.restarts.has_started);
        let started = has_started.map(|it| Section::encode(self.section_name("-started"), SECTION_VERSION, &it));
        self.chip.save().into_iter().chain([own]).chain(mac).chain(started).chain(transients)
    }

    pub(crate) fn restore(&mut self, sections: &[Section]) -> Result<(), RestoreError> {
        self.board.parts = Section::decode(sections, &self.section_name(""), SECTION_VERSION)?;
        self.chip.restore(sections)?;
        // Revision 1 does not save it.
        let mut has_started = self.chip.processor.state.counts.instructions > 0;
        if self.board.revision >= Revision::Two {
            has_started = Section::decode(sections, &self.section_name("-started"), SECTION_VERSION)?;
            let (mac, name) =
                (Section::decode(sections, &self.section_name("-mac"), SECTION_VERSION)?, self.section_name("-radio"));
            let is_saved = sections.iter().any(|section| section.name == name);
            let transients = is_saved.then(|| Section::decode(sections, &name, SECTION_VERSION)).transpose()?;
            self.board.parts.radio.finish_restore(mac, transients);
        }
        self.board.restarts = RestartLog { has_started, ..RestartLog::default() };
        (self.board.tagged_bytes, self.board.is_off) = (0, self.chip.is_off());
        self.board.follow_parts();
        Ok(())
    }

    pub(crate) fn save_tags(&self) -> impl Iterator<Item = Section> {
        let tags: Vec<u8> = self.board_buffers().into_iter().flat_map(|buffer| buffer.tags).collect();
        let own = Section::encode(self.section_name("-tags"), SECTION_VERSION, &(self.board.tagged_bytes, tags));
        self.chip.save_tags().into_iter().chain([own])
    }

    pub(crate) fn restore_tags(&mut self, sections: &[Section]) -> Result<(), RestoreError> {
        let tags: Vec<u8>;
        (self.board.tagged_bytes, tags) = Section::decode(sections, &self.section_name("-tags"), SECTION_VERSION)?;
        self.board.parts.data().flat_map(|(_, bytes)| bytes).zip(tags).for_each(|(byte, tag)| byte.tag = tag);
        self.board.follow_parts();
        self.chip.restore_tags(sections)
    }
}
