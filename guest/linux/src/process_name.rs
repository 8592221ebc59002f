//! What a process is called.

use sysemu_core::VirtAddr;

use crate::files::file_path;
use crate::raw::{AddressSpace, Object};
use crate::tainted_names::is_tainted;

const MAX_PATH_BYTES: u64 = 4096;
const PROCESS_NAME_BYTES: usize = 15;

/// The name in a `struct task_struct`.
pub fn process_name(task: Object) -> Option<String> {
    let (name, names) = (task.text("comm")?, task.space.tainted_names);
    if is_tainted(task, task.field("comm")?.address, &name) && !names.is_program(&name) {
        let is_program = program_name(task)
            .is_some_and(|program| name.as_bytes() == &program.as_bytes()[..program.len().min(PROCESS_NAME_BYTES)]);
        // The program's file may itself have a tainted name, which reading it notes.
        task.follow("mm->exe_file").and_then(file_path);
        names.note_process(&name, is_program);
    }
    Some(name)
}

/// The last part of the path that was passed to `execve`, which Linux keeps after the environment.
fn program_name(task: Object) -> Option<String> {
    let (memory, kernel) = (task.follow("mm")?, task.space.memory);
    let own = AddressSpace::new(kernel.ram(), kernel.translate(VirtAddr(memory.number("pgd")?))?);
    own.text(memory.number("env_end")?, MAX_PATH_BYTES).rsplit('/').next().map(Into::into)
}
