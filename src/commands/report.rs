//! `sysemu report`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use sysemu_audit::{Redact, Redactor};
use sysemu_flows::Overview;
use sysemu_session::{Activity, replay_with_tags};

use crate::options::{TaintOptions, Target};
use crate::output::{Format, Kind, OutputFile, Outputs, Report, Status, note};
use crate::progress::Progress;
use crate::render::Page;

/// Write a recording's taint as one self-contained page
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sysemu report login.rec -o report.html")]
pub struct Args {
    #[command(flatten)]
    target: Target,

    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "report.html", value_parser = Kind::Page.file())]
    output: OutputFile,

    /// Show the names of files, processes and marks that the guest made from tainted bytes
    #[arg(long)]
    show_secret: bool,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    taint: TaintOptions,
}

#[derive(Serialize)]
struct Written {
    path: PathBuf,
    copies: usize,
}

pub fn run(args: Args, outputs: &Outputs) -> Result<Status> {
    let (recording, point, chosen) = args.target.open_mote()?;
    outputs.protect([recording.path()])?;
    let replay = replay_with_tags(&recording, args.taint.choice()?)?;
    let mut overview = Progress::during(Activity::Replaying, || Overview::of_processor(&replay, point, chosen))?;
    overview.redact(&Redactor::of_recording(&recording, &overview.tainted_names, args.show_secret)?);
    let page = Page::new(recording.path().display().to_string(), &overview);
    outputs.write(&args.output, |out| page.write(out))?;
    args.format.print(&Written { path: args.output.path, copies: overview.lifetime.findings.len() })?;
    if overview.lifetime.tracking.delivered_bytes == 0 && overview.lifetime.findings.is_empty() {
        note("No tainted byte entered the machine, so the page proves nothing; --taint names the sources.");
        return Ok(Status::Inconclusive);
    }
    Ok(Status::Fine)
}

impl Report for Written {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "Wrote {}. Copies shown: {}.", self.path.display(), self.copies)
    }
}
