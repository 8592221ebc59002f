//! The questions that can be asked about one moment of a recording.

use std::any::Any;
use std::ops::Range;
use std::time::Duration;

use sysemu_pc::Pc;
use sysemu_replay::{Point, Replay, ReplayError, Replayer, Rules};
use sysemu_taint::{Cut, CutKind, Labels};

use crate::declassify;
use crate::history::{FindingsAt, MAX_PAGE_COPIES, blame, lifetime, split_by_writer};
use crate::input::TaintedInput;
use crate::report::{Chain, CutReport, Finding, Lifetime, Snapshot, Space, Tracking};
use crate::runaway::runaway;
use crate::scanner::Scanner;
use crate::traffic::sent_frames;
use crate::why::chain;
use sysemu_guest::{Gap, Guest, Instant};

/// So many findings of a query, by rank, get a writer.
const MAX_BLAMED: usize = 2_000;

/// A recording under some taint rules, seen from one moment.
pub struct Investigation {
    replayer: Replayer,
    guest: Guest,
    input: TaintedInput,
    labels: Labels,
    point: Point,
    at: Instant,
    delivered_bytes: u64,
    /// The one processor whose findings are wanted.
    only: Option<usize>,
    page_copies: usize,
}

impl Investigation {
    /// Goes to `point`. Answers state it in the instructions of `processor`.
    pub fn new(replay: &Replay, point: Point, processor: usize) -> Result<Self, ReplayError> {
        let mut replayer = replay.replayer()?;
        let input = TaintedInput::read(replay, &mut replayer)?;
        replayer.seek(point)?;
        let guest = Guest::of_recording(replay.recording(), replayer.machine())?;
        let (labels, at) = (replayer.tagger().labels().clone(), replayer.moment(processor).into());
        let delivered_bytes = replayer.tainted_input_bytes();
        Ok(Self {
            delivered_bytes,
            replayer,
            guest,
            input,
            labels,
            point,
            at,
            only: None,
            page_copies: MAX_PAGE_COPIES,
        })
    }

    /// Leaves out the findings of all processors but `only`, if that is given. A chain may still pass through them.
    pub fn restricted_to(self, only: Option<usize>) -> Self {
        Self { only, ..self }
    }

    /// Bounds the time that writers take: at most so many of the kernel's copies of whole pages are looked behind.
    pub fn looking_behind(self, page_copies: usize) -> Self {
        Self { page_copies, ..self }
    }

    /// Goes to another moment of the same recording.
    pub fn move_to(&mut self, point: Point, processor: usize) -> Result<(), ReplayError> {
        self.replayer.seek(point)?;
        (self.point, self.at) = (point, self.replayer.moment(processor).into());
        (self.labels, self.delivered_bytes) =
            (self.replayer.tagger().labels().clone(), self.replayer.tainted_input_bytes());
        Ok(())
    }

    /// The findings of [`where_tainted`](Self::where_tainted) alone.
    pub fn findings(&mut self) -> Result<Vec<Finding>, ReplayError> {
        self.replayer.seek(self.point)?;
        let (replayer, scanner) = self.parts();
        let mut findings = scanner.findings(replayer.machine());
        findings.retain(|finding| self.only.is_none_or(|only| finding.processor == only));
        Ok(findings)
    }

    /// The machine at the moment, and what is known of its software.
    pub fn machine_and_guest(&mut self) -> Result<(&Replayer, &Guest), ReplayError> {
        self.replayer.seek(self.point)?;
        Ok((&self.replayer, &self.guest))
    }

    /// The names in the answers so far that the guest has made from tainted bytes.
    pub fn tainted_names(&self) -> Vec<String> {
        self.guest.tainted_names()
    }

    /// Whether a source delivers a tainted byte anywhere in the recording. If not, an empty answer proves nothing.
    pub fn source_ever_delivers(&self) -> bool {
        self.input.start.is_some()
    }

    /// What the guest's kernel does not let us read.
    pub fn gaps(&self) -> Vec<Gap> {
        self.guest.gaps(self.replayer.machine(), &self.replayer.replay().taint_rules().cuts)
    }

    /// Every tainted range, with its form and its owner. This replays only a run that used the network, to add what
    /// has left through it.
    pub fn where_tainted(&mut self) -> Result<Snapshot, ReplayError> {
        let span = self.span();
        self.replayer.seek(self.point)?;
        let pc = (self.replayer.machine() as &dyn Any).downcast_ref::<Pc>();
        // A broadcast needs no answer from the gateway.
        let has_sent = self.input.has_network || pc.is_some_and(Pc::has_sent_frames);
        let sent = if has_sent { sent_frames(&mut self.replayer, span)? } else { Vec::new() };
        let (mut findings, scanner) = (self.findings()?, self.scanner());
        findings.extend(sent.iter().flat_map(|frame| scanner.in_sent_frame(frame)));
        Finding::rank(&mut findings);
        let tainted_bytes = findings.iter().map(Finding::total_bytes).sum();
        Ok(Snapshot { at: self.at, tracking: self.tracking()?, tainted_bytes, findings, undescribed: 0 })
    }

    /// Like [`name_writers`](Self::name_writers), and notes how many findings were left without.
    pub fn describe(&mut self, snapshot: &mut Snapshot) -> Result<(), ReplayError> {
        snapshot.undescribed = self.name_writers(&mut snapshot.findings)?;
        Ok(())
    }

