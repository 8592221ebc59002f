//! Carries a program's streams and signals between the host and the guest, by way of the agent.
//!
//! The agent sleeps in `poll`. The program's output and its end wake it, and so does a byte on the serial line, which
//! the host sends when it has something for the program.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Context, Result};
use sysemu_core::{Channel, Nanos, Probe};
use sysemu_taint::Source;

use super::printed::fetch;
use super::processes::{ProcessLog, Termination};
use crate::agent::{self, Agent, BUFFER, Call, Descriptor, Launch, Reply, Streams, Syscall};
use crate::live::{Live, Runner};
use crate::piece::Piece;
use crate::stdio::{InputKind, PIPE_CHUNK_BYTES, Stdio, Stimulus, Stream, Wiring};

/// The guest time between two looks at the host.
const SLICE: Duration = Duration::from_millis(10);
const READ_BYTES: u64 = 64 << 10;
/// A pipe that has any room takes this much. What it refused would be logged again.
const WRITE_BYTES: usize = 4096;
const INPUT_FILE: &str = "/.sysemu/stdin";
const POLLIN: u64 = 1;
const POLLOUT: u64 = 4;

/// A machine whose processes are noted as it runs.
pub struct Watched<'l, 'a> {
    pub live: &'l mut Live<'a>,
    pub log: Option<ProcessLog>,
}

impl<'a> Runner<'a> for Watched<'_, 'a> {
    fn live(&mut self) -> &mut Live<'a> {
        self.live
    }

    fn advance(&mut self, time: Nanos) -> Result<()> {
        self.live.step(time, self.log.as_mut().map(|log| log as &mut dyn Probe))
    }
}

/// What the agent waits for.
#[derive(Clone, Copy)]
enum Port {
    Output(Stream, Descriptor),
    Input(Descriptor),
    Wakeup,
    Children,
}

pub struct Relay<'r, 'l, 'a> {
    machine: &'r mut Watched<'l, 'a>,
    stdio: &'r mut dyn Stdio,
    pub pid: u32,
    outputs: Vec<(Stream, Descriptor)>,
    /// The agent's end of the program's input, while that is open.
    feed: Option<Descriptor>,
    /// The program's input, if it is a file or a pipe.
    file: Option<Descriptor>,
    pipe: Option<Descriptor>,
    /// The bytes that were put into that pipe last, until the program has read them all. They are still the host's.
    unconsumed: u64,
    terminal: Option<Descriptor>,
    /// What `feed` has yet to take, and whether more may come.
    backlog: VecDeque<u8>,
    expects_input: bool,
    wakeup: Descriptor,
    children: Descriptor,
    zeros: Descriptor,
}

impl<'r, 'l, 'a> Relay<'r, 'l, 'a> {
    /// Starts the program, with streams of the same kinds as the host's.
    pub fn start(machine: &'r mut Watched<'l, 'a>, stdio: &'r mut dyn Stdio, mut launch: Launch) -> Result<Self> {
        let Wiring { input, outputs: streams, window } = stdio.connect().context("cannot use the standard streams")?;
        let mut agent = Agent(&mut *machine);
        let has_terminal = input == InputKind::Terminal || streams.contains(&Stream::Terminal);
        let terminal = has_terminal.then(|| agent.pseudo_terminal(window)).transpose()?;
        let master = terminal.map(|terminal| terminal.master);
        let (mut files, mut feed, mut file, mut pipe) = ([None; 3], None, None, None);
        match input {
            InputKind::Nothing => files[0] = Some(agent.open(b"/dev/null", 0, 0)?),
            InputKind::Terminal => feed = master,
            InputKind::Pipe => {
                let [reader, writer] = agent.pipe(0)?;
                agent.never_wait_for(writer)?;
                // A pipe of one page has room again only when it is empty.
                agent.resize_pipe(writer, PIPE_CHUNK_BYTES)?;
                (files[0], feed, pipe) = (Some(reader), Some(writer), Some(reader));
            }
            InputKind::File(bytes) => {
                let [reader, writer] = agent.scratch_file(INPUT_FILE.as_ref())?;
                agent.write(writer, &Piece { bytes, source: Some(Source::Stdin) })?;
                (files[0], file) = (Some(reader), Some(reader));
            }
        }
        let mut outputs = Vec::from_iter(master.map(|master| (Stream::Terminal, master)));
        let mut given = Vec::from_iter(files[0].filter(|_| file.or(pipe).is_none()));
        for (number, stream) in (1..).zip(streams).filter(|&(_, stream)| stream != Stream::Terminal) {
            if outputs.iter().all(|&(other, _)| other != stream) {
                let [reader, writer] = agent.pipe(0)?;
                outputs.push((stream, reader));
                given.push(writer);
            }
            files[number] = given.last().copied();
        }
        launch.streams = Streams { terminal: None, pseudo_terminal: terminal.map(|terminal| terminal.number), files };
        let (wakeup, zeros) = (agent.raw_serial_line()?, agent.open(b"/dev/zero", 0, 0)?);
        let pid = agent.spawn(launch)?;
        given.into_iter().try_for_each(|descriptor| agent.close(descriptor))?;
        let (children, expects_input, backlog) = (agent.watch_children()?, feed.is_some(), VecDeque::new());
        Ok(Self {
            machine,
            stdio,
            pid,
            outputs,
            feed,
            file,
            pipe,
            unconsumed: 0,
            terminal: master,
            backlog,
            expects_input,
            wakeup,
            children,
            zeros,
        })
    }

