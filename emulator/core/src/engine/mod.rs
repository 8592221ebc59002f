//! A processor: its state, its cached blocks, and the loop that runs them.

mod cache;
mod cpus;
mod guessing;
mod history;
mod intercept;
mod parallel;
mod run;
mod saved;
mod tracking;
mod translate;

use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};

pub use parallel::{CpuThreads, Stint};
pub use run::Stop;

use crate::architecture::Architecture;
use crate::bus::Bus;
use crate::clock::Limit;
use crate::compiler::Compiler;
use crate::interpreter::Interpreter;
use crate::memory::Memory;
use crate::pass::Pass;
use crate::probe::Probe;
use crate::state::State;
use crate::store_log::{StoreLog, TaggedStore};
use crate::walk::Privilege;
use cache::Cache;
use run::Run;
use tracking::Tracking;

/// One CPU or several, with their memory. It starts with everything zero, and with the interpreter alone.
pub struct Processor {
    pub state: State,
    index: usize,
    architecture: Arc<dyn Architecture>,
    own: Engine,
    /// One that it uses in place of its own, and the generation of that one's cache when it last did.
    shared: Option<(Arc<Mutex<Engine>>, u64)>,
    tracking: Tracking,
}

/// What runs blocks. It holds nothing that a guest can see.
struct Engine {
    cache: Cache,
    interpreter: Interpreter,
}

impl Engine {
    fn new(architecture: &Arc<dyn Architecture>) -> Self {
        Self { cache: Cache::new(Arc::clone(architecture)), interpreter: Interpreter::new() }
    }

    #[inline]
    fn run<'a>(
        &'a mut self,
        processor: usize,
        architecture: &'a dyn Architecture,
        state: &'a mut State,
        bus: &'a mut dyn Bus,
        tracking: &'a mut Tracking,
        probe: Option<&'a mut dyn Probe>,
    ) -> Run<'a> {
        let (Self { cache, interpreter }, (accesses, stay, short_blocks_until, is_in_cold_code)) =
            (self, Default::default());
        Run {
            processor,
            architecture,
            state,
            bus,
            cache,
            interpreter,
            tracking,
            probe,
            accesses,
            stay,
            short_blocks_until,
            is_in_cold_code,
        }
    }
}

impl Processor {
    /// `index` is its place in its machine.
    pub fn new(index: usize, architecture: Arc<dyn Architecture>, memory_bytes: usize) -> io::Result<Self> {
        let memory = Memory::new(memory_bytes)?;
        memory.prefer_huge_pages();
        Ok(Self::over(index, architecture, memory))
    }

    fn over(index: usize, architecture: Arc<dyn Architecture>, memory: Memory) -> Self {
        let (state, tracking) = (State::new(memory, architecture.layout()), Tracking::new(architecture.layout()));
        Self { state, index, own: Engine::new(&architecture), shared: None, architecture, tracking }
    }

    /// Lets processors of one kind share the blocks of the code that they have in common, which spares compiling and
    /// the host's caches. One that is given a pass or a probe goes back to blocks of its own.
    ///
    /// # Panics
    ///
    /// If their architectures or the sizes of their memories differ.
    pub fn share_code(processors: &mut [&mut Self]) {
        let [first, _, ..] = processors else { return };
        let kind = |it: &Self| (Arc::as_ptr(&it.architecture).cast::<()>(), it.state.memory.page_count());
        let (expected, mut engine) = (kind(first), Engine::new(&first.architecture));
        engine.cache.open_to_others();
        let engine = Arc::new(Mutex::new(engine));
        for processor in processors {
            assert_eq!(kind(processor), expected, "only processors of one kind can share code");
            processor.discard_code();
            processor.shared = processor.own.cache.translator.pass.is_none().then(|| (Arc::clone(&engine), 0));
        }
    }

    fn stop_sharing(&mut self) {
        if self.shared.take().is_some() {
            self.discard_code();
        }
    }

