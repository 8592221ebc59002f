//! The `monitor` commands.

use std::error::Error;
use std::fmt::Write;

use sysemu_core::PhysAddr;
use sysemu_replay::{Point, TimeExpr};
use sysemu_text::{Count, Escaped};

use crate::debugger::Debugger;

const HELP: &str = "\
time                    The present moment, and the last one
marks                   The recording's marks
goto T                  Go to a time, an instruction count or a mark: 2.5s, 123456, end, MARK+2s
taint ADDRESS [LENGTH]  The labels on those bytes
why ADDRESS             The chain of copies that brought a tainted byte there
backtrace               Linux's call stack, from the kernel on into user code
stats                   How much has been replayed, and how many checkpoints are in memory
An ADDRESS is a number. For an expression: eval \"monitor why %p\", &buffer
";
const MAX_TAINT_BYTES: u64 = 1 << 20;

type Answer = Result<String, Box<dyn Error + Send + Sync>>;

/// Answers the questions about taint, which need a replay of their own.
pub trait Explain {
    /// The labels of each byte at `point`.
    fn labels(&mut self, point: Point, bytes: &[PhysAddr]) -> Result<Vec<Vec<String>>, Box<dyn Error + Send + Sync>>;

    /// How the byte at `address` came to be tainted, as text.
    fn why(&mut self, point: Point, address: PhysAddr) -> Answer;
}

/// Runs one command, and gives what to print.
pub(crate) fn run(debugger: &mut Debugger, explain: &mut dyn Explain, line: &str) -> String {
    let words: Vec<_> = line.split_whitespace().collect();
    let answer = match words[..] {
        [] | ["help"] => Ok(HELP.into()),
        ["time" | "when"] => Ok(time(debugger)),
        ["stats"] => Ok(stats(debugger)),
        ["marks"] => Ok(marks(debugger)),
        ["goto", _, ..] => go_to(debugger, &words[1..].join(" ")),
        ["taint", address] => taint(debugger, explain, address, "1"),
        ["taint", address, length] => taint(debugger, explain, address, length),
        ["why", address] => why(debugger, explain, address),
        ["backtrace" | "bt"] => backtrace(debugger),
        _ => Err(format!("`{}` is not a monitor command; these are:\n{}", Escaped(line), HELP.trim_end()).into()),
    };
    answer.unwrap_or_else(|error| format!("error: {error}\n"))
}

fn time(debugger: &Debugger) -> String {
    let end = debugger.cursor.timeline.recording().end();
    let last = Count(end.instructions(debugger.cursor.processor));
    format!("At {}, of {:.6} s (instruction {last})\n", debugger.moment(), end.time.seconds())
}

fn stats(debugger: &Debugger) -> String {
    let timeline = &debugger.cursor.timeline;
    let (replayed, held) = (Count(timeline.replayed_instructions()), timeline.snapshot_count());
    format!("Replayed {replayed} instructions; {held} checkpoints in memory\n")
}

fn marks(debugger: &Debugger) -> String {
    match debugger.cursor.timeline.recording().marks() {
        [] => "This recording has no marks.\n".into(),
        marks => {
            marks.iter().map(|mark| format!("{:.6} s  {}\n", mark.moment.time.seconds(), Escaped(&mark.name))).collect()
        }
    }
}

fn go_to(debugger: &mut Debugger, text: &str) -> Answer {
    let (start, cursor) = (debugger.moment().instructions, &mut debugger.cursor);
    let point = cursor.timeline.recording().resolve(&text.parse::<TimeExpr>()?, cursor.processor)?;
    (debugger.scratch, debugger.partial) = (None, None);
    cursor.seek_point(point)?;
    if debugger.is_of_process() && debugger.subject().executable(debugger.state()).is_none() {
        debugger.cursor.seek(start)?;
        return Err("the process does not run at that moment".into());
    }
    Ok(time(debugger))
}

fn number(text: &str) -> Result<u64, String> {
    let parsed = text
        .strip_prefix("0x")
        .or(text.strip_prefix("0X"))
        .map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    parsed.map_err(|_| {
        format!("`{}` is not a number; for an expression, write: eval \"monitor why %p\", &buffer", Escaped(text))
    })
}

fn physical(debugger: &Debugger, address: u64) -> Result<PhysAddr, String> {
    let state = debugger.state();
    let in_memory = debugger.subject().physical(state, address).filter(|&it| state.memory.range(it, 1).is_some());
    in_memory.ok_or_else(|| format!("{address:#x} is not in memory at this moment"))
}

fn taint(debugger: &Debugger, explain: &mut dyn Explain, address: &str, length: &str) -> Answer {
    let (mut address, length) = (number(address)?, number(length)?);
    if !(1..=MAX_TAINT_BYTES).contains(&length) {
        return Err(format!("the length must be from 1 to {}", Count(MAX_TAINT_BYTES)).into());
    }
    let bytes: Vec<_> =
        (0..length).map(|offset| physical(debugger, address.wrapping_add(offset))).collect::<Result<_, _>>()?;
    let mut text = String::new();
    for run in explain.labels(debugger.point(), &bytes)?.chunk_by(|a, b| a == b) {
        let labels = if run[0].is_empty() { "clean".into() } else { run[0].join(", ") };
        writeln!(text, "{address:#x} +{}: {}", run.len(), Escaped(&labels))?;
        address = address.wrapping_add(run.len() as u64);
    }
    Ok(text)
}

fn why(debugger: &Debugger, explain: &mut dyn Explain, address: &str) -> Answer {
    explain.why(debugger.point(), physical(debugger, number(address)?)?)
}

fn backtrace(debugger: &Debugger) -> Answer {
    let kernel =
        debugger.kernel.as_ref().ok_or("the guest is not a Linux that can be read; use gdb's own backtrace")?;
    let mut text = String::new();
    for frame in kernel.guest(debugger.cursor.state()).call_stack().iter().flat_map(|code| kernel.describe(code)) {
        let place = frame
            .file
            .zip(frame.line)
            .map(|(file, line)| format!("{file}:{line}"))
            .or(frame.module)
            .unwrap_or_default();
        writeln!(text, "{:#018x} {} ({})", frame.address, Escaped(&frame.function), Escaped(&place))?;
    }
    Ok(text)
}
