//! `run` and `record`: one machine, from its start to its end.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde::{Serialize, Serializer};
use sysemu_core::{Halt, Nanos};
use sysemu_host::Shares;
use sysemu_micaz::{Network, Restarts};
use sysemu_pc::keyboard;
use sysemu_replay::{Board, Recording};
use sysemu_taint::{Labels, Source};
use sysemu_text::Size;

use crate::agent::Launch;
use crate::config::{Hardware, RunConfig, Workload};
use crate::console::Console;
use crate::frontend::{Activity, Frontend, Headless};
use crate::interact::interact;
use crate::linux;
use crate::live::{Ending, Live};
use crate::motes::{self, MoteHost, SerialLines};
use crate::peripherals::Peripherals;
use crate::play;
use crate::program::{self, ProgramReport, RecordedProgram};
use crate::recordings::{SCREEN_CONSOLE, open_recording};
use crate::script::{Script, Step};
use crate::start::{self, Boot};
use crate::stdio::Stdio;

/// How a run went.
#[derive(Clone, Debug, Serialize)]
pub struct RunReport {
    /// Why it ended.
    #[serde(serialize_with = "in_words")]
    pub ending: Ending,
    /// Counted from power-on, over all processors.
    pub instructions: u64,
    /// Guest time since power-on.
    pub seconds: f64,
    /// How many tainted bytes entered the machine.
    pub tainted_input_bytes: u64,
    /// The file that was written.
    pub recording: Option<PathBuf>,
    /// For each mote and cause.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub restarts: Vec<Restarts>,
    #[serde(flatten)]
    pub program: Option<ProgramReport>,
}

fn in_words<S: Serializer>(ending: &Ending, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(ending)
}

/// Runs a machine to its end. Once it has started, its recording is closed properly whatever goes wrong.
pub fn run(config: &RunConfig, frontend: &mut dyn Frontend) -> Result<RunReport> {
    run_with_stdio(config, frontend, &mut Headless)
}

/// Likewise, and a program has `stdio` for its streams.
pub fn run_with_stdio(config: &RunConfig, frontend: &mut dyn Frontend, stdio: &mut dyn Stdio) -> Result<RunReport> {
    validate(config)?;
    let replaces = config.run_options.destination.as_ref().is_some_and(|destination| destination.path.is_file());
    let (mut live, launch) = start_guest(config, frontend)?;
    let outcome = run_to_end(&mut live, config, launch, stdio);
    let (position, tainted_input_bytes) = (live.recorder.position(), live.recorder.tainted_input_bytes());
    let restarts = Network::of(live.recorder.machine()).map(Network::restarts).unwrap_or_default();
    let closed = live.recorder.finish();
    let recording = config.run_options.destination.as_ref().map(|destination| destination.path.clone());
    let has_failed = outcome.is_err() || closed.is_err();
    if let Some(path) = recording.as_ref().filter(|_| replaces && closed.is_err()) {
        live.frontend.remark(&format!("{} is as it was before.", path.display()));
    } else if let Some(Ok(kept)) = recording.as_deref().filter(|_| has_failed).map(Recording::open) {
        let (path, seconds) = (kept.path().display(), kept.end().time.seconds());
        let extent = if kept.is_complete() { "the error".into() } else { format!("{seconds:.6} s") };
        live.frontend.remark(&format!("{path} holds the run up to {extent}."));
    }
    let (ending, program) = outcome?;
    closed?;
    let (instructions, seconds) = (position.total().instructions, position.time.seconds());
    Ok(RunReport { ending, instructions, seconds, tainted_input_bytes, recording, restarts, program })
}

/// Finds what cannot work before anything is booted or written.
fn validate(config: &RunConfig) -> Result<()> {
    for listed in config.run_options.taint.sources.iter() {
        let has_files = matches!(config.guest, Workload::Linux(..) | Workload::Program(..) | Workload::Resumed { .. });
        ensure!(
            has_files || !matches!(listed.source, Source::File(_)),
            "--taint {} needs --guest linux, whose agent hands the file over",
            listed.source
        );
    }
    let is_motes = matches!(config.guest, Workload::Motes(_));
    for listed in config.run_options.taint.sources.iter().filter(|_| !matches!(config.guest, Workload::Resumed { .. }))
    {
        match listed.source {
            Source::Radio | Source::Adc | Source::AdcOf(_) | Source::Symbol(_) => {
                ensure!(is_motes, "--taint {} needs --board micaz", listed.source)
            }
            Source::Keyboard | Source::Network => {
                ensure!(!is_motes, "a mote has no {}; taint its radio, adc, serial or a symbol:NAME", listed.source);
            }
            Source::Stdin => {
                ensure!(matches!(config.guest, Workload::Program(..)), "--taint stdin needs a program, after --");
            }
            _ => {}
        }
    }
    ensure!(!is_motes || config.console == Console::Serial, "a mote has no screen; use --console serial");
    ensure!(!is_motes || !config.run_options.has_chaos, "--chaos schedules a PC; motes vary with --seed alone");
    let network = match &config.guest {
        Workload::Resumed { recording, .. } => Some(Recording::open(recording)?.description().clone()),
        Workload::Motes(motes) => Some(motes.description()),
        _ => None,
    };
    let network = network.filter(|description| matches!(description.board, Board::Micaz(_)));
    network.iter().try_for_each(|network| motes::check_sensors(&config.run_options.taint.sources, network))?;
    let objection = |step: &Step| match step {
        Step::Type(_) if network.is_some() => Some("a mote has no keyboard; use `send`".into()),
        Step::Type(text) => keyboard::scancodes(text).err().map(|error| error.to_string()),
        Step::TaintOn { label: Some(label) } => Labels::validate(label).err().map(|error| error.to_string()),
        Step::Event(event) => match &network {
            Some(network) => event.input_for(network).err().map(|error| error.to_string()),
            None => Some("this step needs a network of motes".into()),
        },
        Step::Secret | Step::Check(_) => Some("this step works only under `sysemu audit`".into()),
        _ => None,
    };
    Ok(config.script.as_ref().map_or(Ok(()), |script| script.validate(objection))?)
}

