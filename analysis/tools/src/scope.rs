//! What an analysis looks at, and running one over it.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;
use sysemu_core::{Architecture, Control, Interest, Probe, State, Step};
use sysemu_guest::{Cpu, Guest, Instant, OpaqueRuntime};
use sysemu_linux::ProcessChoice;
use sysemu_replay::{Point, Replay, ReplayError, Replayer};

use sysemu_guest::tracker::{Context, ProcessId, Subscription, Threads, Tracker};

use crate::log::LogPass;

/// Why an analysis gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error(transparent)]
    Replay(#[from] ReplayError),
    #[error("the stretch ends before it starts; --from must name an earlier moment than t=")]
    EmptyStretch,
    #[error("--process and --pid need a Linux guest, and this recording has none")]
    NoProcesses,
    #[error("the process {0} did not run in this stretch; `sysemu analyze profile` lists the processes that did")]
    NeverRan(ProcessChoice),
    #[error("no function `{0}` ran in this stretch, or it was inlined; `sysemu analyze profile` lists those that did")]
    NoSuchFunction(String),
    #[error("races are found among a Linux process's threads or on a mote, and this recording is of neither")]
    NoConcurrency,
    #[error("memory is checked in the programs of a Linux guest, and this recording has none that can be read")]
    NoHeap,
    #[error("the guest's kernel lacks {0}, which this check needs; record on another with --kernel")]
    KernelLacks(&'static str),
    #[error("nothing is tainted, so nothing is secret; name the secret's source, as in --taint stdin")]
    NothingTainted,
}

/// A stretch of a recording, and whose doings within it matter.
pub struct Scope {
    pub replay: Replay,
    pub start: Point,
    pub end: Point,
    /// One processor of a network, or else all.
    pub processor: Option<usize>,
    pub process: Option<ProcessChoice>,
}

/// The moments between which an analysis ran.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Stretch {
    pub from: Instant,
    pub to: Instant,
}

/// A program of which an analysis can say nothing, or not all.
#[derive(Clone, Debug, Serialize)]
pub struct Unchecked {
    #[serde(flatten)]
    pub context: Context,
    pub obstacle: Obstacle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    /// It was running when the stretch began.
    BeganEarlier,
    /// Some of its pointers may have been in swap as it ended, so its lost blocks are not known.
    Swapped,
    /// It was still running at the end, so its lost blocks are not known.
    StillRunning,
    /// Only atomic operations whose source could not be read keep two of its accesses from racing.
    UnknownMemoryOrder,
    /// One variable had more unordered accesses than are remembered.
    CrowdedVariable,
    /// A block got the identity of another to which a pointer may have been left, so that one passes for this.
    OutOfIdentities,
    /// What would be a race involves a mote's task, whose kernel has locks and queues that are not known.
    UnknownKernel,
    /// No symbol says where a mote's data ends, so a stack that grows into it is not seen.
    UnknownDataEnd,
    #[serde(untagged)]
    Runtime(OpaqueRuntime),
}

impl Unchecked {
    /// The first process of a name stands for all, and so does the first mote.
    pub(crate) fn add(list: &mut Vec<Self>, context: &Context, obstacle: Obstacle) {
        if !list.iter().any(|it| it.context.process == context.process && it.obstacle == obstacle) {
            list.push(Self { context: context.clone(), obstacle });
        }
    }
}

/// The programs in which an analysis has met something odd, and whose runtime explains nothing.
#[derive(Default)]
pub(crate) struct OpaquePrograms {
    known: FxHashMap<ProcessId, bool>,
    pub unchecked: Vec<Unchecked>,
}

