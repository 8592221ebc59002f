//! `sysemu trace emit`, `train` and `predict`

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use sysemu_core::Nanos;
use sysemu_emissions::{
    self as emissions, CaseInput, Execution, Leakage, Model, Receiver, SIMULATED_RATE, Signal, SignalOptions, Strategy,
    TrainingOptions, Verdict,
};
use sysemu_explore::{self as explore, InputSpec};
use sysemu_images::Firmware;
use sysemu_replay::{Recording, Replay};
use sysemu_session::{Activity, processor_of};
use sysemu_sparse::{Graph, Profile, Program};
use sysemu_text::{MAX_FILE_BYTES, parse_duration, read_at_most};

use crate::options::{SolverOptions, Target};
use crate::output::{Format, Kind, OutputFile, Outputs, Status};
use crate::progress::Progress;
use crate::render::{Emitted, Marked, PathReport, Trained, write_predicted};

/// Less than `explore` has by default, since training goes on with changes of its cases.
const PATIENCE: u32 = 2;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Simulate what a probe on a recorded mote's chip would have received
    #[command(after_help = "Example:\n  sysemu trace emit run.rec -o signal.npy --snr 15")]
    Emit(Emit),
    /// Learn what each path of a firmware emits
    #[command(after_help = "\
Examples:
  sysemu trace train app.elf -o app.model
  sysemu trace train app.elf --marked-firmware marked.elf
  sysemu trace train app.elf -o app.model --capture marked.wav")]
    Train(Train),
    /// Find the path that ran, from the emissions alone
    #[command(after_help = "Example:\n  sysemu trace predict app.model signal.npy --against run.rec")]
    Predict(Predict),
}

#[derive(clap::Args)]
pub struct Emit {
    #[command(flatten)]
    target: Target,
    /// The NumPy file to write. It has 59 MB for each second
    #[arg(short, long, value_name = "FILE", value_parser = Kind::Signal.file())]
    output: OutputFile,
    #[command(flatten)]
    probe: SimulatedProbe,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
struct SimulatedProbe {
    /// The power of the simulated signal while the chip is awake, over that of the noise
    #[arg(long, value_name = "DB", default_value = "20", allow_negative_numbers = true, value_parser = parse_snr)]
    snr: f64,
    /// Decides the noise, the gain and the drift
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
}

#[derive(clap::Args)]
struct SignalFile {
    /// The signal's samples a second, such as 50e6 [default: what a WAV or CSV file says, or else 29491200]
    #[arg(long, value_name = "HZ", value_parser = parse_rate)]
    rate: Option<f64>,
    /// The column or channel that holds the signal, from 1
    #[arg(long, value_name = "N")]
    column: Option<usize>,
}

#[derive(clap::Args)]
pub struct Train {
    /// An ELF file, or example:NAME
    firmware: PathBuf,
    /// The model to write
    #[arg(short, long, value_name = "FILE", value_parser = Kind::Model.file(), required_unless_present = "marked_firmware")]
    output: Option<OutputFile>,
    /// Let `explore` generate cases for at most this long on the wall clock
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = parse_duration, conflicts_with = "cases")]
    explore: Duration,
    /// Run only made-up inputs, which needs no solver
    #[arg(long, conflicts_with_all = ["explore", "cases"])]
    no_explore: bool,
    /// In place of exploring, run each *.input file in this folder, as `explore --cases` writes them
    #[arg(long, value_name = "DIR")]
    cases: Option<PathBuf>,
    /// Where the bytes of those cases go: serial, radio or adc [default: each in turn]
    #[arg(long, value_name = "INPUT", requires = "cases", value_parser = parse_input)]
    input: Option<CaseInput>,
    /// The last strategy to use. Each reaches code that those before it did not
    #[arg(long, value_name = "NAME", default_value = "blocks", value_parser = strategy_parser())]
    strategy: Strategy,
    /// The longest that one run of the whole firmware lasts
    #[arg(long = "for", value_name = "TIME", default_value = "3s", value_parser = parse_duration)]
    time: Duration,
    #[command(flatten)]
    probe: SimulatedProbe,
    /// Write the firmware with the marker that a capture for training needs
    #[arg(long, value_name = "FILE", value_parser = Kind::Firmware.file())]
    marked_firmware: Option<OutputFile>,
    /// Learn from this capture of the marked firmware, from its reset on: NumPy, WAV or CSV
    #[arg(long, value_name = "FILE", requires = "output")]
    capture: Option<PathBuf>,
    #[command(flatten)]
    file: SignalFile,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Predict {
    /// What `train` wrote
    model: PathBuf,
    /// NumPy, WAV or CSV
    signal: PathBuf,
    /// Write the instructions here, one a line: address, time, place, and ? where the signal does not bear it out
    #[arg(short, long, value_name = "FILE", value_parser = Kind::PredictedPath.file())]
    output: Option<OutputFile>,
    /// Measure the accuracy against this recording of the same run
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// The mote in that recording [default: the first]
    #[arg(long, value_name = "ID", requires = "against")]
    mote: Option<u32>,
    /// Put the windows' best matches end to end, even where the code cannot go that way
    #[arg(long)]
    no_mend: bool,
    #[command(flatten)]
    file: SignalFile,
    #[command(flatten)]
    format: Format,
}

