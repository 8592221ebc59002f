//! Runs a Linux program whose processes talk over sockets, with or without one of them lying.
//!
//! The guest's agent traces them. It holds the adversary at each send, and puts other bytes in its buffer for the length
//! of that call. So the run is an ordinary recording.

mod plan;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use sysemu_core::{Control, Event, Interest, Probe, State, Step};
use sysemu_guest::{Guest, little_endian};
use sysemu_ir::Kind;
use sysemu_linux::{Kernel, Process, Vmi};
use sysemu_session::agent::{Agent, TraceEvent};
use sysemu_session::program::{Invocation, prepare};
use sysemu_session::{Hardware, Headless, LinuxOptions, Live, RunOptions};
use sysemu_symbolic::{Scratch, Worker};
use sysemu_symbols::Binary;

use self::plan::{Message, Planner};
use self::target::{Target, offered};
use crate::air::new_scratch;
use crate::attack::Tally;
use crate::metric::Metric;
use crate::options::Options;

/// A longer message counts as one whose variants were not tried.
const MAX_MESSAGE_BYTES: u64 = 1 << 16;

/// Returns the metric and how often the statement ran, and the target's program. With a tally, the adversary lies.
pub fn run(
    setup: (&Hardware, &LinuxOptions, &Invocation),
    run_options: &RunOptions,
    options: &Options,
    mut tally: Option<&mut Tally>,
) -> Result<((f64, u64), Binary)> {
    ensure!(
        setup.0.disk.is_none() && setup.0.forwards.is_empty(),
        "the processes talk over the loopback; leave out --disk and --forward"
    );
    ensure!(setup.0.cpus == 1, "manipulated runs have one CPU; leave out --cpus");
    let mut frontend = Headless;
    let (mut live, launch) = prepare(setup, run_options, &mut frontend)?;
    let kernel = Guest::of_machine(live.machine(), Vec::new()).kernel().cloned();
    let kernel = kernel.context("the guest's kernel cannot be read, and this needs that; leave out --kernel")?;
    let root = Agent(&mut live).spawn(launch)?;
    Agent(&mut live).trace(root)?;
    live.limit_to(run_options.limit);

    let (mut watcher, mut workers) = (Watcher::new(&kernel, options, root), Vec::new());
    // The words that each thread's buffer had before its call.
    let mut originals = BTreeMap::<u32, BTreeMap<u64, u64>>::new();
    while let Some((thread, event)) = Agent(&mut live).await_event(Some(&mut watcher))? {
        let process = watcher.look(guest(&kernel, &live), thread);
        match event {
            TraceEvent::Gone if thread == root => break,
            TraceEvent::Gone => continue,
            TraceEvent::Stopped(_) => {}
            TraceEvent::SystemCall => {
                for (address, word) in originals.remove(&thread).unwrap_or_default() {
                    Agent(&mut live).poke(thread, address, word)?;
                }
            }
        }
        if let Some(parts) = watcher.offers.remove(&thread).filter(|_| event == TraceEvent::SystemCall)
            && let (Some(tally), Some(process), Some(Ok(target))) = (tally.as_deref_mut(), &process, &watcher.target)
        {
            while workers.len() < options.jobs {
                workers.push(Worker::new(new_scratch(live.recorder.description())?));
            }
            let planner = Planner { kernel: &kernel, target, options };
            originals.insert(thread, rewrite(&mut live, (&planner, &mut workers), (process, thread), parts, tally)?);
            if tally.has_timed_out {
                break;
            }
        }
        let is_adversary = process.is_some_and(|it| watcher.pid(options.adversary) == Some(it.pid));
        let signal = if let TraceEvent::Stopped(signal) = event { signal } else { 0 };
        // The run may end within the agent's call.
        Agent(&mut live).resume(thread, signal, is_adversary).or_else(|error| live.ending().map(drop).ok_or(error))?;
    }
    watcher.look(guest(&kernel, &live), 0);
    live.recorder.finish()?;

    let Watcher { processes, target, metric, sends, statements, .. } = watcher;
    let absent =
        |number| anyhow!("there is no process {number}: the program is 0, and it started {} more", processes.len() - 1);
    let target = target.ok_or_else(|| absent(options.target))??;
    ensure!((options.adversary as usize) < processes.len(), absent(options.adversary));
    Ok(((if let Metric::Frames = options.metric { sends as f64 } else { metric }, statements), target.binary))
}

fn guest<'a>(kernel: &'a Kernel, live: &'a Live) -> Vmi<'a> {
    kernel.guest(&live.machine().processors()[0].state)
}

