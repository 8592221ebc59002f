//! Runs the same cases on simavr, through `simavr.c`, and on our chip.

use std::fs::{self, File};
use std::process::Command;

use sysemu_avr::decode::Instruction;
use sysemu_avr::{map, registers};
use sysemu_core::{Control, Interest, Limit, Probe, State, Step};

use crate::chip::{Engine, chip};

#[derive(Clone, Debug, PartialEq)]
pub struct Core {
    pub general: [u8; 32],
    pub sreg: u8,
    pub rampz: u8,
    pub sp: u16,
    pub pc: u32,
}

/// Flash and SRAM carry over from the case before.
pub struct Case {
    pub core: Core,
    /// Written to flash at the program counter.
    pub code: Vec<u8>,
    pub steps: u32,
    /// Whether the peripherals are reset first.
    pub reset: bool,
}

#[derive(Debug, PartialEq)]
struct Outcome {
    core: Core,
    cycles: u64,
    sram_sum: u64,
}

struct Breakpoint(u64);

impl Probe for Breakpoint {
    fn interest(&self, _: usize) -> Interest {
        Interest { addresses: [self.0].into(), ..Interest::default() }
    }

    fn before(&mut self, _: &Step<'_>, _: &mut State) -> Control {
        Control::Stop
    }
}

const REPLY_BYTES: usize = 56;

fn run_simavr(cases: &[Case]) -> Vec<Outcome> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (runner, requests) = (folder.path().join("simavr"), folder.path().join("requests"));
    sysemu_oracles::compile("gcc", "tests/avr/simavr.c", &["-O2", "-lsimavr"], &runner);
    let mut bytes = Vec::new();
    for Case { core, code, steps, reset } in cases {
        bytes.extend(core.general.iter().chain(&[core.sreg, core.rampz]).chain(&core.sp.to_le_bytes()));
        bytes.extend([core.pc, code.len() as u32, *steps, u32::from(*reset)].map(u32::to_le_bytes).as_flattened());
        bytes.extend(code);
    }
    fs::write(&requests, bytes).unwrap();
    let replies = Command::new(runner).stdin(File::open(requests).unwrap()).output().unwrap().stderr;
    assert_eq!(replies.len() / REPLY_BYTES, cases.len(), "simavr stopped early");
    let outcome = |reply: &[u8]| {
        let number = |at: usize, len: usize| sysemu_oracles::little_endian(&reply[at..at + len]) as u64;
        let (general, sp, pc) = (reply[..32].try_into().unwrap(), number(34, 2) as u16, number(36, 4) as u32);
        let core = Core { general, sreg: reply[32], rampz: reply[33], sp, pc };
        Outcome { core, cycles: number(40, 8), sram_sum: number(48, 8) }
    };
    replies.chunks(REPLY_BYTES).map(outcome).collect()
}

/// Asserts that each engine ends every case as simavr does.
pub fn assert_agrees(cases: &[Case], engines: &[Engine]) {
    let expected = run_simavr(cases);
    for &engine in engines {
        let mut chip = chip(engine, Default::default());
        let powered_on = chip.save();
        for (Case { core, code, steps, reset }, expected) in cases.iter().zip(&expected) {
            if *reset {
                chip.restore(&powered_on).unwrap();
            }
            let state = &mut chip.processor.state;
            let start = state.counts;
            state.memory.write(map::FLASH + core.pc.into(), code).unwrap();
            let file = state.registers_mut();
            (0..).zip(core.general).for_each(|(number, value)| file.set(registers::general(number), value.into()));
            registers::set_sreg(file, core.sreg);
            file.set(registers::RAMPZ, core.rampz.into());
            file.set(registers::SP, core.sp.into());
            file.set(registers::PC, core.pc.into());

            // A limit of one instruction would keep it out of the JIT, so a breakpoint stops the run instead.
            let breaks = *steps == 1 && engine != Engine::Interpreter && expected.core.pc != core.pc;
            let limit = Limit::instructions(start.instructions + if breaks { 1000 } else { u64::from(*steps) });
            let mut breakpoint = Breakpoint(expected.core.pc.into());
            let stop = chip.run(&mut (), limit, breaks.then_some(&mut breakpoint));

            let (file, memory) = (chip.processor.state.registers(), &chip.processor.state.memory);
            let words = memory.page(map::SRAM.page_number()).as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            let ours = Outcome {
                core: Core {
                    general: std::array::from_fn(|number| file.get(registers::general(number as u8)) as u8),
                    sreg: registers::sreg(file),
                    rampz: file.get(registers::RAMPZ) as u8,
                    sp: file.get(registers::SP) as u16,
                    pc: file.get(registers::PC) as u32,
                },
                cycles: chip.now() - start.ticks,
                sram_sum: words
                    .zip((1..).step_by(2))
                    .fold(0, |sum, (w, k)| (w ^ w >> 29).wrapping_mul(k).wrapping_add(sum)),
            };
            assert!(
                ours == *expected,
                "{engine:?}, {steps} steps of\n{}from {core:x?}\nsimavr: {expected:x?}\nours:   {ours:x?} {stop:?}",
                listing(core.pc, code),
            );
        }
    }
}

fn listing(start: u32, code: &[u8]) -> String {
    let words: Vec<u16> = code.as_chunks().0.iter().map(|&word| u16::from_le_bytes(word)).collect();
    let line = |(address, pair): (u32, &[u16])| {
        format!("  {address:05x} {:04x} {:x?}\n", pair[0], Instruction::decode(address, [pair[0], pair[1]]))
    };
    (start..).step_by(2).zip(words.windows(2)).take(80).map(line).collect()
}
