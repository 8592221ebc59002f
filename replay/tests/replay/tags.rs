//! Deriving tags, and their cache.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sysemu_core::{Control, Interest, PhysAddr, Probe, RestoreError, Section, State, Step};
use sysemu_replay::{Digest, Engine, Recording, Replay, Rules, TagEditor, TaggedPlace};
use sysemu_taint::Source;

use crate::guests::{MEMORY, PASSWORD, Scratch, TestGuest, fingerprint, rules, tracking, wait};

/// The machine at the end, and how many instructions it took to get there.
fn ask(recording: &Recording, rules: Rules, cache: &Path) -> ((Digest, Digest), u64) {
    let mut replayer = Replay::new(recording).rules(rules, Some(cache)).replayer().unwrap();
    replayer.seek(recording.end().point()).unwrap();
    (fingerprint(replayer.machine()), replayer.replayed_instructions())
}

fn only_file(folder: &Path) -> PathBuf {
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    <[PathBuf; 1]>::try_from(files).map(|[file]| file).unwrap()
}

#[test]
fn a_recording_made_without_taint_can_be_asked_under_any_policy() {
    let scratch = Scratch::new();
    let (recording, _) = scratch.record(TestGuest::Tiny, Engine::Jit, Rules::default());
    let mut replayer = Replay::new(&recording).replayer().unwrap();
    for (policy, expected) in [("lookup-table", &["password"][..]), ("none", &[]), ("lookup-table", &["password"])] {
        replayer.set_rules(rules(policy), Some(&scratch.cache()));
        replayer.seek(recording.end().point()).unwrap();
        let memory = replayer.machine().memories()[0];
        let copy = memory.bytes().windows(PASSWORD.len()).position(|bytes| bytes == PASSWORD.as_bytes()).unwrap();
        assert_eq!(replayer.tagger().labels().names(memory.tags()[copy]), expected, "{policy}");
    }
}

#[test]
fn the_cache_is_filled_by_recording_and_by_the_first_question() {
    let scratch = Scratch::new();
    let (recording, last) = scratch.record(TestGuest::Busy, Engine::Jit, tracking());
    assert_eq!(ask(&recording, tracking(), &scratch.cache()), (last, 0));
    assert_eq!(only_file(&scratch.cache()).metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let (other, replayed) = ask(&recording, rules("none"), &scratch.cache());
    let first_taint = recording.marks()[0].moment.instructions;
    assert!(replayed > 0 && replayed < recording.end().instructions(0) - first_taint / 2);
    assert_eq!(ask(&recording, rules("none"), &scratch.cache()), (other, 0));
}

#[test]
fn a_damaged_cut_or_unusable_cache_changes_no_answer() {
    let scratch = Scratch::new();
    let (recording, last) = scratch.record(TestGuest::Busy, Engine::Jit, tracking());
    let file = only_file(&scratch.cache());
    let bytes = fs::read(&file).unwrap();
    for at in (0..12).map(|step| (bytes.len() - 1) * step / 11) {
        let mut flipped = bytes.clone();
        flipped[at] ^= 0x10;
        for spoilt in [&flipped[..], &bytes[..at]] {
            fs::write(&file, spoilt).unwrap();
            assert_eq!(ask(&recording, tracking(), &scratch.cache()).0, last);
            assert_eq!(ask(&recording, tracking(), &scratch.cache()), (last, 0));
        }
    }
    assert_eq!(ask(&recording, tracking(), &file.join("not a folder")).0, last);
}

#[test]
fn several_commands_can_fill_one_cache_at_once() {
    let scratch = Scratch::new();
    let (recording, last) = scratch.record(TestGuest::Busy, Engine::Jit, tracking());
    let cache = scratch.path("shared");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(ask(&scratch.open("run.rec"), tracking(), &cache).0, last));
        }
    });
    assert_eq!(ask(&recording, tracking(), &cache), (last, 0));
    only_file(&cache);
}

#[test]
fn bytes_tagged_in_place_are_tagged_again_by_a_replay() {
    let scratch = Scratch::new();
    let options = scratch.options("run.rec", TestGuest::Busy.spacing(), Rules::default());
    let mut recorder = TestGuest::Busy.start(MEMORY, Engine::Jit, options);
    wait(&mut recorder, 1000);
    let places = vec![TaggedPlace::Memory(0x20_0ffe..0x20_1002), TaggedPlace::Register("r15".into())];
    recorder.tag(0, places, Source::Serial).unwrap();
    wait(&mut recorder, 200_000);
    recorder.finish().unwrap();

    let recording = scratch.open("run.rec");
    let mut replayer = Replay::new(&recording).rules(tracking(), None).replayer().unwrap();
    replayer.seek(recording.end().point()).unwrap();
    let state = &replayer.machine().processors()[0].state;
    assert_eq!(state.memory.read_tags(PhysAddr(0x20_0ffd), 6).unwrap(), [0, 2, 2, 2, 2, 0]);
    assert_eq!(state.registers().tags().iter().filter(|&&tag| tag == 2).count(), 8);
}

/// Counts interrupts, and shows the count as tags, so that any loss of its state can be seen.
struct Counter(u8);

impl Probe for Counter {
    fn interest(&self, _: usize) -> Interest {
        Interest { interrupts: true, ..Interest::default() }
    }

    fn after(&mut self, _: &Step<'_>, state: &mut State) -> Control {
        self.0 = self.0.wrapping_add(1);
        state.memory.write_tags(PhysAddr(MEMORY - 1), &[self.0]);
        Control::Continue
    }
}

impl TagEditor for Counter {
    fn save(&self) -> Section {
        Section::encode("counter", 1, &self.0)
    }

    fn restore(&mut self, saved: &Section) -> Result<(), RestoreError> {
        Section::decode(std::slice::from_ref(saved), "counter", 1).map(|count| self.0 = count)
    }
}

/// Counts instructions, and checks that it is shown nothing else.
struct Steps(u64);

impl Probe for Steps {
    fn interest(&self, _: usize) -> Interest {
        Interest { every_instruction: true, ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, _: &mut State) -> Control {
        assert!(matches!(step.event, sysemu_core::Event::Instruction { .. }));
        self.0 += 1;
        Control::Continue
    }
}

#[test]
fn an_editor_sees_the_same_from_any_checkpoint_and_beside_a_probe() {
    let edited = || Rules { editor: Some(Arc::new(|| Box::new(Counter(0)))), ..tracking() };
    let scratch = Scratch::new();
    let (recording, last) = scratch.record(TestGuest::Tiny, Engine::Jit, edited());
    let mut replayer = Replay::new(&recording).rules(edited(), None).replayer().unwrap();
    let mut steps = Steps(0);
    for number in (0..recording.checkpoints().len()).rev() {
        replayer.restore(number).unwrap();
        replayer.run_to(recording.end().point(), Some(&mut steps)).unwrap();
        assert_eq!(fingerprint(replayer.machine()), last);
    }
    assert!(steps.0 > 0 && replayer.machine().memories()[0].tags()[MEMORY as usize - 1] > 0);
}
