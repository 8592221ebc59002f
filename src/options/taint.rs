//! `--taint`, `--policy` and `--declassify`.

use anyhow::Result;
use sysemu_session::TaintChoice;
use sysemu_taint::{Policy, Sources};

/// What is tainted, and how tags spread.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Taint")]
pub struct TaintOptions {
    /// What is tainted: stdin, keyboard, serial, network, radio, adc, adc:ID, file:PATH or symbol:NAME, each with an optional LABEL=
    #[arg(long = "taint", value_name = "[LABEL=]SOURCE,...")]
    sources: Vec<Sources>,

    #[command(flatten)]
    rules: RuleOptions,
}

/// How tags spread.
#[derive(clap::Args, Clone)]
pub struct RuleOptions {
    /// Any of lookup-table, pointer and zero-output; or none [default: lookup-table,zero-output]
    #[arg(long, value_name = "LIST")]
    policy: Option<Policy>,

    /// What this cipher or hash hands to its caller is clean, verbatim copies aside
    #[arg(long, value_name = "FUNCTION")]
    declassify: Vec<String>,
}

impl TaintOptions {
    pub fn is_given(&self) -> bool {
        !self.sources.is_empty() || self.rules.policy.is_some() || !self.rules.declassify.is_empty()
    }

    pub fn choice(self) -> Result<TaintChoice> {
        let sources = Sources::new(self.sources.iter().flat_map(Sources::iter).cloned())?;
        Ok(TaintChoice { sources: Some(sources).filter(|sources| !sources.is_empty()), ..self.rules.choice() })
    }
}

impl RuleOptions {
    pub fn choice(self) -> TaintChoice {
        TaintChoice { sources: None, policy: self.policy, declassify: self.declassify }
    }
}
