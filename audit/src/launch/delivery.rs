//! Starts the program, and gets the secret to it.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use sysemu_flows::Finding;
use sysemu_guest::{Owner, OwnerKind};
use sysemu_taint::{LabelledSource, Source, Sources};

use super::program::Program;
use super::search_path::folders_in;
use crate::choices::Via;
use crate::observe::auditor::Auditor;
use crate::observe::output::OutputReader;
use sysemu_session::agent::{Agent, Contents, Descriptor, Launch, Piece, Streams};
use sysemu_session::linux::working_folder;
use sysemu_session::script::DEFAULT_TIMEOUT;
use sysemu_session::{Console, FileSet, Runner, absolute, play};

/// A program that has not run for this long is taken to wait for its input.
const QUIET_MILLISECONDS: u32 = 300;
const LISTEN_POLL: Duration = Duration::from_millis(10);
const END_OF_FILE_KEY: &[u8] = b"\x04";
/// The file behind standard input.
const INPUT_FILE: &str = "/.sysemu/stdin";

/// A secret and its way into the guest.
pub struct Delivery {
    pub via: Via,
    /// Absent for a key that the program makes.
    pub secret: Option<Vec<u8>>,
    /// The program's terminal, if it has one.
    pub terminal: Option<Console>,
}

impl Delivery {
    pub fn new(via: &Via, secret: Option<Vec<u8>>, is_scripted: bool) -> Result<Self> {
        let terminal =
            if *via == Via::Keyboard { Some(Console::Screen) } else { is_scripted.then_some(Console::Serial) };
        let via = if let Via::File(path) = via { Via::File(absolute(path)?) } else { via.clone() };
        Ok(Self { via, secret, terminal })
    }

    /// Typed keys are scan codes, which the analyses decode only if they come from the keyboard.
    fn source(&self) -> Source {
        if self.via == Via::Keyboard { Source::Keyboard } else { Source::Secret }
    }

    /// The value of `--taint` that tracks the secret.
    pub fn sources(&self) -> Result<Sources> {
        Ok(Sources::new([LabelledSource { label: "secret".into(), source: self.source() }])?)
    }

    fn piece(&self) -> Piece {
        Piece { bytes: self.secret.clone().unwrap_or_default(), source: Some(self.source()) }
    }

    /// The guest's file that holds the secret, if it comes in one.
    pub fn file(&self, file_set: &FileSet) -> Option<(PathBuf, Contents)> {
        let Via::File(path) = &self.via else { return None };
        Some((file_set.host.follow_links(path), Contents::Regular { data: self.piece(), permissions: 0o600 }))
    }

    /// Starts the program with whatever of the secret it gets at its start, and returns its process ID.
    pub fn launch(&self, auditor: &mut Auditor, program: Program, arguments: Vec<OsString>) -> Result<u32> {
        let mut environment = Vec::new();
        if let Via::Environment(name) = &self.via {
            environment.push(vec![Piece::clean(format!("{name}=")), self.piece()]);
        }
        if let Some(folders) =
            std::env::join_paths(folders_in("LD_LIBRARY_PATH")).ok().filter(|folders| !folders.is_empty())
        {
            environment.push(vec![Piece::clean([b"LD_LIBRARY_PATH=", folders.as_bytes()].concat())]);
        }
        let Program { path: program, search_path } = program;
        let launch =
            |streams| Launch { program, arguments, environment, search_path, folder: working_folder(), streams };
        let mut agent = Agent(&mut *auditor);
        if let Some(console) = self.terminal {
            let pid = agent.spawn(launch(Streams::Terminal(console)))?;
            agent.dismiss()?;
            auditor.live().capture_console(console);
            if console == Console::Screen {
                auditor.live().recorder.taint_off()?;
            }
            return Ok(pid);
        }
        let (input, [drain, output]) = (self.standard_input(&mut agent)?, agent.pipe(0)?);
        let pid = agent.spawn(launch(Streams::Files { input, output }))?;
        agent.close(input)?;
        agent.close(output)?;
        auditor.reader = Some(OutputReader::start(auditor.live(), drain)?);
        Ok(pid)
    }

