//! The tracker of the guest, on a run of Linux.

use sysemu_core::{Control, Interest, Probe, State, Step};
use sysemu_guest::Guest;
use sysemu_guest::tracker::{Function, GuestEvent, HeapTracking, Subscription, Tracker};
use sysemu_replay::{Point, Recording, Replay};

use crate::support::Folder;

/// Keeps each event, with its moment, its thread and the depth of that thread's stack.
struct Listener {
    tracker: Tracker,
    heard: Vec<(u64, u32, usize, GuestEvent)>,
}

impl Listener {
    fn note(&mut self, step: &Step<'_>, events: Vec<GuestEvent>) -> Control {
        let thread = &self.tracker.threads.current;
        self.heard.extend(events.into_iter().map(|it| (step.counts.instructions, thread.id, thread.stack.depth(), it)));
        self.tracker.control()
    }
}

impl Probe for Listener {
    fn interest(&self, _processor: usize) -> Interest {
        self.tracker.interest()
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let events = self.tracker.before(step, state);
        self.note(step, events)
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let events = self.tracker.after(step, state);
        self.note(step, events)
    }
}

#[test]
fn a_restored_tracker_goes_on_as_the_saved_one_does() {
    let folder = Folder::new();
    folder.audit(&folder.compile("forked-child.c", true), &["-o", "run.rec"], &[]).assert_verdict("clean");
    let recording = Recording::open(&folder.path("run.rec")).unwrap();
    let mut replayer = Replay::new(&recording).replayer().unwrap();
    replayer.seek(recording.live_from().point()).unwrap();
    let guest = Guest::of_recording(&recording, replayer.machine()).unwrap();
    let idle = Tracker::new(&guest, 0, Subscription::default()).interest();
    assert!(idle.addresses.is_empty() && idle.kinds.is_empty() && !idle.interrupts);

    let subscription = Subscription {
        exits: true,
        system_calls: true,
        functions: vec![Function { name: "wait".into(), is_symbol: false, returns: true, in_kernel: false }],
        stacks: true,
        heap: HeapTracking::Blocks,
        ..Subscription::default()
    };
    let mut listen = |stops: &[u64]| {
        let new = || Tracker::new(&guest, 0, subscription.clone());
        let mut listener = Listener { tracker: new(), heard: Vec::new() };
        replayer.seek(recording.live_from().point()).unwrap();
        for &count in stops {
            replayer.run_to(Point::Instruction { processor: 0, count }, Some(&mut listener)).unwrap();
            let saved = std::mem::replace(&mut listener.tracker, new()).save();
            listener.tracker.restore(&saved).unwrap();
        }
        replayer.run_to(recording.end().point(), Some(&mut listener)).unwrap();
        listener.heard
    };
    let straight = listen(&[]);
    let has = |kind: fn(&GuestEvent) -> bool| straight.iter().any(|it| kind(&it.3));
    assert!(has(|it| matches!(it, GuestEvent::Return(_))) && has(|it| matches!(it, GuestEvent::Exit(_))));
    assert!(has(|it| matches!(it, GuestEvent::Allocate(block) if block.end - block.start == 4 << 20)));

    let rare =
        straight.iter().filter(|it| !matches!(it.3, GuestEvent::SystemCall(_) | GuestEvent::SystemCallReturn(..)));
    let mut stops: Vec<_> = rare.flat_map(|it| [it.0 - 1, it.0, it.0 + 1]).collect();
    stops.sort_unstable();
    assert_eq!(listen(&stops), straight);
}

#[test]
fn a_system_call_has_its_own_result_when_a_handler_runs_next() {
    const EINTR: u32 = 4;
    const EPIPE: u32 = 32;
    let folder = Folder::new();
    folder.build("gcc -w", "interrupted-calls.c", "wide");
    folder.build("gcc -w -m32", "interrupted-calls.c", "narrow");
    folder.sysemu(&["record", "-o", "run.rec", "--memory", "256M", "--", "sh", "-c", "./wide; ./narrow"]).exits(0);
    let recording = Recording::open(&folder.path("run.rec")).unwrap();
    let mut replayer = Replay::new(&recording).replayer().unwrap();
    replayer.seek(recording.live_from().point()).unwrap();
    let guest = Guest::of_recording(&recording, replayer.machine()).unwrap();
    let tracker = Tracker::new(&guest, 0, Subscription { system_calls: true, ..Subscription::default() });
    let mut listener = Listener { tracker, heard: Vec::new() };
    replayer.run_to(recording.end().point(), Some(&mut listener)).unwrap();
    let results = listener.heard.into_iter().filter_map(|(.., event)| match event {
        GuestEvent::SystemCallReturn(call, result) if call.arguments[2] == 77 => {
            ["read", "write"].contains(&call.name()).then_some(result)
        }
        _ => None,
    });
    assert_eq!(Vec::from_iter(results), [Err(EPIPE), Err(EINTR), Err(EINTR), Ok(3)].repeat(2));
}
