//! Proves that no state takes a path, as when it sets a register and then tests it for another value.
//!
//! Every register is free at the marker, and every load gives a new free value whatever was stored. That allows more
//! than any machine can do, so a path that an exhaustive search of it misses is infeasible.

use anyhow::Result;
use rustc_hash::FxHashMap;
use sysemu_guest::Isa;
use sysemu_ir::{Op, Reg, Space, Width};
use sysemu_symbolic::{
    Abort, Expr, Gap, Host, InstructionCache, Limits, Model, Novelty, Path, Worker, execute, search,
};

use crate::image::Image;
use crate::paths::Trace;

/// A search that needs more proves nothing.
const MAX_RUNS: u64 = 500;

/// The only paths from the marker at `start` that can be feasible, if that could be proved.
pub fn possible_paths(
    image: &Image,
    workers: &mut [Worker<InstructionCache>],
    start: u64,
    limits: Limits,
) -> Result<Option<Trace>> {
    let run = |cache: &mut InstructionCache, model: &Model| {
        let (mut host, mut trace) = (
            FreeHost { model, path: Path::default(), registers: FxHashMap::default(), made_up: 0 },
            Trace::new(&image.paths),
        );
        if host.run(image, start, &mut trace, cache).is_none() {
            host.path.note(Gap::LongRun);
        }
        Ok((host.path, trace))
    };
    let mut possible = Trace::new(&image.paths);
    let judge =
        |_: &Model, _: &Path, trace: Trace| if possible.add(&trace) > 0 { Novelty::New } else { Novelty::Nothing };
    let summary = search(workers, Model::new(), Limits { patience: None, runs: Some(MAX_RUNS), ..limits }, run, judge)?;
    Ok(summary.is_exhaustive().then_some(possible))
}

struct FreeHost<'a> {
    model: &'a Model,
    path: Path,
    registers: FxHashMap<u16, Expr>,
    made_up: u64,
}

impl FreeHost<'_> {
    /// Runs to the end of the first path. `None` if an instruction cannot be followed.
    fn run(&mut self, image: &Image, start: u64, trace: &mut Trace, cache: &mut InstructionCache) -> Option<()> {
        let (mut pc, function) = (start, image.paths.function_at(start));
        // A path has no cycle, so it is no longer than its function.
        for _ in image.paths.functions[function?].addresses.clone() {
            let instruction = cache.get(&image.lifter, pc, || image.constants_at(pc))?;
            (image.isa() == Isa::Avr || !instruction.block.ops.contains(&Op::Now)).then_some(())?;
            (self.path.pc, self.path.origin) = (pc, pc);
            let target = match execute(&instruction.block, self) {
                Err(Abort::Fault) => return Some(()),
                outcome => outcome.ok()?,
            };
            trace.step(&image.paths, pc);
            pc = target.low();
            if trace.length > 0 || target.is_constant() && image.paths.function_at(pc) != function {
                return Some(());
            }
            target.is_constant().then_some(())?;
        }
        None
    }

    fn make_up(&mut self, width: Width) -> Expr {
        let words = (0..width.bytes().div_ceil(8) as u64).map(|index| 2 * self.made_up + index);
        let value =
            Expr::from_parts(words.map(|id| Expr::variable(id << 8 | width as u64, width.bits().min(64), self.model)));
        self.made_up += 1;
        value
    }
}

impl Host for FreeHost<'_> {
    fn path(&mut self) -> &mut Path {
        &mut self.path
    }

    fn get(&mut self, register: Reg) -> Expr {
        let value = self.registers.get(&register.offset).cloned().unwrap_or_else(|| self.make_up(register.width));
        self.put(register, value.clone());
        value
    }

    fn put(&mut self, register: Reg, value: Expr) {
        self.registers.insert(register.offset, value);
    }

    fn load(&mut self, _: Space, _: u64, width: Width) -> Result<Expr, Abort> {
        Ok(self.make_up(width))
    }

    fn peek(&mut self, _: u64, _: Width) -> Option<Expr> {
        None
    }

    fn store(&mut self, _: Space, _: u64, _: Expr) -> Result<(), Abort> {
        Ok(())
    }

    fn resolve(&mut self, address: Expr) -> Result<Expr, Abort> {
        Ok(address.concrete())
    }
}
