//! A network of motes, as a machine.

use std::any::Any;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};

use sysemu_core::{
    Channel, DeviceBuffer, Input, Machine, Memory, MemoryAccess, Nanos, Output, Probe, Processor, Region, RestoreError,
    Revision, Section, Stop, Until,
};

use crate::config::NetworkConfig;
use crate::control::Control;
use crate::data_register::DataRegister;
use crate::event::{Event, MoteEventKind};
use crate::mote::Mote;
use crate::parts::sensors::Reading;
use crate::restart::Restarts;
use crate::topology::Topology;
use crate::turn::Turn;
use crate::worker_pool::WorkerPool;

const SECTION: &str = "network";
const TOPOLOGY_SECTION: &str = "topology";
const SECTION_VERSION: u32 = 1;

/// Processor N is mote N. Its input channels are `Serial` (USART0), `Radio` (a frame without its length and its
/// checksum, to inject), `Adc` ([`Reading`]s) and `Control` (a [`Control`]). `Entropy` reaches all motes at once.
pub struct Network {
    /// They are boxed because each busy turn hands some of them to other threads.
    pub motes: Vec<Box<Mote>>,
    revision: Revision,
    pub(crate) topology: Arc<Topology>,
    pub(crate) pool: WorkerPool,
    /// Valid only within a run.
    pub(crate) turns: Vec<Turn>,
    /// The furthest that any mote has run.
    pub(crate) now: u64,
    pub(crate) observer: OnceLock<Sender<Event>>,
}

impl Network {
    /// Motes with their memories erased.
    pub fn new(config: &NetworkConfig) -> io::Result<Self> {
        Self::of_revision(config, Revision::NEWEST)
    }

    /// The same, as they behaved in `revision`.
    pub fn of_revision(config: &NetworkConfig, revision: Revision) -> io::Result<Self> {
        if !(1..=NetworkConfig::MAX_MOTES).contains(&config.motes.len()) {
            return Err(io::Error::other(format!("a network has 1 to {} motes", NetworkConfig::MAX_MOTES)));
        }
        let mut motes: Vec<_> = (0..config.motes.len())
            .map(|index| Mote::new(config, index, revision).map(Box::new))
            .collect::<io::Result<_>>()?;
        let pool = WorkerPool::new(motes.len());
        for group in motes.chunks_mut(pool.size) {
            Processor::share_code(&mut group.iter_mut().map(|mote| &mut mote.chip.processor).collect::<Vec<_>>());
        }
        Ok(Self {
            motes,
            revision,
            topology: Arc::new(Topology::new(config)),
            pool,
            turns: vec![Turn::UNKNOWN; config.motes.len()],
            now: 0,
            observer: OnceLock::new(),
        })
    }

    /// `machine` as a network, if it is one.
    pub fn of(machine: &dyn Machine) -> Option<&Self> {
        (machine as &dyn Any).downcast_ref()
    }

    /// Everything that happens from the next run on. Only the first observer is told.
    pub fn observe(&self) -> Receiver<Event> {
        let (sender, receiver) = mpsc::channel();
        let _ = self.observer.set(sender);
        receiver
    }

    /// Those of each mote, since the network was built or restored.
    pub fn restarts(&self) -> Vec<Restarts> {
        self.motes.iter().flat_map(|mote| mote.restarts()).collect()
    }

    fn control(&mut self, index: usize, control: Control) {
        match control {
            Control::Kill => self.motes[index].switch_off(),
            Control::Write { address, value } => self.motes[index].write(address, value),
            Control::Jump { word, stack } => self.motes[index].jump(word, stack),
            Control::Reboot => self.motes[index].reboot(),
            Control::Move(position) => {
                Arc::make_mut(&mut self.topology).move_mote(index, position);
                self.motes[index].board.outbox.events.push((self.now, MoteEventKind::Placed(position)));
            }
            Control::Link { to, loss_ppm } => {
                let to = self.motes.iter().position(|mote| mote.id == to);
                to.into_iter().for_each(|to| Arc::make_mut(&mut self.topology).set_loss(index, to, loss_ppm));
            }
        }
    }
}

impl Machine for Network {
    fn processors(&self) -> Vec<&Processor> {
        self.motes.iter().map(|mote| &mote.chip.processor).collect()
    }

    fn processors_mut(&mut self) -> Vec<&mut Processor> {
        self.motes.iter_mut().map(|mote| &mut mote.chip.processor).collect()
    }

