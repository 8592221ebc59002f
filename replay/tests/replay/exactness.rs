//! However a moment is reached, the machine is the same.

use sysemu_core::{Control, Halt, Interest, Nanos, PhysAddr, Probe, State, Step, Stop};
use sysemu_replay::{Engine, Point, RecordOptions, Recorder, Recording, Replay, ReplayError, Rules, Spacing, Timeline};

use crate::guests::{MEMORY, SCRIBBLED, Scratch, TestGuest, fingerprint, tracking, wait};

const ENGINES: [Engine; 2] = [Engine::Jit, Engine::Interpreter];

fn at(recording: &Recording, time: &str) -> Point {
    recording.resolve(&time.parse().unwrap(), 0).unwrap()
}

fn instruction(count: u64) -> Point {
    Point::Instruction { processor: 0, count }
}

#[test]
fn running_on_from_any_checkpoint_equals_a_run_with_none() {
    for guest in TestGuest::ALL {
        let mut unrecorded =
            guest.start(MEMORY, Engine::Jit, RecordOptions { rules: tracking(), ..Default::default() });
        guest.play(&mut unrecorded);
        let scratch = Scratch::new();
        let (recording, last) = scratch.record(guest, Engine::Jit, tracking());
        assert_eq!(last, fingerprint(unrecorded.machine()));
        assert!(recording.checkpoints().len() > 8);

        let replay = Replay::new(&recording).rules(tracking(), Some(&scratch.cache()));
        for number in 0..recording.checkpoints().len() {
            let mut replayer = replay.replayer().unwrap();
            replayer.restore(number).unwrap();
            replayer.run_to(recording.end().point(), None).unwrap();
            assert_eq!(fingerprint(replayer.machine()), last, "{guest:?} from checkpoint {number}");
        }
    }
}

#[test]
fn a_recording_verifies_on_either_engine_with_taint_or_without() {
    let setups = || ENGINES.into_iter().flat_map(|engine| [(engine, Rules::default()), (engine, tracking())]);
    for guest in TestGuest::ALL {
        let mut all_checkpoints = Vec::new();
        for (engine, rules) in setups() {
            let scratch = Scratch::new();
            let (recording, _) = scratch.record(guest, engine, rules);
            for (engine, rules) in setups() {
                let verified = Replay::new(&recording).engine(engine).rules(rules, None).verify().unwrap();
                assert_eq!(verified.instructions, recording.end().instructions(0));
            }
            all_checkpoints
                .push(recording.checkpoints().iter().map(|checkpoint| checkpoint.digest).collect::<Vec<_>>());
        }
        assert!(all_checkpoints.iter().all(|digests| *digests == all_checkpoints[0]));
    }
}

#[test]
fn seeking_in_any_order_equals_running_straight() {
    for guest in TestGuest::ALL {
        let scratch = Scratch::new();
        let (recording, _) = scratch.record(guest, Engine::Jit, tracking());
        let end = recording.end().instructions(0);
        let at_checkpoints = recording.checkpoints().iter().map(|checkpoint| checkpoint.position.instructions(0));
        let mut counts: Vec<u64> = (0..=10).map(|tenth| end * tenth / 10).chain(at_checkpoints).collect();
        counts.sort();
        let replay = Replay::new(&recording).rules(tracking(), None);
        let mut straight = replay.clone().engine(Engine::Interpreter).replayer().unwrap();
        let visit = |&count: &u64| {
            straight.run_to(instruction(count), None).unwrap();
            assert_eq!(straight.moment(0).instructions, count);
            fingerprint(straight.machine())
        };
        let expected: Vec<_> = counts.iter().map(visit).collect();

        let (mut replayer, mut timeline) = (replay.replayer().unwrap(), Timeline::new(replay.replayer().unwrap(), 0));
        let scattered = (0..counts.len()).map(|step| step * 7 % counts.len());
        for index in scattered.chain((0..counts.len()).rev()) {
            replayer.seek(instruction(counts[index])).unwrap();
            assert_eq!(fingerprint(replayer.machine()), expected[index], "{guest:?} at {}", counts[index]);
            timeline.seek_instruction(counts[index]).unwrap();
            assert_eq!(fingerprint(timeline.machine()), expected[index], "{guest:?} at {}", counts[index]);
        }
    }
}

