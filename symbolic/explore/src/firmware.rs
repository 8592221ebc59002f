//! One mote on any input, from power-on.

use std::collections::BTreeMap;
use std::path::Path as FilePath;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sysemu_avr::map;
use sysemu_core::{
    Channel, Control, Event, Halt, Input, Interest, MemoryAccess, Nanos, Probe, State, Step, Stop, Until,
};
use sysemu_ir::Kind;
use sysemu_micaz::Reading;
use sysemu_replay::{Description, Destination, Engine};
use sysemu_session::{MoteOptions, Motes, RunOptions, power_on_motes};
use sysemu_symbolic::{Expr, FrameReader, Gap, Model, Path, Shadow, Snapshot, data_address};
use sysemu_symbols::Binary;

use crate::image::Image;
use crate::input::InputSpec;
use crate::quiet_loop::QuietLoop;
use crate::subject::{MachineSlot, Outcome, Subject};

/// The guest time between two bytes on the serial line, at least.
const SLICE: u64 = 1_000_000;
/// A frame is sent again after this long, until the firmware reads it. Its radio may be off.
const RESEND: u64 = 53 * SLICE;
const DEFAULT_LIMIT: Duration = Duration::from_secs(3);
const ADCL: u16 = 0x24;
const ADCH: u16 = 0x25;
const ADMUX: u16 = 0x27;
const ADLAR: u8 = 0x20;
const UDR0: u16 = 0x2c;

pub struct Firmware {
    image: Image,
    input: InputSpec,
    pub(crate) motes: Motes,
    description: Description,
    snapshot: Snapshot,
    end: Nanos,
}

impl Firmware {
    /// Without an `input`, it gets the first kind that it reads. Each run lasts for `limit`.
    pub fn load(
        file: &FilePath,
        input: Option<InputSpec>,
        goal: Option<&str>,
        limit: Option<Duration>,
    ) -> Result<Self> {
        let motes =
            Motes::load(&MoteOptions { firmware: Some(file.into()), ..MoteOptions::default() })?.without_noise();
        let recorder = power_on_motes(&motes, &RunOptions::default())?;
        let elf = motes.programs().remove(0).context("exploring needs the firmware's ELF file, for its functions")?;
        let processor = recorder.machine().processors()[0];
        let mut image = Image::new(Binary::parse(elf)?, 0, processor, goal)?;
        image.segments.push((0, processor.state.memory.bytes()[..map::FLASH_BYTES as usize].into()));
        let (description, snapshot) = (recorder.description().clone(), Snapshot::of(recorder.machine()));
        let (end, kinds) = (limit.unwrap_or(DEFAULT_LIMIT).into(), InputSpec::FOR_FIRMWARE);
        let mut firmware =
            Self { image, input: input.clone().unwrap_or(kinds[0].clone()), motes, description, snapshot, end };
        let mut slot = MachineSlot::default();
        for kind in kinds.into_iter().filter(|_| input.is_none()) {
            firmware.input = kind;
            if firmware.drive(&mut slot, &firmware.input.seed(), None)?.outcome.has_read_input {
                break;
            }
        }
        Ok(firmware)
    }

    /// Records the mote on one case.
    pub fn record(&self, case: &[u8], destination: Destination) -> Result<()> {
        let model = self.input.decode(case)?;
        let given = self.drive(&mut MachineSlot::default(), &model, None)?.given;
        let mut recorder =
            power_on_motes(&self.motes, &RunOptions { destination: Some(destination), ..RunOptions::default() })?;
        for (time, input) in given.into_iter().map(|(time, input)| (time, Some(input))).chain([(self.end, None)]) {
            while recorder.run(time, None)? == Stop::Device {}
            input.into_iter().try_for_each(|input| recorder.input(input, None))?;
        }
        Ok(recorder.finish().map(drop)?)
    }

    fn drive<'a>(&'a self, slot: &mut MachineSlot, model: &'a Model, deadline: Option<Instant>) -> Result<Tracer<'a>> {
        let machine = slot.restored(&self.description, Engine::Jit, &self.snapshot)?;
        FrameReader::prepare(machine);
        let mut tracer = Tracer::new(self, model);
        while machine.now() < self.end && tracer.outcome.crash.is_none() {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                tracer.shadow.path.note(Gap::LongRun);
                break;
            }
            let now = machine.now();
            if let Some((channel, bytes)) = tracer.next_input(now, machine.unread_input(0, Channel::Serial)) {
                let input = Input { processor: 0, channel, bytes };
                // The tag tells a byte of the input from what an empty receiver gives.
                machine.input(&input, (channel == Channel::Serial).into());
                tracer.given.push((now, input));
            }
            match machine.run(Until::time(Nanos(now.0 + SLICE).min(self.end)), Some(&mut tracer)) {
                Stop::Halt(Halt::Unsupported { what, .. }) => tracer.crash(what.trim_end_matches(',')),
                Stop::Halt(_) => break,
                Stop::Limit | Stop::Probe | Stop::Device => drop(machine.take_output()),
            }
        }
        Ok(tracer)
    }
}

impl Subject for Firmware {
    fn image(&self) -> &Image {
        &self.image
    }

    fn input(&self) -> &InputSpec {
        &self.input
    }

    fn is_closed(&self) -> bool {
        false
    }

    fn run(&self, slot: &mut MachineSlot, model: &Model, deadline: Instant) -> Result<(Path, Outcome)> {
        self.drive(slot, model, Some(deadline)).map(|tracer| (tracer.shadow.path, tracer.outcome))
    }
}

