//! The whole chip.

use std::io;
use std::sync::{Arc, LazyLock};

use sysemu_avr::{Avr, map, registers};
use sysemu_core::{
    AddressSpace, DeviceBuffer, Halt, Limit, PhysAddr, Probe, Processor, Region, RestoreError, Section, Stop, Tagged,
};

use crate::board::{Board, TwiReply, TwiRequest};
use crate::byte::Byte;
use crate::clock::Frequencies;
use crate::fuses::Fuses;
use crate::peripherals::{Peripherals, Wired};
use crate::pins::{Drive, Pins};
use crate::polling::PollingLoops;
use crate::power::Cpu;

const SECTION_VERSION: u32 = 1;

pub struct Atmega128 {
    /// The core, with flash, SRAM and EEPROM in its memory as [`sysemu_avr::map`] lays them out.
    pub processor: Processor,
    index: usize,
    peripherals: Peripherals,
    loops: PollingLoops,
}

impl Atmega128 {
    /// A chip just powered on, with flash and EEPROM erased. `index` is its place in its machine.
    pub fn new(index: usize, frequencies: Frequencies, fuses: Fuses) -> io::Result<Self> {
        static CORE: LazyLock<Arc<Avr>> = LazyLock::new(Arc::default);
        let mut processor = Processor::new(index, CORE.clone(), map::MEMORY_BYTES)?;
        processor.state.memory.write(map::FLASH, &vec![0xff; map::FLASH_BYTES as usize]);
        processor.state.memory.write(map::EEPROM, &[0xff; map::EEPROM_BYTES as usize]);
        Avr::reset(processor.state.registers_mut(), fuses.reset_address());
        Ok(Self {
            processor,
            index,
            peripherals: Peripherals::new(frequencies, fuses),
            loops: PollingLoops::new(CORE.clone()),
        })
    }

    /// Cycles since power-on.
    pub fn now(&self) -> u64 {
        self.processor.state.counts.ticks
    }

