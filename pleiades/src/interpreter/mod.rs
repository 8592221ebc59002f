//! Runs a checked program on the host, with one thread. It shares nothing with the partitioner or the runtime, so it
//! can judge them.
//!
//! A cfor is a plain loop here, in an order that is chosen. Modules run one after another, no mote dies, every sensor
//! reads 512, and time passes only in `wait`.

mod builtin;
mod expression;
mod memory;
mod printf;

use self::memory::Memory;
use crate::error::{Checked, Mistake, Place};
use crate::network::Network;
use crate::program::{Cfor, Expr, FunctionId, Label, Program, Statement, Type, Value};

const MAX_STEPS: u64 = 50_000_000;
const MAX_RUNS: usize = 200_000;
const MAX_CALL_DEPTH: usize = 1000;

enum Flow {
    Next,
    Break,
    Continue,
    Return(Option<Value>),
    Goto(Label),
}

/// Why a run ends early.
enum Stop {
    Exit,
    /// It printed something other than what was expected.
    Diverged,
    Mistake(Mistake),
}

impl From<Mistake> for Stop {
    fn from(mistake: Mistake) -> Self {
        Self::Mistake(mistake)
    }
}

type Run<T> = Result<T, Stop>;

/// Which of the remaining iterations ran next, and how many remained.
#[derive(Clone, Copy)]
struct Choice {
    taken: usize,
    count: usize,
}

struct Interpreter<'a> {
    program: &'a Program,
    network: &'a Network,
    memory: Memory,
    output: Vec<u8>,
    expected: Option<&'a [u8]>,
    /// Beyond these, the first remaining iteration is taken.
    choices: Vec<Choice>,
    choices_made: usize,
    /// During a jump, statements are skipped until this label.
    sought: Option<Label>,
    milliseconds: u32,
    steps: u64,
    call_depth: usize,
}

/// What the program prints when each cfor takes its nodes in the order of the topology.
pub fn output(program: &Program, network: &Network) -> Checked<Vec<u8>> {
    let mut interpreter = Interpreter::new(program, network, None, Vec::new());
    interpreter.run().map(|()| interpreter.output)
}

/// Whether some order of the iterations of each cfor makes the program print `expected`.
pub fn can_print(program: &Program, network: &Network, expected: &[u8]) -> Checked<bool> {
    let mut choices = Vec::new();
    for _ in 0..MAX_RUNS {
        let mut interpreter = Interpreter::new(program, network, Some(expected), choices);
        interpreter.run()?;
        if interpreter.output == expected {
            return Ok(true);
        }
        choices = interpreter.choices;
        while choices.pop_if(|choice| choice.taken + 1 == choice.count).is_some() {}
        let Some(choice) = choices.last_mut() else { return Ok(false) };
        choice.taken += 1;
    }
    Err(program[program.modules[0]]
        .place
        .mistake(format!("none of the first {MAX_RUNS} orders prints this, and there are more")))
}

impl<'a> Interpreter<'a> {
    fn new(program: &'a Program, network: &'a Network, expected: Option<&'a [u8]>, choices: Vec<Choice>) -> Self {
        Self {
            program,
            network,
            memory: Memory::new(program),
            output: Vec::new(),
            expected,
            choices,
            choices_made: 0,
            sought: None,
            milliseconds: 0,
            steps: 0,
            call_depth: 0,
        }
    }

    fn run(&mut self) -> Checked<()> {
        let program = self.program;
        let start =
            |interpreter: &mut Self, &id: &FunctionId| interpreter.call(id, Vec::new(), program[id].place).map(drop);
        match self.initialize().and_then(|()| program.modules.iter().try_for_each(|id| start(self, id))) {
            Err(Stop::Mistake(mistake)) => Err(mistake),
            _ => Ok(()),
        }
    }

    fn initialize(&mut self) -> Run<()> {
        let (program, motes) = (self.program, self.network.motes.len());
        self.memory.allocate_statics(program, motes)?;
        for id in program.variable_ids() {
            program[id].initial.iter().try_for_each(|it| self.evaluate(it).map(drop))?;
            self.memory.copy_to_other_motes(program, id, motes);
        }
        Ok(())
    }

