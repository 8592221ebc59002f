//! `sysemu report`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use sysemu_audit::{Redact, Redactor};
use sysemu_flows::Overview;
use sysemu_replay::Board;
use sysemu_session::{Activity, replay_with_tags};

use crate::options::{TaintOptions, Target};
use crate::output::{Format, Kind, OutputFile, Outputs, Report, Status, note};
use crate::progress::Progress;
use crate::render::{Page, SourceLines};

/// Write a recording's taint, and what its motes did, as one self-contained page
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
    #[serde(skip_serializing_if = "Option::is_none")]
    motes: Option<usize>,
}

pub fn run(args: Args, outputs: &Outputs) -> Result<Status> {
    let (recording, point, chosen) = args.target.open()?;
    outputs.protect([recording.path()])?;
    let replay = replay_with_tags(&recording, args.taint.choice()?)?;
    let (title, is_motes) =
        (recording.path().display().to_string(), matches!(recording.description().board, Board::Micaz(_)));
    let observe = || Progress::during(Activity::Replaying, || sysemu_motes::activity(&replay, point, chosen));
    let mut network = is_motes.then(observe).transpose()?;
    let motes = network.as_ref().map(|network| network.motes.len());
    if let Some(network) = network.take_if(|_| replay.taint_rules().settings.sources.is_empty()) {
        let page = Page::titled(title).with_network(network);
        outputs.write(&args.output, |out| page.write(out))?;
        return args.format.print(&Written { path: args.output.path, copies: 0, motes }).map(|()| Status::Fine);
    }
    let mut overview = Progress::during(Activity::Replaying, || Overview::of_processor(&replay, point, chosen))?;
    overview.redact(&Redactor::of_recording(&recording, &overview.tainted_names, args.show_secret)?);
    let page = Page::of_taint(title, &overview, &SourceLines::new(&recording, &overview, args.show_secret)?);
    let page = network.into_iter().fold(page, Page::with_network);
    outputs.write(&args.output, |out| page.write(out))?;
    args.format.print(&Written { path: args.output.path, copies: page.copies(), motes })?;
    if overview.lifetime.tracking.delivered_bytes == 0 && overview.lifetime.findings.is_empty() {
        note("No tainted byte entered the machine, so the page proves nothing; --taint names the sources.");
        return Ok(Status::Inconclusive);
    }
    Ok(Status::Fine)
}

impl Report for Written {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let motes = self.motes.map(|motes| format!(" Motes shown: {motes}.")).unwrap_or_default();
        writeln!(out, "Wrote {}.{motes} Copies shown: {}.", self.path.display(), self.copies)
    }
}
