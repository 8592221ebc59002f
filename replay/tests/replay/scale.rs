//! What grows with what. Costs are counted in bytes and instructions, never in time.

use sysemu_core::Nanos;
use sysemu_replay::{Engine, Point, Replay, Rules, Spacing, Timeline};

use crate::guests::{MEMORY, MILLISECOND, Scratch, TestGuest, press, start_kernel, sweeping_kernel, wait};

#[test]
fn a_key_costs_under_64_bytes_even_in_a_frame_of_its_own() {
    let scratch = Scratch::new();
    let options = scratch.options("run.rec", Spacing::Automatic, Rules::default());
    let mut recorder = TestGuest::Tiny.start(MEMORY, Engine::Jit, options);
    for _ in 0..20 {
        wait(&mut recorder, 5000 * MILLISECOND);
        press(&mut recorder, "A");
        recorder.checkpoint().unwrap();
    }
    recorder.finish().unwrap();
    let recording = scratch.open("run.rec");
    assert_eq!(recording.entries().count(), 20);
    assert!(recording.log_bytes() < 20 * 64, "{}", recording.log_bytes());
}

#[test]
fn the_file_grows_with_neither_memory_nor_idleness() {
    let size = |memory: u64, seconds: u64| {
        let scratch = Scratch::new();
        let options = scratch.options("run.rec", Spacing::Automatic, Rules::default());
        let mut recorder = TestGuest::Tiny.start(memory, Engine::Jit, options);
        wait(&mut recorder, seconds * 1000 * MILLISECOND);
        recorder.finish().unwrap();
        scratch.open("run.rec").file_bytes()
    };
    let small = size(MEMORY, 1);
    assert!(size(MEMORY * 100, 1) < small + 500);
    assert!(size(MEMORY, 600) < small + 1500);
}

#[test]
fn a_seek_replays_no_more_than_one_interval() {
    let scratch = Scratch::new();
    let options = scratch.options("run.rec", Spacing::Every(Nanos(10_000)), Rules::default());
    let mut recorder = TestGuest::Busy.start(MEMORY, Engine::Jit, options);
    wait(&mut recorder, 2 * MILLISECOND);
    recorder.finish().unwrap();
    let replay = Replay::new(&scratch.open("run.rec"));
    for count in [1, 10_000, 777_777, 1_999_999] {
        let mut replayer = replay.replayer().unwrap();
        replayer.seek(Point::Instruction { processor: 0, count }).unwrap();
        assert!(replayer.replayed_instructions() <= 10_000);
    }
}

#[test]
fn checkpoints_move_apart_only_for_pages_that_are_dirtied_again() {
    // The guest dirties 1,200 pages in its first instructions, and then again every eight million, or never.
    let checkpoints = |repeats: bool| {
        let scratch = Scratch::new();
        let options = scratch.options("run.rec", Spacing::Automatic, Rules::default());
        let mut recorder = start_kernel(&sweeping_kernel(1200, repeats).unwrap(), MEMORY, Engine::Jit, options);
        wait(&mut recorder, 150 * MILLISECOND);
        recorder.finish().unwrap();
        let recording = scratch.open("run.rec");
        let millions = recording.checkpoints().iter().map(|it| it.position.total().instructions / 1_000_000);
        millions.collect::<Vec<_>>()
    };
    assert_eq!(checkpoints(false), [0, 60, 120, 150]);
    assert_eq!(checkpoints(true), [0, 60, 130, 150]);
}

#[test]
fn stepping_back_costs_little_and_keeps_few_snapshots() {
    let scratch = Scratch::new();
    let options = scratch.options("run.rec", Spacing::Automatic, Rules::default());
    let mut recorder = TestGuest::Busy.start(MEMORY, Engine::Jit, options);
    wait(&mut recorder, 10 * MILLISECOND);
    recorder.finish().unwrap();

    let mut timeline = Timeline::new(Replay::new(&scratch.open("run.rec")).replayer().unwrap(), 0);
    timeline.seek_instruction(9_900_000).unwrap();
    let arrival = timeline.replayed_instructions();
    for step in 1..=100 {
        timeline.seek_instruction(9_900_000 - step * 1000).unwrap();
        assert!(timeline.snapshot_count() <= 16);
    }
    // Going back to the checkpoint each time would cost a hundred times the arrival.
    assert!(timeline.replayed_instructions() - arrival < arrival / 4);
}

#[test]
fn intervals_cover_a_stretch_exactly_once() {
    let scratch = Scratch::new();
    let (recording, _) = scratch.record(TestGuest::Busy, Engine::Jit, Rules::default());
    let replay = Replay::new(&recording);
    let intervals = replay.intervals(Point::Instruction { processor: 0, count: 100_001 }, Point::time(Nanos(800_000)));
    let spans = replay.in_parallel(&intervals, |replayer, interval| {
        let start = replayer.moment(0).instructions;
        replayer.run_to(interval.end, None).map(|_| start..replayer.moment(0).instructions)
    });
    let spans = spans.unwrap();
    assert!(spans.len() > 5 && spans.windows(2).all(|pair| pair[0].end == pair[1].start));
    assert_eq!(spans[0].start..spans[spans.len() - 1].end, 100_001..800_000);
}
