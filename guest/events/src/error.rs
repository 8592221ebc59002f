//! What can be wrong with a question.

use sysemu_guest::PlaceError;
use sysemu_replay::ReplayError;

/// A question that a recording cannot answer.
#[derive(Debug, thiserror::Error)]
pub enum EventError {
    /// The recording cannot be replayed.
    #[error(transparent)]
    Replay(#[from] ReplayError),
    /// A place does not exist.
    #[error(transparent)]
    Place(#[from] PlaceError),
    /// Nothing in the whole recording has the name.
    #[error("nothing in this recording is called {0:?}; a stripped program has no names")]
    NoSymbol(String),
    /// The guest's kernel lacks the system call.
    #[error("the guest has no system call named {0:?}")]
    NoSystemCall(String),
    /// The run never used the label.
    #[error("no taint label is called {name:?}; under these rules the labels are {known:?}")]
    NoLabel { name: String, known: Vec<String> },
    /// The rules have no source.
    #[error("nothing is tainted in this recording; name a taint source when opening it")]
    NoTaint,
    /// The variable is in scope, and has no value that can be found.
    #[error("{0:?} has no value at that moment: the compiler has optimised it out there")]
    OptimisedOut(String),
    /// The variable has a value, and no address.
    #[error("{0:?} is not in memory at that moment; read it as a variable, or look at the registers")]
    NotInMemory(String),
}