    /// Adds the writer and the birth to ranked `findings` of this moment, and the last owner to those in free pages.
    /// Returns how many have no writer because there were too many to look up.
    pub fn name_writers(&mut self, findings: &mut [Finding]) -> Result<u64, ReplayError> {
        let skipped = findings.len().saturating_sub(MAX_BLAMED) as u64;
        Ok(skipped + self.name_all_writers(vec![(self.point, findings.iter_mut().take(MAX_BLAMED).collect())])?)
    }

    /// Likewise for any number of findings, of `moments` up to this one in the order of time.
    pub fn name_all_writers(&mut self, moments: Vec<FindingsAt>) -> Result<u64, ReplayError> {
        let start = self.span().start;
        blame(&mut self.replayer, &self.guest, start, moments, self.page_copies)
    }

    /// One finding for each writer of the repeats of `finding`, which is there at `point`. At most `most` are traced.
    pub fn split_by_writer(
        &mut self,
        finding: Finding,
        point: Point,
        most: usize,
    ) -> Result<Vec<Finding>, ReplayError> {
        let start = self.span().start;
        split_by_writer(&mut self.replayer, &self.guest, start..point, finding, most)
    }

    /// What the physical `ranges`, in ascending order, hold at `point`, as if they were tainted.
    pub fn untagged_findings(&mut self, point: Point, ranges: &[Range<u64>]) -> Result<Vec<Finding>, ReplayError> {
        self.replayer.seek(point)?;
        let (replayer, scanner) = self.parts();
        Ok(scanner.untagged(&replayer.machine().processors()[0].state, ranges))
    }

    /// What tells the forms of the secret, and names the tags.
    pub fn scanner(&mut self) -> Scanner<'_> {
        self.parts().1
    }

    /// Every copy that memory has held up to this moment, and those that drives hold now.
    pub fn lifetime(&mut self) -> Result<Lifetime, ReplayError> {
        let mut history = self.history(None)?;
        let is_on_drive = |it: &Finding| it.physical.is_none() && matches!(it.space, Space::Disk | Space::Flash);
        history.findings.extend(self.findings()?.into_iter().filter(is_on_drive));
        Finding::rank(&mut history.findings);
        Ok(history)
    }

    /// Those of them that have lived longer than `limit`. Each has its owner and its writer, however many there are.
    pub fn lifetimes_over(&mut self, limit: Duration) -> Result<Lifetime, ReplayError> {
        let (now, limit) = ((self.at.seconds * 1e9).round() as u64, limit.as_nanos());
        let life = |it: &Finding| it.longest_ns.or_else(|| Some(it.died_ns.unwrap_or(now).saturating_sub(it.born_ns?)));
        self.history(Some(&|finding| life(finding).map(u128::from) > Some(limit)))
    }

    fn history(&mut self, wanted: Option<&dyn Fn(&Finding) -> bool>) -> Result<Lifetime, ReplayError> {
        let (span, tracking, only) = (self.span(), self.tracking()?, self.only);
        let (replayer, scanner) = self.parts();
        let history = lifetime(replayer, scanner, span, only, wanted)?;
        Ok(Lifetime { at: self.at, tracking, ..history })
    }

    /// The chain of copies that leads to the first tainted byte in `parts` of a processor's memory.
    pub fn why(&mut self, processor: usize, parts: &[Range<usize>]) -> Result<Chain, ReplayError> {
        let (span, tracking) = (self.span(), self.tracking()?);
        self.replayer.seek(self.point)?;
        let (replayer, scanner) = self.parts();
        let (tags, mut addresses) = (replayer.machine().memories()[processor].tags(), parts.iter().cloned().flatten());
        let first = addresses.clone().next();
        let tainted = addresses.find(|&address| tags.get(address).is_some_and(|&tag| tag != 0));
        let address = tainted.or(first).unwrap_or(0) as u64;
        let regions = replayer.machine().regions();
        let found = tainted.map(|_| chain(replayer, scanner, span, (processor, address))).transpose()?;
        let region = regions.iter().find(|it| it.memory == processor && it.bytes.contains(&(address as usize)));
        let address = region.map_or(address, |it| address - it.bytes.start as u64 + it.first_address);
        Ok(Chain { at: self.at, tracking, address, ..found.unwrap_or_default() })
    }

    /// The rules in force, and whether taint has run away under them.
    pub fn tracking(&mut self) -> Result<Tracking, ReplayError> {
        self.replayer.seek(self.point)?;
        let (Rules { settings, cuts, .. }, editor) =
            (self.replayer.replay().taint_rules().clone(), self.replayer.editor_state());
        let built_in = cuts.into_iter().map(|Cut { function, kind, .. }| CutReport { function, kind, returns: None });
        let declassified = settings.declassify.iter().map(|function| {
            let returns = Some(editor.as_ref().map_or(0, |saved| declassify::returns(saved, function)));
            CutReport { function: function.clone(), kind: CutKind::Declassify, returns }
        });
        let span = self.span();
        Ok(Tracking {
            sources: settings.sources.to_string(),
            policy: settings.policy.to_string(),
            delivered_bytes: self.delivered_bytes,
            cuts: built_in.chain(declassified).collect(),
            unreadable: self.gaps(),
            runaway: runaway(&mut self.replayer, &self.guest, &self.input.secrets, span)?,
        })
    }

    /// From the first tag to this moment.
    fn span(&self) -> Range<Point> {
        let start = self.input.start.filter(|_| self.delivered_bytes > 0 || self.input.is_inside);
        start.unwrap_or(self.point)..self.point
    }

    fn parts(&mut self) -> (&mut Replayer, Scanner<'_>) {
        (&mut self.replayer, Scanner { guest: &self.guest, labels: &self.labels, secrets: &self.input.secrets })
    }
}