fn start_guest<'a>(config: &RunConfig, frontend: &'a mut dyn Frontend) -> Result<(Live<'a>, Option<Launch>)> {
    let run_options = &config.run_options;
    let (peripherals, recorder) = match &config.guest {
        Workload::Linux(hardware, options) => {
            let files = linux::file_set(hardware, options, &run_options.taint.sources)?.into_files();
            let mut live = linux::start(hardware, options, linux::shares(options)?, &files, run_options, frontend)?;
            let consoles = shell_consoles(config.script.as_ref(), config.console);
            live.uninterrupted(|live| linux::start_shells(live, &consoles))?;
            return Ok((live, None));
        }
        Workload::Program(hardware, options, invocation) => {
            let (live, launch) = program::run::prepare((hardware, options, invocation), run_options, frontend)?;
            return Ok((live, Some(launch)));
        }
        Workload::Motes(motes) => {
            let host = MoteHost::open(motes, frontend)?;
            frontend.defer_signals()?;
            let mut live = Live::new(start::power_on_motes(motes, run_options)?, frontend);
            live.motes = host;
            return Ok((live, None));
        }
        Workload::Tiny(hardware) => {
            frontend.defer_signals()?;
            (Peripherals::open(hardware, Shares::default())?, start::power_on(hardware, &Boot::tiny(), run_options)?)
        }
        Workload::Kernel(hardware, own) => {
            let boot = Boot::read(own, hardware)?;
            frontend.defer_signals()?;
            (Peripherals::open(hardware, Shares::default())?, start::power_on(hardware, &boot, run_options)?)
        }
        Workload::Resumed { recording, at, hardware, folders } => {
            let recording = open_recording(recording)?;
            let is_program = RecordedProgram::of(&recording)?.is_some();
            ensure!(!is_program, "--from cannot reconnect a program's streams; record it again, or use `sysemu debug`");
            check_disk(&recording, hardware)?;
            let may_seed = matches!(recording.description().board, Board::Micaz(_)) || run_options.seed.is_none();
            ensure!(may_seed, "--seed with --from needs a recording of motes; a PC has taken its entropy by then");
            let peripherals = Peripherals::open(hardware, linux::shares(folders)?)?;
            peripherals.check_disk_of(&recording)?;
            let point = recording.resolve(at, motes::processor_of(recording.description(), config.mote)?)?;
            frontend.activity(Activity::Replaying);
            let recorder = start::resume(&recording, point, run_options);
            frontend.activity(Activity::Idle);
            let mut recorder = recorder?;
            run_options.seed.into_iter().try_for_each(|seed| motes::seed(&mut recorder, seed))?;
            (peripherals, recorder)
        }
    };
    Ok((Live::new(recorder, frontend).with(peripherals), None))
}

/// A recording holds only the sectors that were read, so going on from it takes the same image.
fn check_disk(recording: &Recording, hardware: &Hardware) -> Result<()> {
    let had = recording.description().board.disk_bytes();
    if had != hardware.pc()?.disk_bytes {
        ensure!(had != 0, "the recorded machine has no disk; leave out --disk");
        bail!("the recorded machine has a disk of {}; name the same image with --disk", Size(had));
    }
    Ok(())
}

/// The consoles that a script writes to, or else the chosen one. A prompt on a second one would match `wait` too.
fn shell_consoles(script: Option<&Script>, chosen: Console) -> Vec<Console> {
    let used: Vec<_> = [Console::Screen, Console::Serial]
        .into_iter()
        .filter(|&console| script.is_some_and(|script| script.writes_to(console)))
        .collect();
    if used.is_empty() { vec![chosen] } else { used }
}

fn run_to_end(
    live: &mut Live,
    config: &RunConfig,
    launch: Option<Launch>,
    stdio: &mut dyn Stdio,
) -> Result<(Ending, Option<ProgramReport>)> {
    live.motes.console = motes::processor_of(live.recorder.description(), config.mote)?;
    live.motes.lines = SerialLines::new(live.recorder.description(), config.mote.map(|_| live.motes.console));
    live.limit_to(config.run_options.limit);
    if config.console == Console::Screen {
        live.recorder.attach(SCREEN_CONSOLE, Vec::new())?;
    }
    if config.run_options.has_chaos {
        live.begin_chaos(config.run_options.seed.unwrap_or_default())?;
    }
    live.frontend.attach()?;
    let program = launch.map(|launch| program::run::run(live, launch, stdio)).transpose()?;
    match &config.script {
        _ if program.is_some() => {}
        Some(script) => script.play(live, |live, step, _| play::perform(live, step))?,
        None => interact(live, config.console, &config.run_options.taint.sources, config.run_options.limit.is_some())?,
    }
    live.show_held_lines(Nanos::NEVER)
        .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
    match live.end(Ending::ScriptDone) {
        Ending::Halted(halt @ Halt::Unsupported { .. }) => bail!(halt.clone()),
        ending => Ok((ending.clone(), program)),
    }
}
