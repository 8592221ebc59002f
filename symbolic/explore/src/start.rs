//! Starts a Linux program with its input in a file of the guest.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sysemu_core::{Control, Interest, Machine, PAGE_BYTES, PhysAddr, Privilege, Probe, State, Step};
use sysemu_guest::{Cpu, Guest};
use sysemu_host::FolderServer;
use sysemu_ir::Kind;
use sysemu_linux::Kernel;
use sysemu_replay::Description;
use sysemu_session::agent::{Agent, Contents, GuestFile, Launch};
use sysemu_session::program::{Invocation, Termination, prepare, run_prepared};
use sysemu_session::stdio::{InputKind, Stdio, Stream, Window, Wiring};
use sysemu_session::{Frontend, Hardware, LinuxOptions, Live, Piece, RunOptions, absolute};

use crate::input::InputSpec;

const START_LIMIT: Duration = Duration::from_secs(5);

/// A program, and the guest that it runs in.
#[derive(Clone)]
pub struct ProgramSetup {
    pub hardware: Hardware,
    pub linux: LinuxOptions,
    pub invocation: Invocation,
    pub run_options: RunOptions,
    pub input: InputSpec,
}

/// A program at its first instruction.
pub struct Started {
    pub description: Description,
    pub machine: Box<dyn Machine>,
    pub kernel: Arc<Kernel>,
    pub folders: FolderServer,
    pub pid: u32,
    /// On the host too.
    pub file: PathBuf,
    /// The pages of the guest that hold the input, which nothing has read.
    pub input_pages: Vec<PhysAddr>,
}

pub struct Spawned<'a> {
    pub live: Live<'a>,
    kernel: Arc<Kernel>,
    pub pid: u32,
    file: PathBuf,
    input_pages: Vec<PhysAddr>,
}

impl ProgramSetup {
    fn prepare<'a>(&self, bytes: &[u8], frontend: &'a mut dyn Frontend) -> Result<(Live<'a>, Launch)> {
        let (mut live, launch) = prepare((&self.hardware, &self.linux, &self.invocation), &self.run_options, frontend)?;
        if let InputSpec::File(path, _) = &self.input {
            let contents = Contents::Regular { data: Piece::clean(bytes), permissions: 0o644 };
            Agent(&mut live).install(&[GuestFile { path: absolute(path)?, contents }])?;
        }
        Ok((live, launch))
    }

    /// The machine with the program ready to run, which it does once the agent sleeps.
    pub(crate) fn spawn<'a>(&self, frontend: &'a mut dyn Frontend) -> Result<Spawned<'a>> {
        // No other file has these contents, so they show which pages are the input's.
        let marker: Vec<_> = (0..self.input.count()).map(|index| (index as u8).wrapping_mul(29) ^ 0xa7).collect();
        let (mut live, mut launch) = self.prepare(&marker, frontend)?;
        if let InputSpec::Stdin(_) = self.input {
            let mut agent = Agent(&mut live);
            let [reader, writer] = agent.scratch_file("/.sysemu/stdin".as_ref())?;
            agent.write(writer, &Piece::clean(&*marker))?;
            launch.streams.files[0] = Some(reader);
        }
        let kernel = Guest::of_machine(live.machine(), Vec::new()).kernel().cloned();
        let kernel =
            kernel.context("the guest's kernel cannot be read, and exploring needs that; leave out --kernel")?;
        let state = &live.machine().processors()[0].state;
        let holds_marker = |pages: &Vec<PhysAddr>| {
            let mut pairs = pages.iter().zip(marker.chunks(PAGE_BYTES));
            let is_same = |(&page, part): (_, &[u8])| {
                let page = state.memory.read(page, PAGE_BYTES).unwrap_or_default();
                page.strip_prefix(part).is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
            };
            pages.len() == marker.len().div_ceil(PAGE_BYTES) && pairs.all(is_same)
        };
        let files = kernel.guest(state).data_files().into_iter();
        let input_pages = files.map(|file| file.pages.into_iter().map(|(_, page)| page).collect()).find(holds_marker);
        let input_pages = input_pages.context("the input cannot be kept in a file there; choose an ordinary path")?;

        // The agent has real-time priority, so the program gets no further until that sleeps.
        let (file, pid) = (launch.program.clone(), Agent(&mut live).spawn(launch)?);
        Ok(Spawned { live, kernel, pid, file, input_pages })
    }

    pub(crate) fn start(&self, frontend: &mut dyn Frontend) -> Result<Started> {
        let Spawned { mut live, kernel, pid, file, input_pages } = self.spawn(frontend)?;
        Agent(&mut live).dismiss()?;
        let (mut entry, limit) = (Entry { kernel: &kernel, pid, is_there: false }, live.after(START_LIMIT));
        while !entry.is_there && live.ending().is_none() && live.now() < limit {
            live.step(limit, Some(&mut entry))?;
        }
        ensure!(entry.is_there, "{} did not start in the guest; try it with `sysemu run`", file.display());
        let (description, folders) = (live.recorder.description().clone(), live.peripherals.into_folders());
        Ok(Started { description, machine: live.recorder.into_machine(), kernel, folders, pid, file, input_pages })
    }
}

/// Stops when a new program is about to run its first instruction.
struct Entry<'k> {
    kernel: &'k Kernel,
    pid: u32,
    is_there: bool,
}

impl Probe for Entry<'_> {
    fn interest(&self, _: usize) -> Interest {
        Interest { kinds: vec![Kind::SystemReturn], ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        self.is_there = Cpu::at(step, state).privilege() == Privilege::User
            && self.kernel.guest(state).current_pid() == Some(self.pid);
        if self.is_there { Control::Stop } else { Control::Continue }
    }
}

/// Standard input from a file, and no output.
struct Redirected(InputKind);

impl Stdio for Redirected {
    fn connect(&mut self) -> std::io::Result<Wiring> {
        Ok(Wiring { input: self.0.clone(), outputs: [Stream::Output, Stream::Error], window: Window::default() })
    }
}

/// Records the program on one case, where its run options say. Returns how it ended, if it did.
pub fn record_program(setup: &ProgramSetup, case: &[u8], frontend: &mut dyn Frontend) -> Result<Option<Termination>> {
    setup.input.decode(case)?;
    let (mut live, launch) = setup.prepare(case, frontend)?;
    live.limit_to(setup.run_options.limit);
    let input = if let InputSpec::Stdin(_) = setup.input { InputKind::File(case.into()) } else { InputKind::Nothing };
    let report = run_prepared(&mut live, launch, &mut Redirected(input));
    live.recorder.finish()?;
    Ok(report?.exit)
}
