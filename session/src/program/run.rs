//! A program's run, from packing it to what it has left.

use std::env;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use sysemu_guest::Guest;
use sysemu_text::{Escaped, Size};

use super::pack::pack;
use super::processes::{ProcessLog, Termination};
use super::recorded::{RecordedProgram, attach_processes};
use super::relay::{Relay, Watched};
use crate::agent::{Agent, Launch};
use crate::config::{Hardware, LinuxOptions, RunOptions};
use crate::frontend::Frontend;
use crate::invocation::Invocation;
use crate::linux::{self, working_folder};
use crate::live::{Ending, Live};
use crate::piece::Piece;
use crate::stdio::Stdio;

/// Enough for a compiler or a test suite. The host backs only the pages that are used.
pub const USUAL_MEMORY_BYTES: u64 = 2 << 30;

/// These shape a program's output. Any other variable may hold a credential, which the recording would keep.
const INHERITED: [&str; 8] = ["TERM", "COLORTERM", "NO_COLOR", "TZ", "LANG", "LANGUAGE", "COLUMNS", "LINES"];

/// What became of a program.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ProgramReport {
    /// Absent if the run ended first.
    pub exit: Option<Termination>,
    /// The files that it has written, which stay in the guest.
    pub written_files: Vec<String>,
    /// How many of its processes were cut off when it ended.
    pub left_running: usize,
}

/// The guest with all that the program needs, and how to start that.
pub fn prepare<'a>(
    (hardware, options, invocation): (&Hardware, &LinuxOptions, &Invocation),
    run_options: &RunOptions,
    frontend: &'a mut dyn Frontend,
) -> Result<(Live<'a>, Launch)> {
    let (folder, recording) = (working_folder(), run_options.destination.as_ref().map(|it| &*it.path));
    let shares = linux::shares_with_working_folder(options, Some(&folder), recording)?;
    let mut file_set = linux::file_set(hardware, options, &run_options.taint.sources)?;
    let name = invocation.command.first().context("there is no program to run")?;
    let program = pack(name, &shares, &mut file_set, frontend)?;
    let mut launch = invocation.options.launch(program.path, &program.search_path, &file_set.host)?;
    launch.arguments = invocation.command.iter().map(|word| vec![Piece::clean(word.as_bytes())]).collect();
    let named = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let inherited = named.filter(|(name, _)| INHERITED.contains(&&**name) || name.starts_with("LC_"));
    for (name, value) in inherited.chain([("PWD".into(), folder.into())]) {
        launch.environment.entry(name).or_insert_with(|| vec![Piece::clean(value.as_bytes())]);
    }
    Ok((linux::start(hardware, options, shares, &file_set.into_files(), run_options, frontend)?, launch))
}

/// Runs the program until it ends, or the run does.
pub fn run(live: &mut Live, launch: Launch, stdio: &mut dyn Stdio) -> Result<ProgramReport> {
    let mut agent = Agent(&mut *live);
    // A program that asks for more than the guest has is then killed for it, where it would fail in ways of its own.
    agent.set_kernel_setting("vm/overcommit_memory", "1")?;
    agent.note_start()?;
    live.recorder.checkpoint()?;
    let start = live.recorder.position();
    let log = ProcessLog::new(&Guest::of_machine(live.machine(), Vec::new()), &live.machine().processors()[0].state);
    if log.is_none() {
        live.frontend
            .remark("warning: this kernel cannot be read, so a lack of memory or a written file goes unnoticed");
    }

    let mut machine = Watched { live, log };
    let mut relay = Relay::start(&mut machine, stdio, launch)?;
    let program = RecordedProgram { pid: relay.pid, nanoseconds: start.time.0, entries: start.entries };
    program.attach_to(&mut relay.live().recorder)?;
    let exit = relay.run()?;
    let Watched { live, log } = machine;
    let is_full = exit.is_some() && Agent(&mut *live).is_full().unwrap_or(false);
    live.end(Ending::ProgramExited);
    let Some(log) = log else { return Ok(ProgramReport { exit, ..ProgramReport::default() }) };

    let (kernel, state) = (log.kernel.clone(), &live.machine().processors()[0].state);
    let (memory, written) = (Size(state.memory.bytes().len() as u64), kernel.guest(state).written_files());
    let mut written_files: Vec<_> = written.into_iter().flatten().map(|file| file.path).collect();
    for name in kernel.tainted_names() {
        written_files.iter_mut().for_each(|path| *path = path.replace(&name, "[hidden]"));
    }
    let lives = log.into_lives();
    attach_processes(&mut live.recorder, &lives)?;
    if let Some(killed) = lives.iter().find(|life| life.out_of_memory) {
        let name = Escaped(&killed.name);
        bail!("the guest killed {name} for lack of memory; it has {memory}, so raise --memory, or add --swap SIZE");
    }
    if is_full {
        bail!("the program's files have filled the guest, whose {memory} hold half as much; raise --memory");
    }
    Ok(ProgramReport { exit, written_files, left_running: lives.iter().filter(|life| life.exit.is_none()).count() })
}