    fn memories(&self) -> Vec<&Memory> {
        let own = self.motes.iter().map(|mote| &mote.chip.processor.state.memory);
        own.chain(self.motes.iter().map(|mote| &mote.board.flash)).collect()
    }

    fn memories_mut(&mut self) -> Vec<&mut Memory> {
        let pairs = self.motes.iter_mut().map(|mote| (&mut mote.chip.processor.state.memory, &mut mote.board.flash));
        let (mut own, external): (Vec<_>, Vec<_>) = pairs.unzip();
        own.extend(external);
        own
    }

    fn regions(&self) -> Vec<Region> {
        self.motes.iter().enumerate().flat_map(|(index, mote)| mote.regions(self.motes.len() + index)).collect()
    }

    fn device_buffers(&self) -> Vec<DeviceBuffer> {
        self.motes.iter().flat_map(|mote| mote.device_buffers()).collect()
    }

    fn now(&self) -> Nanos {
        Nanos(self.now)
    }

    fn run(&mut self, until: Until, probe: Option<&mut (dyn Probe + '_)>) -> Stop {
        if self.observer.get().is_some() {
            for index in 0..self.motes.len() {
                let mote = &mut self.motes[index];
                mote.board.start_reporting(mote.chip.now());
                self.spread(index);
            }
        }
        self.run_until(until, probe)
    }

    fn input(&mut self, input: &Input, tag: u8) {
        if let (Channel::Entropy, Some(&seed)) = (input.channel, input.bytes.first_chunk()) {
            self.motes.iter_mut().for_each(|mote| mote.board.parts.chance.seed = u64::from_le_bytes(seed));
            return;
        }
        let is_new = self.revision >= Revision::Two;
        let sharers = if input.channel == Channel::Adc && is_new { Reading::sharers(&input.bytes) } else { 1 };
        for index in (input.processor..self.motes.len()).take(sharers) {
            match Control::from_bytes(&input.bytes).filter(|_| input.channel == Channel::Control && is_new) {
                Some(control) => self.control(index, control),
                None => self.motes[index].input(self.now, input.channel, &input.bytes, tag),
            }
            self.spread(index);
        }
    }

    fn set_inner_tag(&mut self, channel: Channel, tag: u8) {
        for mote in &mut self.motes {
            match channel {
                Channel::Radio => mote.board.tags.radio = tag,
                Channel::Adc => mote.board.tags.adc = tag,
                _ => {}
            }
        }
    }

    fn inner_tagged_bytes(&self) -> u64 {
        self.motes.iter().map(|mote| mote.board.tagged_bytes).fold(0, u64::saturating_add)
    }

    fn may_relay(&self, read: &MemoryAccess) -> bool {
        DataRegister::of(read).is_some()
    }

    fn unread_input(&self, processor: usize, channel: Channel) -> usize {
        self.motes.get(processor).filter(|_| channel == Channel::Serial).map_or(0, |mote| mote.unread_serial())
    }

    fn take_output(&mut self) -> Vec<Output> {
        let mut outputs: Vec<_> = self.motes.iter_mut().flat_map(|mote| mote.take_output()).collect();
        outputs.sort_by_key(|output| output.time);
        outputs
    }

    fn save(&self) -> Vec<Section> {
        self.motes
            .iter()
            .flat_map(|mote| mote.save())
            .chain([Section::encode(SECTION, SECTION_VERSION, &self.now)])
            .chain(
                (self.revision >= Revision::Two)
                    .then(|| Section::encode(TOPOLOGY_SECTION, SECTION_VERSION, self.topology.changes())),
            )
            .collect()
    }

    fn restore(&mut self, sections: &[Section]) -> Result<(), RestoreError> {
        self.now = Section::decode(sections, SECTION, SECTION_VERSION)?;
        if self.revision >= Revision::Two {
            Arc::make_mut(&mut self.topology).restore(Section::decode(sections, TOPOLOGY_SECTION, SECTION_VERSION)?);
        }
        self.motes.iter_mut().try_for_each(|mote| mote.restore(sections))
    }

    fn save_tags(&self) -> Vec<Section> {
        self.motes.iter().flat_map(|mote| mote.save_tags()).collect()
    }

    fn restore_tags(&mut self, sections: &[Section]) -> Result<(), RestoreError> {
        self.motes.iter_mut().try_for_each(|mote| mote.restore_tags(sections))
    }
}