    /// Runs the chip and its board. An instruction may end up to four cycles past a limit in ticks.
    ///
    /// [`Halt::Asleep`] means that the CPU sleeps with interrupts disabled and nothing
    /// can wake it. Time then stands still, unless the board goes on with [`wait`](Self::wait).
    pub fn run(&mut self, board: &mut dyn Board, limit: Limit, probe: Option<&mut (dyn Probe + '_)>) -> Stop {
        if self.sleeps_through(board, limit) {
            return Stop::Limit;
        }
        // A probe may want to see every round of a polling loop.
        let mut bus = Wired::new(&mut self.peripherals, board, probe.is_none().then_some(&mut self.loops));
        let mut stop = self.processor.run(&mut bus, limit, probe);
        if bus.has_divided_clock() {
            stop = Stop::Halt(Halt::Unsupported { pc: self.processor.pc(), what: "dividing the clock by XDIV".into() });
        }
        self.peripherals.catch_up(self.now(), board);
        stop
    }

    /// Does what is due while the CPU sleeps, without touching the core. Returns whether that lasts up to `limit`.
    fn sleeps_through(&mut self, board: &mut dyn Board, limit: Limit) -> bool {
        let counts = &mut self.processor.state.counts;
        if limit.ticks > u64::MAX / 2 || counts.instructions >= limit.instructions {
            return false;
        }
        while matches!(self.peripherals.cpu, Cpu::Asleep { interrupts: true, .. }) {
            let has_arrived = counts.ticks >= limit.ticks;
            if !has_arrived {
                counts.ticks = counts.ticks.max(limit.ticks.min(self.peripherals.deadline));
            }
            self.peripherals.catch_up(counts.ticks, board);
            if has_arrived {
                return true;
            }
        }
        false
    }

    /// Lets time pass up to cycle `until`, with the CPU doing nothing.
    pub fn wait(&mut self, board: &mut dyn Board, until: u64) {
        self.processor.state.counts.ticks = self.now().max(until);
        self.peripherals.catch_up(self.now(), board);
    }

    /// Call this between runs, after changing the board's pins, voltages, serial input or deadline.
    pub fn board_changed(&mut self, board: &mut dyn Board) {
        self.peripherals.settle(self.now(), board);
        self.peripherals.catch_up(self.now(), board);
    }

    /// Call this between runs, after changing nothing of the board but to bring its deadline forward. Unlike
    /// [`board_changed`](Self::board_changed), it makes no difference when.
    pub fn board_is_due_sooner(&mut self, board: &dyn Board) {
        self.peripherals.deadline = self.peripherals.deadline.min(board.deadline());
    }

    /// Cuts the supply. SRAM and the registers are lost, and the pins float. Only [`wait`](Self::wait) passes time then.
    pub fn switch_off(&mut self, board: &mut dyn Board) {
        let state = &mut self.processor.state;
        state.memory.write(map::SRAM, &vec![0; map::SRAM_ADDRESSES.len()]);
        (0..32).for_each(|number| state.registers_mut().set_tagged(registers::general(number), Tagged::clean(0)));
        Avr::reset(state.registers_mut(), self.peripherals.fuses.reset_address());
        self.peripherals.switch_off(self.now(), board);
    }

    /// Gives a chip that is off its supply again.
    pub fn switch_on(&mut self, board: &mut dyn Board) {
        self.peripherals.switch_on(self.now(), board);
    }

    pub fn is_off(&self) -> bool {
        self.peripherals.cpu == Cpu::Off
    }

    /// The first cycle at which the chip or its board may do anything.
    pub fn next_activity(&self) -> u64 {
        if self.peripherals.cpu == Cpu::Running { self.now() } else { self.peripherals.deadline }
    }

    /// Whether [`run`](Self::run) would give [`Halt::Asleep`].
    pub fn is_halted_for_good(&self) -> bool {
        self.peripherals.is_halted_for_good()
    }

    /// Clocks a byte through the SPI as an outside master. Gives `None` unless the chip is a slave.
    pub fn spi_exchange(&mut self, board: &mut dyn Board, byte: Byte) -> Option<Byte> {
        let mut sent = None;
        if self.peripherals.spi.is_slave() {
            self.peripherals.spi.complete(|own| {
                sent = Some(own);
                byte
            });
            self.board_changed(board);
        }
        sent
    }

    /// Takes a step as an outside TWI master. `None` means that the chip holds the bus: run it, and ask again.
    pub fn twi(&mut self, board: &mut dyn Board, request: TwiRequest) -> Option<TwiReply> {
        let reply = self.peripherals.twi.serve(request);
        self.board_changed(board);
        reply
    }

    /// What the chip does to its pins.
    pub fn drive(&self) -> Drive {
        self.peripherals.outputs()
    }

    /// The pins that are high, whoever drives them.
    pub fn levels(&self) -> Pins {
        self.peripherals.levels
    }

    /// Whether USART 0 or 1 has a byte from the board that the firmware has yet to read.
    pub fn has_unread_input(&self, usart: usize) -> bool {
        self.peripherals.usarts[usart].has_unread_input()
    }

    /// The byte at a data address, as a debugger sees it: reading has no effect.
    pub fn peek(&self, address: u16) -> Byte {
        let state = &self.processor.state;
        let in_core = registers::read_mapped(state.registers(), address);
        let in_core = in_core.map(|byte| Byte { value: byte.value as u8, tag: byte.tags as u8 });
        let in_sram = || map::sram(address).map(|physical| Byte::load(&state.memory, physical));
        in_core.or_else(in_sram).or_else(|| self.peripherals.peek(address, self.now())).unwrap_or_default()
    }

    /// Flash, SRAM and EEPROM, for a machine whose memory number `index` is this chip's.
    pub fn regions(&self) -> [Region; 3] {
        let region = |space, PhysAddr(start), len: usize, first_address: u16| Region {
            processor: self.index,
            space,
            memory: self.index,
            bytes: start as usize..start as usize + len,
            first_address: first_address.into(),
        };
        [
            region(AddressSpace::Flash, map::FLASH, map::FLASH_BYTES as usize, 0),
            region(AddressSpace::Ram, map::SRAM, map::SRAM_ADDRESSES.len(), map::SRAM_ADDRESSES.start),
            region(AddressSpace::Eeprom, map::EEPROM, map::EEPROM_BYTES.into(), 0),
        ]
    }

    /// The data registers of the peripherals.
    pub fn device_buffers(&self) -> Vec<DeviceBuffer> {
        self.peripherals.clone().data().map(|(name, data)| Byte::buffer(self.index, name, &data)).into()
    }

    pub fn save(&self) -> [Section; 2] {
        [self.processor.save(), Section::encode(self.section_name(""), SECTION_VERSION, &self.peripherals)]
    }

    /// Restores all but the memory, and leaves registers and peripherals clean.
    pub fn restore(&mut self, sections: &[Section]) -> Result<(), RestoreError> {
        self.peripherals = Section::decode(sections, &self.section_name(""), SECTION_VERSION)?;
        self.processor.restore(sections)
    }

    pub fn save_tags(&self) -> [Section; 2] {
        let tags: Vec<u8> = self.device_buffers().into_iter().flat_map(|buffer| buffer.tags).collect();
        [self.processor.save_tags(), Section::encode(self.section_name("-tags"), SECTION_VERSION, &tags)]
    }

    pub fn restore_tags(&mut self, sections: &[Section]) -> Result<(), RestoreError> {
        let tags: Vec<u8> = Section::decode(sections, &self.section_name("-tags"), SECTION_VERSION)?;
        let bytes = self.peripherals.data().into_iter().flat_map(|(_, bytes)| bytes);
        bytes.zip(tags).for_each(|(byte, tag)| byte.tag = tag);
        self.processor.restore_tags(sections)
    }

    fn section_name(&self, suffix: &str) -> String {
        format!("atmega128-{}{suffix}", self.index)
    }
}
