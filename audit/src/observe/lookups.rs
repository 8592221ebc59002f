//! Explains the commonest failure of a program in the guest: it wants a host file that was not shared.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use sysemu_host::Shares;
use sysemu_text::Escaped;

use sysemu_session::Host;
use sysemu_session::agent::GuestFile;
use sysemu_session::linux::working_folder;

const PATHS_KEPT: usize = 256;
const PATHS_SHOWN: usize = 3;
/// The guest has its own.
const NEVER_WANTED: [&str; 4] = ["/dev", "/proc", "/run", "/sys"];

/// The last paths that the program has looked up.
#[derive(Default)]
pub struct Lookups(VecDeque<String>);

impl Lookups {
    pub fn note(&mut self, path: String) {
        if self.0.len() == PATHS_KEPT {
            self.0.pop_front();
        }
        self.0.push_back(path);
    }

    /// Names the latest of them that the host has, and that are neither among `shares` nor among the `copied` files.
    pub fn advice(&self, host: &Host, shares: &Shares, copied: &[GuestFile]) -> Option<String> {
        let is_withheld = |path: &Path| {
            path.iter().count() > 2
                && !NEVER_WANTED.iter().any(|folder| path.starts_with(folder))
                && host.entry(path).exists()
                && !shares.holds(path)
                && !copied.iter().any(|file| file.path.starts_with(path))
        };
        let mut withheld: Vec<PathBuf> = Vec::new();
        for path in self.0.iter().rev().map(|path| host.follow_links(&working_folder().join(path))) {
            if withheld.len() < PATHS_SHOWN && !withheld.contains(&path) && is_withheld(&path) {
                withheld.push(path);
            }
        }
        let names: Vec<_> = withheld.iter().map(|path| Escaped(path.display().to_string()).to_string()).collect();
        (!names.is_empty()).then(|| {
            format!(
                "the program looked for {}, which the guest does not see; name the files or folders that it needs \
                 with --include",
                names.join(", ")
            )
        })
    }
}
