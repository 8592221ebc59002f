//! Solves one message against the present state of a PC. Its bytes are followed through the kernel, to the target.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use sysemu_core::{
    Channel, Control, Event, Input, Interest, Machine, Nanos, PhysAddr, Privilege, Probe, State, Step, Stop, Until,
    VirtAddr,
};
use sysemu_ir::Kind;
use sysemu_linux::Kernel;
use sysemu_session::agent::release;
use sysemu_symbolic::{Expr, Gap, Model, Path, Scratch, Shadow, Snapshot, Summary, Worker};

use super::target::{Target, offered};
use crate::options::Options;
use crate::plan::{Rewrite, best_variant};

/// What a thread of the adversary is about to send.
pub struct Message {
    pub pid: u32,
    pub thread: u32,
    pub bytes: Vec<u8>,
    /// Of each byte, in the process.
    pub addresses: Vec<u64>,
}

pub struct Planner<'a> {
    pub kernel: &'a Kernel,
    pub target: &'a Target,
    pub options: &'a Options,
}

impl Planner<'_> {
    /// `None` if the message does not get to the target within the window.
    pub fn solve(
        &self,
        workers: &mut [Worker<Scratch>],
        present: &dyn Machine,
        message: &Message,
    ) -> Result<Option<(Option<Rewrite>, Summary)>> {
        let guest = self.kernel.guest(&present.processors()[0].state);
        let places = |pid, addresses: &mut dyn Iterator<Item = u64>| -> Vec<Option<PhysAddr>> {
            let memory = guest.process(pid).and_then(|process| guest.address_space(&process));
            addresses.map(|address| memory?.translate(VirtAddr(address))).collect()
        };
        let bytes = places(message.pid, &mut message.addresses.iter().copied());
        let hidden = places(self.target.pid, &mut self.target.hidden.iter().cloned().flatten());
        let (snapshot, has_arrived) = (Snapshot::of(present), AtomicBool::new(false));
        let end = Nanos(present.now().0.saturating_add(Nanos::from(self.options.window).0));

        let run = |scratch: &mut Scratch, model: &Model| {
            let (machine, shadow) = (scratch.restore(&snapshot)?, Shadow::new(Path::default()));
            let mut tracer = Tracer {
                planner: self,
                message,
                shadow,
                is_in_target: false,
                has_arrived: false,
                has_sent_again: false,
                is_receiving: false,
                hits: 0,
                decided: 0,
            };
            hidden.iter().flatten().for_each(|&place| _ = machine.memories_mut()[0].write(place, &[0]));
            for (offset, place) in
                bytes.iter().enumerate().filter(|&(at, _)| self.options.fields.iter().all(|it| it.contains(at)))
            {
                let byte = Expr::variable(offset as u64, 8, model);
                let Some(place) = *place else {
                    tracer.shadow.path.note(Gap::Opaque("a page that is not in memory"));
                    continue;
                };
                machine.memories_mut()[0].write(place, &[byte.low() as u8]);
                tracer.shadow.set_byte(place, byte);
            }
            machine.input(&Input { processor: 0, channel: Channel::Transfer, bytes: release(message.thread) }, 0);
            while machine.run(Until::time(end), Some(&mut tracer)) == Stop::Device {
                // The host's files are served to the real machine alone.
                if machine.take_output().iter().any(|output| output.channel == Channel::Filesystem) {
                    tracer.shadow.path.note(Gap::LongRun);
                }
            }
            has_arrived.fetch_or(tracer.has_arrived || !tracer.shadow.path.gaps.is_empty(), Ordering::Relaxed);
            Ok((tracer.shadow.path, (tracer.hits, tracer.decided)))
        };
        let solved = best_variant(workers, &message.bytes, self.options.limits, run)?;
        Ok((has_arrived.into_inner() || solved.1.has_timed_out).then_some(solved))
    }
}

struct Tracer<'a> {
    planner: &'a Planner<'a>,
    message: &'a Message,
    shadow: Shadow,
    /// Whether the user code that runs is the target's.
    is_in_target: bool,
    has_arrived: bool,
    /// Since then: whether the adversary has sent another, and whether the target is in a call that would take it.
    has_sent_again: bool,
    is_receiving: bool,
    hits: u64,
    /// How many decisions came before the first hit.
    decided: usize,
}

impl Probe for Tracer<'_> {
    fn interest(&self, _: usize) -> Interest {
        Interest { every_instruction: true, interrupts: true, ..Interest::default() }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let Target { statement, binary, bias, .. } = self.planner.target;
        let in_file = step.pc.wrapping_sub(*bias);
        if step.privilege == Privilege::User && self.is_in_target && binary.addresses().contains(&in_file) {
            self.shadow.path.origin = in_file;
            if self.has_arrived && statement.contains(&step.pc) {
                self.decided = if self.hits == 0 { self.shadow.path.decisions.len() } else { self.decided };
                self.hits += 1;
            }
        }
        self.shadow.before(step, state);
        Control::Continue
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let Planner { kernel, target, .. } = self.planner;
        let is_target = || kernel.guest(state).current().is_some_and(|thread| thread.process.pid == target.pid);
        let is_symbolic = self.shadow.after(step, state, None);
        self.has_arrived = self.has_arrived || is_symbolic && is_target();
        match step.event {
            Event::Instruction { kind: Kind::SystemReturn, .. } => self.is_in_target = is_target(),
            // What follows the next message that the target takes is that one's effect.
            Event::Instruction { kind: Kind::SystemCall, .. } if self.has_arrived => {
                let guest = kernel.guest(state);
                let sender = guest.current().filter(|thread| thread.process.pid == self.message.pid);
                self.has_sent_again |= sender.is_some_and(|thread| offered(kernel, guest, &thread.process).is_some());
                if self.is_in_target {
                    self.is_receiving = guest.system_call().receives();
                }
                if self.has_sent_again && self.is_receiving {
                    return Control::Stop;
                }
            }
            _ => {}
        }
        Control::Continue
    }
}
