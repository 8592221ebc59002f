//! What `debug`, `replay --gdb` and `dump --core` share.

use std::error::Error;

use anyhow::Result;
use sysemu_core::PhysAddr;
use sysemu_flows::Investigation;
use sysemu_gdb::{Client, Debugger, Explain, Listener, Options, ProcessChoice, Start};
use sysemu_guest::attached_programs;
use sysemu_replay::{Point, Replay};
use sysemu_session::Activity;
use sysemu_session::program::RecordedProgram;

use crate::output::{Report, note, until_pipe_closes};
use crate::progress::Progress;
use crate::render::{Answer, text_of};

/// `[--pid N | --process NAME | --machine]`
#[derive(clap::Args)]
#[group(id = "one_process", multiple = false)]
pub struct ProcessOption {
    /// Look at the Linux process with this ID, not at the whole machine
    #[arg(long, value_name = "N")]
    pid: Option<u32>,

    /// Look at a Linux process with this name: the one that runs, or else the newest
    #[arg(long, value_name = "NAME")]
    process: Option<String>,

    /// Look at the whole machine, even in the recording of a program
    #[arg(long)]
    machine: bool,
}

impl ProcessOption {
    pub fn is_given(&self) -> bool {
        self.pid.is_some() || self.process.is_some()
    }
}

/// Moves to where a session begins.
pub fn open(replay: &Replay, processor: usize, start: Start, process: ProcessOption) -> Result<Debugger> {
    let symbols = attached_programs(replay.recording(), Some)?.into_iter().nth(processor).flatten();
    let program = RecordedProgram::of(replay.recording())?.filter(|_| !process.machine).map(|it| (it.pid, it.start()));
    let process = process.pid.map(ProcessChoice::Pid).or(process.process.map(ProcessChoice::Name));
    let options = Options { processor, start, process, program, symbols };
    Ok(Progress::during(Activity::Replaying, || Debugger::open(replay, options))?)
}

/// Waits for gdb, and serves it until it leaves. Questions about taint are put to `tagged`.
pub fn serve(debugger: Debugger, listener: Listener, tagged: Replay, refreshes: bool) -> Result<()> {
    let mut taint = Taint { replay: tagged, processor: debugger.moment().processor };
    let notify = &|message: &str| note(format_args!("sysemu: {message}"));
    let client = Client { explain: &mut taint, notify, refreshes };
    until_pipe_closes(sysemu_gdb::serve(debugger, listener.accept()?, client).map_err(Into::into))
}

type Failure = Box<dyn Error + Send + Sync>;

struct Taint {
    replay: Replay,
    processor: usize,
}

impl Taint {
    fn at(&self, point: Point) -> Result<Investigation, Failure> {
        let investigation = Investigation::new(&self.replay, point, self.processor)?;
        if !investigation.source_ever_delivers() {
            return Err(
                "no tainted byte ever entered this run; start again with a source, as in --taint keyboard or --taint radio".into()
            );
        }
        Ok(investigation)
    }
}

impl Explain for Taint {
    fn labels(&mut self, point: Point, bytes: &[PhysAddr]) -> Result<Vec<Vec<String>>, Failure> {
        let mut investigation = self.at(point)?;
        let (replayer, _) = investigation.machine_and_guest()?;
        let (tags, labels) = (replayer.machine().memories()[self.processor].tags(), replayer.tagger().labels());
        Ok(bytes.iter().map(|byte| labels.names(tags[byte.0 as usize])).collect())
    }

    fn why(&mut self, point: Point, PhysAddr(address): PhysAddr) -> Result<String, Failure> {
        let byte = address as usize..address as usize + 1;
        let chain = self.at(point)?.why(self.processor, &[byte])?;
        Ok(text_of(|out| Answer { report: &chain, show_secret: false, verbose: false }.write_text(out)))
    }
}
