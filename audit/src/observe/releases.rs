//! Notices tainted pages that go back to the kernel's allocator. Such a page may be reused before the audit judges.

use sysemu_core::{Memory, PAGE_BYTES, PhysAddr};

use super::user_memory::is_tainted;

/// Tainted pages that went at once.
pub struct Release {
    /// An instruction count at which they had their last contents, and their owner if that can still be seen.
    pub instructions: u64,
    pub pages: Vec<usize>,
}

/// The releases so far.
#[derive(Default)]
pub struct Releases {
    pub done: Vec<Release>,
    /// A process whose memory has been judged as it exited.
    pub judged: Option<u32>,
    /// For each thread in a system call or an exit, the instruction count at which that began, and the pages that were
    /// tainted then.
    in_kernel: Vec<(u32, u64, Vec<usize>)>,
}

impl Releases {
    /// Notes that `thread` asks something of the kernel.
    pub fn begin(&mut self, thread: u32, instructions: u64, memory: &Memory) {
        self.end(thread);
        self.in_kernel.push((thread, instructions, memory.tagged_pages().collect()));
    }

    pub fn end(&mut self, thread: u32) {
        self.in_kernel.retain(|&(other, ..)| other != thread);
    }

    /// Notes the `pages` that the kernel frees now, while `thread` of process `pid` runs.
    pub fn free(&mut self, pages: &[PhysAddr], thread: u32, pid: Option<u32>, now: u64, memory: &Memory) {
        if pid.is_some() && pid == self.judged {
            return;
        }
        for page in pages.iter().filter(|&&it| memory.range(it, PAGE_BYTES).is_some_and(|it| is_tainted(memory, &it))) {
            let page = page.page_number();
            let request = self.in_kernel.iter().find(|(other, _, tainted)| *other == thread && tainted.contains(&page));
            let instructions = request.map_or(now, |&(_, began, _)| began);
            match self.done.last_mut().filter(|last| last.instructions == instructions) {
                Some(last) => last.pages.push(page),
                None => self.done.push(Release { instructions, pages: vec![page] }),
            }
        }
    }
}
