//! Picks the return that ends a call of the allocator or of a string function, so that inner ones stay in their blocks.

use std::cell::Cell;

use sysemu_core::{Helper, HelperTags, State, Subject};
use sysemu_ir::Builder;

/// A CPU beyond these has every return shown.
const CPUS: usize = 16;

thread_local! {
    /// For each CPU, the lowest stack pointer at which a return is shown. A helper can reach nothing else of its probe's.
    static SHOWN_FROM: [Cell<u64>; CPUS] = const { [const { Cell::new(0) }; CPUS] };
}

static RETURN: Helper = Helper {
    name: "return",
    run: |context, [top, ..]| {
        if top >= SHOWN_FROM.with(|all| all.get(context.state.cpu()).map_or(0, Cell::get)) {
            context.run_alone()?;
        }
        Ok(0)
    },
    tags: HelperTags::Clean { writes: &[] },
};

/// A probe calls this whenever it lets code run in the alternate form.
pub(super) fn show_from(state: &State, stack_top: u64) {
    SHOWN_FROM.with(|all| all.get(state.cpu()).into_iter().for_each(|it| it.set(stack_top)));
}

/// Comes before a return in the alternate form.
pub(super) fn emit_guard(subject: Subject<'_>, ir: &mut Builder) {
    let top = ir.get(subject.layout.stack_pointer);
    ir.call(&RETURN, &[top]);
}
