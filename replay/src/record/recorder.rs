//! A live machine, and the one port through which the host reaches it.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustc_hash::FxHashSet;
use sysemu_checkpoints::{Digest, PageId, PageIndex, StoreError};
use sysemu_core::{Halt, Input, Machine, Nanos, Output, OwnInput, Probe, Schedule, Stop, Until};
use sysemu_taint::{Source, Tagger};

use super::background::{Background, Job};
use super::destination::{Destination, Unfinished};
use super::spacing::Spacing;
use crate::description::{Description, Engine};
use crate::driver::Driver;
use crate::entry::{Action, Entry, TaggedPlace};
use crate::error::ReplayError;
use crate::file::{FileWriter, RecordedTaint, Recording, SavedState};
use crate::moment::{Moment, Point, Position};
use crate::pages::{Layer, dirty_pages, tagged_pages};
use crate::play::Replay;
use crate::tags::{Rules, TagCache, Touches, WriteTracker};

/// How to record.
#[derive(Clone, Default)]
pub struct RecordOptions {
    /// Without one, the machine runs just the same and nothing is written.
    pub destination: Option<Destination>,
    /// How far apart checkpoints are.
    pub spacing: Spacing,
    /// What to track as the machine runs.
    pub rules: Rules,
    /// The folder for cached tags. With one, questions under the same rules need no replay.
    pub tag_cache: Option<PathBuf>,
    /// Whether several CPUs may run on several host threads. The same inputs may then give another run.
    pub is_parallel: bool,
}

impl RecordOptions {
    /// The folder that checkpoints of tags go to, if any do.
    fn tag_folder(&self) -> Option<&Path> {
        self.tag_cache.as_deref().filter(|_| self.destination.is_some() && self.rules.tracks())
    }
}

/// Runs a machine, and logs everything that the host does to it.
///
/// Dropping it without [`finish`](Self::finish) leaves a usable but incomplete recording.
pub struct Recorder {
    description: Description,
    driver: Driver,
    spacing: Spacing,
    is_parallel: bool,
    /// The instructions of parallel runs since the last checkpoint.
    in_parallel: u64,
    file: Option<Background>,
    unfinished: Option<Unfinished>,
    /// It is at work if checkpoints of tags go to a cache.
    write_tracker: Option<WriteTracker>,
    /// The pages that had tags at the start. That cache has yet to hear of them.
    uncached_pages: Vec<PageId>,
    /// The pages that its checkpoints have copied.
    copied_pages: FxHashSet<PageId>,
    entries: u64,
    last_checkpoint: Position,
    /// The instruction count of the last checkpoint that was taken for a secret.
    last_before_secret: Option<u64>,
    /// Whether every processor has come to the same time.
    settled: bool,
    halt: Option<Halt>,
}

impl Recorder {
    /// Starts from power-on. `machine` comes from [`Description::build`], has its program loaded, and has not run.
    pub fn new(
        description: Description,
        machine: Box<dyn Machine>,
        options: RecordOptions,
    ) -> Result<Self, ReplayError> {
        let mut recorder = Self::unwritten(description.clone(), Driver::new(machine, &options.rules), 0, &options);
        recorder.write_tracker = options.tag_folder().map(|_| WriteTracker::start(&mut *recorder.driver.machine));
        recorder.open(&options, move |file, path| FileWriter::create(file, path, &description))?;
        recorder.checkpoint()?;
        Ok(recorder)
    }

    /// Goes live from a point of `source`. The new recording holds all of `source` up to there, marks included.
    pub fn resume(
        source: &Recording,
        point: Point,
        engine: Engine,
        options: RecordOptions,
    ) -> Result<Self, ReplayError> {
        let replay = Replay::new(source).engine(engine).rules(options.rules.clone(), options.tag_cache.as_deref());
        let (number, mut replayer) = (source.checkpoint_before(point), replay.replayer()?);
        // From here on, the machine's dirty marks are relative to that checkpoint.
        replayer.restore(number)?;
        let write_tracker = options.tag_folder().map(|_| replayer.start_write_tracker());
        replayer.run_to(point, None)?;
        let (driver, entries) = replayer.into_driver()?;
        let mut recorder = Self::unwritten(source.description().clone(), driver, entries, &options);
        (recorder.write_tracker, recorder.last_checkpoint) =
            (write_tracker, source.checkpoints()[number].position.clone());
        if options.destination.is_some() {
            source.check()?;
        }
        let (source, logged) = (source.clone(), recorder.last_checkpoint.entries);
        recorder.open(&options, move |file, path| {
            let mut writer = FileWriter::fork(file, path, &source, number)?;
            let mut log = source.entries();
            log.next = logged;
            log.take((entries - logged) as usize).try_for_each(|entry| writer.log(&[entry?]))?;
            Ok(writer)
        })?;
        recorder.checkpoint_if_moved()?;
        Ok(recorder)
    }

