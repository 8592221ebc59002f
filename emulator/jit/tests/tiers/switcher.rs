//! A probe that intercepts instructions to switch between the forms of a pass, as the memory check does.

use std::cell::Cell;

use sysemu_core::*;
use sysemu_ir::{Builder, Value};

use crate::random_cpu::CODE_BYTES;
use crate::union_pass::UnionPass;

thread_local! {
    /// How many instructions have begun in another form than the one that the probe has chosen.
    pub static WRONG_FORMS: Cell<usize> = const { Cell::new(0) };
}

static CHECK_FORM: Helper = Helper {
    name: "check_form",
    run: |context, [is_alternate, ..]| {
        WRONG_FORMS.set(WRONG_FORMS.get() + usize::from(context.state.is_alternate != (is_alternate != 0)));
        Ok(0)
    },
    tags: HelperTags::Clean { writes: &[] },
    uses_floats: false,
};

/// It counts [`WRONG_FORMS`].
pub struct FormChecker(pub UnionPass);

impl Pass for FormChecker {
    fn rewrite(&self, subject: Subject<'_>, out: &mut Builder, values: &mut Vec<Value>) {
        if subject.form != Form::Alone {
            out.call(&CHECK_FORM, &[if subject.form == Form::Alternate { Value::ONE } else { Value::ZERO }]);
        }
        self.0.rewrite(subject, out, values);
    }

    fn makes_tags(&self) -> bool {
        true
    }

    fn has_untagged_form(&self, privilege: Privilege) -> bool {
        self.0.has_untagged_form(privilege)
    }
}

#[derive(Default)]
pub struct Switcher {
    /// Whether it leaves every instruction to be shown.
    pub refuses: bool,
    /// The counters before each wanted instruction, and the general registers with their tags.
    pub seen: Vec<(Counts, Vec<u8>)>,
    pub interceptions: usize,
}

fn is_wanted(pc: u64) -> bool {
    pc.is_multiple_of(12) && pc < CODE_BYTES
}

impl Switcher {
    /// An instruction that has been intercepted may be shown after all.
    fn switch(&mut self, step: &Step<'_>, state: &mut State) {
        if self.seen.last().is_none_or(|last| last.0 != step.counts) {
            let registers = state.registers();
            self.seen.push((step.counts, [&registers.bytes()[..0x70], &registers.tags()[..0x70]].concat()));
            state.is_alternate = step.counts.instructions.is_multiple_of(3);
        }
    }
}

impl Probe for Switcher {
    fn interest(&self, _: usize) -> Interest {
        let addresses = (0..CODE_BYTES).filter(|&pc| is_wanted(pc)).collect();
        Interest { addresses, lone_instructions: true, ..Interest::default() }
    }

    fn intercept(&mut self, step: &Step<'_>, state: &mut State) -> bool {
        let is_done = !self.refuses && is_wanted(step.pc) && !step.counts.ticks.is_multiple_of(16);
        if is_done {
            self.switch(step, state);
            self.interceptions += 1;
        }
        is_done
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.switch(step, state);
        Control::Continue
    }
}
