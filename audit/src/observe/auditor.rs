//! Runs the program under the probe, and gathers evidence at each moment that is to be judged.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use sysemu_core::{Nanos, State};
use sysemu_flows::{Finding, Scanner};
use sysemu_guest::{Guest, Instant};
use sysemu_linux::{Kernel, Process};
use sysemu_replay::Moment;
use sysemu_session::program::Termination;
use sysemu_taint::Source;
use sysemu_text::Escaped;

use super::discards::{DiscardWatch, FreedLog};
use super::evidence::{CheckMoment, Evidence};
use super::key_swap::KeySwap;
use super::made_key::CallEntry;
use super::output::OutputReader;
use super::preexisting::Preexisting;
use super::probe::{AuditProbe, ProgramEvent};
use super::snapshot::{Container, PagePool, Snapshot, TakenAt};
use crate::choices::At;
use crate::config::inputs::Inputs;
use crate::config::options::AuditConfig;
use crate::config::twin::Twin;
use crate::report::redaction::Redactor;
use sysemu_session::{Ending, Live, Runner, TaggedBytes, agent, excerpt};

/// A search reads all of RAM, so only so many checks get one. The end of the run always does.
const SEARCHED_CHECKS: usize = 16;
/// More hits of one search are a doubt, whatever twin runs find.
const MAX_SEARCH_HITS: usize = 256;
/// A shorter secret turns up in RAM by chance.
const CHANCE_BYTES: usize = 4;
/// How long the descendants of a program are watched after it has exited. The secret may be on its way to them.
const DAEMON_GRACE: Duration = Duration::from_secs(1);

/// What makes a run a twin of the audited one.
#[derive(Clone, Copy)]
pub struct TwinOf<'a> {
    pub twin: &'a Twin,
    /// What the audited run has freed.
    pub freed: &'a FreedLog,
}

/// A live guest with a program under audit.
pub struct Auditor<'a> {
    pub live: Live<'a>,
    pub probe: AuditProbe,
    pub evidence: Evidence,
    pub redactor: Redactor,
    pub reader: Option<OutputReader>,
    /// The program's own process.
    pub main: Option<u32>,
    /// Whether any check came after the secret had arrived.
    pub checked_in_time: bool,
    kernel: Arc<Kernel>,
    /// Present in a twin run, of which only the snapshots are wanted.
    twin: Option<TwinOf<'a>>,
    pool: PagePool,
    moments: Vec<At>,
    preexisting: Preexisting,
    /// When the descendants are judged, if the program has left any.
    grace_ends: Option<Nanos>,
    /// The instruction count at the last search.
    searched_at: Option<u64>,
    /// The screen's text carries no tags, so only what came before the first tainted write is known to be harmless.
    harmless_output_bytes: Option<usize>,
}

impl<'a> Auditor<'a> {
    /// Starts on a guest that has the program's files, and nothing of the secret yet.
    pub fn new(
        mut live: Live<'a>,
        config: &AuditConfig,
        inputs: &Inputs,
        twin: Option<TwinOf<'a>>,
        pool: &PagePool,
    ) -> Result<Self> {
        let moments = if config.at.is_empty() { vec![At::Exit] } else { config.at.clone() };
        live.peripherals.tap = Some(Vec::new());
        let ram = live.machine().memories()[0].bytes();
        let (kernel, mut preexisting, mut evidence) =
            (Arc::new(Kernel::find(ram)?), Preexisting::default(), Evidence::default());
        let mut redactor = Redactor::new(config.show_secret);
        for secret in &inputs.secrets {
            if twin.is_none() {
                preexisting.learn(ram, secret);
            }
            redactor.learn_secret(secret);
            evidence.secrets.push(secret.clone());
        }
        let log = twin.map(|twin| twin.freed.for_twin()).unwrap_or_default();
        let mut discards = DiscardWatch::new(Arc::clone(&kernel), &evidence.secrets, log);
        discards.list.keeps_apart = !config.rules.allow.is_empty();
        if config.watches_wipes_throughout {
            discards.watch_wipes_throughout();
        }
        let declassified = &config.run_options.taint.declassify;
        Ok(Self {
            probe: AuditProbe::new(Arc::clone(&kernel), &inputs.ways, &moments, declassified, discards)?,
            twin,
            pool: pool.clone(),
            live,
            evidence,
            redactor,
            reader: None,
            main: None,
            checked_in_time: false,
            kernel,
            moments,
            preexisting,
            grace_ends: None,
            searched_at: None,
            harmless_output_bytes: None,
        })
    }

    fn state(&self) -> &State {
        &self.live.machine().processors()[0].state
    }

    /// Whether the guest is in its idle loop.
    pub fn is_idle(&self) -> bool {
        self.kernel.guest(self.state()).current_pid() == Some(0)
    }

    /// Names this moment in the recording, and judges it if `--at` asks for that.
    pub fn mark(&mut self, name: &str) -> Result<()> {
        self.live.recorder.mark(name)?;
        self.hit(&At::Mark(name.into()));
        Ok(())
    }

    fn hit(&mut self, at: &At) {
        if self.moments.contains(at) {
            self.check(at.to_string());
        }
    }

