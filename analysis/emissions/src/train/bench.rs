//! The mote that training runs on, and the values that it is given.

use sysemu_avr::decode::{Binary, Instruction, Operand};
use sysemu_avr::map::{EEPROM_BYTES, SRAM, SRAM_ADDRESSES};
use sysemu_core::{Machine, Nanos, Section, State, Stop, Until};
use sysemu_images::Firmware;
use sysemu_micaz::{MoteConfig, Network, NetworkConfig};
use sysemu_sparse::Graph;

use crate::error::Error;
use crate::execution::{Stops, Tracer};
use crate::leakage::Leakage;

pub struct Bench {
    pub network: Network,
    power_on: Vec<Section>,
    eeprom: Vec<u8>,
}

impl Bench {
    pub fn new(firmware: &Firmware) -> Result<Self, Error> {
        let motes = vec![MoteConfig { fuses: firmware.fuses, boot_ns: Some(0), ..MoteConfig::default() }];
        let mut network = Network::new(&NetworkConfig { motes, noise: 0, ..NetworkConfig::default() })?;
        let mut eeprom = firmware.eeprom.clone();
        eeprom.resize(EEPROM_BYTES.into(), 0xff);
        network.motes[0].load(&firmware.flash, &eeprom, &[]);
        Ok(Self { power_on: network.save(), network, eeprom })
    }

    pub fn state(&mut self) -> &mut State {
        &mut self.network.motes[0].chip.processor.state
    }

    pub fn ram(&mut self) -> Vec<u8> {
        self.state().memory.bytes()[SRAM.0 as usize..][..SRAM_ADDRESSES.len()].into()
    }

    /// Goes back to power-on, but with this in the RAM.
    pub fn reset(&mut self, ram: &[u8]) {
        self.network.restore(&self.power_on).expect("a network restores what it has saved");
        self.network.motes[0].load(&[], &self.eeprom, &[]);
        self.network.take_output();
        self.state().memory.write(SRAM, ram);
    }

    pub fn tracer(&mut self, stops: Stops) -> Tracer {
        let mut tracer = Tracer::new(0, Leakage::default(), self.state());
        tracer.stops = stops;
        tracer
    }

    /// Runs until `time` or until the tracer stops it. Returns whether the mote can go on.
    pub fn run(&mut self, time: Nanos, tracer: &mut Tracer) -> bool {
        tracer.stopped = None;
        loop {
            match self.network.run(Until::time(time), Some(tracer)) {
                Stop::Device if tracer.stopped.is_none() => {}
                stop => return !matches!(stop, Stop::Halt(_)),
            }
        }
    }
}

/// Makes up bytes that are likely to take a firmware down all of its branches.
pub struct Values {
    pub random: fastrand::Rng,
    /// What its code compares with.
    constants: Vec<u8>,
}

impl Values {
    pub fn new(graph: &Graph<'_>, random: fastrand::Rng) -> Self {
        let compared = graph.instructions.values().filter_map(|flow| match flow.instruction {
            Instruction::Binary(Binary::Cp | Binary::Sub, _, Operand::Constant(constant)) => Some(constant),
            _ => None,
        });
        Self { random, constants: compared.chain([0, b'\n']).collect() }
    }

    pub fn byte(&mut self) -> u8 {
        let constant = self.constants[self.random.usize(..self.constants.len())];
        match self.random.u8(..8) {
            0..3 => constant,
            3 => constant.wrapping_add_signed(self.random.i8(-1..=1)),
            4 => self.random.u8(..4),
            5 => self.random.u8(b' '..=b'~'),
            _ => self.random.u8(..),
        }
    }
}
