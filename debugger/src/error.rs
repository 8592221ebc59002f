//! What can go wrong.

use std::io;

use sysemu_linux::{NotIntrospectable, ProcessChoice};
use sysemu_replay::{ReplayError, TimeError};

/// Why a debugging session cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum GdbError {
    #[error(transparent)]
    Replay(#[from] ReplayError),
    #[error(transparent)]
    Time(#[from] TimeError),
    #[error("cannot look at one process")]
    NotIntrospectable(#[from] NotIntrospectable),
    #[error("no process {0} runs in this recording; `sysemu query --processes t=T` lists those at a moment")]
    NoSuchProcess(ProcessChoice),
    #[error("{0} is not a loopback address, and a recording holds secrets; use localhost:PORT, and ssh to reach it")]
    NotLoopback(String),
    #[error("{0} is not an address for gdb; write PORT, localhost:PORT, the path of a socket, or - for a pipe")]
    BadAddress(String),
    #[error("cannot listen on {address}: {cause}; choose another address")]
    Listen { address: String, cause: io::Error },
    #[error(transparent)]
    Io(#[from] io::Error),
}
