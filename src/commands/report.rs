//! `sysemu report`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use sysemu_flows::Overview;
use sysemu_session::{Activity, replay_with_tags};

use crate::options::{TaintOptions, Target};
use crate::output::{Format, Report, Status, note, write_private};
use crate::progress::Progress;
use crate::render::Page;

/// Write a recording's taint as one self-contained page
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sysemu report login.rec -o report.html")]
pub struct Args {
    #[command(flatten)]
    target: Target,

    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,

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

pub fn run(args: Args) -> Result<Status> {
    let (recording, point, _) = args.target.open_mote()?;
    let replay = replay_with_tags(&recording, args.taint.choice()?)?;
    let overview = Progress::during(Activity::Replaying, || Overview::of(&replay, point))?;
    let page = Page::new(recording.path().display().to_string(), &overview);
    write_private(&args.output, &recording, |out| page.write(out))?;
    args.format.print(&Written { path: args.output, copies: overview.lifetime.findings.len() })?;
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
