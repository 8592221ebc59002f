//! Learns where computed jumps go and how often interrupts come, by running the firmware.

use std::collections::{BTreeMap, BTreeSet};

use sysemu_core::{Control, Event, Interest, Machine, Nanos, Probe, State, Step, Stop, Until};
use sysemu_micaz::{MoteConfig, Network, NetworkConfig};

use crate::error::Error;
use crate::program::Program;

/// What a run of the firmware on a mote of its own has shown.
#[derive(Debug, Default)]
pub struct Profile {
    /// For each `ijmp` and `icall`, the addresses that it was seen to reach.
    pub targets: BTreeMap<u32, BTreeSet<u32>>,
    pub interrupts_per_second: f64,
}

impl Profile {
    /// Runs the program for `time`.
    pub fn of(program: &Program<'_>, time: Nanos) -> Result<Self, Error> {
        let firmware = program.firmware;
        let motes = vec![MoteConfig { fuses: firmware.fuses, boot_ns: Some(0), ..MoteConfig::default() }];
        let mut network = Network::new(&NetworkConfig { motes, ..NetworkConfig::default() })?;
        network.motes[0].load(&firmware.flash, &firmware.eeprom, &[]);
        sysemu_jit::install(network.processors_mut()[0], sysemu_jit::Settings::for_machine(1));

        let is_computed = |&at: &u32| program.flow(at).is_some_and(|flow| flow.way.is_computed());
        let sites = (0..firmware.flash.len() as u32).step_by(2).filter(is_computed).map(u64::from).collect();
        let mut watcher = Watcher { sites, targets: BTreeMap::new(), interrupts: 0 };
        while network.run(Until::time(time), Some(&mut watcher)) == Stop::Device {}
        let interrupts_per_second = watcher.interrupts as f64 / time.seconds().max(f64::MIN_POSITIVE);
        Ok(Self { targets: watcher.targets, interrupts_per_second })
    }
}

struct Watcher {
    sites: BTreeSet<u64>,
    targets: BTreeMap<u32, BTreeSet<u32>>,
    interrupts: u64,
}

impl Probe for Watcher {
    fn interest(&self, _: usize) -> Interest {
        Interest { addresses: self.sites.clone(), interrupts: true, ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        if let Event::Instruction { .. } = step.event {
            let target = state.registers().get(step.architecture.layout().pc);
            self.targets.entry(step.pc as u32).or_default().insert(target as u32);
        } else {
            self.interrupts += 1;
        }
        Control::Continue
    }
}
