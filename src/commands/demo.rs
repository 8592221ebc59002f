//! `sysemu demo`

use std::io::{self, Write};

use crate::tasks::{Demo, DemoStage};
use anyhow::Result;
use sysemu_flows::Form;
use sysemu_replay::Destination;
use sysemu_session::{LinuxOptions, next_recording};

use crate::options::{BoardName, GuestName};
use crate::output::{Format, Report, Status};
use crate::render::finding::{At, Bytes, write_heading, write_short_stack};
use crate::terminal::{StreamSetup, Terminal};

/// Record a password typed into the default guest, and show where it went
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sysemu demo\n  sysemu demo --board micaz")]
pub struct Args {
    /// With micaz, show a key that leaks over the radio to a second mote
    #[arg(long, default_value = "pc", ignore_case = true)]
    board: BoardName,

    /// The guest to type into
    #[arg(long, default_value = "linux", ignore_case = true)]
    guest: GuestName,

    /// Fetch the Linux guest from this Debian mirror, not through the host's package sources
    #[arg(long, value_name = "URL", env = "SYSEMU_MIRROR")]
    mirror: Option<String>,

    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<Status> {
    let linux =
        (args.guest == GuestName::Linux).then(|| LinuxOptions { mirror: args.mirror, ..LinuxOptions::default() });
    let destination = Destination { path: next_recording(), replace: false };
    let mut terminal = Terminal::new(StreamSetup::default());
    let demo = match args.board {
        BoardName::Pc => crate::tasks::demo(linux, destination, &mut terminal)?,
        BoardName::Micaz => crate::tasks::mote_demo(destination, &mut terminal)?,
    };
    drop(terminal);
    args.format.print(&demo)?;
    Ok(Status::Fine)
}

impl Report for Demo {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let overview = match self.guest {
            "linux" => "A password was typed into a shell's `read -s`, on Linux, with the keyboard tainted.",
            "tiny" => "A password was typed into the tiny guest's login, with the keyboard tainted.",
            _ => "Mote 0 broadcasts a light reading from a buffer that last held its key. The key is tainted.",
        };
        writeln!(out, "{overview}")?;
        self.stages.iter().try_for_each(|stage| write_stage(out, stage))?;
        let (file, mark) = (self.recording.display(), self.stages.first().map_or("end", |stage| stage.mark));
        writeln!(out, "\nThe run is recorded in {file}. Ask it more:")?;
        writeln!(
            out,
            "  sysemu query --where-tainted t={mark}\n  sysemu query --lifetime\n  sysemu report -o report.html"
        )
    }
}

fn write_stage(out: &mut dyn Write, DemoStage { mark, title, snapshot }: &DemoStage) -> io::Result<()> {
    writeln!(out, "\n{title}: t={mark}, {}", At(snapshot.at))?;
    let mut rest = snapshot.tainted_bytes;
    for finding in snapshot.findings.iter().filter(|finding| finding.form == Form::Verbatim) {
        write_heading(out, finding, true)?;
        write_short_stack(out, "written by", &finding.written_by)?;
        rest -= finding.tainted_bytes;
    }
    if rest == snapshot.tainted_bytes {
        writeln!(out, "No whole copy is left.")?;
    }
    if rest > 0 {
        writeln!(out, "Also tainted: {} of fragments and derived values.", Bytes(rest))?;
    }
    Ok(())
}