impl OpaquePrograms {
    /// Whether the current process is one. What would be a finding in it then only makes the answer inconclusive.
    pub fn holds(&mut self, threads: &Threads, state: &State, matters: fn(OpaqueRuntime) -> bool) -> bool {
        let process = threads.current.process;
        *self.known.entry(process).or_insert_with(|| {
            let runtime = threads.opaque_runtime(state).filter(|&it| matters(it));
            runtime
                .inspect(|&it| Unchecked::add(&mut self.unchecked, threads.context(process), Obstacle::Runtime(it)))
                .is_some()
        })
    }
}

/// What an analysis does for one processor.
pub(crate) trait Tool: Probe {
    fn threads(&self) -> &Threads;
}

/// A replayer at the start of a scope.
pub(crate) struct Pass<'a> {
    pub scope: &'a Scope,
    pub replayer: Replayer,
    pub guest: Guest,
}

impl Scope {
    pub(crate) fn begin(&self) -> Result<Pass<'_>, ToolError> {
        let mut replayer = self.replay.replayer()?;
        replayer.seek(self.start)?;
        if !replayer.position().leads_to(self.end) {
            return Err(ToolError::EmptyStretch);
        }
        let guest = Guest::of_recording(self.replay.recording(), replayer.machine())?;
        if self.process.is_some() && !guest.has_processes() {
            return Err(ToolError::NoProcesses);
        }
        Ok(Pass { scope: self, replayer, guest })
    }
}

impl Pass<'_> {
    /// Whether the probe can read jumps from a [log](crate::log). If not, it must be shown every instruction.
    pub fn can_log(&self) -> bool {
        self.guest.kernel().is_some()
    }

    pub fn start_log(&mut self, pass: LogPass) {
        self.replayer.set_pass(Arc::new(pass));
    }

    /// Replays the scope with a tool for each chosen processor, and returns those. Stacks are always followed.
    pub fn run<T: Tool>(
        &mut self,
        subscription: Subscription,
        make: impl Fn(Tracker, &Guest, usize, Cpu) -> T,
    ) -> Result<(Stretch, Vec<T>), ToolError> {
        let (scope, processors) = (self.scope, self.replayer.machine().processors());
        let subscription = Subscription { stacks: true, process: scope.process.clone(), ..subscription };
        let tools = processors.into_iter().enumerate().map(|(index, processor)| {
            scope.processor.is_none_or(|chosen| chosen == index).then(|| {
                let mut tracker = Tracker::new(&self.guest, index, subscription.clone());
                tracker.start(&processor.state);
                make(tracker, &self.guest, index, Cpu::of(processor))
            })
        });
        let (mut tools, counted) = (ByProcessor(tools.collect()), scope.processor.unwrap_or(0));
        let from = self.replayer.moment(counted).into();
        self.replayer.run_to(scope.end, Some(&mut tools))?;
        let tools: Vec<T> = tools.0.into_iter().flatten().collect();
        match &scope.process {
            Some(choice) if !tools.iter().any(|tool| tool.threads().has_run_chosen_process()) => {
                Err(ToolError::NeverRan(choice.clone()))
            }
            _ => Ok((Stretch { from, to: self.replayer.moment(counted).into() }, tools)),
        }
    }
}

struct ByProcessor<T>(Vec<Option<T>>);

impl<T: Probe> Probe for ByProcessor<T> {
    fn interest(&self, index: usize) -> Interest {
        self.0[index].as_ref().map(|tool| tool.interest(index)).unwrap_or_default()
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.0[step.processor].as_mut().map_or(Control::Continue, |tool| tool.before(step, state))
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.0[step.processor].as_mut().map_or(Control::Continue, |tool| tool.after(step, state))
    }

    fn end_turn(&mut self, processor: usize, architecture: &dyn Architecture, state: &mut State) {
        self.0[processor].iter_mut().for_each(|tool| tool.end_turn(processor, architecture, state));
    }

    fn begin_turn(&mut self, processor: usize, architecture: &dyn Architecture, state: &mut State) {
        self.0[processor].iter_mut().for_each(|tool| tool.begin_turn(processor, architecture, state));
    }
}
