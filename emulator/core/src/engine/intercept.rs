//! Lets a probe act on an instruction that then runs in a block after all.
//!
//! Once that has happened at an address, compiled code asks the probe itself and goes straight on. It so keeps the
//! return addresses by which the host predicts the guest's returns.

use std::sync::Arc;

use sysemu_ir::Block;

use super::cache::{Place, Variant};
use super::run::{Run, context};
use super::translate::Head;
use crate::address::VirtAddr;
use crate::architecture::{Architecture, Mode};
use crate::compiler::{Code, Interception, Left};
use crate::context::Context;
use crate::interpreter::{Interpreter, Results};
use crate::probe::{Event, Probe, Step};

/// The probe, and what it is told of every instruction.
struct Recipient<'a> {
    probe: &'a mut dyn Probe,
    processor: usize,
    architecture: &'a dyn Architecture,
    interpreter: &'a Interpreter,
}

impl Recipient<'_> {
    #[inline]
    fn offer(&mut self, context: &mut Context<'_>, pc: VirtAddr, ir: &Block, Head { kind, length }: Head) -> bool {
        let step = Step {
            processor: self.processor,
            architecture: self.architecture,
            pc: pc.0,
            privilege: context.privilege,
            counts: context.state.counts,
            event: Event::Instruction { kind, length, ir },
            accesses: &[],
            results: Results(self.interpreter),
        };
        let is_done = self.probe.intercept(&step, context.state);
        context.state.follow_memory();
        is_done
    }
}

impl Run<'_> {
    /// Offers the probe the next instruction, unless that has been done. Returns whether it need not run alone.
    pub(super) fn intercept(&mut self, mode: Mode) -> bool {
        let (pc, now) = (VirtAddr(self.state.pc()), self.state.counts.ticks);
        if !self.state.interest.lone_instructions || self.stay.intercepted_at == Some(now) {
            return false;
        }
        let mut context = context!(self, mode, alone: false);
        let (Some(probe), Ok((ir, head))) = (&mut self.probe, self.cache.single(&mut context, mode, pc)) else {
            return false;
        };
        let (processor, architecture, interpreter) = (self.processor, self.architecture, &*self.interpreter);
        let is_done =
            Recipient { probe: *probe, processor, architecture, interpreter }.offer(&mut context, pc, ir, head);
        if is_done && usize::from(head.length) <= pc.left_in_page() {
            let ir = Arc::clone(ir);
            self.cache.recent.note_intercepted(Place::of(&context, mode, pc, Variant::Single), ir, head);
        }
        self.stay.intercepted_at = is_done.then_some(now);
        self.review_tracking(true);
        is_done
    }

    /// Runs compiled code that may ask the probe itself, and so go on up to tick `deadline`.
    #[inline(never)]
    pub(super) fn run_intercepting(&mut self, code: Code, mode: Mode, deadline: u64) -> Left {
        let (mut context, stay, tracking) = (context!(self, mode, alone: false), &mut self.stay, &mut *self.tracking);
        let (Some(probe), Some(compiler)) = (&mut self.probe, &mut self.cache.compiler) else {
            unreachable!("one wants the instructions, and the other has compiled them")
        };
        let (processor, architecture, interpreter) = (self.processor, self.architecture, &*self.interpreter);
        let mut recipient = Recipient { probe: *probe, processor, architecture, interpreter };
        let (recent, ticks) = (&self.cache.recent, stay.end - context.state.counts.ticks);
        let mut interceptor = |context: &mut Context<'_>| {
            let (pc, now) = (VirtAddr(context.state.pc()), context.state.counts.ticks);
            let Some((ir, head)) = recent.intercepted(Place::of(context, mode, pc, Variant::Single)) else {
                return Interception::Refused;
            };
            if context.state.needs_interpreter
                || stay.intercepted_at == Some(now)
                || !recipient.offer(context, pc, ir, head)
            {
                return Interception::Refused;
            }
            let (tagging, longest) = tracking.choose_tagging(context.state, mode);
            let ticks = longest.min(deadline - now);
            (stay.tagging, stay.end, stay.intercepted_at) = (tagging, now + ticks, Some(now));
            let code = recent.code(Place::of(context, mode, pc, Variant::Fallback(tagging)), ticks);
            code.map_or(Interception::Leaves, |code| Interception::GoesOn(code, ticks))
        };
        compiler.run(code, &mut context, ticks, Some(&mut interceptor))
    }
}
