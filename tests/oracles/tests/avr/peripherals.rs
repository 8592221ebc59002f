//! The peripherals against the datasheet, through the self-checking programs in `firmware/`.

use sysemu_atmega128::{Atmega128, Byte, TwiReply, TwiRequest};
use sysemu_core::{Halt, Interest, Limit, Probe, Stop};
use sysemu_oracles::{rng, rounds};

use crate::bench::Bench;
use crate::chip::{ENGINES, Engine, firmware, programmed};

const PATIENCE: u64 = 30_000_000;

fn build(name: &str) -> Vec<u8> {
    firmware(&format!("tests/avr/firmware/{name}.c"), &["-Wl,--section-start=.boot=0x1e000"])
}

/// Runs up to `end` in random slices, and after each restores the chip from its saved state.
fn run_in_slices(flash: &[u8], end: u64) -> (Atmega128, Bench) {
    let (mut chip, mut bench, mut rng) = (programmed(Engine::Jit(2), flash), Bench::default(), rng(end));
    while chip.now() < end {
        let slice = if rng.bool() { rng.u64(1..20) } else { rng.u64(1..end / 100 + 2) };
        if chip.run(&mut bench, Limit::ticks(end.min(chip.now() + slice)), None) != Stop::Limit {
            break;
        }
        chip.restore(&chip.save()).unwrap();
        chip.peek(rng.u16(..0x100));
    }
    (chip, bench)
}

/// Under a probe, the chip skips no round of a polling loop.
struct IdleProbe;

impl Probe for IdleProbe {
    fn interest(&self, _: usize) -> Interest {
        Interest::default()
    }
}

fn run_every_round(flash: &[u8]) -> (Atmega128, Bench) {
    let (mut chip, mut bench) = (programmed(Engine::Jit(2), flash), Bench::default());
    chip.run(&mut bench, Limit::ticks(PATIENCE), Some(&mut IdleProbe));
    (chip, bench)
}

/// The program passes its own checks, and no cycle changes with the engine, with skipping, or with a restore.
fn passes(name: &str) {
    let flash = build(name);
    let runs = ENGINES.map(|engine| {
        let (mut chip, mut bench) = (programmed(engine, &flash), Bench::default());
        let stop = chip.run(&mut bench, Limit::ticks(PATIENCE), None);
        assert_eq!(
            (bench.printed.as_str(), stop),
            ("done\n", Stop::Halt(Halt::Asleep)),
            "at {:#x}",
            chip.processor.pc()
        );
        (chip, bench)
    });
    let (first, first_bench) = &runs[0];
    for (chip, bench) in runs.iter().chain([&run_in_slices(&flash, first.now()), &run_every_round(&flash)]) {
        assert_eq!((chip.save(), bench), (first.save(), first_bench));
    }
}

macro_rules! self_checking {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            passes(stringify!($name));
        }
    )*};
}

self_checking!(interrupts timers sleep serial analog memories watchdog);

#[test]
fn the_chip_answers_outside_masters() {
    let (mut chip, mut bench) = (programmed(Engine::Interpreter, &build("slave")), Bench::default());
    let wait = |chip: &mut Atmega128, bench: &mut Bench| chip.run(bench, Limit::ticks(chip.now() + 2000), None);
    wait(&mut chip, &mut bench);
    assert_eq!(chip.spi_exchange(&mut bench, 0x11.into()), Some(Byte::from(0x22)));
    let conversation = [
        (TwiRequest::Address(0x31 << 1), TwiReply::Silence),
        (TwiRequest::Address(0x30 << 1), TwiReply::Acknowledge),
        (TwiRequest::Write(0x44.into()), TwiReply::Acknowledge),
        (TwiRequest::Address(0x30 << 1 | 1), TwiReply::Acknowledge),
        (TwiRequest::Read { acknowledge: false }, TwiReply::Data(0x45.into())),
    ];
    for (request, expected) in conversation {
        let reply = (0..3).find_map(|_| {
            wait(&mut chip, &mut bench);
            chip.twi(&mut bench, request)
        });
        assert_eq!(reply, Some(expected), "{request:?}");
    }
    wait(&mut chip, &mut bench);
    assert_eq!(bench.printed, "done\n");
}

/// Random writes to every I/O register, with sleeps and interrupts between them.
#[test]
fn no_firmware_upsets_the_chip_or_tells_the_engines_apart() {
    const STEPS: [u16; 4] = [0x9478, 0x9588, 0x95e8, 0x95a8];
    let mut rng = rng(2);
    for _ in 0..rounds(30) {
        // Every vector falls through to the start, and the stack wanders over all of the data space.
        let mut words = vec![0; 70];
        for _ in 0..rng.usize(5..300) {
            let (value, address) = (rng.u16(..256), rng.u16(0x20..0xa0));
            words.extend([0xe000 | value >> 4 << 8 | value & 15, 0x9300, address, 0x9110, rng.u16(0x20..0xa0)]);
            words.extend(STEPS.get(rng.usize(..40)));
        }
        let flash: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let (mut chip, mut bench) = (programmed(Engine::Interpreter, &flash), Bench::default());
        chip.run(&mut bench, Limit::ticks(200_000), None);
        let (sliced, sliced_bench) = run_in_slices(&flash, chip.now());
        assert!((sliced.save(), sliced_bench) == (chip.save(), bench), "{words:04x?}");
    }
}
