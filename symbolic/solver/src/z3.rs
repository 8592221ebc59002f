//! Speaks SMT-LIB to a Z3 process. As a process, it can be held to a limit in time and memory whatever it does.

use std::ffi::OsString;
use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use crate::expr::{Model, Op};
use crate::program::Program;

const MAX_MEGABYTES: u32 = 1024;
/// How long after its own time limit a silent solver is killed.
const GRACE: Duration = Duration::from_secs(1);
/// Z3 answers small queries soonest from its incremental core, and hard ones after preprocessing.
const INCREMENTAL: Duration = Duration::from_millis(200);
/// That first attempt is made up to so many times longer if Z3 has had little of a core.
const MAX_STRETCH: f64 = 10.0;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The variables that must change, with their new values.
    Satisfiable(Model),
    Unsatisfiable,
    /// The solver ran out of time or memory.
    Unknown,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "this command needs the Z3 solver, and `{}` cannot be run as one ({cause}); install it with `apt install z3`, or \
     name the program in SYSEMU_Z3",
    .program.display()
)]
pub struct SolverError {
    program: OsString,
    cause: io::Error,
}

/// A running solver.
pub struct Z3 {
    child: Child,
    lines: Receiver<String>,
}

fn program() -> OsString {
    std::env::var_os("SYSEMU_Z3").filter(|name| !name.is_empty()).unwrap_or_else(|| "z3".into())
}

impl Z3 {
    /// Checks that there is a solver, so that a command can fail before it does any work.
    pub fn require() -> Result<(), SolverError> {
        let output = Command::new(program()).arg("--version").stdin(Stdio::null()).output();
        let checked = output.and_then(|output| match output.stdout.starts_with(b"Z3") {
            true => Ok(()),
            false => Err(io::Error::other("it does not print Z3's version")),
        });
        checked.map_err(|cause| SolverError { program: program(), cause })
    }

    pub fn start() -> Result<Self, SolverError> {
        let mut command = Command::new(program());
        command.args(["-in", &format!("-memory:{MAX_MEGABYTES}")]);
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut child = started.map_err(|cause| SolverError { program: program(), cause })?;
        let ((sender, lines), output) = (mpsc::channel(), child.stdout.take().expect("it is piped"));
        std::thread::spawn(move || {
            BufReader::new(output).lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        let mut solver = Self { child, lines };
        solver.send("(set-logic QF_BV)\n");
        Ok(solver)
    }

    /// Values that make every root true. `None` if the process has died or hangs, and is of no further use.
    pub fn check(&mut self, program: &Program, limit: Duration) -> Option<Answer> {
        self.send(&format!("(push)\n{}", script(program)))?;
        let (quick, before) = (limit.min(INCREMENTAL), self.cpu_time());
        let mut verdict = self.attempt("(check-sat)", quick)?;
        // On a busy host, an easy query would pass for a hard one, and the search would take another course.
        if verdict == "unknown"
            && let Some(used) = self.cpu_time().zip(before).map(|(now, then)| now - then).filter(|&it| it < quick / 2)
        {
            verdict = self.attempt("(check-sat)", quick.mul_f64(quick.div_duration_f64(used).min(MAX_STRETCH)))?;
        }
        if verdict == "unknown" && limit > quick {
            verdict = self.attempt("(check-sat-using qfbv)", limit - quick)?;
        }
        // The limit would also cut the commands that follow.
        self.send(&format!("(set-option :timeout {})\n", u32::MAX))?;
        let answer = match &*verdict {
            "sat" => Answer::Satisfiable(self.model(program, Instant::now() + GRACE)?),
            "unsat" => Answer::Unsatisfiable,
            "unknown" => Answer::Unknown,
            _ => return None,
        };
        self.send("(pop)\n").map(|()| answer)
    }

    fn attempt(&mut self, command: &str, limit: Duration) -> Option<String> {
        self.send(&format!("(set-option :timeout {})\n{command}\n", limit.as_millis().max(1)))?;
        self.line(Instant::now() + limit + GRACE)
    }

    /// How long it has run in all, if the host says.
    fn cpu_time(&self) -> Option<Duration> {
        let statistics = std::fs::read_to_string(format!("/proc/{}/schedstat", self.child.id())).ok()?;
        statistics.split(' ').next()?.parse().ok().map(Duration::from_nanos)
    }

    fn model(&mut self, program: &Program, deadline: Instant) -> Option<Model> {
        self.send(&program.variables().map(|it| format!("(eval v{} :completion true)\n", it.id)).collect::<String>())?;
        let number = |line: String| match line.split_at_checked(2)? {
            ("#x", digits) => u64::from_str_radix(digits, 16).ok(),
            ("#b", digits) => u64::from_str_radix(digits, 2).ok(),
            _ => None,
        };
        program.variables().map(|variable| Some((variable.id, number(self.line(deadline)?)?))).collect()
    }

    fn send(&mut self, text: &str) -> Option<()> {
        self.child.stdin.as_mut()?.write_all(text.as_bytes()).ok()
    }

    fn line(&self, deadline: Instant) -> Option<String> {
        self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
    }
}

impl Drop for Z3 {
    fn drop(&mut self) {
        // It may have gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Declares the variables and asserts the roots. Each step is bound once, so sharing survives.
fn script(program: &Program) -> String {
    let mut text: String =
        program.variables().map(|it| format!("(declare-const v{} (_ BitVec {}))\n", it.id, it.width)).collect();
    text += "(assert ";
    for (index, step) in program.steps.iter().enumerate() {
        let [a, b, c] = step.operands;
        let call = |name: &str| format!("({name} n{a} n{b})");
        let test = |name: &str| format!("(ite ({name} n{a} n{b}) #b1 #b0)");
        let term = match step.op {
            None | Some(Op::Fixed(_)) => format!("(_ bv{} {})", program.values[index], step.width),
            Some(Op::Variable(id)) => format!("v{id}"),
            Some(Op::Not) => format!("(bvnot n{a})"),
            Some(Op::And) => call("bvand"),
            Some(Op::Or) => call("bvor"),
            Some(Op::Xor) => call("bvxor"),
            Some(Op::Add) => call("bvadd"),
            Some(Op::Sub) => call("bvsub"),
            Some(Op::Mul) => call("bvmul"),
            Some(Op::DivUnsigned) => call("bvudiv"),
            Some(Op::DivSigned) => call("bvsdiv"),
            Some(Op::Shl) => call("bvshl"),
            Some(Op::Shr) => call("bvlshr"),
            Some(Op::Sar) => call("bvashr"),
            Some(Op::Concat) => call("concat"),
            Some(Op::Equal) => test("="),
            Some(Op::Below) => test("bvult"),
            Some(Op::Less) => test("bvslt"),
            Some(Op::Select) => format!("(ite (= n{a} #b1) n{b} n{c})"),
            Some(Op::Extract(low)) => format!("((_ extract {} {low}) n{a})", low + step.width - 1),
        };
        let _ = writeln!(text, "(let ((n{index} {term}))");
    }
    let roots: String = program.roots.iter().map(|root| format!(" (= n{root} #b1)")).collect();
    format!("{text}(and true{roots}){})\n", ")".repeat(program.steps.len()))
}
