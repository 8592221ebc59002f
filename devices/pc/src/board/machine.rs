//! The PC as a [`Machine`].

use std::iter::repeat;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use sysemu_core::{
    AddressSpace, Channel, DeviceBuffer, Input, Limit, Machine, Memory, Nanos, Output, OwnInput, Probe, Processor,
    Region, RestoreError, Revision, Section, Stop, Until,
};
use sysemu_x86::X86;

use super::chipset::{Chipset, picture};
use super::config::{BoardError, PcConfig};
use super::firmware;
use super::parallel::Parallel;
use crate::boot::BootImage;
use crate::display::{Screen, Transcript};
use crate::fifo::tagged;
use crate::outbox::DmaTransfer;

/// x86-64 CPUs that run one instruction each nanosecond between them, with their RAM and devices.
pub struct Pc {
    config: PcConfig,
    processor: Processor,
    chipset: Chipset,
    /// Whether the transcript must start afresh from the screen, since a restore has replaced it.
    restored: bool,
    parallel: Parallel,
}

impl Pc {
    /// A PC with empty memory and the interpreter alone. It needs a [`boot`](Self::boot) or a restore.
    pub fn new(config: &PcConfig) -> Result<Self, BoardError> {
        Self::of_revision(config, Revision::NEWEST)
    }

    /// The same, as it behaved in `revision`.
    pub fn of_revision(config: &PcConfig, revision: Revision) -> Result<Self, BoardError> {
        config.validate()?;
        let architecture = Arc::new(X86::of_revision(config.cpu, revision).among(config.cpus));
        let mut processor = Processor::new(0, architecture, config.memory_bytes as usize)?;
        processor.set_cpu_count(config.cpus.into());
        let chipset =
            Chipset::new(config, revision, Memory::new(config.swap_range().end as usize)?, &processor.state.memory);
        Ok(Pc { config: config.clone(), processor, chipset, restored: false, parallel: Parallel::new(config.cpus) })
    }

    /// Does a firmware's work on a new PC, and leaves the CPU at the image's first instruction.
    pub fn boot(&mut self, image: &BootImage) -> Result<(), BoardError> {
        firmware::format_swap(&mut self.chipset.medium, self.config.swap_range());
        firmware::boot(&mut self.processor.state, image, self.config.seed)
    }

    /// What this PC was built from.
    pub fn config(&self) -> &PcConfig {
        &self.config
    }

    /// The CPUs, with their RAM.
    pub fn processor(&self) -> &Processor {
        &self.processor
    }

    /// The drives, at their disk addresses. What the guest has neither read nor written is zero.
    pub fn disk(&self) -> &Memory {
        &self.chipset.medium
    }

    /// Whether the network card has sent a frame since its driver last reset it.
    pub fn has_sent_frames(&self) -> bool {
        self.chipset.pci.network.has_sent()
    }

    /// Each transfer of tagged bytes by a card from now on, until the next call.
    pub fn observe_dma(&self) -> Receiver<DmaTransfer> {
        self.chipset.outbox.observe()
    }

    /// What the screen shows now.
    pub fn screen(&self) -> Screen {
        picture(&self.chipset.vga, &self.processor.state.memory).screen
    }

    /// Memory may be restored after the sections are, so the screen is read only when the machine is next used.
    fn adopt_restored_screen(&mut self) {
        if std::mem::take(&mut self.restored) {
            self.chipset.transcript = Transcript::new(&picture(&self.chipset.vga, &self.processor.state.memory));
        }
    }
}

impl Machine for Pc {
    fn processors(&self) -> Vec<&Processor> {
        vec![&self.processor]
    }

    fn processors_mut(&mut self) -> Vec<&mut Processor> {
        vec![&mut self.processor]
    }

    fn memories(&self) -> Vec<&Memory> {
        let medium = self.chipset.pci.nvme.is_some().then_some(&self.chipset.medium);
        [&self.processor.state.memory].into_iter().chain(medium).collect()
    }

    fn memories_mut(&mut self) -> Vec<&mut Memory> {
        let medium = self.chipset.pci.nvme.is_some().then_some(&mut self.chipset.medium);
        [&mut self.processor.state.memory].into_iter().chain(medium).collect()
    }