/// Solves the message in `parts` of a thread's memory. Returns the words that it has written over.
fn rewrite(
    live: &mut Live,
    (planner, workers): (&Planner<'_>, &mut [Worker<Scratch>]),
    (process, thread): (&Process, u32),
    parts: Vec<Range<u64>>,
    tally: &mut Tally,
) -> Result<BTreeMap<u64, u64>> {
    tally.has_timed_out |= Instant::now() >= planner.options.limits.deadline;
    let (guest, length) =
        (guest(planner.kernel, live), parts.iter().fold(0_u64, |sum, it| sum.saturating_add(it.end - it.start)));
    let read = |part: &Range<u64>| guest.read(process, part.start, (part.end - part.start) as usize);
    let bytes: Vec<u8> = parts.iter().filter(|_| length <= MAX_MESSAGE_BYTES).flat_map(read).collect();
    if tally.has_timed_out || bytes.len() as u64 != length {
        tally.unsolved += 1;
        return Ok(BTreeMap::new());
    }
    let message = Message { pid: process.pid, thread, bytes, addresses: parts.into_iter().flatten().collect() };
    let Some((found, summary)) = planner.solve(workers, live.machine(), &message)? else { return Ok(BTreeMap::new()) };
    tally.frames += 1;
    let body = tally.add(&message.bytes, found, summary).unwrap_or_default();
    let mut words = BTreeMap::<u64, (u64, [u8; 8])>::new();
    for ((&address, &byte), _) in
        message.addresses.iter().zip(&body).zip(&message.bytes).filter(|((_, new), old)| new != old)
    {
        let old = little_endian(&guest.read(process, address & !7, 8));
        words.entry(address & !7).or_insert((old, old.to_le_bytes())).1[address as usize % 8] = byte;
    }
    for (&address, &(_, new)) in &words {
        Agent(&mut *live).poke(thread, address, u64::from_le_bytes(new))?;
    }
    Ok(words.into_iter().map(|(address, (old, _))| (address, old)).collect())
}

/// Follows the two processes on the real machine.
struct Watcher<'a> {
    kernel: &'a Kernel,
    options: &'a Options,
    /// The IDs of the program and of all that it has started.
    processes: BTreeSet<u32>,
    /// An error is final only at the end, since a process may yet run another program.
    target: Option<Result<Target>>,
    target_path: Option<String>,
    /// What each thread of the adversary is about to send.
    offers: BTreeMap<u32, Vec<Range<u64>>>,
    metric: f64,
    sends: u64,
    statements: u64,
}

impl<'a> Watcher<'a> {
    fn new(kernel: &'a Kernel, options: &'a Options, root: u32) -> Self {
        let (target, target_path, offers, metric, sends, statements) = Default::default();
        Self { kernel, options, processes: [root].into(), target, target_path, offers, metric, sends, statements }
    }

    fn pid(&self, number: u32) -> Option<u32> {
        self.processes.iter().nth(number as usize).copied()
    }

    /// Notes new processes, the target's program and its metric. Returns the process of `thread`.
    fn look(&mut self, guest: Vmi, thread: u32) -> Option<Process> {
        let mut all = guest.processes();
        all.retain(|it| self.processes.contains(&it.pid) || self.processes.contains(&it.parent_pid));
        self.processes.extend(all.iter().map(|it| it.pid));
        if let Some(process) = all.iter().find(|it| Some(it.pid) == self.pid(self.options.target))
            && let Some(path) = guest.executable(process).filter(|path| self.target_path.as_ref() != Some(path))
        {
            self.target_path = Some(path.clone());
            self.target = Some(Target::of(guest, process, path, self.options));
        }
        self.metric = self.target.iter().flatten().find_map(|target| target.read_metric(guest)).unwrap_or(self.metric);
        all.into_iter().find(|process| guest.threads(process).iter().any(|it| it.id == thread))
    }
}

impl Probe for Watcher<'_> {
    fn interest(&self, _: usize) -> Interest {
        let addresses = self.target.iter().flatten().flat_map(|target| &target.statement).copied().collect();
        Interest { addresses, kinds: vec![Kind::SystemCall], ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let guest = self.kernel.guest(state);
        let Some(thread) = guest.current() else { return Control::Continue };
        let target = self.target.iter().flatten().find(|target| target.pid == thread.process.pid);
        self.statements += u64::from(target.is_some_and(|target| target.statement.contains(&step.pc)));
        if let Event::Instruction { kind: Kind::SystemCall, .. } = step.event
            && let Some(parts) = offered(self.kernel, guest, &thread.process)
        {
            self.sends += u64::from(target.is_some());
            if self.pid(self.options.adversary) == Some(thread.process.pid) {
                self.offers.insert(thread.id, parts);
            }
        }
        Control::Continue
    }
}
