//! Strings instructions together into blocks.

use std::sync::Arc;

use sysemu_ir::{Block, Builder, Cond, Cost, Ending, Exit, Kind, Lifted, Next, Op, Value, Width};

use super::history::BranchHistory;
use crate::address::{PhysAddr, VirtAddr};
use crate::architecture::{Architecture, LiftError, Mode};
use crate::interest::Interest;
use crate::pass::{Form, Pass, Profiling, Subject};

const MAX_INSTRUCTIONS: usize = 64;
/// Code without a branch may go on to so many, which spreads the cost of saving its registers.
pub(super) const MAX_STRAIGHT_INSTRUCTIONS: usize = 256;
const MAX_OPS: usize = 2000;
/// A loop is unrolled into at most so many rounds, and to so many times those limits.
const MAX_ROUNDS: usize = 4;
const MAX_UNROLLED: usize = 3;

/// How far a block goes.
#[derive(Clone, Copy)]
pub(super) enum Extent<'a> {
    /// It only abandons its first instruction, which the probe wants.
    Offer,
    Single,
    /// To the first branch.
    Basic,
    /// Along the usual way of each branch.
    Trace(&'a BranchHistory),
}

impl Extent<'_> {
    fn usually_takes(self, branch: u64) -> bool {
        matches!(self, Self::Trace(history) if history.usually_takes(VirtAddr(branch).page_offset()))
    }

    fn usual_target(self, jump: u64) -> Option<u64> {
        if let Self::Trace(history) = self { history.usual_target(VirtAddr(jump).page_offset()) } else { None }
    }
}

/// What a block does about tags.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum Tagging {
    #[default]
    Plain,
    Tracked,
    /// Tracked, and each instruction that stores a tag is abandoned, so that it can be seen.
    Guarded,
    /// Tracked, in the pass's [`Form::Alternate`].
    Alternate,
    /// Tracked, in the pass's [`Form::Untagged`].
    Untagged,
}

pub(super) struct Request<'a> {
    pub architecture: &'a dyn Architecture,
    pub mode: Mode,
    pub pc: VirtAddr,
    /// Where the page of `pc` is in memory, and its bytes.
    pub page: (PhysAddr, &'a [u8]),
    /// The same of the next page, if the first instruction reaches into it.
    pub next_page: Option<(PhysAddr, &'a [u8])>,
    pub interest: &'a Interest,
    pub extent: Extent<'a>,
    pub tagging: Tagging,
    pub profiling: Profiling<'a>,
    /// Whether the first instruction must assume nothing, since other blocks fall back to it.
    pub is_fallback: bool,
    pub runs_alone: bool,
    /// Whether a compiler takes over if the block turns out to be hot.
    pub will_be_replaced: bool,
}

/// What is known of a block's first instruction.
#[derive(Clone, Copy, Default)]
pub(super) struct Head {
    pub kind: Kind,
    pub length: u8,
}

pub(super) struct Translation<'a> {
    pub block: &'a Block,
    pub head: Head,
    /// The bytes that it came from: each a place, and a length within its page.
    pub sources: &'a [(PhysAddr, usize)],
}

#[derive(Default)]
pub(super) struct Translator {
    pub pass: Option<Arc<dyn Pass>>,
    builder: Builder,
    /// Holds one instruction on its way through the pass.
    untracked: Builder,
    values: Vec<Value>,
    sources: Vec<(PhysAddr, usize)>,
    /// So many of the block's instructions belong to earlier rounds of a loop.
    unrolled: usize,
}