    fn regions(&self) -> Vec<Region> {
        let region = |(memory, (space, contents)): (usize, (AddressSpace, &Memory))| Region {
            processor: 0,
            space,
            memory,
            bytes: 0..contents.bytes().len(),
            first_address: 0,
        };
        [AddressSpace::Ram, AddressSpace::Disk].into_iter().zip(self.memories()).enumerate().map(region).collect()
    }

    fn device_buffers(&self) -> Vec<DeviceBuffer> {
        self.chipset.buffers()
    }

    fn now(&self) -> Nanos {
        Nanos(self.processor.state.counts.ticks)
    }

    fn run(&mut self, until: Until, probe: Option<&mut (dyn Probe + '_)>) -> Stop {
        self.adopt_restored_screen();
        let limit = Limit { ticks: until.time.0, instructions: until.instructions.map_or(u64::MAX, |limit| limit.1) };
        let stop = self.processor.run(&mut self.chipset, limit, probe);
        self.chipset.outbox.urgent = false;
        let stop = self.chipset.power.halt.clone().filter(|_| stop == Stop::Device).map_or(stop, Stop::Halt);
        if matches!(stop, Stop::Halt(_)) {
            self.chipset.transcript.observe(&picture(&self.chipset.vga, &self.processor.state.memory));
        }
        stop
    }

    fn run_in_parallel(
        &mut self,
        time: Nanos,
        mut probe: Option<&mut (dyn Probe + '_)>,
        log: &mut Vec<OwnInput>,
    ) -> Stop {
        loop {
            let from = self.parallel.next_try().filter(|_| self.processor.may_run_in_parallel());
            (self.chipset.seeks_parallel_from, self.chipset.seeks_promptly) = (from, !self.parallel.is_unhurried());
            let stop = self.run(Until::time(time), probe.as_deref_mut());
            if self.chipset.seeks_parallel_from.take() == from {
                return stop;
            }
            log.extend(self.parallel.run(&mut self.processor, &mut self.chipset, time.0));
        }
    }

    fn input(&mut self, input: &Input, tag: u8) {
        let state = &mut self.processor.state;
        self.chipset.input(input.channel, &input.bytes, tag, &mut state.memory, state.counts.ticks);
    }

    fn unread_input(&self, _: usize, channel: Channel) -> usize {
        match channel {
            Channel::Keyboard => self.chipset.keyboard.unread(),
            Channel::Serial => self.chipset.serial.unread(),
            Channel::Transfer => self.chipset.transfer.incoming.len(),
            Channel::Network => self.chipset.pci.network.fifo().len(),
            _ => 0,
        }
    }

    fn take_output(&mut self) -> Vec<Output> {
        self.adopt_restored_screen();
        let (now, chipset) = (self.now().0, &mut self.chipset);
        chipset.transcript.glance(&picture(&chipset.vga, &self.processor.state.memory));
        let printed = chipset.transcript.take();
        if !printed.is_empty() {
            chipset.outbox.send(Channel::Screen, &tagged(printed.as_bytes(), repeat(0)), now);
        }
        chipset.outbox.take()
    }

    fn save(&self) -> Vec<Section> {
        [self.processor.save()].into_iter().chain(self.processor.save_others()).chain(self.chipset.save()).collect()
    }

    fn restore(&mut self, sections: &[Section]) -> Result<(), RestoreError> {
        self.chipset.outbox.clear();
        self.restored = true;
        self.processor.restore(sections)?;
        self.chipset.interrupts.cpu = self.processor.state.cpu();
        self.chipset.restore(sections)
    }

    fn save_tags(&self) -> Vec<Section> {
        [self.processor.save_tags(), self.chipset.save_tags()]
            .into_iter()
            .chain(self.processor.save_tags_of_others())
            .collect()
    }

    fn restore_tags(&mut self, sections: &[Section]) -> Result<(), RestoreError> {
        self.processor.restore_tags(sections)?;
        self.chipset.restore_tags(sections)
    }
}
