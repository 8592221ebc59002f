//! Finds all that one handler can do, from any values of the module's scalars.
//!
//! It takes both ways of each branch that can go both. Where paths meet, one that knows no less than an earlier one
//! ends. Rounds of a loop, and paths that are too many, are merged into one that knows only what they share. So no path
//! is left out, and the work does not grow with their number.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use sysemu_avr::registers::general;
use sysemu_ir::Kind;
use sysemu_solver::{Answer, Constraint, Program, Solver};
use sysemu_symbolic::{Expr, Gap, Host, InstructionCache, Limits, Model, Path, execute};

use super::values::{Executor, Values};
use crate::abstraction::has_input;
use crate::condition::Condition;
use crate::firmware::{Firmware, Owner, Trigger};
use crate::graph::{Label, Writes};
use crate::nesc::Module;

/// After so many paths have come to one place, those that do the same to the scalars are merged there.
const EXACT_PATHS: usize = 4;
/// After so many, all are.
const DISTINCT_PATHS: usize = 256;
/// A loop that decides nothing is followed for so many rounds before they are merged.
const EXACT_ROUNDS: u32 = 64;
/// A branch that the solver cannot decide in this time is taken both ways.
const SOLVER_TIME: Duration = Duration::from_millis(50);
/// Reaching either is reported as a gap.
const MAX_CALL_DEPTH: usize = 32;
const MAX_SEGMENTS: usize = 200_000;

/// One thing that a handler can do.
#[derive(Clone, Default, PartialEq)]
pub struct Effect {
    /// What it has tested of the scalars, each with where.
    pub guards: Vec<(Expr, u64)>,
    /// See [`Values::updates`].
    pub updates: BTreeMap<u16, Option<Expr>>,
    /// The handlers that it lets come.
    pub starts: u64,
    pub writes: Writes,
}

#[derive(Default)]
pub struct Summary {
    pub effects: Vec<(Effect, Label)>,
    pub gaps: BTreeSet<(Gap, u64)>,
}

/// What paths must share to be merged.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    pc: u64,
    /// The address and the stack pointer that each open call returns to.
    returns: Vec<(u64, u16)>,
    starts: u64,
    writes: Writes,
    /// If it has compared a pointer with the module's buffers, whether that was one of them.
    has_own_buffer: Option<bool>,
}

/// One way of a branch.
struct Test {
    constraint: Constraint,
    pc: u64,
    /// Whether it is the module's own, and on its scalars alone.
    is_guard: bool,
}

/// A path, or several that have been merged.
#[derive(Clone)]
struct State {
    place: Place,
    values: Values,
    tests: Vec<Rc<Test>>,
    /// Values under which the tests hold.
    model: Rc<Model>,
    /// How many branches it has taken that could go both ways.
    forks: u32,
    /// What it was when it last came to each address, and in how many rounds since it has decided nothing.
    visits: BTreeMap<u64, (Rc<State>, u32)>,
    /// What it has done since the last place where paths meet.
    segment: Segment,
}

/// What lies between two numbered points of the search. Point 0 is the entry.
#[derive(Clone, Default, PartialEq)]
struct Segment {
    from: usize,
    calls: BTreeSet<u64>,
    /// The module's tests of its input: where each is, and how it went.
    tests: BTreeSet<(u64, bool)>,
}

impl State {
    fn has(&self, test: &Test) -> bool {
        self.tests.iter().any(|it| it.constraint.condition() == test.constraint.condition())
    }

    fn covers(&self, other: &Self) -> bool {
        self.values.stack == other.values.stack
            && self.values.covers(&other.values)
            && self.tests.iter().all(|test| other.has(test))
    }

    fn join(&mut self, other: &Self) {
        self.values.join(&other.values);
        self.tests.retain(|test| other.has(test));
    }

