//! The names of files and processes that were tainted when they were read, so that a report can hide them.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use sysemu_core::VirtAddr;

use crate::files::file_path;
use crate::raw::{AddressSpace, Object};

/// The file system of the host's folders, in which a guest can look names up but make none.
const V9FS_MAGIC: u64 = 0x0102_1997;
const MAX_PATH_BYTES: u64 = 4096;
const PROCESS_NAME_BYTES: usize = 15;

#[derive(Debug, Default)]
pub struct TaintedNames(Mutex<Seen>);

#[derive(Debug, Default)]
struct Seen {
    files: BTreeSet<String>,
    processes: BTreeSet<String>,
    /// Processes that are called after their program. Typing `cat` on a tainted keyboard makes no secret of it.
    programs: BTreeSet<String>,
}

impl TaintedNames {
    pub fn list(&self) -> Vec<String> {
        let seen = self.seen();
        seen.processes.difference(&seen.programs).chain(&seen.files).cloned().collect()
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The name in a `struct dentry`.
pub fn file_name(entry: Object) -> Option<String> {
    let name = entry.text("d_name.name")?;
    if is_tainted(entry, entry.number("d_name.name")?, &name) && entry.number("d_sb->s_magic") != Some(V9FS_MAGIC) {
        entry.space.tainted_names.seen().files.insert(name.clone());
    }
    Some(name)
}

/// The name in a `struct task_struct`.
pub fn process_name(task: Object) -> Option<String> {
    let (name, names) = (task.text("comm")?, task.space.tainted_names);
    if is_tainted(task, task.field("comm")?.address, &name) && !names.seen().programs.contains(&name) {
        let is_program = program_name(task)
            .is_some_and(|program| name.as_bytes() == &program.as_bytes()[..program.len().min(PROCESS_NAME_BYTES)]);
        // The program's file may itself have a tainted name, which reading it notes.
        task.follow("mm->exe_file").and_then(file_path);
        let seen = &mut *names.seen();
        if is_program { &mut seen.programs } else { &mut seen.processes }.insert(name.clone());
    }
    Some(name)
}

/// The last part of the path that was passed to `execve`, which Linux keeps after the environment.
fn program_name(task: Object) -> Option<String> {
    let (memory, kernel) = (task.follow("mm")?, task.space.memory);
    let own = AddressSpace::new(kernel.ram(), kernel.translate(VirtAddr(memory.number("pgd")?))?);
    own.text(memory.number("env_end")?, MAX_PATH_BYTES).rsplit('/').next().map(Into::into)
}

fn is_tainted(holder: Object, address: u64, text: &str) -> bool {
    // A name lies in a slab or in the kernel's image, and so in consecutive physical bytes.
    let start = holder.space.memory.translate(VirtAddr(address));
    let tags = start.and_then(|start| holder.space.tags.get(start.0 as usize..));
    tags.is_some_and(|tags| tags.iter().take(text.len()).any(|&tag| tag != 0))
}
