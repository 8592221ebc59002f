//! Finds the function that a user means by a name.

use rustc_hash::FxHashMap;

use super::file::Binary;
use super::inlined::{self, InlinedCall};
use crate::names::{demangle, is_named, path_of};
use crate::sources::is_library_code;
use crate::table::SymbolKind;

/// Where the code of a function is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FunctionCode {
    /// The first instruction of each copy that is really called.
    pub entries: Vec<u64>,
    /// Each place where it was inlined.
    pub inlined: Vec<InlinedCall>,
    /// Whether the name belongs to a resolver, which picks the real function at load time.
    pub is_indirect: bool,
}

impl Binary {
    /// Finds a function by its name, which may lack its modules, generic arguments and parameters.
    ///
    /// A short name such as `load` fits many. The program's own functions then hide those of its libraries, and one
    /// that is really called hides others that were only inlined.
    pub fn function(&self, name: &str) -> Option<FunctionCode> {
        let (resolvers, mut called): (Vec<_>, Vec<_>) =
            self.symbols().matching(name).partition(|symbol| symbol.kind == SymbolKind::Resolver);
        // The cold part of a function is jumped to, not called.
        called.retain(|symbol| symbol.kind == SymbolKind::Function && !symbol.name.contains(".cold"));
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

        let mut entries: Vec<_> = called.iter().map(|symbol| symbol.address).collect();
        entries.dedup();
        let inlined = inlined.into_iter().map(|(_, call)| call).collect();
        let code = FunctionCode { entries, inlined, is_indirect: !resolvers.is_empty() };
        (code != FunctionCode::default()).then_some(code)
    }

    /// Whether the program's authors wrote the function with the linker's `name`, which has code at `address`.
    fn is_own_function(&self, name: &str, address: u64) -> bool {
        let frames = self.own_debug_info().map(|info| info.frames(address, || None)).unwrap_or_default();
        let frame = frames.into_iter().rev().find(|frame| is_named(name, &path_of(&frame.function)));
        !is_library_code(&demangle(name), frame.and_then(|frame| frame.file).as_deref())
    }
}
