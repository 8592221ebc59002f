//! How a user names a process.

use std::fmt;

use sysemu_text::Escaped;

use crate::guest::Vmi;

/// How much of a program's name the kernel keeps.
const NAME_BYTES: usize = 15;

/// A process, with all its threads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProcessChoice {
    /// By its ID.
    Pid(u32),
    /// Every process while it has this name, or runs a program whose path this is.
    Name(String),
    /// That with this ID, and all that are made after it.
    Since(u32),
}

impl ProcessChoice {
    /// Whether it means the process with this ID and this name in the kernel.
    pub fn matches(&self, pid: u32, name: &str) -> bool {
        let is_kept_as_name =
            |wanted: &str| name == String::from_utf8_lossy(&wanted.as_bytes()[..wanted.len().min(NAME_BYTES)]);
        match self {
            Self::Pid(wanted) => *wanted == pid,
            Self::Since(first) => pid >= *first,
            // The names of kernel threads have slashes of their own.
            Self::Name(wanted) => is_kept_as_name(wanted) || wanted.rsplit('/').next().is_some_and(is_kept_as_name),
        }
    }

    /// Whether one of its threads has the processor.
    pub fn is_running(&self, guest: &Vmi) -> bool {
        match self {
            Self::Pid(pid) => guest.current_pid() == Some(*pid),
            Self::Since(first) => guest.current_pid() >= Some(*first),
            Self::Name(_) => guest.current().is_some_and(|it| self.matches(it.process.pid, &it.process.name)),
        }
    }
}

/// Follows the word "process".
impl fmt::Display for ProcessChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pid(pid) | Self::Since(pid) => write!(f, "with ID {pid}"),
            Self::Name(name) => write!(f, "named `{}`", Escaped(name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_be_a_path_or_longer_than_the_kernel_keeps() {
        let means = |wanted: &str, name| ProcessChoice::Name(wanted.into()).matches(7, name);
        assert!(means("./server", "server") && means("kworker/0:1", "kworker/0:1"));
        assert!(means("/opt/a-rather-long-program", "a-rather-long-p"));
        assert!(!means("server", "serve") && !means("serve", "server"));
    }
}
