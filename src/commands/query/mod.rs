//! `sysemu query`

mod ethernet;
mod pcap;
mod radio;
mod state;
mod taint;

use anyhow::Result;
use clap::ArgGroup;
use sysemu_guest::Place;
use sysemu_replay::Board;
use sysemu_session::replay_with_tags;

use crate::options::{TaintOptions, Target};
use crate::output::{Format, Kind, OutputFile, Outputs, Status};
use pcap::Capture;
use state::StateQuery;
use taint::{Question, TaintQuery};

/// Ask a recording where tainted bytes are, how they got there, and what the machine held
#[derive(clap::Args)]
#[command(group = ArgGroup::new("question").required(true))]
#[command(after_help = "\
A PLACE is a physical address (0x29eef32), PID:ADDRESS, or a symbol.

Examples:
  sysemu query --where-tainted t=end
  sysemu query login.rec --lifetime --json
  sysemu query --packets --pcap run.pcap
  sysemu query --why password_copy t=logged-in
  sysemu query --where-tainted --taint serial --policy none
  sysemu query --read 71:0x7ffc1000 --length 32 t=2s")]
pub struct Args {
    #[command(flatten)]
    target: Target,

    /// List every tainted range at that moment
    #[arg(long, group = "question")]
    where_tainted: bool,

    /// List every copy there was up to that moment, with its birth and death
    #[arg(long, group = "question")]
    lifetime: bool,

    /// Show the chain of copies from the source to this place
    #[arg(long, value_name = "PLACE", group = "question")]
    why: Option<Place>,

    /// List each frame on the network
    #[arg(long, group = "question", conflicts_with = "expect_clean")]
    packets: bool,

    /// With --packets, also write the frames for Wireshark
    #[arg(long, value_name = "FILE", requires = "packets", value_parser = Kind::Capture.file())]
    pcap: Option<OutputFile>,

    /// Show the bytes at this place
    #[arg(long, value_name = "PLACE", group = "question")]
    read: Option<Place>,

    /// How many bytes to read [default: the whole symbol, or 64]
    #[arg(long, value_name = "N", requires = "read", value_parser = sysemu_text::parse_size)]
    length: Option<u64>,

    /// List the processes of a Linux guest
    #[arg(long, group = "question")]
    processes: bool,

    /// Show the screen
    #[arg(long, group = "question")]
    screen: bool,

    /// Exit with status 1 if the answer holds a tainted byte
    #[arg(long, conflicts_with_all = ["read", "processes", "screen"])]
    expect_clean: bool,

    /// With --where-tainted, skip the replay that finds who wrote each range
    #[arg(long, conflicts_with_all = ["lifetime", "why"])]
    no_writers: bool,

    /// Show the tainted bytes themselves in the text, and the names that the guest made from them
    #[arg(long)]
    show_secret: bool,

    /// Also print the taint policy, and each function at which taint is cut
    #[arg(short, long)]
    verbose: bool,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    taint: TaintOptions,
}

pub fn run(args: Args, outputs: &Outputs) -> Result<Status> {
    let (recording, point, chosen) = args.target.open()?;
    outputs.protect([recording.path()])?;
    let capture = args.pcap.map(|file| Capture { file, outputs });
    if args.packets && matches!(recording.description().board, Board::Micaz(_)) {
        return radio::run(&recording, point, chosen, capture, args.format);
    }
    if args.packets {
        let replay = replay_with_tags(&recording, args.taint.choice()?)?;
        return ethernet::run(&replay, point, capture, args.format);
    }
    let state = match args.read {
        Some(place) => Some(StateQuery::Read { place, length: args.length }),
        None if args.processes => {
            Some(StateQuery::Processes { choice: args.taint.clone().choice()?, show_secret: args.show_secret })
        }
        None => args.screen.then_some(StateQuery::Screen),
    };
    if let Some(query) = state {
        return query.run(&recording, point, chosen.unwrap_or(0), args.format);
    }
    let question = match args.why {
        Some(place) => Question::Why(place),
        None if args.lifetime => Question::Lifetime,
        None => Question::WhereTainted { writers: !args.no_writers },
    };
    let Args { expect_clean, show_secret, verbose, format, .. } = args;
    TaintQuery { question, choice: args.taint.choice()?, expect_clean, show_secret, verbose, format }
        .run(&recording, point, chosen)
}
