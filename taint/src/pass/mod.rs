//! The IR pass that makes an instruction move tags as it moves data.
//!
//! The tags of any value are a vector with one tag byte for each of the value's bytes, and zero beyond them. What a
//! rule gives may depend only on the instruction itself, never on what the block before it has made constant.

mod flags;
mod instruction;
mod position;
mod saturation;
mod scalar;
mod shadow;
mod speculation;
mod timing;
mod vector;

use sysemu_core::{Pass, Privilege, Subject};
use sysemu_ir::{Builder, Reg, Value};

use crate::cut::{Cut, CutKind};
use crate::policy::Policy;
use instruction::Rewriter;
use shadow::Shadow;
pub use timing::TimingLeak;

/// Tracks tags under one policy.
#[derive(Debug, Clone)]
pub struct TaintPass {
    policy: Policy,
    cuts: Vec<Cut>,
    /// The code whose timing is checked.
    timed: &'static [Privilege],
    string_count: Option<Reg>,
}

impl TaintPass {
    /// A pass that applies `policy`, and those of `cuts` that need no probe.
    pub fn new(policy: Policy, cuts: &[Cut]) -> Self {
        Self { policy, cuts: cuts.to_vec(), timed: &[], string_count: None }
    }

    /// In code of these privileges, an instruction with a [`TimingLeak`] then runs alone. There a choice by a tainted
    /// condition, and the mask of a vector, are tainted too. Where a `string_count` register says how often an
    /// instruction repeats, every string instruction runs alone.
    pub fn timing(self, timed: &'static [Privilege], string_count: Option<Reg>) -> Self {
        Self { timed, string_count, ..self }
    }
}

impl Pass for TaintPass {
    fn rewrite(&self, subject: Subject<'_>, out: &mut Builder, values: &mut Vec<Value>) {
        let Subject { layout, pc, privilege, .. } = subject;
        let mut shadow = Shadow { ir: out, policy: self.policy, may_fall_back: false };
        for Cut { code, kind, .. } in &self.cuts {
            let cleaned = match kind {
                CutKind::RandomPool if code.start == pc => &layout.arguments,
                // Before each instruction, since a kernel may return by a jump.
                CutKind::Length | CutKind::NarrowRandomPool if code.contains(&pc) => &layout.results,
                _ => continue,
            };
            let clean = shadow.clean();
            cleaned.iter().for_each(|register| shadow.ir.put(register.tags(), clean));
        }
        let is_timed = self.timed.contains(&privilege);
        Rewriter::new(shadow, layout, subject.ir, values).rewrite(subject, is_timed, self.string_count);
    }
}
