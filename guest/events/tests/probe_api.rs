//! Uses every item that docs/probes.md names. They are public, so a change that breaks this file breaks users' tools.

use std::path::Path;

use sysemu_core::{Control, Event, Interest, MemoryAccess, Nanos, Privilege, Probe, State, Step, Stop, Watch};
use sysemu_events::{Accesses, Direction, EventError, Explorer, Hit, Matcher, ProcessChoice, Search, Selector, What};
use sysemu_flows::Guest;
use sysemu_ir::Kind;
use sysemu_replay::{
    Both, NewEditor, Point, Recorder, Recording, Replay, ReplayError, Replayer, Rules, TagEditor, Timeline,
};

const POWER_ON: Point = Point::time(Nanos(0));
const WRITES: Accesses = Accesses { reads: false, writes: true };

/// A login on the tiny guest, whose `check_password` copies the password to `password_copy`.
fn login() -> Recording {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/format-1-revision-1/pc.rec");
    Recording::open(Path::new(path)).unwrap()
}

fn select(selector: Selector) -> Result<Vec<Hit>, EventError> {
    let recording = login();
    let mut replayer: Replayer = Replay::new(&recording).replayer()?;
    replayer.seek(POWER_ON)?;
    let guest = Guest::of_recording(&recording, replayer.machine())?;
    let (mut hits, mut matcher) = (Vec::new(), Matcher::new(selector, &guest, &replayer, 0)?);
    let mut probe = matcher.probe(&replayer, |hit, _state: &State| {
        hits.push(hit);
        Control::Continue
    });
    replayer.run_to(recording.end().point(), Some(&mut probe))?;
    drop(probe);
    Ok(hits)
}

fn hits(what: What) -> Vec<Hit> {
    select(Selector { what, process: None }).unwrap()
}

/// Counts what it is shown, and answers `then`.
struct Counter {
    interest: Interest,
    then: Control,
    before: usize,
    after: usize,
}

impl Counter {
    fn new(interest: Interest, then: Control) -> Self {
        Self { interest, then, before: 0, after: 0 }
    }
}

impl Probe for Counter {
    fn interest(&self, _processor: usize) -> Interest {
        self.interest.clone()
    }

    fn before(&mut self, step: &Step<'_>, _: &mut State) -> Control {
        assert!(matches!(step.event, Event::Instruction { ir, .. } if !ir.ops.is_empty()));
        self.before += 1;
        Control::Continue
    }

    fn after(&mut self, &Step { pc: _, counts, accesses, .. }: &Step<'_>, state: &mut State) -> Control {
        assert_eq!(state.counts.instructions, counts.instructions + 1);
        for MemoryAccess { bytes, tags, old_bytes, old_tags, .. } in accesses {
            assert_eq!((bytes.len(), old_bytes.len()), (tags.len(), old_tags.len()));
        }
        self.after += 1;
        self.then
    }
}

fn of_kind(kind: Kind) -> Interest {
    Interest { kinds: vec![kind], ..Interest::default() }
}

#[test]
fn calls_and_returns_are_branches_and_branches_are_instructions() {
    let [instructions, blocks, calls, returns] =
        [What::Instructions, What::Blocks, What::Calls, What::Returns].map(hits);
    let is_among = |some: &[Hit], all: &[Hit]| !some.is_empty() && some.iter().all(|hit| all.contains(hit));
    assert!(is_among(&calls, &blocks) && is_among(&returns, &blocks) && is_among(&blocks, &instructions));
    assert!(calls.len() + returns.len() < blocks.len() && blocks.len() < instructions.len());
    let mut neighbours = instructions.windows(2).filter(|pair| pair[0].time + 1 == pair[1].time);
    assert!(neighbours.all(|pair| pair[0].target == pair[1].pc));
}

#[test]
fn a_name_and_its_address_match_the_same() {
    let entries = hits(What::Function("check_password".into()));
    assert_eq!((entries.len(), &entries), (1, &hits(What::Address(entries[0].pc))));

    let writes = hits(What::Accesses { place: "password_copy".parse().unwrap(), length: Some(1), kind: WRITES });
    let access = writes.last().unwrap().access.as_ref().unwrap();
    assert!(access.bytes.starts_with(b"correct horse"));
    assert_eq!(writes, hits(What::VirtualAccesses { address: access.address.0, length: 1, kind: WRITES }));
}

