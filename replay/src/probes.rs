//! Two probes on one run.

use std::cell::RefCell;

use sysemu_core::{Architecture, Control, Event, Interest, Probe, State, Step};

/// Shows each of two probes what it asked for, the first one first.
pub struct Both<'a> {
    probes: [&'a mut dyn Probe; 2],
    /// By processor: what each of them last asked for.
    interests: RefCell<Vec<[Interest; 2]>>,
}

impl<'a> Both<'a> {
    /// Joins two probes.
    pub fn new(first: &'a mut dyn Probe, second: &'a mut dyn Probe) -> Self {
        Self { probes: [first, second], interests: RefCell::default() }
    }

    fn wanted(&mut self, step: &Step<'_>, has_run: bool) -> [bool; 2] {
        let Some(interests) = self.interests.get_mut().get(step.processor) else { return [false; 2] };
        interests.each_ref().map(|interest| {
            let for_itself = match step.event {
                Event::Instruction { kind, .. } => {
                    has_run && interest.lone_instructions || interest.wants_instruction(step.pc, kind, step.privilege)
                }
                Event::Interrupt(_) | Event::Exception(_) => interest.interrupts,
            };
            for_itself || step.accesses.iter().any(|access| interest.wants_access(access))
        })
    }

    fn show(&mut self, wanted: [bool; 2], mut call: impl FnMut(&mut dyn Probe) -> Control) -> Control {
        let shown = self.probes.iter_mut().zip(wanted).filter(|&(_, wanted)| wanted);
        shown.map(|(probe, _)| call(*probe)).max().unwrap_or(Control::Continue)
    }
}

impl Probe for Both<'_> {
    fn interest(&self, index: usize) -> Interest {
        let pair = self.probes.each_ref().map(|probe| probe.interest(index));
        let both = union(&pair[0], &pair[1]);
        let mut interests = self.interests.borrow_mut();
        if interests.len() <= index {
            interests.resize_with(index + 1, Default::default);
        }
        interests[index] = pair;
        both
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let wanted = self.wanted(step, false);
        self.show(wanted, |probe| probe.before(step, state))
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let wanted = self.wanted(step, true);
        self.show(wanted, |probe| probe.after(step, state))
    }

    fn end_turn(&mut self, processor: usize, architecture: &dyn Architecture, state: &mut State) {
        self.probes.iter_mut().for_each(|probe| probe.end_turn(processor, architecture, state));
    }

    fn begin_turn(&mut self, processor: usize, architecture: &dyn Architecture, state: &mut State) {
        self.probes.iter_mut().for_each(|probe| probe.begin_turn(processor, architecture, state));
    }
}

fn union(first: &Interest, second: &Interest) -> Interest {
    let narrows = |interest: &Interest| interest.every_instruction || !interest.kinds.is_empty();
    let privilege = match (narrows(first), narrows(second)) {
        (true, true) => first.privilege.filter(|_| first.privilege == second.privilege),
        (true, false) => first.privilege,
        (false, _) => second.privilege,
    };
    Interest {
        addresses: &first.addresses | &second.addresses,
        kinds: [&first.kinds[..], &second.kinds].concat(),
        every_instruction: first.every_instruction || second.every_instruction,
        privilege,
        interrupts: first.interrupts || second.interrupts,
        tagged_memory: first.tagged_memory || second.tagged_memory,
        tagged_stores: first.tagged_stores || second.tagged_stores,
        lone_instructions: first.lone_instructions || second.lone_instructions,
        watches: [&first.watches[..], &second.watches].concat(),
    }
}
