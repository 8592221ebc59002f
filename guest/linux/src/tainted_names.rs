//! The names of files and processes that were tainted when they were read, so that a report can hide them.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use sysemu_core::VirtAddr;

use crate::raw::Object;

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

    pub fn is_program(&self, name: &str) -> bool {
        self.seen().programs.contains(name)
    }

    pub fn note_process(&self, name: &str, is_program: bool) {
        let seen = &mut *self.seen();
        if is_program { &mut seen.programs } else { &mut seen.processes }.insert(name.into());
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The name in a `struct dentry`.
pub fn file_name(entry: Object) -> Option<String> {
    let name = entry.text("d_name.name")?;
    if is_tainted(entry, entry.number("d_name.name")?, &name) {
        entry.space.tainted_names.seen().files.insert(name.clone());
    }
    Some(name)
}

/// Whether `text`, which `holder` has at `address`, has a tag.
pub fn is_tainted(holder: Object, address: u64, text: &str) -> bool {
    // A name lies in a slab or in the kernel's image, and so in consecutive physical bytes.
    let start = holder.space.memory.translate(VirtAddr(address));
    let tags = start.and_then(|start| holder.space.tags.get(start.0 as usize..));
    tags.is_some_and(|tags| tags.iter().take(text.len()).any(|&tag| tag != 0))
}