    /// Opens the program's input, which holds the secret if that comes this way.
    fn standard_input(&self, agent: &mut Agent<Auditor>) -> Result<Descriptor> {
        let secret = self.piece();
        let [input, feed] = match self.via {
            Via::Stdin => agent.scratch_file(Path::new(INPUT_FILE))?,
            _ => agent.pipe(secret.bytes.len() + 1)?,
        };
        if matches!(self.via, Via::Stdin | Via::Pipe) {
            agent.write(feed, &secret)?;
            agent.write(feed, &Piece::clean("\n"))?;
        }
        agent.close(feed)?;
        Ok(input)
    }

    /// Enters `text` at the program's terminal, untainted unless a script has said otherwise.
    pub fn enter(&self, auditor: &mut Auditor, text: &[u8]) -> Result<()> {
        let channel = self.terminal.unwrap_or(Console::Serial).input();
        play::enter(auditor, channel, |live| live.enter(channel, text, None))
    }

    /// Enters the secret at the program's terminal, and then `line_end`.
    pub fn enter_secret(&self, auditor: &mut Auditor, line_end: &[u8]) -> Result<()> {
        let channel = self.terminal.unwrap_or(Console::Serial).input();
        play::enter(auditor, channel, |live| {
            let was_on = live.recorder.tagger().is_on();
            live.recorder.taint_on(None)?;
            live.enter(channel, &self.piece().bytes, Some(self.source()))?;
            if !was_on {
                live.recorder.taint_off()?;
            }
            if line_end.is_empty() { Ok(()) } else { live.enter(channel, line_end, None) }
        })
    }

    /// Connects to the program once it listens, and sends the secret.
    pub fn send_secret(&self, auditor: &mut Auditor) -> Result<()> {
        while auditor.live.ending().is_none() {
            // The run goes on for a moment after the call to `listen` is seen, so that it has returned.
            let address = auditor.probe.listeners.first;
            let next = auditor.live.after(LISTEN_POLL);
            auditor.run_until(next)?;
            if let Some(address) = address {
                auditor.live.peripherals.send(address, self.piece().bytes, self.source());
                break;
            }
        }
        Ok(())
    }

    /// Does what a person would, for a program on the keyboard that no script drives.
    pub fn type_unprompted(&self, auditor: &mut Auditor) -> Result<()> {
        if !await_quiet(auditor)? {
            return Ok(());
        }
        let printed = auditor.live.captured.bytes.len();
        self.enter_secret(auditor, b"\n")?;
        if await_quiet(auditor)? && asks_for_password(&auditor.live.captured.bytes[printed..]) {
            self.enter_secret(auditor, b"\n")?;
        }
        if await_quiet(auditor)? {
            self.enter(auditor, END_OF_FILE_KEY)?;
        }
        Ok(())
    }
}

/// The file behind standard input is not one that the program wrote. Like a pipe, it is a buffer of the kernel.
pub fn disown_input(finding: &mut Finding) {
    if finding.owner.path.as_deref() == Some(INPUT_FILE) {
        let detail = Some("page cache of standard input".into());
        finding.owner = Owner { kind: OwnerKind::Kernel, detail, ..Owner::default() };
    }
}

/// Whether `output` ends in a prompt such as `Enter same passphrase again: `.
fn asks_for_password(output: &[u8]) -> bool {
    let last_line = output.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    String::from_utf8_lossy(last_line).to_lowercase().contains("pass")
}

/// Runs until nothing in the guest has work to do, and says whether the run goes on.
fn await_quiet(auditor: &mut Auditor) -> Result<bool> {
    let (deadline, mut quiet) = (auditor.live().after(DEFAULT_TIMEOUT), 0);
    while quiet < QUIET_MILLISECONDS && auditor.live().now() < deadline && auditor.live().ending().is_none() {
        let next = auditor.live().after(Duration::from_millis(1));
        auditor.run_until(next)?;
        quiet = if auditor.is_idle() { quiet + 1 } else { 0 };
    }
    Ok(auditor.live().ending().is_none())
}
