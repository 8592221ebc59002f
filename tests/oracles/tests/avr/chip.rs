//! Our chip, and firmware for it.

use std::process::Command;

use sysemu_atmega128::{Atmega128, Frequencies, Fuses};
use sysemu_avr::map;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Interpreter,
    /// Compiles each block after so many runs.
    Jit(u32),
}

pub const ENGINES: [Engine; 3] = [Engine::Interpreter, Engine::Jit(0), Engine::Jit(5)];

pub fn chip(engine: Engine, fuses: Fuses) -> Atmega128 {
    let mut chip = Atmega128::new(0, Frequencies { cpu_hz: 7_372_800, timer_hz: 32_768 }, fuses).unwrap();
    if let Engine::Jit(threshold) = engine {
        sysemu_jit::install(&mut chip.processor, sysemu_jit::Settings::after(threshold));
    }
    chip
}

pub fn programmed(engine: Engine, flash: &[u8]) -> Atmega128 {
    let mut chip = chip(engine, Fuses::default());
    chip.processor.state.memory.write(map::FLASH, flash).unwrap();
    chip
}

/// The flash image of a C program.
pub fn firmware(source: &str, flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (elf, image) = (folder.path().join("elf"), folder.path().join("image"));
    sysemu_oracles::compile(
        "avr-gcc",
        source,
        &[&["-mmcu=atmega128", "-Os", "-std=gnu99", "-lm"], flags].concat(),
        &elf,
    );
    assert!(Command::new("avr-objcopy").args(["-O", "binary"]).args([&elf, &image]).status().unwrap().success());
    std::fs::read(image).unwrap()
}