#[test]
fn what_a_recording_lacks_is_an_error() {
    let error = |what, process| select(Selector { what, process }).unwrap_err();
    assert!(matches!(error(What::SystemCalls(Some("read".into())), None), EventError::NoSystemCall(_)));
    assert!(matches!(error(What::TaintWrites(None), None), EventError::NoTaint));
    for process in [ProcessChoice::Pid(1), ProcessChoice::Name("init".into())] {
        assert!(matches!(error(What::Calls, Some(process)), EventError::Place(_)));
    }
}

#[test]
fn a_search_finds_the_hits_nearest_to_either_end() {
    let (calls, mut explorer) = (hits(What::Calls), Explorer::new(&Replay::new(&login()), 0).unwrap());
    let mut search = Search::new(&explorer, Selector { what: What::Calls, process: None }).unwrap();
    let whole = 0..explorer.end();
    let mut nearest = |direction| search.step(&mut explorer, whole.clone(), direction).unwrap().hits;
    let (first, last) = (nearest(Direction::Forwards), nearest(Direction::Backwards));
    assert!(!first.is_empty() && calls.starts_with(&first));
    assert!(!last.is_empty() && calls.ends_with(&last));
}

#[test]
fn two_probes_run_as_one_and_each_sees_only_its_own() {
    let recording = login();
    let mut calls = Counter::new(of_kind(Kind::Call), Control::Continue);
    let mut returns = Counter::new(of_kind(Kind::Return), Control::Reconsider);
    let mut replayer = Replay::new(&recording).replayer().unwrap();
    replayer.run_to(recording.end().point(), Some(&mut Both::new(&mut calls, &mut returns))).unwrap();
    assert_eq!([calls.before, calls.after], [hits(What::Calls).len(); 2]);
    assert_eq!(returns.after, hits(What::Returns).len());
}

#[test]
fn a_probe_stops_a_run_and_a_timeline_steps_back() {
    let (recording, entry) = (login(), hits(What::Function("check_password".into())).remove(0));
    let interest = Interest {
        addresses: [entry.pc].into(),
        every_instruction: false,
        kinds: vec![Kind::IndirectJump, Kind::SystemCall, Kind::SystemReturn],
        privilege: Some(Privilege::User),
        watches: vec![Watch { range: u64::MAX - 1..u64::MAX, physical: false, reads: true, writes: true }],
        tagged_memory: true,
        ..Interest::default()
    };
    let end: Point = recording.resolve(&"logged-in".parse().unwrap(), 0).unwrap();
    assert!(recording.live_from().leads_to(recording.end().point()) && !recording.checkpoints().is_empty());
    assert_eq!(recording.marks()[0].name, "asked");
    let mut timeline = Timeline::new(Replay::new(&recording).replayer().unwrap(), 0);
    assert_eq!(timeline.run_to(end, Some(&mut Counter::new(interest, Control::Stop))).unwrap(), Stop::Probe);
    timeline.seek_instruction(timeline.now() - 1).unwrap();
    assert_eq!((timeline.now(), timeline.moment(0).pc), (entry.time, entry.pc));
}

#[test]
fn intervals_cover_a_stretch_once() {
    let recording = login();
    let replay = Replay::new(&recording).rules(Rules::default(), None);
    let intervals = replay.intervals(POWER_ON, recording.end().point());
    let counts = replay.in_parallel(&intervals, |replayer, interval| {
        let mut calls = Counter::new(of_kind(Kind::Call), Control::Continue);
        replayer.run_to(interval.end, Some(&mut calls)).map(|_| calls.after)
    });
    assert_eq!(counts.unwrap().iter().sum::<usize>(), hits(What::Calls).len());
}

/// The tests of `sysemu-replay` run these. Here they need only compile.
const _: fn(&mut Recorder, &mut dyn TagEditor, NewEditor) -> Result<Rules, ReplayError> = |recorder, editor, new| {
    recorder.run(Nanos(1), Some(editor))?;
    Ok(Rules { editor: Some(new), ..Rules::default() })
};