    pub fn live(&mut self) -> &mut Live<'a> {
        self.machine.live
    }

    /// Runs until the program has ended and all its output is out, or until the run ends.
    pub fn run(&mut self) -> Result<Option<Termination>> {
        let outcome = self.serve();
        if let Some(bytes) = outcome.as_ref().ok().and_then(|_| self.bytes_read().ok()) {
            self.stdio.consume(bytes);
        }
        self.stdio.disconnect();
        outcome.map(Some).or_else(|error| self.live().ending().map(|_| None).ok_or(error))
    }

    /// How much of its input the program has read that the host has yet to hear of.
    fn bytes_read(&mut self) -> Result<u64> {
        const SEEK_CUR: u64 = 1;
        match (self.file, self.pipe) {
            (Some(file), _) => self.agent().call(Call::new(Syscall::Lseek).value(file.0).value(0).value(SEEK_CUR)),
            (_, Some(pipe)) => Ok(self.unconsumed.saturating_sub(self.agent().bytes_in_pipe(pipe)?)),
            _ => Ok(0),
        }
    }

    fn serve(&mut self) -> Result<Termination> {
        let mut end = self.reap()?;
        loop {
            let ready = self.poll(end.is_none())?;
            if let Some(end) = end.filter(|_| ready.is_empty()) {
                return Ok(end);
            }
            for port in ready {
                match port {
                    Port::Output(stream, from) => self.pass_output(stream, from)?,
                    Port::Input(to) => self.pass_input(to)?,
                    Port::Wakeup => drop(self.read(self.wakeup, READ_BYTES)?),
                    Port::Children => {
                        self.read(self.children, READ_BYTES)?;
                        end = end.or(self.reap()?);
                    }
                }
            }
        }
    }

    /// The ports that are ready. Once the program has ended, only its output counts and nothing is waited for.
    fn poll(&mut self, is_running: bool) -> Result<Vec<Port>> {
        let mut ports: Vec<_> = self.outputs.iter().map(|&(stream, from)| Port::Output(stream, from)).collect();
        if is_running {
            while let Some(stimulus) = self.stdio.next(self.wants_input(), Duration::ZERO) {
                self.apply(stimulus)?;
            }
            ports.extend(self.feed.filter(|_| !self.backlog.is_empty() || self.unconsumed > 0).map(Port::Input));
            ports.extend([Port::Wakeup, Port::Children]);
        }
        // A `struct pollfd` is one word: the descriptor, the events that are wanted, and those that have come.
        let entry = |port: &Port| match *port {
            Port::Output(_, from) => from.0 | POLLIN << 32,
            Port::Input(to) => to.0 | POLLOUT << 32,
            Port::Wakeup => self.wakeup.0 | POLLIN << 32,
            Port::Children => self.children.0 | POLLIN << 32,
        };
        let entries: Vec<_> = ports.iter().map(entry).collect();
        let (count, timeout) = (entries.len(), if is_running { u64::MAX } else { 0 });
        agent::send(
            self.live(),
            Call::new(Syscall::Poll).words(&entries).value(count as u64).value(timeout).reply(8 * count),
        )?;
        let (reply, stimulus) = self.await_poll(8 * count, is_running)?;
        stimulus.into_iter().try_for_each(|stimulus| self.apply(stimulus))?;
        let happened = reply.bytes.as_chunks().0.iter().map(|&entry| u64::from_le_bytes(entry) >> 48 != 0);
        Ok(ports.into_iter().zip(happened).filter_map(|(port, is_ready)| is_ready.then_some(port)).collect())
    }

    /// Also gives what the agent was woken for, if the host did that.
    fn await_poll(&mut self, reply_bytes: usize, heeds_host: bool) -> Result<(Reply, Option<Stimulus>)> {
        let mut stimulus = None;
        loop {
            if let Some(reply) = Reply::take(self.live(), reply_bytes) {
                return Ok((reply, stimulus));
            }
            self.live().ending().map_or(Ok(()), |ending| Err(anyhow::anyhow!("{ending}")))?;
            let (end, idle_before) = (self.live().after(SLICE), self.idle_time());
            self.machine.advance(end)?;
            if heeds_host && stimulus.is_none() {
                // A program that may be waiting for input lives by the wall clock. Any other skips its sleep.
                stimulus = self.stdio.next(self.wants_input(), self.idle_time().saturating_sub(idle_before));
                stimulus.iter().try_for_each(|_| self.live().input(Channel::Serial, vec![0], None))?;
            }
        }
    }

    /// The PC runs an instruction each nanosecond.
    fn idle_time(&self) -> Duration {
        let counts = self.machine.live.machine().processors()[0].state.counts;
        Duration::from_nanos(counts.ticks.saturating_sub(counts.instructions))
    }

    fn wants_input(&self) -> bool {
        let most = if self.pipe.is_some() { 0 } else { WRITE_BYTES };
        self.expects_input && self.backlog.len() + self.unconsumed as usize <= most
    }

    fn apply(&mut self, stimulus: Stimulus) -> Result<()> {
        match stimulus {
            Stimulus::Input(bytes) => self.backlog.extend(bytes),
            Stimulus::EndOfInput => self.expects_input = false,
            Stimulus::Signal(number) => {
                let group = -i64::from(self.pid) as u64;
                self.agent().attempt(Call::new(Syscall::Kill).value(group).value(number.into()))?;
            }
            Stimulus::Resize(window) => self.terminal.into_iter().try_for_each(|it| self.agent().resize(it, window))?,
        }
        self.close_spent_input()
    }

    fn close_spent_input(&mut self) -> Result<()> {
        let is_spent = !self.expects_input && self.backlog.is_empty();
        self.feed.take_if(|_| is_spent && self.pipe.is_some()).map_or(Ok(()), |feed| self.agent().close(feed))
    }

    fn pass_input(&mut self, to: Descriptor) -> Result<()> {
        if self.unconsumed > 0 {
            self.stdio.consume(std::mem::take(&mut self.unconsumed));
            self.stdio.next(true, Duration::ZERO).into_iter().try_for_each(|stimulus| self.apply(stimulus))?;
        }
        if self.backlog.is_empty() {
            return Ok(());
        }
        let bytes: Vec<_> = self.backlog.iter().take(WRITE_BYTES).copied().collect();
        let (length, piece) = (bytes.len() as u64, Piece { bytes, source: Some(Source::Stdin) });
        match self.agent().attempt(Call::new(Syscall::Write).value(to.0).data(piece).value(length))?.value() {
            Ok(taken) => {
                self.backlog.drain(..taken.min(length) as usize);
                self.unconsumed = self.pipe.map_or(0, |_| taken.min(length));
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // The terminal has hung up.
            Err(_) => (self.expects_input, self.backlog) = (false, VecDeque::new()),
        }
        self.close_spent_input()
    }

    fn pass_output(&mut self, stream: Stream, from: Descriptor) -> Result<()> {
        let written = match self.read(from, READ_BYTES)? {
            Some(0) => Err(ErrorKind::BrokenPipe.into()),
            None => return Ok(()),
            Some(length) => {
                let reply = self.agent().attempt(fetch(stream, length as usize))?;
                // The agent must not be left holding a copy.
                self.read(self.zeros, length)?;
                self.stdio.write(stream, &reply.bytes)
            }
        };
        match written {
            // With this end closed, the program's next write fails as it would on the host.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                self.outputs.retain(|&(other, _)| other != stream);
                self.agent().close(from)
            }
            written => written.context("cannot pass on the program's output"),
        }
    }

    /// Reads into the agent's buffer. `None` if nothing is there yet.
    fn read(&mut self, from: Descriptor, most: u64) -> Result<Option<u64>> {
        Ok(match self.agent().attempt(Call::new(Syscall::Read).value(from.0).value(BUFFER).value(most))?.value() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            length => Some(length.unwrap_or(0).min(most)),
        })
    }

    /// Collects the agent's children that have ended, orphans included, and says how the program did if it is one.
    fn reap(&mut self) -> Result<Option<Termination>> {
        let mut end = None;
        while let Some((pid, status)) = self.agent().ended_child()? {
            end = end.or((pid == self.pid).then(|| Termination::from_wait(status)));
        }
        Ok(end)
    }

    fn agent(&mut self) -> Agent<'_, Watched<'l, 'a>> {
        Agent(self.machine)
    }
}
