//! Programs whose memory and threads cannot be followed from outside.

use std::fmt;

use serde::Serialize;
use sysemu_symbols::{Binary, SymbolKind};

/// Why a program's allocator, locks and stacks are not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum OpaqueRuntime {
    /// It has its own of all three.
    Go,
    /// That of Node and Chromium, which compiles code and rewrites return addresses as it runs.
    V8,
    /// Its C library is linked in, and has no names.
    StrippedStatic,
}

impl OpaqueRuntime {
    /// Whether it changes return addresses on purpose.
    pub fn rewrites_stacks(self) -> bool {
        self != Self::StrippedStatic
    }

    pub(crate) fn of(binary: &Binary) -> Option<Self> {
        if [".gopclntab", ".go.buildinfo"].into_iter().any(|name| binary.has_section(name)) {
            return Some(Self::Go);
        }
        if binary.symbols().iter().any(|symbol| symbol.name.starts_with("_ZN2v87Isolate")) {
            return Some(Self::V8);
        }
        let has_names = || binary.symbols().iter().any(|symbol| symbol.kind == SymbolKind::Function);
        (!binary.has_section(".interp") && !has_names()).then_some(Self::StrippedStatic)
    }
}

/// Follows a program's name, and gives the remedy.
impl fmt::Display for OpaqueRuntime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Go => "is written in Go, which manages its own memory, stacks and threads; use Go's own checkers",
            Self::V8 => {
                "runs JavaScript in V8, which manages its own memory and stacks; test native code apart from it"
            }
            Self::StrippedStatic => "is static and stripped, so its C library cannot be found; keep its symbols",
        })
    }
}