    fn effect(&self, module: &Module) -> Effect {
        let guards = self.tests.iter().filter(|it| it.is_guard).map(|it| (it.constraint.condition().clone(), it.pc));
        let Place { starts, writes, .. } = self.place.clone();
        Effect { guards: guards.collect(), updates: self.values.updates(module), starts, writes }
    }

    fn holds(&self, condition: &Expr) -> bool {
        Program::satisfies(&self.model, [condition])
    }
}

pub struct Summariser<'a> {
    pub firmware: &'a Firmware,
    pub module: &'a Module,
    pub limits: Limits,
    pub solver: &'a mut Solver,
    pub cache: InstructionCache,
    /// How many inputs have been made up.
    pub inputs: u64,
}

#[derive(Default)]
struct Worklist {
    waiting: Vec<State>,
    /// The paths that have gone on from each place. Each segment of theirs is from the point that they are.
    seen: BTreeMap<Place, Vec<(Rc<State>, Effect)>>,
    /// Each with the point that it leads to.
    segments: Vec<(Segment, usize)>,
    points: usize,
    ends: Vec<(Effect, usize)>,
    gaps: BTreeSet<(Gap, u64)>,
}

impl Summariser<'_> {
    /// `None` if the time is up.
    pub fn summarise(&mut self, trigger: Trigger) -> Result<Option<Summary>> {
        let (tests, model, visits, segment) = Default::default();
        let (place, values) =
            (Place { pc: trigger.entry, ..Place::default() }, Values::at_entry(self.firmware, self.module));
        let first = State { place, values, tests, model, forks: 0, visits, segment };
        let mut list = Worklist { waiting: vec![first], ..Worklist::default() };
        let ends_operation = self.module.once >> trigger.event & 1 != 0;
        while let Some(mut state) = list.waiting.pop() {
            if Instant::now() >= self.limits.deadline {
                return Ok(None);
            }
            if list.segments.len() >= MAX_SEGMENTS || state.place.returns.len() > MAX_CALL_DEPTH {
                list.gaps.insert((Gap::LongRun, state.place.pc));
            } else if self.module.joins.contains(&state.place.pc) && !list.meet(&mut state, self.module) {
                // An earlier path has gone on for it.
            } else if self.leaves(state.place.pc) && state.place.returns.is_empty() {
                // The end of an operation hands back the buffer that began it.
                if !ends_operation || state.place.has_own_buffer != Some(false) {
                    list.end(state, self.module);
                }
            } else {
                self.step(state, &mut list)?;
            }
        }
        Ok(Some(list.into_summary()))
    }

    /// Whether the module's part of the running function is over at `pc`.
    fn leaves(&mut self, pc: u64) -> bool {
        let is_foreign = !self.module.code.contains(&pc) && !self.firmware.is_table_jump(pc);
        is_foreign
            || self
                .firmware
                .instruction(&mut self.cache, pc)
                .is_some_and(|it| matches!(it.kind, Kind::Return | Kind::SystemReturn))
    }

    /// Runs one instruction, and queues what follows.
    fn step(&mut self, mut state: State, list: &mut Worklist) -> Result<()> {
        let (Self { firmware, module, .. }, pc) = (&*self, state.place.pc);
        let (firmware, module) = (*firmware, *module);
        if self.leaves(pc) {
            (state.place.pc, state.values.stack) = state.place.returns.pop().expect("or else it would have ended");
            if !module.code.contains(&pc) {
                state.values.skip_call(module);
            }
            state.values.trim_stack(module);
            list.waiting.push(state);
            return Ok(());
        }
        if firmware.is_table_jump(pc) && self.choose_case(&mut state, list)? {
            return Ok(());
        }
        state.place.starts |= module.starts.get(&pc).unwrap_or(&0);
        state.segment.calls.extend(module.calls.get(&pc));
        let (stack, instruction) = (state.values.stack, firmware.instruction(&mut self.cache, pc));
        let mut executor = self.executor(&mut state);
        let Some((Ok(target), instruction)) = instruction.map(|it| (execute(&it.block, &mut executor), it)) else {
            list.gaps.insert((Gap::LongRun, pc));
            return Ok(());
        };
        let condition = executor.path.decisions.pop().map(|it| it.constraint.condition().clone());
        if state.values.stack > stack {
            state.values.trim_stack(module);
        }
        state.place.returns.extend((instruction.kind == Kind::Call).then_some((instruction.end, stack)));
        // A pointer to a function leads to another module.
        let next = if target.is_free() { u64::MAX } else { target.low() };
        let Some((condition, jump)) = condition.zip(instruction.target) else {
            state.place.pc = next;
            list.waiting.push(state);
            return Ok(());
        };
        let jumps = if next == jump { condition } else { condition.not() };
        for (mut state, has_jumped) in self.fork(state, &jumps, pc)? {
            state.place.pc = if has_jumped { jump } else { instruction.end };
            list.waiting.push(state);
        }
        Ok(())
    }

    fn executor<'e>(&'e mut self, state: &'e mut State) -> Executor<'e> {
        let (Self { firmware, module, inputs, .. }, Place { pc, writes, .. }) = (self, &mut state.place);
        Executor {
            firmware,
            module,
            pc: *pc,
            values: &mut state.values,
            writes,
            inputs,
            path: Path::default(),
            base: 0,
        }
    }

    /// A `switch` looks its case up in flash, through Z. Unless that is known, this queues one value and the rest.
    fn choose_case(&mut self, state: &mut State, list: &mut Worklist) -> Result<bool> {
        let mut executor = self.executor(state);
        let pointer = executor.get(general(31)).concat(&executor.get(general(30)));
        if pointer.is_constant() {
            return Ok(false);
        }
        let mut program = Program::new([&pointer]);
        program.load(&state.model);
        let value = pointer.like(program.run().next().unwrap_or_default());
        let origin = state.tests.last().map_or(state.place.pc, |test| test.pc);
        for (mut state, is_chosen) in self.fork(state.clone(), &pointer.equal(&value), origin)? {
            for (register, byte) in [30, 31].into_iter().zip(value.parts(8)).filter(|_| is_chosen) {
                self.executor(&mut state).put(general(register), byte);
            }
            list.waiting.push(state);
        }
        Ok(true)
    }

    /// The ways that a branch at `pc` can go, each with whether `condition` then holds.
    fn fork(&mut self, state: State, condition: &Expr, pc: u64) -> Result<Vec<(State, bool)>> {
        let holds = state.holds(condition);
        let way = |holds| if holds { condition.clone() } else { condition.not() };
        let path = state.tests.iter().map(|it| &it.constraint);
        let answer = self.solver.solve(path, &way(!holds), &state.model, SOLVER_TIME.min(self.limits.solver_time))?;
        let (mut other, is_solved) = (state.clone(), matches!(answer, Answer::Satisfiable(_)));
        match answer {
            Answer::Unsatisfiable => return Ok(vec![(state, holds)]),
            Answer::Satisfiable(changes) => Rc::make_mut(&mut other.model).extend(changes),
            Answer::Unknown => {}
        }
        let (is_own, on_input) = (self.firmware.owner(pc) == Owner::Component, has_input(condition));
        let buffer = on_input.then(|| holds_for_buffer(self.module, condition)).flatten();
        let take = |(mut state, holds, has_model): (State, bool, bool)| {
            let test = Test { constraint: Constraint::new(way(holds)), pc, is_guard: is_own && !on_input };
            state.tests.extend(has_model.then(|| Rc::new(test)));
            state.segment.tests.extend((is_own && on_input).then_some((pc, holds)));
            state.place.has_own_buffer = state.place.has_own_buffer.max(buffer.map(|it| it == holds));
            state.forks += 1;
            (state, holds)
        };
        Ok([(state, holds, true), (other, !holds, is_solved)].map(take).into())
    }
}

