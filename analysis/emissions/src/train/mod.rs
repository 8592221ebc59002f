//! Runs a firmware down as many of its paths as can be reached, and learns what they emit.

mod bench;
mod capture;
mod fragments;
mod inputs;
mod marker;
mod samples;

use serde::Serialize;
use sysemu_core::Nanos;
use sysemu_sparse::Graph;

use self::bench::{Bench, Values};
pub use self::capture::learn_from_capture;
use self::fragments::Fragments;
pub use self::inputs::CaseInput;
use self::inputs::WholeRuns;
pub use self::marker::marked_firmware;
use self::samples::Samples;
use crate::error::Error;
use crate::execution::Operation;
use crate::model::Model;
use crate::receiver::Receiver;
use crate::signal::SIMULATED_RATE;
use crate::states::States;

/// Each leaves more of the state free than the one before, and is used for what those have not reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// The paper's UInp: the inputs.
    Inputs,
    /// UExt: a function's arguments, and the variables.
    Functions,
    /// UStub: also the results of its calls.
    Stubs,
    /// UInt: everything, at any block.
    Blocks,
}

impl Strategy {
    pub const ALL: [Self; 4] = [Self::Inputs, Self::Functions, Self::Stubs, Self::Blocks];

    pub fn name(self) -> &'static str {
        ["inputs", "functions", "stubs", "blocks"][self as usize]
    }
}

pub struct TrainingOptions {
    pub snr_db: f64,
    pub seed: u64,
    /// The last to use.
    pub strategy: Strategy,
    /// The longest that a whole run lasts.
    pub time: Nanos,
    pub cases: Vec<Vec<u8>>,
    /// Without one, each case is tried on each input.
    pub case_input: Option<CaseInput>,
}

#[derive(Debug, Serialize)]
pub struct Coverage {
    pub strategy: Strategy,
    pub runs: usize,
    /// With the strategies before it.
    pub covered_edges: usize,
}

#[derive(Debug, Serialize)]
pub struct Training {
    /// An instruction has an edge for each way that it can go.
    pub edges: usize,
    pub strategies: Vec<Coverage>,
    pub windows: usize,
}

/// The emissions are simulated.
pub fn train(graph: &Graph<'_>, options: &TrainingOptions) -> Result<(Model, Training), Error> {
    let (firmware, states, mut random) =
        (graph.program.firmware, States::new(graph), fastrand::Rng::with_seed(options.seed));
    let (bench, mut samples) = (&mut Bench::new(firmware)?, Samples::new(&states, random.fork()));
    let (values, mut ram, mut strategies) = (&mut Values::new(graph, random), Vec::new(), Vec::new());
    let is_code = |operation| matches!(operation, Operation::Instruction(pc) if graph.instructions.contains_key(&pc));
    let edges: Vec<usize> = (0..states.edges.len()).filter(|&edge| is_code(states.edges[edge].operation)).collect();
    for strategy in Strategy::ALL.into_iter().filter(|&strategy| strategy <= options.strategy) {
        samples.begin_strategy();
        let mut fragments = Fragments { bench, samples: &mut samples, values, graph, ram: &ram };
        let runs = match strategy {
            Strategy::Inputs => {
                let mut runs = WholeRuns { bench, samples: &mut samples, time: options.time };
                let runs = runs.run_all(&options.cases, options.case_input, values);
                ram = bench.ram();
                runs
            }
            Strategy::Functions | Strategy::Stubs => fragments.call_functions(strategy == Strategy::Stubs),
            Strategy::Blocks => fragments.enter_blocks(),
        };
        strategies.push(Coverage {
            strategy,
            runs,
            covered_edges: edges.iter().filter(|&&edge| samples.counts[edge] > 0).count(),
        });
    }
    let receiver = Receiver::for_purpose("train", SIMULATED_RATE, options.snr_db, options.seed);
    let model = samples.into_model(firmware.elf.clone().unwrap_or_default(), &receiver)?;
    let training = Training { edges: edges.len(), strategies, windows: model.windows.len() };
    Ok((model, training))
}
