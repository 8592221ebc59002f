//! Notices tainted pages that the program gives back to the kernel.
//!
//! Such a page may be reused before the audit judges, so it has to be seen going: it belongs to a process or a file
//! when a system call or an exit begins, and no longer does when that is over.

use sysemu_core::{Memory, PhysAddr, VirtAddr};
use sysemu_linux::{OwnerKind, Owners, Thread, Vmi};

use sysemu_session::agent;

/// Tainted pages that went at once.
pub struct Release {
    /// The instruction count when they were last seen held.
    pub instructions: u64,
    pub pages: Vec<usize>,
}

/// What a page is to whoever holds it. One system call can free a page and put it to a new use.
#[derive(PartialEq)]
struct Purpose {
    address: Option<VirtAddr>,
    file: Option<(String, u64)>,
}

/// A thread that may be about to release pages.
struct Attempt {
    thread: Thread,
    instructions: u64,
    pages: Vec<(usize, Purpose)>,
}

/// The releases so far, and those that may be under way.
#[derive(Default)]
pub struct Releases {
    pub done: Vec<Release>,
    attempts: Vec<Attempt>,
    /// A process whose memory has been judged as it exited.
    pub judged: Option<u32>,
}

impl Releases {
    /// Notes what is held as `thread` starts something that can free memory.
    pub fn begin(&mut self, guest: Vmi, memory: &Memory, thread: &Thread, instructions: u64) {
        let owners = guest.owners();
        let pages: Vec<_> = memory.tagged_pages().filter_map(|page| Some((page, purpose(&owners, page)?))).collect();
        if !pages.is_empty() {
            self.attempts.push(Attempt { thread: thread.clone(), instructions, pages });
        }
    }

    /// Whether any thread is between [`begin`](Self::begin) and [`end`](Self::end).
    pub fn is_pending(&self) -> bool {
        !self.attempts.is_empty()
    }

    /// Notes what has gone since `thread` began.
    pub fn end(&mut self, guest: Vmi, memory: &Memory, thread: &Thread) {
        while let Some(index) = self.attempts.iter().position(|attempt| attempt.thread.is(thread)) {
            let (Attempt { instructions, pages, .. }, owners) = (self.attempts.remove(index), guest.owners());
            let tagged: Vec<_> = memory.tagged_pages().collect();
            // A page that was moved keeps its tags, and one that another thread has wiped keeps its purpose.
            let has_gone = |(page, before): &(usize, Purpose)| {
                purpose(&owners, *page).is_none_or(|now| now != *before && !tagged.contains(page))
            };
            let pages: Vec<_> = pages.into_iter().filter(has_gone).map(|(page, _)| page).collect();
            for other in &mut self.attempts {
                other.pages.retain(|(page, _)| !pages.contains(page));
            }
            if !pages.is_empty() && self.judged != Some(thread.process.pid) {
                self.done.push(Release { instructions, pages });
            }
        }
    }
}

/// `None` unless a file or one of the program's processes holds the page.
fn purpose(owners: &Owners, page: usize) -> Option<Purpose> {
    let owner = owners.owner(PhysAddr::of_page(page));
    let is_programs = owner.processes.first().is_some_and(|oldest| oldest.pid != agent::PID);
    (owner.kind == OwnerKind::File || owner.kind == OwnerKind::Process && is_programs)
        .then(|| Purpose { address: owner.address, file: owner.path.zip(owner.file_offset) })
}
