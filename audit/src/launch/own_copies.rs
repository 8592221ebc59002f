//! The copies that sysemu itself makes on a secret's way to the program. They never count.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use sysemu_core::{Memory, PhysAddr};
use sysemu_flows::{Finding, Space};
use sysemu_guest::OwnerKind;
use sysemu_session::agent;

/// Where the agent has put the secrets.
#[derive(Default)]
pub struct OwnCopies {
    pages: HashSet<usize>,
    files: Vec<PathBuf>,
    /// Whether the network card writes a secret into the kernel's buffers.
    has_network: bool,
}

impl OwnCopies {
    /// Takes all that is tagged in `memory` before the program starts, and the `files` that hold secrets.
    pub fn new(memory: &Memory, files: Vec<PathBuf>, has_network: bool) -> Self {
        Self { pages: memory.tagged_pages().collect(), files, has_network }
    }

    /// Whether `finding` is one. Its writer must have been sought: the program can add to such a file, or be given the
    /// same page later.
    pub fn holds(&self, finding: &Finding) -> bool {
        let owner = &finding.owner;
        if owner.pid == Some(agent::PID) {
            return true;
        } else if owner.region.is_some() || owner.kind == OwnerKind::Process {
            return false;
        }
        let is_in_file = owner.path.as_deref().is_some_and(|path| self.files.iter().any(|it| it == Path::new(path)));
        let is_in_page = finding.space == Space::Ram && self.pages.contains(&PhysAddr(finding.address).page_number());
        let is_in_buffer = finding.space == Space::Ram && matches!(owner.kind, OwnerKind::Kernel | OwnerKind::Free);
        match finding.writer_pid {
            Some(agent::PID) if is_in_file || is_in_page => true,
            None if is_in_file => true,
            None if self.has_network && is_in_buffer => true,
            _ => owner.kind != OwnerKind::Device && sysemu_guest::receives_input(&finding.written_by),
        }
    }
}