fn parse_snr(text: &str) -> Result<f64, &'static str> {
    let number = text.to_ascii_lowercase().trim_end_matches("db").trim().parse().ok();
    number.filter(|snr| (-40.0..=100.0).contains(snr)).ok_or("give decibels from -40 to 100")
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (1.0..=1e12).contains(rate)).ok_or("give samples a second, such as 50e6")
}

fn parse_input(text: &str) -> Result<CaseInput, &'static str> {
    // `explore` has a length after the colon.
    match text.split(':').next() {
        Some("serial") => Ok(CaseInput::Serial),
        Some("radio") => Ok(CaseInput::Radio),
        Some("adc") => Ok(CaseInput::Adc),
        _ => Err("use serial, radio or adc"),
    }
}

fn strategy_parser() -> impl TypedValueParser<Value = Strategy> {
    let named = |name: String| Strategy::ALL.into_iter().find(|it| it.name() == name).ok_or("no such strategy");
    PossibleValuesParser::new(Strategy::ALL.map(Strategy::name)).try_map(named)
}

impl SignalFile {
    fn read(&self, path: &Path) -> Result<Signal> {
        Ok(Signal::read(path, SignalOptions { rate: self.rate, column: self.column })?)
    }
}

pub fn run(action: Action, outputs: &Outputs) -> Result<Status> {
    match action {
        Action::Emit(args) => emit(args, outputs),
        Action::Train(args) => train(args, outputs),
        Action::Predict(args) => predict(args, outputs),
    }
}

fn emit(Emit { target, output, probe, format }: Emit, outputs: &Outputs) -> Result<Status> {
    let (recording, end, processor) = target.open()?;
    outputs.protect([recording.path()])?;
    let replay = Replay::new(&recording);
    let follow = || Execution::of_recording(&replay, end, processor.unwrap_or(0), Leakage::default());
    let (execution, receiver) =
        (Progress::during(Activity::Replaying, follow)?, Receiver::new(SIMULATED_RATE, probe.snr, probe.seed));
    let samples = receiver.sample_count(&execution);
    outputs.write(&output, |out| emissions::write_npy(out, samples, receiver.samples(&execution)))?;
    let (cycles, awake_cycles) = (execution.cycles(), execution.awake_cycles());
    format.print(&Emitted {
        path: output.path,
        samples,
        rate: SIMULATED_RATE,
        snr_db: probe.snr,
        cycles,
        awake_cycles,
    })?;
    Ok(Status::Fine)
}

fn read_cases(folder: &Path) -> Result<Vec<Vec<u8>>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "input"));
    ensure!(!paths.is_empty(), "{} holds no *.input file; each case is one, of raw bytes", folder.display());
    paths.sort();
    paths
        .iter()
        .map(|path| read_at_most(path, MAX_FILE_BYTES).with_context(|| format!("cannot read {}", path.display())))
        .collect()
}

