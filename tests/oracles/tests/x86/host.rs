//! The host CPU as an oracle, through the process in `runner.c`.

use std::array;
use std::io::{BufWriter, Read, Write};
use std::process::{Child, Command, Stdio};
use std::thread;

use iced_x86::Code;
use sysemu_oracles::little_endian;

use crate::forms::Features;
use crate::state::{Case, Exception, FXSAVE_SIZE, Fpu, Outcome, PAGE, PAGE_FAULT, State};

const WORDS: usize = 21;
const RECORD_SIZE: usize = WORDS * 8 + FXSAVE_SIZE + 256 + 2 * PAGE as usize;

pub struct Host {
    runner: Child,
    features: Features,
}

impl Host {
    /// `None` unless the host is x86-64 Linux.
    pub fn start() -> Option<Self> {
        cfg!(all(target_arch = "x86_64", target_os = "linux")).then(|| {
            let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
            let runner = folder.path().join("runner");
            sysemu_oracles::compile("gcc", "tests/x86/runner.c", &["-O1", "-Wall", "-fPIE", "-pie"], &runner);
            let runner = Command::new(runner).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let mut host = Self { runner, features: Features::default() };
            host.features = Features::read(|case| host.run(&[case]).remove(0));
            host
        })
    }

    pub fn has(&self, form: Code) -> bool {
        self.features.has(form)
    }

    pub fn run(&mut self, cases: &[Case]) -> Vec<Outcome> {
        let (input, output) = (self.runner.stdin.as_mut().unwrap(), self.runner.stdout.as_mut().unwrap());
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut input = BufWriter::with_capacity(1 << 16, input);
                cases.iter().try_for_each(|case| input.write_all(&encode(case))).and_then(|()| input.flush())
            });
            let mut record = [0; RECORD_SIZE];
            let mut receive = |case: &Case| match output.read_exact(&mut record) {
                Ok(()) => decode(&record),
                Err(error) => panic!("the host runner died on {:02x?}: {error}", case.code),
            };
            cases.iter().map(&mut receive).collect()
        })
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // Waiting closes the runner's input, which ends it.
        let _ = self.runner.wait();
    }
}

fn encode(case: &Case) -> Vec<u8> {
    let state = &case.state;
    let mut record = case.code_page().to_vec();
    record.extend(state.gpr.iter().chain(&[state.rip, state.rflags, 0, 0, 0]).flat_map(|word| word.to_le_bytes()));
    record.extend(state.fpu.to_fxsave());
    record.extend(state.ymm_high.iter().flat_map(|half| half.to_le_bytes()));
    record.extend(&state.memory);
    record
}

fn decode(record: &[u8]) -> Outcome {
    let word = |index: usize| little_endian(&record[index * 8..][..8]) as u64;
    let (fxsave, rest) = record[WORDS * 8..].split_at(FXSAVE_SIZE);
    let (ymm_high, memory) = rest.split_at(256);
    let vector = word(18) as u8;
    Outcome {
        exception: Exception { vector, error_code: Some(word(19)), address: (vector == PAGE_FAULT).then(|| word(20)) },
        state: State {
            gpr: array::from_fn(word),
            rip: word(16),
            rflags: word(17),
            fpu: Fpu::from_fxsave(fxsave),
            ymm_high: array::from_fn(|i| little_endian(&ymm_high[16 * i..][..16])),
            memory: memory.to_vec(),
        },
    }
}
