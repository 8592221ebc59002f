//! The language in which a finding has to be fixed.

use sysemu_flows::Finding;
use sysemu_guest::{Frame, SCRIPT_MODULE, interpreter_version};

use crate::report::frames::is_own_source;

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "ksh", "busybox"];
const INTERPRETERS: [&str; 8] = ["perl", "ruby", "php", "lua", "luajit", "node", "java", "jvm"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cpp,
    Rust,
    Go,
    Python,
    Shell,
    /// Another one whose runtime manages all memory.
    Managed,
}

impl Language {
    /// That of the line to blame. Without source, that of the outermost code that shows one, since a program calls
    /// libraries in other languages.
    pub fn of(finding: &Finding) -> Self {
        let freed_by = finding.discarded.as_ref().filter(|_| finding.written_by.is_empty());
        let stack = freed_by.map_or(&finding.written_by, |discarded| &discarded.by);
        let of_source = || stack.iter().find(|frame| is_own_source(frame)).and_then(Self::of_source);
        let of_code = || stack.iter().rev().find_map(Self::of_code);
        let of_process = || Self::of_program(finding.owner.process.as_deref()?);
        of_source().or_else(of_code).or_else(of_process).unwrap_or(Self::C)
    }

    fn of_source(frame: &Frame) -> Option<Self> {
        if frame.module.as_deref() == Some(SCRIPT_MODULE) {
            return Some(Self::Python);
        }
        match frame.file.as_deref()?.rsplit_once('.')?.1 {
            "c" => Self::of_code(frame).or(Some(Self::C)),
            "cc" | "cpp" | "cxx" | "C" | "hh" | "hpp" => Some(Self::Cpp),
            "rs" => Some(Self::Rust),
            "go" => Some(Self::Go),
            _ => None,
        }
    }

    fn of_code(frame: &Frame) -> Option<Self> {
        let (function, module) = (frame.function.as_str(), frame.module.as_deref().unwrap_or_default());
        let starts = |prefixes: &[&str]| prefixes.iter().any(|it| function.trim_start_matches('<').starts_with(it));
        if starts(&["std::rt::", "std::sys::", "std::io::", "core::", "alloc::"]) {
            Some(Self::Rust)
        } else if starts(&["runtime.", "main.main"]) {
            Some(Self::Go)
        } else if module.starts_with("libstdc++") || function.contains("::") && function.contains('(') {
            Some(Self::Cpp)
        } else {
            Self::of_program(module)
        }
    }

    fn of_program(name: &str) -> Option<Self> {
        let stem = name.strip_prefix("lib").unwrap_or(name).split(|c: char| !c.is_ascii_alphabetic()).next()?;
        if stem == SCRIPT_MODULE || interpreter_version(name).is_some() {
            Some(Self::Python)
        } else if SHELLS.contains(&name) {
            Some(Self::Shell)
        } else {
            INTERPRETERS.contains(&stem).then_some(Self::Managed)
        }
    }

    /// Whether a runtime decides where values lie, so that the stack and the heap are not the author's to wipe.
    pub fn is_managed(self) -> bool {
        !matches!(self, Self::C | Self::Cpp | Self::Rust)
    }

    /// How to keep a secret so that it can be erased.
    pub fn way_to_wipe(self) -> &'static str {
        match self {
            Self::C | Self::Cpp => "Wipe it with explicit_bzero as soon as it has been used.",
            Self::Rust => "Wipe it with the zeroize crate as soon as it has been used, or hold it in Zeroizing.",
            Self::Go => {
                "Keep it in a []byte of its full size, never in a string, and call clear on that, followed by runtime.KeepAlive."
            }
            Self::Python => {
                "Read it into a bytearray, with readinto on an unbuffered file. Make no str or bytes of it, and overwrite it in place."
            }
            Self::Shell => {
                "Keep it out of the shell's variables: give the program that needs it the file or the pipe itself."
            }
            Self::Managed => "Keep it in a mutable buffer of bytes, never in a string, and overwrite that in place.",
        }
    }
}