    /// Gathers all that is tainted now, to be judged under `name`.
    pub fn check(&mut self, name: String) {
        if self.evidence.is_full() {
            self.evidence
                .doubt(format!("the audit stopped after {} checks; choose a rarer --at", self.evidence.checks.len()));
            self.live.end(Ending::TimeLimit);
            return;
        }
        self.checked_in_time |= self.probe.secret_arrived;
        self.snapshot(TakenAt::Check(self.evidence.checks.len()));
        self.gather(Some(CheckMoment { name, at: self.instant() }));
        self.probe.discards.list.checks += 1;
        if self.evidence.checks.len() <= SEARCHED_CHECKS {
            self.search();
        }
    }

    pub fn instant(&self) -> Instant {
        Moment::of(self.live.machine(), 0).into()
    }

    /// Adds what is tainted now to the evidence.
    pub fn gather(&mut self, check: Option<CheckMoment>) {
        self.evidence.add(check, self.live.recorder.position().point(), self.findings());
    }

    /// Keeps what the program holds now, or at an exit what that process does.
    fn snapshot(&mut self, taken_at: TakenAt) {
        let state = self.state();
        let guest = self.kernel.guest(state);
        let mut snapshot = Snapshot::new(taken_at, self.live.recorder.position().point(), state.counts.instructions);
        let exiting = if let TakenAt::Exit(pid) = taken_at { Some(pid) } else { None };
        for process in guest.processes().iter().filter(|it| exiting.map_or(it.pid != agent::PID, |pid| pid == it.pid)) {
            snapshot.add_process(guest, &state.memory, process, &self.pool);
        }
        if exiting.is_none() {
            snapshot.add_files(guest, &state.memory, &self.pool);
        }
        self.evidence.snapshots.push(snapshot);
    }

    /// Completes the evidence of a run that is over, and whose program started at `start`.
    pub fn finish(&mut self, start: Nanos, has_failed: bool) {
        self.evidence.published = std::mem::take(&mut self.probe.published);
        self.evidence.discards = self.probe.discards.list.take();
        self.evidence.may_have_missed_wipe = self.probe.discards.may_have_missed_wipe();
        self.evidence.secret_arrived = self.probe.secret_arrived;
        self.evidence.was_cut_short = has_failed || self.live.ending().is_some_and(Ending::cuts_short);
        self.evidence.duration = Duration::from_nanos(self.live.now().0 - start.0);
        self.snapshot(TakenAt::End);
        self.evidence.freed = self.probe.discards.take_log();
        let Evidence { snapshots, published, freed, .. } = &mut self.evidence;
        let Some(end) = snapshots.last_mut() else { return };
        for (&channel, stream) in published.iter() {
            end.add_bytes(Container::Channel(channel), &stream.contents.bytes, &stream.contents.tags, &self.pool);
        }
        let (bytes, tags) = freed.contents(self.twin.map_or(freed, |twin| twin.freed));
        end.add_bytes(Container::Freed, &bytes, &tags, &self.pool);
    }

    /// What is tainted now, in the machine and in the frames that it has sent.
    fn findings(&self) -> Vec<Finding> {
        if self.twin.is_some() {
            return Vec::new();
        }
        let guest = Guest::Linux(Arc::clone(&self.kernel));
        let (labels, secrets) = (self.live.recorder.tagger().labels(), &self.probe.discards.index.secrets);
        let scanner = Scanner { guest: &guest, labels, secrets };
        let mut findings = scanner.findings(self.live.machine());
        findings.extend(self.live.peripherals.tainted_frames.iter().flat_map(|frame| scanner.in_sent_frame(frame)));
        findings
    }

    /// What the program has printed, as far as it may be shown.
    pub fn output(&self) -> String {
        let TaggedBytes { bytes, tags, .. } = &self.live.captured;
        match self.harmless_output_bytes {
            Some(harmless) => self.redactor.text_up_to(bytes, harmless),
            None => self.redactor.text(bytes, tags),
        }
    }

    /// Searches RAM for copies of the secret that have no tag.
    pub fn search(&mut self) {
        let now = self.state().counts.instructions;
        if self.twin.is_some() || self.searched_at.replace(now) == Some(now) {
            return;
        }
        let (state, secrets) = (self.state(), &self.evidence.secrets);
        let copies = secrets.iter().flat_map(|secret| self.preexisting.untagged_copies(&state.memory, secret));
        let or_else = match secrets.iter().any(|secret| secret.len() < CHANCE_BYTES) {
            true => "a secret this short is there by chance",
            false => "it reached the program by another way too",
        };
        let owners = self.kernel.guest(state).owners();
        let doubt = |address| {
            let owner = owners.owner(address);
            let names = [owner.processes.first().map(|it| it.name.clone()), owner.symbol, owner.path, owner.detail];
            let place =
                [Some(format!("ram {address}"))].into_iter().chain(names).flatten().collect::<Vec<_>>().join(", ");
            format!(
                "a search finds the secret where there is no tag ({}): it was copied in a way that taint does not \
                 follow, or {or_else}",
                Escaped(place)
            )
        };
        let mut hits: Vec<_> = copies.take(MAX_SEARCH_HITS + 1).map(|address| (address, doubt(address))).collect();
        let excess = hits.split_off(hits.len().min(MAX_SEARCH_HITS));
        self.evidence.search_hits.extend(hits);
        excess.into_iter().for_each(|(_, doubt)| self.evidence.doubt(doubt));
    }

