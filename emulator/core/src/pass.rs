//! Rewriting IR to move tags.

use sysemu_ir::{Block, Builder, Lifted, Value};

use crate::address::VirtAddr;
use crate::layout::Layout;
use crate::profile::ValueProfile;
use crate::walk::Privilege;

/// One instruction on its way through a [`Pass`].
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub layout: &'a Layout,
    pub pc: u64,
    pub privilege: Privilege,
    /// Its bytes.
    pub code: &'a [u8],
    /// Its operations. They have no exits.
    pub ir: &'a Block,
    pub lifted: Lifted,
    pub form: Form,
    pub profiling: Profiling<'a>,
}

/// What a translation does with the profile of its page.
#[derive(Clone, Copy)]
pub enum Profiling<'a> {
    Off,
    /// It is interpreted, and adds to that.
    Observes,
    /// It may assume what that shows to be usual, if it [falls back](sysemu_ir::Op::FallBackIf) where that fails.
    Speculates(&'a ValueProfile),
}

impl Subject<'_> {
    /// What `observed` has usually given for the operation at `index`, if this translation may assume that.
    pub fn usual(&self, out: &mut Builder, index: usize, observed: impl FnOnce(&mut Builder) -> Value) -> Option<u16> {
        let site = (VirtAddr(self.pc).page_offset() << 16 | index) as u32;
        match self.profiling {
            Profiling::Off => None,
            Profiling::Observes => {
                let value = observed(out);
                out.observe(site, value);
                None
            }
            Profiling::Speculates(profile) => profile.usual(site),
        }
    }
}

/// Which translation of an instruction is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Usual,
    /// The usual one, for while no [general register](Layout::general_bytes) has a tag. It must give them none, and may
    /// abandon an instruction for any reason. That then runs in the usual form.
    Untagged,
    /// For user code while a probe has set [`State::is_alternate`](crate::State::is_alternate).
    Alternate,
    /// For running alone, where a `StepIf` does nothing and every access has its effects.
    Alone,
}

/// Turns an instruction into its tracked form, which also moves tags.
///
/// It sees one instruction at a time, so its result cannot depend on block boundaries.
pub trait Pass: Send + Sync {
    /// Appends the operations of `subject` to `out`. Pushes to `values` the value in `out` of each of them, in order.
    fn rewrite(&self, subject: Subject<'_>, out: &mut Builder, values: &mut Vec<Value>);

    /// Whether clean inputs can give tagged outputs. If not, the engine runs the plain form while no register is tagged
    /// and no tagged byte is touched.
    fn makes_tags(&self) -> bool {
        false
    }

    /// Whether code of this privilege has a [`Form::Untagged`].
    fn has_untagged_form(&self, _: Privilege) -> bool {
        false
    }
}
