//! Starting programs in the guest.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::files::O_RDWR;
use super::{Agent, BUFFER, Call, Piece, Syscall};
use crate::console::Console;
use crate::live::Runner;

const USUAL_PATH: [&str; 6] = ["/usr/local/bin", "/usr/bin", "/usr/sbin", "/bin", "/sbin", "/busybox"];

/// One of the agent's open files.
#[derive(Clone, Copy, Debug)]
pub struct Descriptor(pub u64);

/// Where a program's standard streams lead.
#[derive(Clone, Copy, Debug)]
pub enum Streams {
    /// All three to its controlling terminal.
    Terminal(Console),
    /// Standard output and standard error share one.
    Files { input: Descriptor, output: Descriptor },
}

/// A program to start.
pub struct Launch {
    pub program: PathBuf,
    /// From `argv[0]` on.
    pub arguments: Vec<OsString>,
    /// Each `NAME=VALUE`, beside the usual variables.
    pub environment: Vec<Vec<Piece>>,
    /// The folders that come first in its `PATH`.
    pub search_path: Vec<PathBuf>,
    pub folder: PathBuf,
    pub streams: Streams,
}

impl<'a, S: Runner<'a>> Agent<'_, S> {
    /// Makes a pipe that holds `capacity` bytes, and returns its reading and its writing end.
    pub fn pipe(&mut self, capacity: usize) -> Result<[Descriptor; 2]> {
        const F_SETPIPE_SZ: u64 = 1031;
        const DEFAULT_CAPACITY: usize = 64 << 10;
        let reply = self.attempt(Call::new(Syscall::Pipe).value(BUFFER).reply(8))?;
        reply.value().context("cannot make a pipe in the guest")?;
        let ends = [0, 1].map(|end| Descriptor(u32::from_le_bytes(reply.bytes.as_chunks().0[end]).into()));
        if capacity > DEFAULT_CAPACITY {
            self.call(Call::new(Syscall::Fcntl).value(ends[1].0).value(F_SETPIPE_SZ).value(capacity as u64))?;
        }
        Ok(ends)
    }

    /// Starts a program in a session of its own, and returns its process ID.
    pub fn spawn(&mut self, launch: Launch) -> Result<u32> {
        // The child answers from here on. Once it has become the program, the parent answers with its ID.
        self.call(Call::new(Syscall::Vfork))?;
        self.call(Call::new(Syscall::Setsid))?;
        let (input, output, terminal_type) = match launch.streams {
            Streams::Files { input, output } => (input, output, "dumb"),
            Streams::Terminal(console) => {
                let (device, kind) =
                    if console == Console::Screen { ("/dev/tty1", "linux") } else { ("/dev/ttyS0", "vt100") };
                let terminal = self.open(device.as_bytes(), O_RDWR, 0)?;
                (terminal, terminal, kind)
            }
        };
        for (number, descriptor) in (0..).zip([input, output, output]) {
            self.call(Call::new(Syscall::Dup2).value(descriptor.0).value(number))?;
        }
        self.call(Call::new(Syscall::CloseRange).value(3).value(u32::MAX.into()))?;
        self.call(Call::new(Syscall::Chdir).text(launch.folder.as_os_str().as_bytes()))?;

        let arguments: Vec<_> = launch.arguments.iter().map(|it| vec![Piece::clean(it.as_bytes())]).collect();
        let mut seen = HashSet::new();
        let folders = launch.search_path.into_iter().chain(USUAL_PATH.map(PathBuf::from));
        let folders = std::env::join_paths(folders.filter(|folder| seen.insert(folder.clone())))?;
        let usual =
            [[b"PATH=", folders.as_bytes()].concat(), "HOME=/root".into(), format!("TERM={terminal_type}").into()];
        let environment = [launch.environment, usual.map(|variable| vec![Piece::clean(variable)]).into()].concat();
        let path = launch.program.as_os_str().as_bytes();
        let reply = self.attempt(Call::new(Syscall::Execve).text(path).texts(&arguments).texts(&environment))?;
        Ok(reply.value().with_context(|| format!("the guest cannot start {}", launch.program.display()))? as u32)
    }
}
