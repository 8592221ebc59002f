//! What to audit, and how.

use std::ffi::OsString;

use super::rules::Rules;
use super::secret::Secret;
use crate::choices::{At, Via};
use sysemu_session::script::Script;
use sysemu_session::{Hardware, LinuxOptions, RunOptions};

/// Everything that an audit needs.
#[derive(Clone, Debug, Default)]
pub struct AuditConfig {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub secret: Secret,
    pub via: Via,
    /// When to judge. If empty: at exit, and at the script's checks.
    pub at: Vec<At>,
    pub script: Option<Script>,
    pub rules: Rules,
    /// Whether the report may hold the secret's value.
    pub show_secret: bool,
    pub hardware: Hardware,
    pub linux: LinuxOptions,
    /// Its taint sources are replaced by the secret's. Without a destination, the recording is temporary.
    pub run_options: RunOptions,
}