/// If `condition` compares a pointer with one of the module's buffers, whether it holds for that buffer.
fn holds_for_buffer(module: &Module, condition: &Expr) -> Option<bool> {
    let [first, second] = condition.variables()[..] else { return None };
    let mut program = Program::new([condition]);
    let mut holds = |pointer: u16| {
        program.set(first.id, (pointer & 0xff).into());
        program.set(second.id, (pointer >> 8).into());
        program.holds()
    };
    // Inputs are numbered as they are read, so either may be the low byte.
    module.buffers.iter().flat_map(|&buffer| [buffer, buffer.swap_bytes()]).find_map(|buffer| {
        let there = holds(buffer);
        [1, 0xffff, 0x100].into_iter().all(|step| holds(buffer.wrapping_add(step)) != there).then_some(there)
    })
}

impl Worklist {
    /// Lets a path meet those that have come here before. Returns whether it has to go on.
    fn meet(&mut self, state: &mut State, module: &Module) -> bool {
        let (pc, mut rounds) = (state.place.pc, 0);
        if let Some((last, quiet)) =
            state.visits.get(&pc).filter(|it| it.0.place.returns == state.place.returns).cloned()
        {
            rounds = if last.forks == state.forks { quiet + 1 } else { EXACT_ROUNDS };
            if rounds >= EXACT_ROUNDS {
                state.join(&last);
            }
        }
        let (seen, segment) = (self.seen.entry(state.place.clone()).or_default(), std::mem::take(&mut state.segment));
        if let Some((earlier, _)) = seen.iter().find(|(earlier, _)| earlier.covers(state)) {
            self.segments.push((segment, earlier.segment.from));
            return false;
        }
        if seen.len() >= EXACT_PATHS && !(1..EXACT_ROUNDS).contains(&rounds) {
            let effect = state.effect(module);
            let alike = seen.iter().rposition(|(_, other)| *other == effect);
            if let Some(index) = alike.or((seen.len() >= DISTINCT_PATHS).then(|| seen.len() - 1)) {
                state.join(&seen[index].0);
                seen.retain(|(earlier, _)| !state.covers(earlier));
            }
        }
        self.points += 1;
        self.segments.push((segment, self.points));
        state.segment.from = self.points;
        let mut visits = std::mem::take(&mut state.visits);
        let record = Rc::new(state.clone());
        seen.push((record.clone(), state.effect(module)));
        visits.insert(pc, (record, rounds));
        state.visits = visits;
        true
    }