#[test]
fn a_mark_comes_before_the_input_that_follows_it_at_once() {
    let scratch = Scratch::new();
    let (recording, _) = scratch.record(TestGuest::Tiny, Engine::Jit, tracking());
    let mut replayer = Replay::new(&recording).rules(tracking(), None).replayer().unwrap();
    replayer.seek(at(&recording, "asked")).unwrap();
    assert_eq!(replayer.tainted_input_bytes(), 0);
    replayer.seek(at(&recording, "asked+0s")).unwrap();
    assert!(replayer.tainted_input_bytes() > 0);
    assert_eq!(replayer.moment(0), recording.marks()[0].moment);
    assert_eq!(recording.halt(), Some(&Halt::Reset));

    let message = recording.resolve(&"end+1ns".parse().unwrap(), 0).unwrap_err().to_string();
    assert!(message.starts_with("t=end+1ns is past the end of the recording"), "{message}");
}

#[test]
fn going_live_from_a_recording_keeps_its_past_and_its_tags() {
    for guest in TestGuest::ALL {
        let scratch = Scratch::new();
        let (source, _) = scratch.record(guest, Engine::Jit, Rules::default());
        let point = at(&source, "asked+200us");
        let options = scratch.options("fork.rec", guest.spacing(), tracking());
        let mut recorder = Recorder::resume(&source, point, Engine::Interpreter, options).unwrap();
        let mut original = Replay::new(&source).rules(tracking(), None).replayer().unwrap();
        original.seek(point).unwrap();
        assert_eq!(fingerprint(recorder.machine()), fingerprint(original.machine()));
        recorder.attach("symbols", b"table".to_vec()).unwrap();
        guest.play(&mut recorder);
        let last = fingerprint(recorder.machine());
        recorder.finish().unwrap();

        let fork = scratch.open("fork.rec");
        let marks: Vec<_> = fork.marks().iter().map(|mark| mark.name.as_str()).collect();
        assert_eq!(marks, ["asked", "asked", "answered"]);
        assert_eq!(fork.attachment("symbols").unwrap().unwrap(), b"table");
        assert_eq!(Replay::new(&fork).verify().unwrap().instructions, fork.end().instructions(0));
        for cache in [Some(scratch.cache()), None] {
            let mut replayer = Replay::new(&fork).rules(tracking(), cache.as_deref()).replayer().unwrap();
            replayer.seek(fork.end().point()).unwrap();
            assert_eq!(fingerprint(replayer.machine()), last);
        }

        // An attachment comes along even if it was made after the point.
        let options = scratch.options("fork.rec", Spacing::Automatic, Rules::default());
        Recorder::resume(&fork, instruction(5), Engine::Jit, options).unwrap().finish().unwrap();
        assert_eq!(scratch.open("fork.rec").attachment("symbols").unwrap().unwrap(), b"table");
    }
}

/// Changes the machine behind the input port's back.
struct StateChanger(fn(&mut State));

impl Probe for StateChanger {
    fn interest(&self, _: usize) -> Interest {
        Interest { every_instruction: true, ..Interest::default() }
    }

    fn after(&mut self, _: &Step<'_>, state: &mut State) -> Control {
        self.0(state);
        Control::Stop
    }
}

#[test]
fn verifying_names_the_first_difference() {
    let meddlers = [
        (StateChanger(|state| _ = state.memory.write(PhysAddr(SCRIBBLED.0 * 3 / 2), b"x")), "the page at 0x600000"),
        (
            StateChanger(|state| state.registers_mut().bytes_mut()[..128].iter_mut().for_each(|byte| *byte ^= 1)),
            "0.0001",
        ),
        (StateChanger(|state| state.counts.branches += 1), "branches"),
    ];
    for (mut meddler, expected) in meddlers {
        let scratch = Scratch::new();
        let options = scratch.options("run.rec", Spacing::Every(Nanos(50_000)), Rules::default());
        let mut recorder = TestGuest::Busy.start(MEMORY, Engine::Jit, options);
        wait(&mut recorder, 120_000);
        assert_eq!(recorder.run(Nanos::NEVER, Some(&mut meddler)).unwrap(), Stop::Probe);
        wait(&mut recorder, 200_000);
        recorder.finish().unwrap();
        let Err(ReplayError::Diverged(divergence)) = Replay::new(&scratch.open("run.rec")).verify() else {
            panic!("{expected} went unnoticed");
        };
        assert!(divergence.at.time <= Nanos(150_000) && divergence.to_string().contains(expected), "{divergence}");
    }
}
