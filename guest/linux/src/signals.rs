//! Signals that wait for a thread.

use sysemu_core::VirtAddr;

use crate::guest::Vmi;
use crate::process::Thread;
use crate::raw::Object;

const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM",
    "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO",
    "PWR", "SYS",
];
/// Those that an instruction raises, which are delivered first.
const SYNCHRONOUS: [u8; 6] = [4, 5, 7, 8, 11, 31];
const SIG_IGN: u64 = 1;
/// The size of a `siginfo_t`, of the part that the kernel keeps, and where its union starts in 64- and 32-bit code.
const INFO_BYTES: usize = 128;
const KEPT_BYTES: usize = 48;
const UNION_64: usize = 16;
const UNION_32: usize = 12;

/// Such as `SIGSEGV`.
pub fn signal_name(number: u8) -> String {
    NAMES.get(usize::from(number).wrapping_sub(1)).map_or(format!("signal {number}"), |name| format!("SIG{name}"))
}

/// A signal that has been sent, and is not blocked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingSignal {
    pub number: u8,
    pub has_handler: bool,
    /// As a 64-bit program gets it. The kernel has none for a signal that only spreads a death to other threads.
    info: Option<[u8; KEPT_BYTES]>,
}

impl PendingSignal {
    /// Its `siginfo_t`.
    pub fn info(&self, is_32_bit: bool) -> Vec<u8> {
        let mut info = self.info.map_or(vec![self.number], Vec::from);
        info.resize(INFO_BYTES, 0);
        if is_32_bit {
            // An address, or the sender and a value. Both are the low words of their 64-bit forms.
            info.copy_within(UNION_64..UNION_64 + 12, UNION_32);
            info[UNION_32 + 12..].fill(0);
        }
        info
    }
}

impl Vmi<'_> {
    /// The signals that the kernel will give `thread` before it runs its own code again, in that order.
    pub fn pending_signals(&self, thread: &Thread) -> Vec<PendingSignal> {
        let Some(task) = self.space.object("task_struct", thread.task) else { return Vec::new() };
        let queues = [task.field("pending"), task.field("signal->shared_pending")];
        let mut signals: Vec<_> =
            queues.into_iter().flatten().filter_map(|queue| in_queue(task, queue)).flatten().collect();
        signals.sort_by_key(|signal| signal.info.is_none());
        signals
    }
}

fn in_queue(task: Object, queue: Object) -> Option<Vec<PendingSignal>> {
    let due = queue.number("signal")? & !task.number("blocked")?;
    let mut numbers: Vec<u8> = (1..=64).filter(|number| due >> (number - 1) & 1 != 0).collect();
    numbers.sort_by_key(|number| !SYNCHRONOUS.contains(number));
    let signal = |number: u8| {
        let handler =
            task.field("sighand->action")?.elements().nth(usize::from(number) - 1)?.number("sa.sa_handler")?;
        let mut infos = queue.field("list")?.list("sigqueue", "list").filter_map(|entry| entry.field("info"));
        let info = infos.find(|info| info.number("si_signo") == Some(number.into())).and_then(|info| {
            let mut bytes = [0; KEPT_BYTES];
            task.space.memory.read(VirtAddr(info.address), &mut bytes).map(|()| bytes)
        });
        (handler != SIG_IGN).then_some(PendingSignal { number, has_handler: handler != 0, info })
    };
    Some(numbers.into_iter().filter_map(signal).collect())
}