impl Translator {
    /// Lifts a block, all within one page. Only the first instruction can fail: a later one ends the block, as does one
    /// that the probe wants.
    pub fn translate(&mut self, request: &Request<'_>) -> Result<Translation<'_>, LiftError> {
        self.builder.clear();
        self.sources.clear();
        self.unrolled = 0;
        let (mut pc, mut cost, mut head) = (request.pc.0, Cost::default(), None);
        let head = loop {
            self.builder.begin_instruction(pc, cost);
            self.builder.step_if(if let Extent::Offer = request.extent { Value::ONE } else { Value::ZERO });
            let lifted = self.lift(request, VirtAddr(pc));
            let wanted = |lifted: &Lifted| request.interest.wants_instruction(pc, lifted.kind, request.mode.privilege);
            if let Some(head) = head.filter(|_| lifted.as_ref().map_or(true, wanted)) {
                self.builder.cancel_instruction();
                self.leave(Value::ONE, pc, cost, false);
                break head;
            }
            let lifted = lifted?;
            let first = *head.get_or_insert(Head { kind: lifted.kind, length: lifted.length });
            cost = Cost { ticks: cost.ticks + lifted.ticks, instructions: cost.instructions + 1, ..cost };
            if request.architecture.layout().runs_long {
                self.builder.set_ending(self.ending(pc, lifted));
            }
            match self.follow(request, pc, lifted, &mut cost) {
                Some(next) if self.may_unroll(request, next) => {
                    (pc, self.unrolled) = (next, self.builder.block().instructions.len());
                }
                Some(next) if self.may_extend(request, pc, next, lifted.next) => pc = next,
                Some(next) => {
                    self.leave(Value::ONE, next, cost, false);
                    break first;
                }
                None => break first,
            }
        };
        // A basic block runs a few times, and its dead operations cost less than finding them.
        let is_brief =
            matches!((request.extent, request.tagging), (Extent::Basic, Tagging::Plain)) && request.will_be_replaced;
        let block = if is_brief { self.builder.block() } else { self.builder.finish() };
        if cfg!(debug_assertions)
            && let Err(problem) = block.verify()
        {
            panic!("malformed IR: {problem}");
        }
        Ok(Translation { block, head, sources: &self.sources })
    }

    fn lift(&mut self, request: &Request<'_>, pc: VirtAddr) -> Result<Lifted, LiftError> {
        const REACH: usize = 32;
        let Request { architecture, mode, page: (start, bytes), next_page, .. } = *request;
        let (physical, mut code) = (start + pc.page_offset() as u64, &bytes[pc.page_offset()..]);
        let joined;
        if let Some((_, next)) = next_page {
            joined = [code, &next[..REACH]].concat();
            code = &joined;
        }
        let lifted = if self.pass.is_none() || request.tagging == Tagging::Plain {
            architecture.lift(&mut self.builder, mode, pc.0, code)?
        } else {
            self.untracked.clear();
            let lifted = architecture.lift(&mut self.untracked, mode, pc.0, code)?;
            self.track(request, (pc, &code[..code.len().min(lifted.length.into())]), lifted)
        };
        let lookahead = if let Next::Branch { .. } = lifted.next { architecture.layout().lookahead } else { 0 };
        let used = usize::from(lifted.length) + lookahead;
        let here = used.clamp(1, pc.left_in_page());
        match self.sources.last_mut() {
            Some((start, len)) if (start.0..=start.0 + *len as u64).contains(&physical.0) => {
                *len = (*len).max((physical.0 - start.0) as usize + here);
            }
            _ => self.sources.push((physical, here)),
        }
        self.sources.extend(next_page.map(|(next, _)| (next, used.saturating_sub(here).max(1))));
        Ok(lifted)
    }

    /// Moves the instruction in `untracked` through the pass and into the block.
    fn track(&mut self, request: &Request<'_>, (pc, code): (VirtAddr, &[u8]), mut lifted: Lifted) -> Lifted {
        let (source, layout) = (self.untracked.block(), request.architecture.layout());
        self.values.clear();
        self.builder.step_on_tagged_stores(request.tagging == Tagging::Guarded);
        let form = match request.tagging {
            _ if request.runs_alone => Form::Alone,
            Tagging::Alternate => Form::Alternate,
            Tagging::Untagged => Form::Untagged,
            _ => Form::Usual,
        };
        let profiling = match request.profiling {
            Profiling::Speculates(_) if request.is_fallback && pc == request.pc => Profiling::Off,
            profiling => profiling,
        };
        let privilege = request.mode.privilege;
        let subject = Subject { layout, pc: pc.0, code, privilege, ir: source, lifted, form, profiling };
        let pass = self.pass.as_ref().expect("only then is code tracked");
        pass.rewrite(subject, &mut self.builder, &mut self.values);
        lifted.next.map_operand(|value| {
            *value = source.constant(*value).map_or_else(|| self.values[value.slot()], |n| self.builder.constant(n));
        });
        lifted
    }

    fn ending(&self, pc: u64, Lifted { length, kind, next, .. }: Lifted) -> Ending {
        let after = pc.wrapping_add(length.into());
        match (kind, next) {
            // A call of the next instruction only fetches its address.
            (Kind::Call, Next::Jump(target)) if self.builder.block().constant(target) != Some(after) => {
                Ending::Call(after)
            }
            (Kind::Return, Next::Jump(_)) => Ending::Return,
            _ => Ending::Jump,
        }
    }

    /// Adds the exits of the instruction at `pc`, and returns where the block could go on.
    fn follow(&mut self, request: &Request<'_>, pc: u64, lifted: Lifted, cost: &mut Cost) -> Option<u64> {
        let after = pc.wrapping_add(lifted.length.into());
        let taken = |extra: u16| Cost { ticks: cost.ticks + extra, branches: cost.branches + 1, ..*cost };
        match lifted.next {
            Next::Continue => Some(after),
            Next::PollIf(condition) => self.leave(condition, after, *cost, true).then_some(after),
            Next::Jump(target) if let Some(target) = self.builder.block().constant(target) => {
                *cost = taken(0);
                Some(target)
            }
            Next::Jump(target) if let Some(usual) = request.extent.usual_target(pc) => {
                let is_unusual = self.builder.compare_imm(Cond::NotEqual, Width::W64, target, usual);
                *cost = taken(0);
                self.builder.exit_if(is_unusual, target, Exit { cost: *cost, poll: false });
                Some(usual)
            }
            Next::Jump(target) | Next::JumpAndPoll(target) => {
                let poll = matches!(lifted.next, Next::JumpAndPoll(_));
                self.builder.exit_if(Value::ONE, target, Exit { cost: taken(0), poll });
                None
            }
            Next::Branch { condition, target, extra_ticks } => {
                let usually_taken = match self.builder.block().constant(condition) {
                    Some(known) => known != 0,
                    None => (target > pc || self.may_unroll(request, target)) && request.extent.usually_takes(pc),
                };
                if usually_taken {
                    let (not_taken, taken) = (self.builder.is_zero(condition), taken(extra_ticks));
                    self.leave(not_taken, after, std::mem::replace(cost, taken), false);
                    return Some(target);
                }
                self.leave(condition, target, taken(extra_ticks), false).then_some(after)
            }
        }
    }

    /// Whether to add another round of a loop, which need not check again what the last has assumed.
    fn may_unroll(&self, request: &Request<'_>, next: u64) -> bool {
        let Block { instructions, ops, ending, .. } = self.builder.block();
        let round = instructions.len() - self.unrolled;
        next == request.pc.0
            && !request.is_fallback
            && request.next_page.is_none()
            && *ending == Ending::Jump
            && instructions.len() + round <= (MAX_ROUNDS * round).min(MAX_UNROLLED * MAX_INSTRUCTIONS)
            && ops.len() < MAX_UNROLLED * MAX_OPS
            && ops.iter().any(|op| matches!(op, Op::FallBackIf(_)))
    }

    fn may_extend(&self, request: &Request<'_>, pc: u64, next: u64, how: Next) -> bool {
        let block = self.builder.block();
        let round = &block.instructions[self.unrolled..];
        let wanted = match (request.extent, how) {
            (Extent::Offer | Extent::Single, _) | (Extent::Basic, Next::Jump(_) | Next::Branch { .. }) => false,
            // A second copy of that code would cost more than the jump to it.
            (Extent::Trace(history), _) if history.starts_trace(VirtAddr(next).page_offset()) => false,
            // Going backward closes a loop, and its head should start a block.
            (extent, Next::Branch { target, .. }) if target <= pc && (next == target || extent.usually_takes(pc)) => {
                false
            }
            _ => round.iter().all(|instruction| instruction.address != next),
        };
        wanted
            && block.ending == Ending::Jump
            && request.next_page.is_none()
            && VirtAddr(next).page_start() == request.pc.page_start()
            && round.len() < if block.exits.is_empty() { MAX_STRAIGHT_INSTRUCTIONS } else { MAX_INSTRUCTIONS }
            && block.ops.len() - usize::from(round[0].first_op) < MAX_OPS
    }

    /// Adds an exit to a fixed address, and returns whether control can get past it.
    fn leave(&mut self, condition: Value, target: u64, cost: Cost, poll: bool) -> bool {
        let target = self.builder.constant(target);
        self.builder.exit_if(condition, target, Exit { cost, poll });
        !matches!(self.builder.block().ops.last(), Some(Op::ExitIf { condition: Value::ONE, .. }))
    }
}
