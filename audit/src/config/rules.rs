//! Which findings count against the program.

use std::collections::BTreeMap;
use std::time::Duration;

use glob::Pattern;
use sysemu_flows::{Finding, Form, Space};
use sysemu_guest::{KEYRING, OwnerKind};
use sysemu_linux::ProcessChoice;

use crate::channel::Channel;
use crate::choices::Scope;
use crate::report::baseline::Baseline;
use crate::report::model::Excuse;

/// What counts, and how much of it is a leak.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub scope: Scope,
    /// Only the findings of this process count.
    pub process: Option<ProcessChoice>,
    /// By default 4, or 1 for a secret under 8 bytes.
    pub min_bytes: Option<u64>,
    pub max_lifetime: Option<Duration>,
    /// The forms that count. If there are none, all do.
    pub forms: Vec<Form>,
    /// Findings whose symbol, path, writer or way out matches do not count.
    pub allow: Vec<Pattern>,
    /// So many copies in locked memory do not count.
    pub allow_locked: u64,
    /// Earlier findings, which do not count.
    pub baseline: Baseline,
}

impl Rules {
    /// How many counted bytes make a leak of a secret of this length.
    pub(crate) fn threshold(&self, secret_bytes: u64) -> u64 {
        self.min_bytes.unwrap_or(if secret_bytes < 8 { 1 } else { 4 })
    }

    /// Why `finding` does not count, if it does not, the baseline aside. `names` has each process's name.
    pub(crate) fn excuse(&self, finding: &Finding, names: &BTreeMap<u32, String>) -> Option<Excuse> {
        let owner = &finding.owner;
        let sharers = owner.shared_with.iter().filter_map(|pid| Some((*pid, names.get(pid)?)));
        let mut holders = owner.pid.zip(owner.process.as_ref()).into_iter().chain(sharers);
        let is_held_by = |wanted: &ProcessChoice| holders.any(|(pid, name)| wanted.matches(pid, name));
        if self.scope == Scope::Program && !is_programs(finding) {
            Some(Excuse::Scope)
        } else if owner.process.is_some() && !self.process.as_ref().is_none_or(is_held_by) {
            Some(Excuse::Process)
        } else if !self.has_form(finding.form) {
            Some(Excuse::Forms)
        } else {
            self.allows(finding).then_some(Excuse::Allow)
        }
    }

    /// What is decoded is derived too.
    fn has_form(&self, form: Form) -> bool {
        let is_named = |form| self.forms.contains(&form);
        self.forms.is_empty() || is_named(form) || form == Form::Decoded && is_named(Form::Derived)
    }

    fn allows(&self, finding: &Finding) -> bool {
        let writers = finding
            .written_by
            .iter()
            .chain(finding.discarded.iter().flat_map(|discarded| &discarded.by))
            .flat_map(|frame| [Some(&frame.function), frame.file.as_ref(), frame.module.as_ref()]);
        let names = [finding.owner.symbol.as_ref(), finding.owner.path.as_ref()].into_iter().chain(writers).flatten();
        // `util.c` matches in any folder, and `hash` in any Rust module or C++ namespace.
        let spellings = names.flat_map(|name| [Some(name.as_str()), name.rsplit(['/', ':']).next()]).flatten();
        spellings
            .chain(way_out(finding).iter().copied())
            .any(|name| self.allow.iter().any(|pattern| pattern.matches(name)))
    }
}

/// The names of the way by which it left the process, unless that is a file.
fn way_out(finding: &Finding) -> &'static [&'static str] {
    match Channel::of(finding) {
        Some(channel) => channel.names(),
        None if finding.space == Space::Disk && finding.owner.kind == OwnerKind::Swap => &["disk", "swap"],
        None if finding.space == Space::Disk => &["disk"],
        None if finding.owner.detail.as_deref() == Some(KEYRING) => &[KEYRING],
        None => &[],
    }
}

/// Whether it is in the program's memory, in what the program gave back, in a file or on a way out, or may be.
pub fn is_programs(finding: &Finding) -> bool {
    let owner = &finding.owner;
    let is_stored = !matches!(finding.space, Space::Register | Space::Device);
    let is_held = match owner.kind {
        OwnerKind::Process | OwnerKind::File | OwnerKind::Swap | OwnerKind::Unknown => true,
        OwnerKind::Free => owner.region.is_some() || owner.path.is_some(),
        OwnerKind::Kernel | OwnerKind::Device => false,
    };
    is_stored && is_held || !way_out(finding).is_empty()
}
