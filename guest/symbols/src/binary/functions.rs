//! Finds the function that a user means by a name.

use rustc_hash::FxHashMap;

use super::file::Binary;
use super::inlined::{self, InlinedCall};
use crate::names::{demangle, is_named, path_of};
use crate::sources::is_library_code;
use crate::table::{Symbol, SymbolKind};

/// Where the code of a function is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FunctionCode {
    /// The first instruction of each copy that is really called.
    pub entries: Vec<u64>,
    /// Each place where it was inlined.
    pub inlined: Vec<InlinedCall>,
    /// For an indirect function, the resolvers that pick the real one at load time.
    pub resolvers: Vec<u64>,
}

impl FunctionCode {
    /// As far as `symbols`, which all name it, tell.
    pub fn of_symbols<'a>(symbols: impl Iterator<Item = Symbol<'a>>) -> Self {
        let mut code = Self::default();
        for symbol in symbols {
            match symbol.kind {
                SymbolKind::Resolver => code.resolvers.push(symbol.address),
                _ if is_called(&symbol) => code.entries.push(symbol.address),
                _ => {}
            }
        }
        code.entries.dedup();
        code.resolvers.dedup();
        code
    }
}

/// The cold part of a function is jumped to, not called.
fn is_called(symbol: &Symbol) -> bool {
    symbol.kind == SymbolKind::Function && !symbol.name.contains(".cold")
}

impl Binary {
    /// Finds a function by its name, which may lack its modules, generic arguments and parameters.
    ///
    /// A short name such as `load` fits many. The program's own functions then hide those of its libraries, and one
    /// that is really called hides others that were only inlined.
    pub fn function(&self, name: &str) -> Option<FunctionCode> {
        let (resolvers, mut called): (Vec<_>, Vec<_>) =
            self.symbols().matching(name).partition(|symbol| symbol.kind == SymbolKind::Resolver);
        called.retain(is_called);
        let mut inlined = self.own_debug_info().map(|info| inlined::find(info.dwarf(), name)).unwrap_or_default();

        let mut is_own = FxHashMap::default();
        let copies = called.iter().map(|symbol| (symbol.name, symbol.address));
        for (name, address) in copies.chain(inlined.iter().map(|(name, call)| (name.as_str(), call.entry))) {
            is_own.entry(name.to_owned()).or_insert_with(|| self.is_own_function(name, address));
        }
        if is_own.values().any(|&is_own| is_own) {
            called.retain(|symbol| is_own[symbol.name]);
            inlined.retain(|(name, _)| is_own[name]);
        }
        if !called.is_empty() {
            // DWARF may know a static function only by the last part of its name.
            inlined.retain(|(name, _)| called.iter().any(|symbol| is_named(symbol.name, &path_of(name))));
        }

        let inlined = inlined.into_iter().map(|(_, call)| call).collect();
        let code = FunctionCode { inlined, ..FunctionCode::of_symbols(called.into_iter().chain(resolvers)) };
        (code != FunctionCode::default()).then_some(code)
    }

    /// Whether the program's authors wrote the function with the linker's `name`, which has code at `address`.
    fn is_own_function(&self, name: &str, address: u64) -> bool {
        let frames = self.own_debug_info().map(|info| info.frames(address, || None)).unwrap_or_default();
        let frame = frames.into_iter().rev().find(|frame| is_named(name, &path_of(&frame.function)));
        !is_library_code(&demangle(name), frame.and_then(|frame| frame.file).as_deref())
    }
}
