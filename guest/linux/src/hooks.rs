//! The kernel functions at which threads and pages come and go and data leaves, and what their arguments say.

use sysemu_core::PhysAddr;
use sysemu_x86::registers::{RDI, RSI};

use crate::guest::Vmi;
use crate::kernel::Kernel;
use crate::process::Thread;
use crate::raw::{Object, PAGE_SIZE, Page, Pages};

/// The part of a wait status that holds the fatal signal.
const SIGNAL_BITS: u64 = 0x7f;

/// Something that the kernel does at the first instruction of one of its functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// Another thread gets the processor: see [`Vmi::next_thread`].
    Switch,
    /// The current thread has made one: see [`Vmi::new_thread`].
    Fork,
    /// A new thread runs for the first time.
    FirstRun,
    /// `execve` can no longer fail, and the old program is still in memory.
    ExecBegin,
    /// The new program is in memory, and has yet to run.
    ExecEnd,
    /// A whole process ends: see [`Vmi::exit`].
    GroupExit,
    /// One thread ends, which may be the last.
    ThreadExit,
    /// A thread has given back all that it had, and never runs again.
    ThreadDead,
    /// The current thread's work in the kernel is done, and it has signals to look at.
    NoticeSignals,
    /// The current thread is about to take its signals: see [`Vmi::pending_signals`].
    TakeSignals,
    /// A module is in memory, and has yet to run.
    StartModule,
    /// The page allocator takes pages back, as they were left: see [`Vmi::freed_pages`].
    FreePage,
    FreePageList,
    FreeFolios,
    /// The current thread sends bytes on a socket, by whatever system call: see [`Vmi::sent`].
    SendMessage,
    SendPage,
    /// It writes to the kernel's log.
    WriteLog,
    WriteTerminal,
}

impl Hook {
    /// Every way into the page allocator.
    pub const FREEING: [Self; 3] = [Self::FreePage, Self::FreePageList, Self::FreeFolios];
    /// Every way out of a process, other than a pipe or a file.
    pub const SENDING: [Self; 4] = [Self::SendMessage, Self::SendPage, Self::WriteLog, Self::WriteTerminal];

    /// Whether a kernel that lacks it has no such way, so that nothing is missed.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::SendPage | Self::WriteLog)
    }

    /// Its functions in any version of Linux.
    fn functions(self) -> &'static [&'static str] {
        match self {
            Self::Switch => &["__switch_to_asm"],
            Self::Fork => &["wake_up_new_task"],
            Self::FirstRun => &["schedule_tail"],
            Self::ExecBegin => &["begin_new_exec"],
            Self::ExecEnd => &["finalize_exec"],
            Self::GroupExit => &["do_group_exit"],
            Self::ThreadExit => &["do_exit"],
            Self::ThreadDead => &["do_task_dead"],
            Self::NoticeSignals => &["arch_do_signal_or_restart", "arch_do_signal"],
            Self::TakeSignals => &["get_signal"],
            Self::StartModule => &["do_init_module"],
            Self::FreePage => &["free_unref_page", "free_frozen_pages", "__free_frozen_pages", "__free_pages_ok"],
            Self::FreePageList => &["free_unref_page_list"],
            Self::FreeFolios => &["free_unref_folios"],
            Self::SendMessage => &["security_socket_sendmsg"],
            Self::SendPage => &["kernel_sendpage"],
            Self::WriteLog => &["devkmsg_write"],
            Self::WriteTerminal => &["n_tty_write"],
        }
    }
}

/// A process is about to lose its memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    /// The thread that ends it.
    pub thread: Thread,
    /// As `wait` gives it.
    pub status: u64,
    /// Whether the kernel has killed it to get its memory.
    pub is_out_of_memory: bool,
}

impl Exit {
    /// Whether it is killed for a bad address.
    pub fn is_memory_fault(&self) -> bool {
        const SIGBUS: u8 = 7;
        const SIGSEGV: u8 = 11;
        matches!(self.signal(), SIGBUS | SIGSEGV)
    }

    /// The signal that kills it, or 0.
    pub fn signal(&self) -> u8 {
        (self.status & SIGNAL_BITS) as u8
    }
}

