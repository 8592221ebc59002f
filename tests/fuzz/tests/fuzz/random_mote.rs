//! Motes that run random instructions, and drive their peripherals, radio and flash at random.

use fastrand::Rng;
use sysemu_core::Machine;
use sysemu_fuzz::edgy;
use sysemu_micaz::{Fuses, MoteConfig, Network, NetworkConfig};

/// Data addresses.
const SPCR: u16 = 0x2d;
const SPDR: u16 = 0x2f;
const DDRD: u16 = 0x31;
const PORTD: u16 = 0x32;
const DDRB: u16 = 0x37;
const PORTB: u16 = 0x38;
const DDRA: u16 = 0x3a;
const PORTA: u16 = 0x3b;
const SPH: u16 = 0x5e;
const IO: std::ops::Range<u16> = 0x20..0x9e;

const VECTORS: usize = 35;
const RETI: u16 = 0x9518;
const SEI: u16 = 0x9478;
const SLEEP: u16 = 0x9588;
const SPM: u16 = 0x95e8;
const JMP: u16 = 0x940c;

/// The radio's strobes that start its oscillator, its receiver and its transmitter, and its FIFOs.
const SXOSCON: u8 = 0x01;
const SRXON: u8 = 0x03;
const STXON: u8 = 0x04;
const TXFIFO: u8 = 0x3e;
const RXFIFO: u8 = 0x7f;
/// The flash's reads, writes, erasures, transfers and comparisons.
const FLASH_COMMANDS: [u8; 14] = [0x50, 0x52, 0x53, 0x54, 0x57, 0x58, 0x60, 0x68, 0x81, 0x82, 0x83, 0x84, 0x88, 0xe8];

pub fn machine(random: &mut Rng) -> Box<dyn Machine> {
    // Nine are enough for threads to share their turns.
    let count = if random.u8(..8) == 0 { 9 } else { 2 };
    let mote = |id| {
        let odd = Fuses { low: random.u8(..), high: random.u8(..), extended: random.u8(..), lock: random.u8(..) };
        let fuses = if random.u8(..8) == 0 { odd } else { Fuses::default() };
        MoteConfig { id, fuses, boot_ns: Some(random.u64(..100_000)), ..MoteConfig::default() }
    };
    let motes = (0..count).map(mote).collect();
    let mut network = Network::new(&NetworkConfig { motes, seed: random.u64(..), ..NetworkConfig::default() }).unwrap();
    let mut program = Program::random(random);
    for mote in &mut network.motes {
        // Motes share the blocks of one program, as far as their copies agree.
        match random.u8(..3) {
            0 => program = Program::random(random),
            1 => program.change_a_constant(random),
            _ => {}
        }
        let mut flash: Vec<u8> = program.0.iter().copied().flat_map(u16::to_le_bytes).collect();
        // The same again in the boot section, where alone `spm` works.
        flash.resize(0x1_0000, 0xff);
        flash.extend([0xff; 0xe000].into_iter().chain(flash[..0x2000].to_vec()));
        mote.load(&flash, &[], &[]);
    }
    Box::new(network)
}

struct Program(Vec<u16>);

impl Program {
    fn random(random: &mut Rng) -> Self {
        let mut program = Self([RETI; 2 * VECTORS].into());
        program.0[..2].copy_from_slice(&[JMP, 2 * VECTORS as u16]);
        let setup = [(SPH, 0x10), (DDRA, 0x68), (PORTA, 0x68), (DDRB, 7), (PORTB, 1), (DDRD, 0x28), (SPCR, 0x50)];
        setup.into_iter().for_each(|(address, value)| program.store(address, value));
        program.radio(&[SXOSCON]);
        (0..10).for_each(|_| program.pause(255));
        program.radio(&[SRXON]);
        let start = program.0.len() as u16;
        // Some keep to the radio or to the flash, and so get far into it.
        let kinds = [0..16, 0..16, 0..8, 8..13, 11..15][random.usize(..5)].clone();
        for _ in 0..random.usize(1..40) {
            let kind = random.u8(kinds.clone());
            program.step(kind, random);
        }
        program.0.extend([JMP, start + if random.bool() { 0 } else { 0xf000 }]);
        program
    }

    fn change_a_constant(&mut self, random: &mut Rng) {
        let loads: Vec<_> = self.0.iter_mut().filter(|word| **word & 0xf0f0 == 0xe000).collect();
        *random.choice(loads).expect("the setup has some") ^= 1 << random.u8(..4);
    }

    fn step(&mut self, kind: u8, random: &mut Rng) {
        let data: Vec<u8> = (0..random.usize(..12)).map(|_| edgy(random) as u8).collect();
        match kind {
            0..5 => {
                // Twice, as the protected registers need.
                let address = random.u16(IO);
                self.store(address, random.u8(..));
                self.store(address, edgy(random) as u8);
            }
            5 => self.0.extend([0x9000 | random.u16(..32) << 4, random.u16(IO)]),
            6 => self.0.push([SEI, SEI, SLEEP, SPM][random.usize(..4)]),
            7 => self.0.extend((0..4).map(|_| random.u16(..))),
            15 => {
                self.store(SPDR, random.u8(..));
                self.wait_for_spi(random);
            }
            8 => self.radio(&data),
            9 => {
                self.radio(&[&[TXFIFO, data.len() as u8 + 2], &data[..]].concat());
                self.radio(&[STXON]);
            }
            10 => self.radio(&[&[[RXFIFO, random.u8(..15), random.u8(..)][random.usize(..3)]], &data[..]].concat()),
            11 | 12 => self.pause(random.u8(..)),
            _ => self.flash(&[&[FLASH_COMMANDS[random.usize(..FLASH_COMMANDS.len())]], &data[..]].concat()),
        }
    }

    /// `ldi r16, value`
    fn load(&mut self, value: u8) {
        self.0.push(0xe000 | u16::from(value >> 4) << 8 | u16::from(value & 15));
    }

    fn store(&mut self, address: u16, value: u8) {
        const STS_R16: u16 = 0x9300;
        self.load(value);
        self.0.extend([STS_R16, address]);
    }

    /// One of the three polling loops whose rounds are skipped.
    fn wait_for_spi(&mut self, random: &mut Rng) {
        const SBIS_SPIF: [u16; 2] = [0x9b77, 0xcffe];
        const IN_SPSR: [u16; 3] = [0xb10e, 0xff07, 0xcffd];
        const LDS_SPSR: [u16; 4] = [0x9100, 0x2e, 0xff07, 0xcffc];
        self.0.extend([&SBIS_SPIF[..], &IN_SPSR, &LDS_SPSR][random.usize(..3)]);
    }

    /// Three cycles a round.
    fn pause(&mut self, rounds: u8) {
        const DEC_R16_AND_LOOP: [u16; 2] = [0x950a, 0xf7f1];
        self.load(rounds);
        self.0.extend(DEC_R16_AND_LOOP);
    }

    fn radio(&mut self, bytes: &[u8]) {
        self.store(PORTB, 0);
        for &byte in bytes {
            self.store(SPDR, byte);
            self.pause(12);
        }
        self.store(PORTB, 1);
    }

    fn flash(&mut self, bytes: &[u8]) {
        self.store(PORTA, 0x60);
        for bit in bytes.iter().flat_map(|byte| (0..8).rev().map(move |place| byte >> place & 1)) {
            self.store(PORTD, bit << 3);
            self.store(PORTD, bit << 3 | 0x20);
        }
        self.store(PORTA, 0x68);
    }
}