    fn end(&mut self, state: State, module: &Module) {
        let effect = state.effect(module);
        let known = self.ends.iter().find(|(other, _)| *other == effect).map(|&(_, point)| point);
        if known.is_none() {
            self.points += 1;
            self.ends.push((effect, self.points));
        }
        self.segments.push((state.segment, known.unwrap_or(self.points)));
    }

    /// An effect is labelled with the calls of any way to it, and with the tests of all.
    fn into_summary(self) -> Summary {
        let mut ways: Vec<Option<Segment>> = vec![None; self.points + 1];
        ways[0] = Some(Segment::default());
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (segment, to) in &self.segments {
                let Some(mut way) = ways[segment.from].clone() else { continue };
                way.calls.extend(&segment.calls);
                way.tests.extend(&segment.tests);
                if let Some(known) = &ways[*to] {
                    way.calls.extend(&known.calls);
                    way.tests.retain(|test| known.tests.contains(test));
                }
                has_changed |= ways[*to].as_ref() != Some(&way);
                ways[*to] = Some(way);
            }
        }
        let labelled = |(effect, point): (Effect, usize)| {
            let Segment { calls, tests, .. } = ways[point].take().unwrap_or_default();
            (effect, Label { condition: Condition::of_tests(tests), calls, touches_component: true })
        };
        Summary { effects: self.ends.into_iter().map(labelled).collect(), gaps: self.gaps }
    }
}