    fn unwritten(description: Description, driver: Driver, entries: u64, options: &RecordOptions) -> Self {
        Self {
            description,
            driver,
            spacing: options.spacing,
            is_parallel: options.is_parallel && !options.rules.tracks(),
            in_parallel: 0,
            file: None,
            unfinished: None,
            write_tracker: None,
            uncached_pages: Vec::new(),
            copied_pages: FxHashSet::default(),
            entries,
            last_checkpoint: Position::default(),
            last_before_secret: None,
            settled: true,
            halt: None,
        }
    }

    fn open(
        &mut self,
        options: &RecordOptions,
        start: impl FnOnce(File, &Path) -> Result<FileWriter, StoreError> + Send + 'static,
    ) -> Result<(), ReplayError> {
        let Some(destination) = &options.destination else { return Ok(()) };
        let ((file, unfinished), path, position) = (destination.create()?, destination.path.clone(), self.position());
        self.unfinished = unfinished;
        let identity = Digest(RandomState::new().hash_one(SystemTime::now()));
        let Rules { settings, cuts, .. } = options.rules.clone();
        let cache = options.tag_folder().map(|folder| TagCache::open(Some(folder), identity, &options.rules));
        self.uncached_pages = cache.iter().flat_map(|_| tagged_pages(self.machine())).collect();
        self.file = Some(Background::spawn(&destination.path, move || {
            let mut writer = start(file, &path)?;
            writer.begin_session(identity, position, RecordedTaint { settings, cuts })?;
            Ok((writer, cache.and_then(|mut cache| cache.writer(PageIndex::default()).ok())))
        })?);
        Ok(())
    }

    /// The machine's description.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The machine, to look at.
    pub fn machine(&self) -> &dyn Machine {
        &*self.driver.machine
    }

    /// See [`Processor::load_code`](sysemu_core::Processor::load_code), which is for the first processor.
    pub fn load_code(&mut self, from: &mut dyn Read) -> io::Result<()> {
        self.driver.machine.processors_mut()[0].load_code(from)
    }

    /// How far the machine has come.
    pub fn position(&self) -> Position {
        Position::of(self.machine(), self.entries)
    }

    /// The labels, and whether taint is on.
    pub fn tagger(&self) -> &Tagger {
        &self.driver.port.tagger
    }

    /// How many tainted bytes have entered the machine.
    pub fn tainted_input_bytes(&self) -> u64 {
        self.driver.delivered()
    }

    /// What the machine has said since the last call.
    pub fn take_output(&mut self) -> Vec<Output> {
        self.driver.machine.take_output()
    }

