//! The order that the kernel makes between threads: through pipes, sockets and signals, and waits for any of those.

use rustc_hash::{FxHashMap, FxHashSet};
use sysemu_guest::Cpu;
use sysemu_guest::tracker::Threads;
use sysemu_linux::SystemCall;

/// The object through which all of a process's signals pass. It is no address.
pub(super) const SIGNALS: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct Wakeups {
    handlers: FxHashSet<u64>,
    signal_descriptors: FxHashSet<u64>,
    /// By the descriptor of each `epoll`, the objects that it waits for.
    polled: FxHashMap<u64, FxHashSet<u64>>,
}

impl Wakeups {
    pub fn is_handler(&self, pc: u64) -> bool {
        self.handlers.contains(&pc)
    }

    /// The object that a thread releases as it makes `call`.
    pub fn released(&mut self, call: SystemCall, threads: &Threads, cpu: Cpu) -> Option<u64> {
        match call.name() {
            "kill" | "tkill" | "tgkill" | "rt_sigqueueinfo" | "rt_tgsigqueueinfo" => Some(SIGNALS),
            _ if call.sends() => self.object(call.arguments[0], threads, cpu),
            _ => None,
        }
    }

    /// The objects that it acquires as `call` succeeds with `result`.
    pub fn acquired(&mut self, call: SystemCall, result: u64, threads: &Threads, cpu: Cpu) -> Vec<u64> {
        let [first, second, third, fourth, ..] = call.arguments;
        let mut ready = Vec::new();
        match call.name() {
            "rt_sigtimedwait" => return vec![SIGNALS],
            "epoll_wait" | "epoll_pwait" | "epoll_pwait2" if result > 0 => {
                return self.polled.get(&first).into_iter().flatten().copied().collect();
            }
            "rt_sigaction" => self.handlers.extend(cpu.read(second, call.word_bytes())),
            "signalfd" | "signalfd4" => _ = self.signal_descriptors.insert(result),
            "close" => _ = (self.signal_descriptors.remove(&first), self.polled.remove(&first)),
            "epoll_ctl" => {
                let object = self.object(third, threads, cpu);
                self.polled.entry(first).or_default().extend(object);
            }
            // A `pollfd` is the descriptor, the events that are wanted, and those that came.
            "poll" | "ppoll" if result > 0 => {
                let entries = (0..second).map_while(|index| cpu.read(first.wrapping_add(8 * index), 8));
                ready.extend(entries.filter(|entry| entry >> 48 != 0).map(|entry| u64::from(entry as u32)));
            }
            "select" | "pselect6" if result > 0 => {
                for set in [second, third, fourth] {
                    let bit =
                        |number: u64| Some((number, cpu.read(set.wrapping_add(number / 8), 1)? >> (number % 8) & 1));
                    ready.extend((0..first).map_while(bit).filter(|&(_, bit)| bit == 1).map(|(number, _)| number));
                }
            }
            _ if call.receives() => ready.push(first),
            _ => {}
        }
        ready.into_iter().filter_map(|descriptor| self.object(descriptor, threads, cpu)).collect()
    }

    fn object(&self, descriptor: u64, threads: &Threads, cpu: Cpu) -> Option<u64> {
        if self.signal_descriptors.contains(&descriptor) {
            Some(SIGNALS)
        } else {
            threads.channel(cpu.state, descriptor as u32)
        }
    }
}