    fn take_key(&mut self, call: &CallEntry) -> Result<()> {
        let mut key = call.key(self.kernel.guest(self.state()), self.live.machine().processors()[0]);
        if !key.places.is_empty() {
            if let Some(TwinOf { twin, .. }) = self.twin {
                self.live.step(Nanos::NEVER, Some(&mut KeySwap::new(&mut key, twin)))?;
            }
            key.values.iter().for_each(|value| self.redactor.learn_secret(value));
            self.evidence.secrets.extend(key.values);
            self.evidence.key_maker.clone_from(&call.stack);
            self.live.recorder.tag(0, key.places, Source::Secret)?;
            self.probe.learn_keys(&self.evidence.secrets, self.live.machine().processors()[0]);
        }
        Ok(())
    }

    fn note_exit(&mut self, process: &Process, exit: Termination) {
        let is_main = self.main == Some(process.pid);
        // A descendant may well be told to stop. A fault is a crash in any process.
        if exit.is_fault() || is_main && exit.is_signal() {
            let who = if is_main { "the program".into() } else { format!("its descendant {}", Escaped(&process.name)) };
            self.evidence.doubt(format!("{who} crashed: it {}", exit.in_words()));
        }
        if self.probe.secret_arrived && !(is_main && self.moments.contains(&At::Exit)) {
            self.snapshot(TakenAt::Exit(process.pid));
        }
        if !is_main {
            return;
        }
        self.evidence.exit = Some(exit);
        let guest = self.kernel.guest(self.state());
        let is_descendant =
            |other: &Process| ![agent::PID, process.pid].contains(&other.pid) && guest.address_space(other).is_some();
        let has_descendants = guest.processes().iter().any(is_descendant);
        if exit.is_signal() {
            self.live.end(Ending::ProgramExited);
            return;
        }
        if self.moments.contains(&At::Exit) {
            self.check(At::Exit.to_string());
            self.probe.releases.judged = self.main;
        }
        // A daemon may say that it is ready long after its parent has gone.
        if has_descendants
            && !self.moments.contains(&At::Exit)
            && self.moments.iter().any(|at| matches!(at, At::Output(_)))
        {
            return;
        }
        if has_descendants {
            self.grace_ends = Some(self.live.after(DAEMON_GRACE));
        } else {
            self.live.end(Ending::ProgramExited);
        }
    }

    /// Adds what the descendants have come to hold to the check at the program's exit.
    fn end_grace(&mut self) {
        if self.evidence.checks.last().is_some_and(|check| check.name == At::Exit.to_string()) {
            self.checked_in_time |= self.probe.secret_arrived;
            self.snapshot(TakenAt::Grace(self.evidence.checks.len() - 1));
            self.evidence.prolong_check(self.instant(), self.live.recorder.position().point(), self.findings());
        } else {
            self.hit(&At::Exit);
        }
        self.grace_ends = None;
        self.live.end(Ending::ProgramExited);
    }
}

impl<'a> Runner<'a> for Auditor<'a> {
    fn live(&mut self) -> &mut Live<'a> {
        &mut self.live
    }

    fn advance(&mut self, time: Nanos) -> Result<()> {
        self.live.step(time.min(self.grace_ends.unwrap_or(time)), Some(&mut self.probe))?;
        for read in self.live.peripherals.tap.iter_mut().flat_map(std::mem::take) {
            self.evidence.secrets.iter().for_each(|secret| self.preexisting.learn(&read, secret));
        }
        if let Some(obstacle) = self.probe.obstacle() {
            bail!(obstacle);
        }
        for event in std::mem::take(&mut self.probe.events) {
            match event {
                ProgramEvent::Hit(at) => self.hit(&at),
                ProgramEvent::Mark(name) => self.mark(&name)?,
                ProgramEvent::Exit(process, exit) => self.note_exit(&process, exit),
                ProgramEvent::KeyMade(call) => self.take_key(&call)?,
                ProgramEvent::TaintedName(name) => self.redactor.learn_name(&name),
                ProgramEvent::TaintedWrite => self.harmless_output_bytes = Some(self.live.captured.bytes.len()),
            }
        }
        if self.grace_ends.is_some_and(|end| self.live.now() >= end) {
            self.end_grace();
        }
        if let Some((channel, output)) = self.reader.as_mut().map_or(Ok(None), |reader| reader.turn(&mut self.live))? {
            self.live.captured.append(&output.bytes, &output.tags);
            self.probe.publish(channel, &output.bytes, &output.tags);
        }
        Ok(())
    }

    fn last_text(&mut self) -> Vec<u8> {
        if self.live.transcript.excerpt().is_empty() { Vec::new() } else { excerpt(self.output().as_bytes()).into() }
    }
}
