//! Lifts instructions from a program's file, with no machine.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sysemu_core::{Architecture, Mode, Processor};
use sysemu_ir::{Block, Builder, Cost, Exit, Kind, Next, Value};

/// One instruction, as a block with its exits.
pub struct Instruction {
    pub block: Block,
    pub kind: Kind,
    /// The address after it.
    pub end: u64,
    /// Where it jumps, branches or calls to, if that is fixed.
    pub target: Option<u64>,
    pub may_continue: bool,
}

/// The instructions of one program that have been lifted.
#[derive(Default)]
pub struct InstructionCache(FxHashMap<u64, Option<Arc<Instruction>>>);

impl InstructionCache {
    /// The one at `pc`. `code` gives the bytes from there on.
    pub fn get<'a>(
        &mut self,
        lifter: &Lifter,
        pc: u64,
        code: impl FnOnce() -> Option<&'a [u8]>,
    ) -> Option<Arc<Instruction>> {
        self.0.entry(pc).or_insert_with(|| lifter.lift(pc, code()?).map(Arc::new)).clone()
    }
}

#[derive(Clone)]
pub struct Lifter {
    pub architecture: Arc<dyn Architecture>,
    mode: Mode,
}

impl Lifter {
    /// For code like that which `processor` is running.
    pub fn of(processor: &Processor) -> Self {
        let architecture = processor.architecture().clone();
        Self { mode: architecture.mode(processor.state.registers()), architecture }
    }

    /// The instruction at the start of `code`, which lies at `pc`.
    pub fn lift(&self, pc: u64, code: &[u8]) -> Option<Instruction> {
        const REACH: usize = 16;
        let mut padded = [0; REACH];
        padded.iter_mut().zip(code).for_each(|(to, from)| *to = *from);
        let mut builder = Builder::default();
        builder.clear();
        builder.begin_instruction(pc, Cost::default());
        let lifted = self.architecture.lift(&mut builder, self.mode, pc, &padded).ok()?;
        let (end, exit) = (pc.wrapping_add(lifted.length.into()), Exit { cost: Cost::default(), poll: false });
        let jump = match lifted.next {
            Next::Continue | Next::PollIf(_) => None,
            Next::Jump(target) | Next::JumpAndPoll(target) => Some((Value::ONE, target)),
            Next::Branch { condition, target, .. } => Some((condition, builder.constant(target))),
        };
        jump.into_iter().for_each(|(condition, target)| builder.exit_if(condition, target, exit));
        let (target, after) = (jump.and_then(|(_, target)| builder.block().constant(target)), builder.constant(end));
        builder.exit_if(Value::ONE, after, exit);
        let may_continue = !matches!(lifted.next, Next::Jump(_) | Next::JumpAndPoll(_));
        let instruction = Instruction { block: builder.finish().clone(), kind: lifted.kind, end, target, may_continue };
        (usize::from(lifted.length) <= code.len()).then_some(instruction)
    }
}
