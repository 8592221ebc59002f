//! The benchmark programs take exactly as many cycles as under simavr and Avrora, when gcc-avr 5.4 builds them.

use std::process::Command;

use sysemu_core::{Halt, Limit, Stop};

use crate::bench::Bench;
use crate::chip::{ENGINES, Engine, firmware, programmed};
use crate::simavr::{self, Case, Core};

const UBRR0L: u16 = 0x29;

/// `cycles` is the count at the first write to UBRR0L.
fn check(name: &str, cycles: u64, checksum: &str) {
    let flash = firmware(&format!("../../benches/avr/{name}.c"), &[]);
    let core = Core { general: [0; 32], sreg: 0, rampz: 0, sp: 0, pc: 0 };
    simavr::assert_agrees(&[Case { core, code: flash.clone(), steps: 500_000, reset: true }], &ENGINES);

    let (mut chip, mut bench) =
        (programmed(Engine::Jit(sysemu_jit::Settings::for_machine(1).threshold), &flash), Bench::default());
    let version = Command::new("avr-gcc").arg("-dumpversion").output().unwrap().stdout;
    if version.starts_with(b"5.4.") {
        chip.run(&mut bench, Limit::ticks(cycles), None);
        assert_eq!((chip.now(), chip.peek(UBRR0L).value), (cycles, 0));
        chip.run(&mut bench, Limit::ticks(cycles + 1), None);
        assert_eq!(chip.peek(UBRR0L).value, 3);
    } else {
        eprintln!("{name}: the total of cycles is known only for gcc-avr 5.4");
    }
    assert_eq!(chip.run(&mut bench, Limit::ticks(2 * cycles), None), Stop::Halt(Halt::Asleep));
    assert_eq!(bench.printed, format!("{name} {checksum}\n"));
}

#[test]
fn crypt() {
    check("crypt", 376_886_312, "1a610388");
}

#[test]
fn sort() {
    check("sort", 266_867_761, "5516a77d");
}

#[test]
fn fmath() {
    check("fmath", 266_126_218, "6441c43a");
}
