//! Phrases that the reports share.

use std::fmt::{self, Display, Formatter};

use sysemu_guest::Frame;
use sysemu_text::{Count, Escaped};
use sysemu_tools::{Context, Stretch};

use crate::render::finding::At;

/// "server (pid 71)", "mote 2".
pub struct Who<'a>(pub &'a Context);

/// "from 0.1 s (instruction 5) to 0.2 s (instruction 9)".
pub struct During(pub Stretch);

/// "no races", "1 race", "2 races".
pub struct Several(pub u64, pub &'static str);

impl Display for Who<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            Context { process: Some(name), pid: Some(pid), .. } => write!(f, "{} (pid {pid})", Escaped(name)),
            Context { mote: Some(id), .. } => write!(f, "mote {id}"),
            _ => f.write_str("the guest"),
        }
    }
}

impl Display for During {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "from {} to {}", At(self.0.from), At(self.0.to))
    }
}

impl Display for Several {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self(0, noun) => write!(f, "no {noun}s"),
            Self(1, noun) => write!(f, "1 {noun}"),
            Self(count, noun) => write!(f, "{} {noun}s", Count(count)),
        }
    }
}

/// The command that opens the debugger at an instruction.
pub fn debug_command(context: &Context, instructions: u64) -> String {
    let whose = context.pid.map(|pid| format!(" --pid {pid}")).or(context.mote.map(|id| format!(" --mote {id}")));
    format!("sysemu debug t={instructions}{}", whose.unwrap_or_default())
}

/// `stack` without the C library's frames that call `main`.
pub fn through_main(stack: &[Frame]) -> &[Frame] {
    stack.iter().rposition(|frame| frame.function == "main").map_or(stack, |main| &stack[..=main])
}