impl Kernel {
    /// The address of each function of `hooks` that this kernel has.
    pub fn hook_addresses(&self, hooks: &[Hook]) -> Vec<(u64, Hook)> {
        let addresses =
            |&hook: &Hook| hook.functions().iter().filter_map(move |name| Some((self.symbols().address(name)?, hook)));
        hooks.iter().flat_map(addresses).collect()
    }

    /// The first function of `hooks` if this kernel has none of them.
    pub fn lacks(&self, hooks: &[Hook]) -> Option<&'static str> {
        self.hook_addresses(hooks).is_empty().then(|| hooks[0].functions()[0])
    }
}

impl Vmi<'_> {
    /// At [`Hook::Switch`], the thread that runs next.
    pub fn next_thread(&self) -> Option<Thread> {
        self.thread_at(self.registers.get(RSI))
    }

    /// At [`Hook::Fork`], the child.
    pub fn new_thread(&self) -> Option<Thread> {
        self.thread_at(self.registers.get(RDI))
    }

    /// How the current process ends at `hook`, if it does. One end may show at both of the exit hooks.
    pub fn exit(&self, hook: Hook) -> Option<Exit> {
        const SIGNAL_GROUP_EXIT: u64 = 4;
        let thread = self.current()?;
        let is_last = || self.threads(&thread.process).len() <= 1;
        (hook == Hook::GroupExit || hook == Hook::ThreadExit && is_last()).then_some(())?;
        let signal = self.current_task()?.follow("signal")?;
        // A thread that dumps core or runs `execve` first kills the others, which is not yet the end.
        let is_bystander =
            ["core_state", "group_exec_task", "group_exit_task"].iter().any(|it| signal.follow(it).is_some());
        (!is_bystander).then_some(())?;
        // Once the whole group exits, each thread dies of SIGKILL.
        let is_under_way = signal.number("flags").is_some_and(|flags| flags & SIGNAL_GROUP_EXIT != 0);
        let status = signal.number("group_exit_code").filter(|_| is_under_way).unwrap_or(self.registers.get(RDI));
        Some(Exit { thread, status: status & 0xffff, is_out_of_memory: signal.follow("oom_mm").is_some() })
    }

    /// The pages that are freed at `hook`.
    pub fn freed_pages(&self, hook: Hook) -> Vec<PhysAddr> {
        let (argument, Some(pages)) = (self.registers.get(RDI), Pages::new(self.space)) else { return Vec::new() };
        let pointers: Vec<u64> = match hook {
            Hook::FreePage => vec![argument],
            Hook::FreePageList => self.space.links(argument).collect(),
            Hook::FreeFolios => self.folios_in_batch(argument).unwrap_or_default(),
            _ => Vec::new(),
        };
        let with_tails = |head: Page| {
            let is_part = move |at: &PhysAddr| pages.at(*at).is_some_and(|it| pages.head(it).address == head.address);
            let first = head.address;
            std::iter::once(first).chain((1..).map(move |index| first + index * PAGE_SIZE).take_while(is_part))
        };
        let mut freed = Vec::new();
        pointers.into_iter().filter_map(|it| pages.by_pointer(it)).for_each(|head| freed.extend(with_tails(head)));
        freed
    }

    /// The kernel's instructions that may touch a process's memory: those for which it is ready to handle a fault.
    pub fn user_accesses(&self) -> Option<Vec<u64>> {
        let [start, end] = ["__start___ex_table", "__stop___ex_table"].map(|name| self.kernel.symbols().address(name));
        let count = end?.checked_sub(start?)?.checked_div(self.space.size_of("exception_table_entry")?)?;
        let instruction =
            |entry: Object| Some(entry.address.wrapping_add_signed((entry.number("insn")? as i32).into()));
        self.space.object("exception_table_entry", start?)?.run(count).map(instruction).collect()
    }

    fn folios_in_batch(&self, address: u64) -> Option<Vec<u64>> {
        let batch = self.space.object("folio_batch", address)?;
        let folios = batch.field("folios")?.elements().take(batch.number("nr")? as usize);
        Some(folios.filter_map(|folio| folio.value()).collect())
    }
}
