//! The functions that the user has named, and whether they can be followed.

use sysemu_guest::tracker::{Function, Symbols};
use sysemu_symbols::FunctionCode;
use sysemu_text::{Escaped, closest};

/// What an audit needs of a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// That it can be called, as `--declassify` requires.
    Entry,
    Calls,
    /// An inlined copy has none.
    Returns,
}

/// In the order in which the tracker numbers them.
#[derive(Default)]
pub struct NamedFunctions(Vec<(String, Need)>);

impl NamedFunctions {
    /// Adds a function unless it is there, and returns its index.
    pub fn follow(&mut self, name: &str, need: Need) -> usize {
        self.0.iter().position(|known| known.0 == name && known.1 == need).unwrap_or_else(|| {
            self.0.push((name.into(), need));
            self.0.len() - 1
        })
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn subscription(&self) -> Vec<Function> {
        let function = |(name, need): &(String, Need)| Function {
            name: name.clone(),
            is_symbol: false,
            returns: *need != Need::Calls,
            in_kernel: false,
        };
        self.0.iter().map(function).collect()
    }

    /// Says why a function cannot be followed, if one cannot.
    pub fn obstacle(&self, symbols: &Symbols) -> Option<String> {
        self.0.iter().enumerate().find_map(|(index, (name, need))| {
            let lacks_return = |code: &FunctionCode| match need {
                Need::Entry => code.entries.is_empty() && code.resolvers.is_empty(),
                Need::Calls => false,
                Need::Returns => !code.inlined.is_empty(),
            };
            let file = Escaped(symbols.definitions(index).find(|(_, code)| lacks_return(code))?.0?);
            Some(format!("`{name}` was inlined in {file}, so it has no return; declare it noinline"))
        })
    }

    /// Says which function no process had, if there is one.
    pub fn missing(&self, symbols: &Symbols) -> Option<String> {
        let (_, (name, _)) =
            self.0.iter().enumerate().find(|&(index, _)| symbols.definitions(index).next().is_none())?;
        let hint = match closest(name, symbols.names()) {
            Some(similar) => format!("did you mean `{}`?", Escaped(similar)),
            None => "if it is static or inlined, build with -g and do not strip".into(),
        };
        Some(format!("neither the program nor its libraries have a function called `{name}`; {hint}"))
    }
}