    fn call(&mut self, id: FunctionId, arguments: Vec<Value>, place: Place) -> Run<Value> {
        let (program, function) = (self.program, &self.program[id]);
        self.call_depth += 1;
        if self.call_depth > MAX_CALL_DEPTH {
            return Err(place.mistake("this recurses too deeply").into());
        }
        let caller = self.memory.enter(program, id, place)?;
        for (&parameter, value) in function.parameters.iter().zip(arguments) {
            self.store(self.memory.address_of(parameter), &program[parameter].ty, value, place)?;
        }
        let flow = function.body.as_deref().map_or(Ok(Flow::Next), |body| self.with_jumps(body))?;
        self.memory.leave(caller);
        self.call_depth -= 1;
        Ok(if let Flow::Return(Some(value)) = flow { value } else { Value::Integer(0) })
    }

    /// Runs the body of a function or a cfor, which no goto leaves.
    fn with_jumps(&mut self, body: &Statement) -> Run<Flow> {
        loop {
            match self.execute(body)? {
                Flow::Goto(label) => self.sought = Some(label),
                flow => return Ok(flow),
            }
            self.count_step(Place::default())?;
        }
    }

    fn count_step(&mut self, place: Place) -> Run<()> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(place.mistake(format!("the program is still running after {MAX_STEPS} steps")).into());
        }
        Ok(())
    }

    fn is_true(&mut self, condition: &Expr) -> Run<bool> {
        Ok(self.evaluate(condition)?.is_true())
    }

    fn execute(&mut self, statement: &Statement) -> Run<Flow> {
        let is_seeking = self.sought.is_some();
        match statement {
            Statement::Label(label) => self.sought = self.sought.filter(|it| it != label),
            Statement::Block(statements) => {
                for statement in statements {
                    match self.execute(statement)? {
                        Flow::Next => {}
                        flow => return Ok(flow),
                    }
                }
            }
            Statement::If(_, then, otherwise) if is_seeking => {
                let flow = self.execute(then)?;
                return if self.sought.is_some() { self.execute(otherwise) } else { Ok(flow) };
            }
            Statement::If(condition, then, otherwise) => {
                let arm = if self.is_true(condition)? { then } else { otherwise };
                return self.execute(arm);
            }
            Statement::Loop { condition, step, body, tests_first } => {
                let mut goes_on = is_seeking || !tests_first || self.is_true(condition)?;
                while goes_on {
                    match self.execute(body)? {
                        _ if self.sought.is_some() => break,
                        Flow::Break => break,
                        Flow::Next | Flow::Continue => step.iter().try_for_each(|it| self.evaluate(it).map(drop))?,
                        flow => return Ok(flow),
                    }
                    goes_on = self.is_true(condition)?;
                }
            }
            Statement::Switch { value, cases, default, body } => {
                if !is_seeking {
                    let value = self.evaluate(value)?.integer();
                    self.sought = cases.iter().find(|case| case.0 == value).map(|case| case.1).or(*default);
                }
                if self.sought.is_some() {
                    return self.execute(body).map(|flow| if let Flow::Break = flow { Flow::Next } else { flow });
                }
            }
            _ if is_seeking => {}
            Statement::Expr(expr) => drop(self.evaluate(expr)?),
            Statement::Cfor(cfor) => self.cfor(cfor)?,
            Statement::Goto(label) => return Ok(Flow::Goto(*label)),
            Statement::Break(_) => return Ok(Flow::Break),
            Statement::Continue => return Ok(Flow::Continue),
            Statement::Return(value) => {
                return Ok(Flow::Return(value.as_ref().map(|it| self.evaluate(it)).transpose()?));
            }
        }
        Ok(Flow::Next)
    }

    fn cfor(&mut self, cfor: &Cfor) -> Run<()> {
        let mut remaining = self.evaluate(&cfor.nodes).map(|set| self.members(&set))?;
        let (iterator, mut breaker) = (self.memory.address_of(cfor.iterator), 0);
        while !remaining.is_empty() && breaker == 0 {
            let node = remaining.remove(self.choose(remaining.len()));
            self.store(iterator, &Type::Node, Value::Integer(node as i128), cfor.place)?;
            if let Flow::Break = self.with_jumps(&cfor.body)? {
                breaker = node;
            }
        }
        self.store(iterator, &Type::Node, Value::Integer(breaker as i128), cfor.place)
    }

    fn choose(&mut self, count: usize) -> usize {
        if self.choices_made == self.choices.len() {
            self.choices.push(Choice { taken: 0, count });
        }
        self.choices_made += 1;
        self.choices[self.choices_made - 1].taken
    }
}
