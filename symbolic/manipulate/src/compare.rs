//! Runs both networks with each seed, and judges.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sysemu_micaz::MAX_BODY_BYTES;
use sysemu_replay::{Board, Destination, Recording, TemporaryRecording};
use sysemu_session::{Headless, Motes, RunConfig, RunOptions, Workload, power_on_motes, processor_of};
use sysemu_symbolic::{Location, addresses_of};
use sysemu_symbols::Binary;

use crate::attack::{Attack, Tally, inputs_of};
use crate::loopback;
use crate::metric::{Metric, variable};
use crate::options::Options;
use crate::plan::Planner;
use crate::reachability::is_unreachable;
use crate::report::{Manipulation, Runs, Verdict};

const DEFAULT_LIMIT: Duration = Duration::from_secs(10);

/// `keep` says where the recording of a name goes, if it is to be kept.
pub fn manipulate(
    config: &RunConfig,
    options: &Options,
    keep: &dyn Fn(&str) -> Option<Destination>,
) -> Result<Manipulation> {
    match &config.guest {
        Workload::Motes(motes) => manipulate_motes(config, motes, options, keep),
        Workload::Program(hardware, linux, invocation) => {
            ensure!(options.target != options.adversary, "the target and the adversary must be two processes");
            ensure!(!matches!(options.metric, Metric::Energy), "a PC has no energy; use symbol:NAME or frames");
            let mut binary = None;
            let compared = compare(config, options, keep, &mut |run_options, tally| {
                let (measured, target) = loopback::run((hardware, linux, invocation), &run_options, options, tally)?;
                binary = Some(target);
                Ok(measured)
            })?;
            Ok(report(options, compared, binary.as_ref().context("nothing has run")?))
        }
        _ => bail!("give motes with --firmware F --motes N or --topology F, or else a program after --"),
    }
}

fn manipulate_motes(
    config: &RunConfig,
    motes: &Motes,
    options: &Options,
    keep: &dyn Fn(&str) -> Option<Destination>,
) -> Result<Manipulation> {
    ensure!(
        options.fields.iter().all(|it| it.lie_within(MAX_BODY_BYTES)),
        "a frame has at most {MAX_BODY_BYTES} bytes"
    );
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

    let mut last = None::<Recording>;
    let compared = compare(config, options, keep, &mut |run_options, tally| {
        let path = run_options.destination.as_ref().context("a run needs its recording")?.path.clone();
        if let Some((tally, honest)) = tally.zip(last.as_ref()) {
            let (recorder, position) = (power_on_motes(motes, &run_options)?, network.motes[adversary].position);
            let attack = Attack { planner: &planner, adversary, position, recorder, inputs: inputs_of(honest)? };
            attack.run(honest.end().time, options.jobs, tally)?;
        } else {
            sysemu_session::run(&RunConfig { run_options, ..config.clone() }, &mut Headless)?;
        }
        options.metric.measure(last.insert(Recording::open(&path)?), target, &binary, &planner.statement)
    })?;
    let found = report(options, compared, &binary);
    let is_unreachable = is_unreachable(unrun.machine().processors()[target], &planner.statement);
    Ok(Manipulation { verdict: if is_unreachable { Verdict::Unreachable } else { found.verdict }, ..found })
}

#[derive(Default)]
struct Compared {
    seeds: Vec<u64>,
    honest: Runs,
    manipulated: Runs,
    tally: Tally,
}

/// Makes one run: a manipulated one if it gets a tally. Returns the metric, and how often the statement ran.
type Run<'a> = dyn FnMut(RunOptions, Option<&mut Tally>) -> Result<(f64, u64)> + 'a;

fn compare(
    config: &RunConfig,
    options: &Options,
    keep: &dyn Fn(&str) -> Option<Destination>,
    run: &mut Run<'_>,
) -> Result<Compared> {
    let (mut all, limit) = (Compared::default(), Some(config.run_options.limit.unwrap_or(DEFAULT_LIMIT)));
    for seed in (0..options.seeds).map(|index| config.run_options.seed.unwrap_or(0).wrapping_add(index)) {
        for (name, runs, tally) in
            [("honest", &mut all.honest, None), ("manipulated", &mut all.manipulated, Some(&mut all.tally))]
        {
            let (kept, temporary) = (keep(&format!("{name}-{seed}.rec")), TemporaryRecording::new(None)?);
            runs.recordings.extend(kept.iter().map(|it| it.path.clone()));
            let destination = Some(kept.unwrap_or_else(|| temporary.destination()));
            let (metric, statements) =
                run(RunOptions { seed: Some(seed), limit, destination, ..config.run_options.clone() }, tally)?;
            runs.metrics.push(metric);
            runs.statements.push(statements);
            runs.metric = runs.metrics.iter().sum::<f64>() / runs.metrics.len() as f64;
        }
        all.seeds.push(seed);
        if all.tally.has_timed_out {
            break;
        }
    }
    Ok(all)
}

fn report(
    options: &Options,
    Compared { seeds, honest, manipulated, tally }: Compared,
    binary: &Binary,
) -> Manipulation {
    let locate = |pc: u64| Location::of(binary, pc);
    let mut limitations: BTreeSet<_> =
        tally.gaps.iter().map(|&(gap, pc)| format!("In {}, {gap}", locate(pc))).collect();
    limitations
        .extend((tally.unsolved > 0).then(|| format!("{} frames have variants that were not tried", tally.unsolved)));
    limitations.extend(
        (tally.frames == 0 && !tally.has_timed_out).then(|| "No frame of the adversary reached the target".into()),
    );
    let verdict = judge(&honest, &manipulated, &tally, options.threshold);
    let paths: BTreeSet<Vec<_>> = tally.paths.iter().map(|path| path.iter().map(|&pc| locate(pc)).collect()).collect();
    Manipulation {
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
    }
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