    pub fn architecture(&self) -> &Arc<dyn Architecture> {
        &self.architecture
    }

    pub fn pc(&self) -> u64 {
        self.state.pc()
    }

    /// Compiles each block once it has run `threshold` times.
    pub fn set_compiler(&mut self, compiler: Box<dyn Compiler>, threshold: u32) {
        if let Some((shared, _)) = &self.shared {
            let cache = &mut shared.lock().unwrap_or_else(PoisonError::into_inner).cache;
            (cache.compiler, cache.threshold) = (compiler.sibling(self.architecture.layout()), threshold);
            cache.clear(&mut self.state);
        }
        (self.own.cache.compiler, self.own.cache.threshold) = (Some(compiler), threshold);
        self.discard_code();
    }

    /// Interprets every block of its own from now on.
    pub fn remove_compiler(&mut self) {
        if self.own.cache.compiler.take().is_some() {
            self.discard_code();
        }
    }

    /// Sets what moves tags. Without a pass, nothing may be tagged.
    pub fn set_pass(&mut self, pass: Option<Arc<dyn Pass>>) {
        if pass.is_some() {
            self.stop_sharing();
        }
        self.tracking.is_permanent = pass.as_ref().is_some_and(|pass| pass.makes_tags());
        self.tracking.has_untagged_form = [Privilege::Supervisor, Privilege::User]
            .map(|privilege| pass.as_ref().is_some_and(|pass| pass.has_untagged_form(privilege)));
        if self.tracking.is_permanent {
            self.state.memory.prefer_huge_pages_for_tags();
        }
        (self.own.cache.translator.pass, self.state.is_alternate) = (pass, false);
        self.state.parked.iter_mut().for_each(|cpu| cpu.is_alternate = false);
        tracking::switch(&mut self.state, self.tracking.is_permanent);
        self.discard_code();
    }

    /// Starts a new log of tagged stores with `room` for so many. Returns the last log, if it is complete.
    pub fn restart_store_log(&mut self, room: usize) -> Option<Vec<TaggedStore>> {
        std::mem::replace(&mut self.state.store_log, StoreLog::new(room)).into_stores()
    }

    /// Discards every block of its own. The guest cannot tell.
    pub fn discard_code(&mut self) {
        self.own.cache.clear(&mut self.state);
    }

    /// Compiles the plain code that has run with the supervisor's privilege, and writes that out.
    pub fn save_code(&mut self, to: &mut dyn Write) -> io::Result<()> {
        self.own.cache.save_code(&mut self.state, to)
    }

    /// Replaces its blocks with saved ones, each of which is used if its page turns out to hold the same bytes. The
    /// guest cannot tell.
    ///
    /// The host runs what is read, so that must be whole, and from this build on the same kind of processor.
    pub fn load_code(&mut self, from: &mut dyn Read) -> io::Result<()> {
        self.stop_sharing();
        self.own.cache.load_code(&mut self.state, from)
    }

    /// Runs until `limit`, or until something else stops it. A processor that sleeps with no deadline ahead and no
    /// limit in ticks returns [`Stop::Limit`] at once.
    pub fn run(&mut self, bus: &mut dyn Bus, limit: Limit, probe: Option<&mut (dyn Probe + '_)>) -> Stop {
        if probe.is_some() {
            self.stop_sharing();
        }
        let Self { state, index, architecture, own, shared, tracking } = self;
        let run = |engine: &mut Engine, state: &mut State| {
            let probe = probe.map(|probe| probe as &mut dyn Probe);
            engine.run(*index, &**architecture, state, bus, tracking, probe).until(limit)
        };
        let Some((shared, generation)) = shared else { return run(own, state) };
        let mut engine = shared.lock().unwrap_or_else(PoisonError::into_inner);
        if *generation != engine.cache.generation {
            state.mapping().forget_code();
        }
        let stop = run(&mut engine, state);
        *generation = engine.cache.generation;
        stop
    }
}
