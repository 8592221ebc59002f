//! `sysemu analyze profile`

use anyhow::Result;
use sysemu_session::Activity;
use sysemu_tools::{ProfileOptions, profile};

use super::ScopeOptions;
use crate::output::{Format, Kind, OutputFile, Outputs, Status, note};
use crate::progress::Progress;
use crate::render::{write_flame_graph, write_folded, write_lcov};

/// Count instructions and cycles exactly, by process, function, line and call stack
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeOptions,

    /// Also count the acyclic paths through this function
    #[arg(long, value_name = "FUNCTION")]
    paths: Option<String>,

    /// Write folded stacks here, as flamegraph.pl and speedscope read them
    #[arg(long, value_name = "FILE", value_parser = Kind::FoldedStacks.file())]
    folded: Option<OutputFile>,

    /// Write a flame graph here, as SVG
    #[arg(long, value_name = "FILE", alias = "flamegraph", value_parser = Kind::FlameGraph.file())]
    flame_graph: Option<OutputFile>,

    /// Write line and function coverage here, as an lcov tracefile
    #[arg(long, value_name = "FILE", value_parser = Kind::Coverage.file())]
    lcov: Option<OutputFile>,

    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args, outputs: &Outputs) -> Result<Status> {
    let (scope, options) =
        (args.scope.open_without_tags()?, ProfileOptions { coverage: args.lcov.is_some(), paths: args.paths });
    outputs.protect([scope.replay.recording().path()])?;
    let profile = Progress::during(Activity::Replaying, || profile(&scope, &options))?;
    if options.coverage && profile.coverage.is_empty() {
        note("warning: no code that ran has line information, so there is no coverage; compile it with -g");
    }
    let writers = [write_folded, write_flame_graph, write_lcov];
    for (path, write) in [args.folded, args.flame_graph, args.lcov].into_iter().zip(writers) {
        path.map_or(Ok(()), |path| outputs.write(&path, |out| write(out, &profile)))?;
    }
    args.format.print(&profile)?;
    Ok(Status::Fine)
}