/// The whole-program cases of `explore`, for the first kind of input that the firmware reads.
fn explored_cases(file: &Path, limit: Duration, run_time: Duration) -> Result<(Vec<Vec<u8>>, Option<CaseInput>)> {
    let firmware = explore::Firmware::load(file, None, None, Some(run_time))?;
    let (limits, jobs) =
        SolverOptions::lasting(limit).begin().context("cannot explore, which --no-explore leaves out")?;
    let options =
        explore::Options { goal: None, last_strategy: explore::Strategy::Input, limits, patience: PATIENCE, jobs };
    let found = explore::explore(&firmware, &options)?;
    let input = match found.input {
        InputSpec::Radio(_) => CaseInput::Radio,
        InputSpec::Adc(_) => CaseInput::Adc,
        _ => CaseInput::Serial,
    };
    Ok((found.cases.into_iter().filter(|_| found.reads_input).map(|case| case.bytes).collect(), Some(input)))
}

fn train(args: Train, outputs: &Outputs) -> Result<Status> {
    let firmware = Firmware::read(&args.firmware)?;
    let program = Program::new(&firmware)?;
    let graph = Graph::new(&program, Profile::default());
    if let Some(file) = &args.marked_firmware {
        let elf = emissions::marked_firmware(&graph)?;
        outputs.write(file, |out| out.write_all(&elf))?;
    }
    let Some(output) = &args.output else {
        return args.format.print(&Marked { path: args.marked_firmware.map(|file| file.path) }).map(|()| Status::Fine);
    };
    let capture = args.capture.as_deref().map(|path| args.file.read(path)).transpose()?;
    let (cases, case_input) = match &args.cases {
        Some(folder) => (read_cases(folder)?, args.input),
        None if args.no_explore => Default::default(),
        None => Progress::during(Activity::Searching, || explored_cases(&args.firmware, args.explore, args.time))?,
    };
    let (SimulatedProbe { snr: snr_db, seed }, time) = (args.probe, Nanos::from(args.time));
    let options = TrainingOptions { snr_db, seed, strategy: args.strategy, time, cases, case_input };
    let (mut model, training) = Progress::during(Activity::Running, || emissions::train(&graph, &options))?;
    let learn =
        |capture| Progress::during(Activity::Searching, || emissions::learn_from_capture(&mut model, &graph, &capture));
    let captured_share = capture.map(learn).transpose()?;
    outputs.write(output, |out| out.write_all(&model.to_bytes()))?;
    args.format.print(&Trained { training, cases: options.cases.len(), captured_share }).map(|()| Status::Fine)
}

fn predict(args: Predict, outputs: &Outputs) -> Result<Status> {
    let read_model = || Ok::<_, anyhow::Error>(Model::from_bytes(&read_at_most(&args.model, MAX_FILE_BYTES)?)?);
    let model = read_model().with_context(|| args.model.display().to_string())?;
    let (firmware, signal) = (model.firmware()?, args.file.read(&args.signal)?);
    let recording = args.against.as_deref().map(Recording::open).transpose()?;
    let program = Program::new(&firmware)?;
    let graph = Graph::new(&program, Profile::default());
    let prediction =
        Progress::during(Activity::Searching, || emissions::predict(&model, &graph, &signal, !args.no_mend))?;
    let (seconds, is_path) = (signal.seconds(), prediction.verdict == Verdict::Path);
    drop(signal);
    let measure = |recording: Recording| -> Result<_> {
        let (processor, end) = (processor_of(recording.description(), args.mote)?, recording.end().point());
        let replay = Replay::new(&recording);
        let truth = Progress::during(Activity::Replaying, || {
            Execution::of_recording(&replay, end, processor, Leakage::default())
        })?;
        Ok(emissions::accuracy(&graph, &prediction.path, &truth))
    };
    let accuracy = recording.map(measure).transpose()?;
    if let Some(file) = args.output.filter(|_| is_path) {
        outputs.write(&file, |out| write_predicted(out, &program, &prediction.path))?;
    }
    args.format.print(&PathReport { prediction, seconds, accuracy })?;
    Ok(if is_path { Status::Fine } else { Status::Inconclusive })
}