struct Tracer<'a> {
    firmware: &'a Firmware,
    model: &'a Model,
    shadow: Shadow,
    outcome: Outcome,
    given: Vec<(Nanos, Input)>,
    frame: Option<FrameReader>,
    /// How many readings the firmware has taken.
    readings: usize,
    is_left_adjusted: bool,
    /// The path that each running handler has interrupted.
    interrupted: Vec<Option<usize>>,
    quiet: QuietLoop,
    /// While a quiet loop runs, its exits.
    exits: Option<BTreeMap<u64, Option<usize>>>,
}

impl<'a> Tracer<'a> {
    fn new(firmware: &'a Firmware, model: &'a Model) -> Self {
        let (mut shadow, mut frame) = (Shadow::new(Path::default()), None);
        if let InputSpec::Radio(most) = firmware.input {
            let length = InputSpec::frame_length(model);
            shadow.path.assume(length.sub(&length.like(3_u8)).below(&length.like(most as u8 - 2)));
            let body = (0..length.low() as usize).map(|index| firmware.input.item(index, model));
            frame = Some(FrameReader::new(&length, body));
        }
        let (given, readings, is_left_adjusted, interrupted, quiet, exits) = Default::default();
        let outcome = Outcome::new(&firmware.image);
        Self { firmware, model, shadow, outcome, given, frame, readings, is_left_adjusted, interrupted, quiet, exits }
    }

    /// What is due now.
    fn next_input(&self, now: Nanos, unread: usize) -> Option<(Channel, Vec<u8>)> {
        let (input, index) = (&self.firmware.input, self.given.len());
        let item = || input.item(index, self.model).low();
        match input {
            InputSpec::Serial(count) if index < *count && unread == 0 => Some((Channel::Serial, vec![item() as u8])),
            InputSpec::Adc(count) if index < *count && index <= self.readings => {
                let readings = (0..8).flat_map(|channel| Reading::Sensor { channel, steps: item() as u16 }.to_bytes());
                Some((Channel::Adc, readings.collect()))
            }
            InputSpec::Radio(_) if !self.outcome.has_read_input && now.0 >= RESEND * (index as u64 + 1) => {
                Some((Channel::Radio, input.encode(self.model)))
            }
            _ => None,
        }
    }

    /// The formula for what `access` has read, if that is input.
    fn source(&mut self, access: &MemoryAccess) -> Option<Expr> {
        let input = &self.firmware.input;
        let latest = |given: &[_]| Some(input.item(given.len().checked_sub(1)?, self.model));
        match (input, data_address(access)?, access.write) {
            (InputSpec::Radio(_), ..) => self.frame.as_mut()?.follow(access),
            (InputSpec::Serial(_), UDR0, false) if access.tags.iter().any(|&tag| tag != 0) => latest(&self.given),
            (InputSpec::Adc(_), ADMUX, true) => {
                self.is_left_adjusted = access.bytes[0] & ADLAR != 0;
                None
            }
            (InputSpec::Adc(_), address @ (ADCL | ADCH), false) => {
                self.readings = if address == ADCH { self.given.len() } else { self.readings };
                let steps = latest(&self.given)?;
                let word =
                    if self.is_left_adjusted { steps.concat(&Expr::constant(6, 0_u8)) } else { steps.resize(16) };
                Some(word.extract(8 * u32::from(address - ADCL), 8))
            }
            _ => None,
        }
    }

    fn crash(&mut self, what: &str) {
        self.outcome.crash.get_or_insert((what.into(), self.shadow.path.origin));
    }
}

impl Probe for Tracer<'_> {
    fn interest(&self, _: usize) -> Interest {
        let addresses = self.exits.iter().flat_map(|exits| exits.keys()).copied().collect();
        Interest { every_instruction: self.exits.is_none(), addresses, interrupts: true, ..Interest::default() }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let exits = self.exits.take();
        if let Some(exits) = &exits {
            self.outcome.trace.prefix = exits.get(&step.pc).copied().flatten();
        }
        if step.pc == 0 && self.outcome.trace.length > 0 {
            self.crash("reset");
            return Control::Stop;
        }
        self.outcome.arrive(&self.firmware.image, step.pc, &mut self.shadow.path);
        self.shadow.before(step, state);
        if exits.is_some() { Control::Reconsider } else { Control::Continue }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let readings = self.readings;
        let input = step.accesses.iter().fold(None, |found, access| self.source(access).or(found));
        self.outcome.has_read_input |= input.is_some();
        let is_symbolic = self.shadow.after(step, state, input);
        let trace = &mut self.outcome.trace;
        match step.event {
            Event::Instruction { kind, .. } => {
                trace.step(&self.firmware.image.paths, step.pc);
                if kind == Kind::SystemReturn {
                    trace.prefix = self.interrupted.pop().flatten();
                }
            }
            _ => self.interrupted.push(trace.prefix.take()),
        }
        // A loop that reads a data register would take input unseen.
        let is_data = |it: &MemoryAccess| matches!(data_address(it), Some(ADCL | ADCH | UDR0));
        let was_skipping = self.exits.take().is_some();
        if self.quiet.follow(step, !is_symbolic && !step.accesses.iter().any(is_data), trace.prefix) {
            self.exits = Some(self.quiet.exits());
            self.quiet.reset();
        }
        if readings != self.readings {
            // The sensors need their next value.
            return Control::Stop;
        }
        if was_skipping || self.exits.is_some() { Control::Reconsider } else { Control::Continue }
    }
}
