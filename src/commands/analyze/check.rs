//! What every check takes: excuses, and where its report goes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use glob::Pattern;
use serde_json::Value;
use sysemu_session::Activity;
use sysemu_text::read_file;
use sysemu_tools::{Scope, ToolError};

use crate::output::{Format, Kind, OutputFile, Outputs, Status};
use crate::progress::Progress;
use crate::render::{Check, Checked};

#[derive(clap::Args)]
pub struct CheckOptions {
    /// Excuse findings with a function, source file or module that matches this in their call stack
    #[arg(long, value_name = "GLOB")]
    allow: Vec<Pattern>,

    /// Excuse the findings that this earlier --json report holds
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,

    /// Also write the findings here as SARIF, for code scanning
    #[arg(long, value_name = "FILE", value_parser = Kind::Sarif.file())]
    sarif: Option<OutputFile>,

    #[command(flatten)]
    format: Format,
}

impl CheckOptions {
    pub fn run<C: Check>(
        self,
        scope: &Scope,
        outputs: &Outputs,
        check: impl FnOnce(&Scope) -> Result<C, ToolError>,
    ) -> Result<Status> {
        let recording = scope.replay.recording().path();
        outputs.protect([recording].into_iter().chain(self.baseline.as_deref()))?;
        let baseline =
            self.baseline.as_deref().map(|path| read_baseline(path, C::NAME)).transpose()?.unwrap_or_default();
        let report = Progress::during(Activity::Replaying, || check(scope))?;
        let checked = Checked::new(report, &self.allow, &baseline);
        if let Some(path) = &self.sarif {
            outputs.write(path, |out| checked.write_sarif(out, &recording.to_string_lossy()))?;
        }
        self.format.print(&checked)?;
        Ok(checked.status())
    }
}

/// Its findings, whether or not they were excused then.
fn read_baseline(path: &Path, check: &str) -> Result<Vec<Value>> {
    let report = serde_json::from_str::<Value>(&read_file(path)?).ok().filter(|report| report["check"] == check);
    let lists = report.and_then(|it| Some([it["findings"].as_array()?.clone(), it["excused"].as_array()?.clone()]));
    let problem = || {
        format!(
            "{} is not a whole report of this check; write one with `sysemu analyze {check} --json`",
            path.display()
        )
    };
    Ok(lists.with_context(problem)?.concat())
}
