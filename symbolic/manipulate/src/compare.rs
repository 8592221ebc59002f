//! Runs both networks with each seed, and judges.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sysemu_replay::{Board, Destination, Recording, TemporaryRecording};
use sysemu_session::{Headless, RunConfig, RunOptions, Workload, power_on_motes, processor_of};
use sysemu_symbolic::{Limits, Location, addresses_of};
use sysemu_symbols::Binary;

use crate::attack::{Attack, Tally, inputs_of};
use crate::metric::{Metric, variable};
use crate::plan::{Fields, Planner};
use crate::reachability::is_unreachable;
use crate::report::{Manipulation, Runs, Verdict};

const USUAL_LIMIT: Duration = Duration::from_secs(10);

pub struct Options {
    /// The IDs of two motes.
    pub target: u32,
    pub adversary: u32,
    pub statement: String,
    pub metric: Metric,
    /// How many, from that of the run on.
    pub seeds: u64,
    /// The share of the honest metric by which the other must differ.
    pub threshold: f64,
    pub fields: Option<Fields>,
    /// Variables of the target that the adversary does not know.
    pub hidden: Vec<String>,
    pub window: Duration,
    pub limits: Limits,
    pub jobs: usize,
}

/// `keep` says where the recording of a name goes, if it is to be kept.
pub fn manipulate(
    config: &RunConfig,
    options: &Options,
    keep: &dyn Fn(&str) -> Option<Destination>,
) -> Result<Manipulation> {
    let Workload::Motes(motes) = &config.guest else {
        bail!("only a network of motes can be manipulated, not a PC; give --firmware F --motes N, or --topology F");
    };
    let unrun = power_on_motes(motes, &RunOptions::default())?;
    let [target, adversary] = [options.target, options.adversary].map(|id| processor_of(unrun.description(), Some(id)));
    let (target, adversary) = (target?, adversary?);
    ensure!(target != adversary, "the target and the adversary must be two motes");
    let Board::Micaz(network) = &unrun.description().board else { bail!("this needs a network of motes") };
    let elf = motes.programs().swap_remove(target).context("the target needs its ELF file, for its names")?;
    let binary = Binary::parse(elf)?;
    options.metric.validate(&binary)?;
    let planner = Planner {
        target,
        statement: addresses_of(&binary, &options.statement)?,
        fields: options.fields.clone(),
        hidden: options.hidden.iter().map(|name| Ok(variable(&binary, name)?.0)).collect::<Result<_>>()?,
        window: options.window,
        limits: options.limits,
    };

    let (mut tally, mut seeds, [mut honest, mut manipulated]) = (Tally::default(), Vec::new(), <[Runs; 2]>::default());
    for seed in (0..options.seeds).map(|index| config.run_options.seed.unwrap_or(0).wrapping_add(index)) {
        let limit = Some(config.run_options.limit.unwrap_or(USUAL_LIMIT));
        let record =
            |name: &str, runs: &mut Runs, run: &mut dyn FnMut(RunOptions) -> Result<()>| -> Result<Recording> {
                let (kept, temporary) = (keep(&format!("{name}-{seed}.rec")), TemporaryRecording::new(None)?);
                runs.recordings.extend(kept.iter().map(|it| it.path.clone()));
                let destination = kept.unwrap_or_else(|| temporary.destination());
                run(RunOptions {
                    seed: Some(seed),
                    limit,
                    destination: Some(destination.clone()),
                    ..config.run_options.clone()
                })?;
                let recording = Recording::open(&destination.path)?;
                let (metric, statements) = options.metric.measure(&recording, target, &binary, &planner.statement)?;
                runs.metrics.push(metric);
                runs.statements.push(statements);
                runs.metric = runs.metrics.iter().sum::<f64>() / runs.metrics.len() as f64;
                Ok(recording)
            };
        let first = record("honest", &mut honest, &mut |run_options| {
            sysemu_session::run(&RunConfig { run_options, ..config.clone() }, &mut Headless).map(drop)
        })?;
        record("manipulated", &mut manipulated, &mut |run_options| {
            let (recorder, position) = (power_on_motes(motes, &run_options)?, network.motes[adversary].position);
            let attack = Attack { planner: &planner, adversary, position, recorder, inputs: inputs_of(&first)? };
            attack.run(first.end().time, options.jobs, &mut tally)
        })?;
        seeds.push(seed);
        if tally.has_timed_out {
            break;
        }
    }

    let locate = |pc: u64| Location::of(&binary, pc);
    let mut limitations: BTreeSet<_> =
        tally.gaps.iter().map(|&(gap, pc)| format!("In {}, {gap}", locate(pc))).collect();
    limitations
        .extend((tally.unsolved > 0).then(|| format!("{} frames have variants that were not tried", tally.unsolved)));
    limitations.extend(
        (tally.frames == 0 && !tally.has_timed_out).then(|| "No frame of the adversary reached the target".into()),
    );
    let verdict = match is_unreachable(unrun.machine().processors()[target], &planner.statement) {
        true => Verdict::Unreachable,
        false => judge(&honest, &manipulated, &tally, options.threshold),
    };
    let paths: BTreeSet<Vec<_>> = tally.paths.iter().map(|path| path.iter().map(|&pc| locate(pc)).collect()).collect();
    Ok(Manipulation {
        verdict,
        statement: options.statement.clone(),
        metric: options.metric.clone(),
        seeds,
        honest,
        manipulated,
        frames: tally.frames,
        rewritten_frames: tally.rewritten,
        fields: tally.fields.into_values().collect(),
        paths: paths.into_iter().collect(),
        timed_out: tally.has_timed_out,
        limitations: limitations.into_iter().collect(),
    })
}

fn judge(honest: &Runs, manipulated: &Runs, tally: &Tally, threshold: f64) -> Verdict {
    let change = manipulated.metric - honest.metric;
    let runs_more = honest.statements.iter().zip(&manipulated.statements).map(|(honest, other)| other > honest);
    let moves = honest.metrics.iter().zip(&manipulated.metrics).map(|(honest, other)| (other - honest) * change > 0.0);
    let gains: Vec<_> = runs_more.zip(moves).map(|(runs_more, moves)| runs_more && moves).collect();
    let is_large = change.abs() > threshold * honest.metric.abs() && gains.contains(&true);
    if tally.has_timed_out || tally.frames == 0 {
        Verdict::Inconclusive
    } else if is_large && !gains.contains(&false) {
        Verdict::Manipulable
    } else if is_large || tally.unsolved > 0 {
        Verdict::Inconclusive
    } else {
        Verdict::Resisted
    }
}