    /// Runs to a guest time, or until a device, the probe or a halt stops the machine.
    pub fn run(&mut self, until: Nanos, mut probe: Option<&mut (dyn Probe + '_)>) -> Result<Stop, ReplayError> {
        loop {
            if let Some(halt) = &self.halt {
                return Ok(Stop::Halt(halt.clone()));
            }
            let review = self.spacing.next_review(&self.last_checkpoint, self.machine().now());
            let stop = self.run_machine(until.min(review), probe.as_deref_mut())?;
            self.note(&stop);
            let position = self.position();
            if position.time >= review {
                self.note_touches();
            }
            let repeats = || dirty_pages(self.machine()).filter(|id| self.copied_pages.contains(id)).count();
            let dirty = || self.machine().memories().iter().map(|memory| memory.dirty_pages().len()).sum();
            let due = position.time >= review
                && self.file.is_some()
                && self.spacing.is_due([&self.last_checkpoint, &position], self.in_parallel, dirty(), repeats);
            if self.settled && due {
                self.checkpoint()?;
            } else if let Some(file) = self.file.as_mut().filter(|_| self.settled) {
                file.advance(position)?;
            }
            if stop != Stop::Limit || until <= review {
                return Ok(stop);
            }
        }
    }

    fn run_machine(&mut self, until: Nanos, probe: Option<&mut (dyn Probe + '_)>) -> Result<Stop, ReplayError> {
        if !self.is_parallel {
            return Ok(self.driver.run(Until::time(until), probe));
        }
        let mut log = Vec::new();
        let stop = self.driver.machine.run_in_parallel(until, probe, &mut log);
        for OwnInput { counts, pc, input: Input { processor, channel, bytes } } in log {
            let (branches, instructions, time) = (counts.branches, counts.instructions, Nanos(counts.ticks));
            let moment = Moment { processor, branches, pc, instructions, time };
            self.entries += 1;
            if let Some(Schedule::Order(stints)) = Schedule::from_bytes(&bytes) {
                self.in_parallel += stints.iter().map(|&(_, instructions)| u64::from(instructions)).sum::<u64>();
            }
            self.send(Job::Entry(Entry { moment, action: Action::Input { channel, bytes, source: None } }))?;
        }
        Ok(stop)
    }

    fn note(&mut self, stop: &Stop) {
        self.settled = matches!(stop, Stop::Limit | Stop::Halt(_)) || self.machine().processors().len() == 1;
        if let Stop::Halt(halt) = stop {
            self.halt = Some(halt.clone());
        }
    }

    fn note_touches(&mut self) {
        if let Some(write_tracker) = &mut self.write_tracker {
            let dirty = Layer::Tags.take_dirty(&mut *self.driver.machine);
            write_tracker.note(&mut *self.driver.machine, &dirty);
        }
    }

    /// Lets the other processors catch up with one that stopped the machine. A replay can only aim for a time.
    fn settle(&mut self) {
        while !self.settled {
            let stop = self.driver.run(Until::time(self.machine().now()), None);
            self.note(&stop);
        }
    }

    /// Hands bytes to the machine. They are tainted if the rules name their `source` and taint is on.
    pub fn input(&mut self, input: Input, source: Option<Source>) -> Result<(), ReplayError> {
        self.act(input.processor, Action::Input { channel: input.channel, bytes: input.bytes, source })
    }

    /// Names this moment.
    pub fn mark(&mut self, name: &str) -> Result<(), ReplayError> {
        self.act(0, Action::Mark(name.to_owned()))
    }

    /// Taints the inputs that follow, with `label` or else with their source's.
    pub fn taint_on(&mut self, label: Option<&str>) -> Result<(), ReplayError> {
        self.act(0, Action::TaintOn(label.map(str::to_owned)))
    }

    /// Leaves the inputs that follow clean.
    pub fn taint_off(&mut self) -> Result<(), ReplayError> {
        self.act(0, Action::TaintOff)
    }

    /// Declares that bytes in the machine came from `source`, such as a key that the guest has just made.
    pub fn tag(&mut self, processor: usize, places: Vec<TaggedPlace>, source: Source) -> Result<(), ReplayError> {
        self.act(processor, Action::Tag { source, places })
    }

    fn act(&mut self, processor: usize, action: Action) -> Result<(), ReplayError> {
        self.settle();
        // Whether the rules name its source does not count, so that they do not shape the recording.
        if matches!(action, Action::Input { source: Some(_), .. }) && self.tagger().is_on() {
            self.checkpoint_before_secret()?;
        }
        let moment = Moment::of(self.machine(), processor);
        self.driver.apply(processor, &action)?;
        self.entries += 1;
        self.send(Job::Entry(Entry { moment, action }))
    }

    /// Stores a file that analyses need, such as symbols. A later one of the same name hides it.
    pub fn attach(&mut self, name: &str, bytes: Vec<u8>) -> Result<(), ReplayError> {
        self.send(Job::Attachment { name: name.to_owned(), bytes })
    }

    fn send(&mut self, job: Job) -> Result<(), ReplayError> {
        Ok(self.file.as_mut().map_or(Ok(()), |file| file.send(job))?)
    }

    /// Takes a checkpoint now, which makes seeking to this moment cheap.
    pub fn checkpoint(&mut self) -> Result<(), ReplayError> {
        self.settle();
        self.note_touches();
        (self.last_checkpoint, self.in_parallel) = (self.position(), 0);
        let Some(file) = &mut self.file else { return Ok(()) };
        file.advance(self.last_checkpoint.clone())?;
        let machine = &mut *self.driver.machine;
        let dirty = Layer::Values.take_dirty(machine);
        self.copied_pages.extend(&dirty);
        Layer::Values.batches(machine, &dirty).try_for_each(|batch| file.send(Job::Pages(batch)))?;
        let touches = self.write_tracker.as_mut().map(|write_tracker| write_tracker.end_stretch(machine));
        let mut touched = touches.as_ref().map(Touches::page_ids).unwrap_or_default();
        touched.append(&mut self.uncached_pages);
        Layer::Tags.batches(machine, &touched).try_for_each(|batch| file.send(Job::TagPages(batch)))?;
        let (position, halt) = (self.last_checkpoint.clone(), self.halt.clone());
        let state = SavedState { position, halt, sections: machine.save() };
        Ok(file.send(Job::Checkpoint(state, touches.map(|touches| (self.driver.save_tags(), touches))))?)
    }

    fn checkpoint_before_secret(&mut self) -> Result<(), ReplayError> {
        let [last, now] = [&self.last_checkpoint, &self.position()].map(|position| position.total().instructions);
        if self.halt.is_none() && self.spacing.is_due_before_secret(last, self.last_before_secret, now) {
            self.last_before_secret = Some(now);
            self.checkpoint()?;
        }
        Ok(())
    }

    fn checkpoint_if_moved(&mut self) -> Result<(), ReplayError> {
        if self.halt.is_none() && self.position() == self.last_checkpoint { Ok(()) } else { self.checkpoint() }
    }

    /// Gives the machine up, for runs that are not recorded. A recording is left incomplete.
    pub fn into_machine(self) -> Box<dyn Machine> {
        self.driver.machine
    }

    /// Takes a last checkpoint, and closes the file.
    pub fn finish(mut self) -> Result<(), ReplayError> {
        self.checkpoint_if_moved()?;
        self.send(Job::Close)?;
        // Freeing a machine takes a while, in which the file is still being written.
        drop(self.driver);
        self.file.as_mut().map_or(Ok(()), Background::join)?;
        Ok(self.unfinished.take().map_or(Ok(()), Unfinished::commit)?)
    }
}
