//! Random guests on both boards, and saved states that make no sense.

use std::sync::Arc;

use fastrand::Rng;
use sysemu_core::{Channel, Halt, Input, Interest, Machine, Nanos, Probe, Stop, Until};
use sysemu_fuzz::{edgy, fuzz, mutate};
use sysemu_taint::{Policy, TaintPass};

use crate::{random_mote, random_pc};

const ROUNDS: usize = 4;

struct Board {
    build: fn(&mut Rng) -> Box<dyn Machine>,
    /// The guest time between two inputs.
    round: u64,
    channels: &'static [Channel],
}

const PC: Board = Board {
    build: random_pc::machine,
    round: 5_000,
    channels: &[Channel::Keyboard, Channel::Serial, Channel::Transfer, Channel::Network, Channel::Disk],
};

const MICAZ: Board =
    Board { build: random_mote::machine, round: 1_200_000, channels: &[Channel::Serial, Channel::Radio, Channel::Adc] };

impl Board {
    fn give_input(&self, machine: &mut dyn Machine, random: &mut Rng, tag: u8) {
        let (processor, channel) = (random.usize(..2), self.channels[random.usize(..self.channels.len())]);
        let bytes = (0..random.usize(..20)).map(|_| edgy(random) as u8).collect();
        machine.input(&Input { processor, channel, bytes }, tag);
    }

    /// Gives random input and runs on, a few times. A `disturbance` stops, saves and restores the machine in between.
    fn run(
        &self,
        machine: &mut dyn Machine,
        random: &mut Rng,
        tag: u8,
        mut disturbance: Option<Rng>,
    ) -> Result<(), Halt> {
        for _ in 0..ROUNDS {
            self.give_input(machine, random, tag);
            let start = machine.now().0;
            if let Some(random) = &mut disturbance {
                run_to(machine, start + random.u64(..self.round), None)?;
                let (sections, tags) = (machine.save(), machine.save_tags());
                machine.restore(&sections).and_then(|()| machine.restore_tags(&tags)).unwrap();
            }
            run_to(machine, start + self.round, disturbance.is_none().then_some(&mut IdleProbe))?;
        }
        Ok(())
    }

    /// The interpreter, left alone, and the JIT, disturbed, must end alike.
    fn compare_engines(&self, random: &mut Rng) -> bool {
        let (seed, tracks) = (random.u64(..), random.bool());
        let [interpreted, compiled] = [None, Some(random.fork())].map(|disturbance| {
            let random = &mut Rng::with_seed(seed);
            let mut machine = (self.build)(random);
            for processor in machine.processors_mut() {
                processor.set_pass(tracks.then(|| Arc::new(TaintPass::new(Policy::default(), &[])) as _));
                if disturbance.is_some() {
                    sysemu_jit::install(processor, sysemu_jit::Settings::after(1));
                    processor.restart_store_log(1 << (seed % 12));
                }
            }
            let ending = self.run(&mut *machine, random, tracks.into(), disturbance);
            (machine, ending)
        });
        assert_eq!(interpreted.1, compiled.1, "the engines end differently");
        let (one, other) = (&*interpreted.0, &*compiled.0);
        let sections = |machine: &dyn Machine| [machine.save(), machine.save_tags()].concat();
        for (one, other) in sections(one).into_iter().zip(sections(other)) {
            let [left, right] = [&one, &other].map(|section| section.bytes.escape_ascii());
            assert!(one == other, "the engines differ in {}:\n{left}\n{right}", one.name);
        }
        for (one, other) in one.memories().into_iter().zip(other.memories()) {
            assert!(one.bytes() == other.bytes(), "the engines differ in memory");
            assert!(one.tags() == other.tags(), "the engines differ in the tags of memory");
        }
        interpreted.1.is_ok()
    }

    /// A checkpoint's hash catches accidents, so this is what a forged one could hold.
    fn damage_state(&self, random: &mut Rng) -> bool {
        let mut machine = (self.build)(random);
        for processor in machine.processors_mut().into_iter().filter(|_| random.u8(..4) == 0) {
            sysemu_jit::install(processor, sysemu_jit::Settings::after(1));
        }
        if self.run(&mut *machine, random, 0, None).is_err() {
            return false;
        }
        let clocks = |machine: &dyn Machine| {
            (machine.now(), machine.processors().iter().map(|processor| processor.state.counts).collect::<Vec<_>>())
        };
        let (whole, before, mut accepted) = (machine.save(), clocks(&*machine), false);
        for _ in 0..100 {
            let (mut sections, index) = (whole.clone(), random.usize(..whole.len()));
            sections[index].bytes = mutate(random, &whole[index].bytes);
            // A replay refuses a state whose clocks are not its checkpoint's.
            if machine.restore(&sections).is_ok() && clocks(&*machine) == before {
                self.give_input(&mut *machine, random, 0);
                let _ = run_to(&mut *machine, before.0.0 + self.round / 4, None);
                let _ = (machine.device_buffers(), machine.take_output());
                accepted = true;
            }
        }
        accepted
    }
}

/// Under a probe, even one that wants nothing, no code is shared and no polling loop skipped.
struct IdleProbe;

impl Probe for IdleProbe {
    fn interest(&self, _: usize) -> Interest {
        Interest::default()
    }
}

fn run_to(machine: &mut dyn Machine, time: u64, mut probe: Option<&mut IdleProbe>) -> Result<(), Halt> {
    loop {
        match machine.run(Until::time(Nanos(time)), probe.as_deref_mut().map(|probe| probe as _)) {
            Stop::Device => drop(machine.take_output()),
            Stop::Halt(halt) => return Err(halt),
            Stop::Limit | Stop::Probe => return Ok(()),
        }
    }
}

#[test]
fn pc_guests() {
    fuzz(40, |random| PC.compare_engines(random));
}

#[test]
fn mote_guests() {
    fuzz(40, |random| MICAZ.compare_engines(random));
}

#[test]
fn pc_states() {
    fuzz(20, |random| PC.damage_state(random));
}

#[test]
fn mote_states() {
    fuzz(20, |random| MICAZ.damage_state(random));
}
