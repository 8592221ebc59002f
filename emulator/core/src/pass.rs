//! Rewriting IR to move tags.

use sysemu_ir::{Block, Builder, Lifted, Value};

use crate::layout::Layout;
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
