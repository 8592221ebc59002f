//! Starts the program, with the secrets that it gets at its start.

use std::path::{Path, PathBuf};

use anyhow::Result;
use sysemu_linux::LOG_SOCKETS;
use sysemu_session::Piece;
use sysemu_session::agent::{Agent, Descriptor, Launch, Streams};
use sysemu_session::script::Step;
use sysemu_session::{Console, Host, absolute};
use sysemu_taint::{LabelledSource, Source, Sources};

use super::own_copies::OwnCopies;
use crate::channel::Channel;
use crate::choices::Via;
use crate::config::inputs::{Inputs, Message};
use crate::config::options::AuditConfig;
use crate::config::template::Template;
use crate::observe::auditor::Auditor;
use crate::observe::output::OutputReader;

/// The file behind standard input.
const INPUT_FILE: &str = "/.sysemu/stdin";

/// The program's inputs, and their ways into the guest.
pub struct Delivery<'i> {
    pub inputs: &'i Inputs,
    /// The program's terminal, if it has one.
    pub terminal: Option<Console>,
    /// Whether a script decides with `taint on` which of the keys that it types are tracked.
    pub script_tags_keys: bool,
    is_scripted: bool,
    /// The guest's files that hold secrets, with their contents.
    files: Vec<(PathBuf, Vec<Piece>)>,
}

impl<'i> Delivery<'i> {
    pub fn new(config: &AuditConfig, inputs: &'i Inputs, host: &Host) -> Result<Self> {
        let is_scripted = config.script.is_some();
        let screen = inputs.ways.contains(&Via::Keyboard).then_some(Console::Screen);
        let mut lines = config.script.iter().flat_map(|script| &script.lines);
        let script_tags_keys = screen.is_some() && lines.any(|line| matches!(line.step, Step::TaintOn { .. }));
        let terminal = screen.or(is_scripted.then_some(Console::Serial));
        let mut delivery = Self { inputs, terminal, script_tags_keys, is_scripted, files: Vec::new() };
        for message in &inputs.messages {
            if let Via::File(path) = &message.via {
                delivery.files.push((host.follow_links(&absolute(path)?), delivery.pieces(message)));
            }
        }
        Ok(delivery)
    }

    /// The value of `--taint` that tracks the secrets.
    pub fn sources(&self) -> Result<Sources> {
        let source = |via| if self.is_typed(via) { self.typed_source() } else { Source::Secret };
        let labelled = |via| LabelledSource { label: "secret".into(), source: source(via) };
        Ok(Sources::new(self.inputs.ways.iter().map(labelled))?)
    }

    /// Typed keys are scan codes, which the analyses decode only if they come from the keyboard.
    pub fn typed_source(&self) -> Source {
        if self.terminal == Some(Console::Screen) { Source::Keyboard } else { Source::Secret }
    }

    /// Whether what comes this way is entered at the terminal.
    pub fn is_typed(&self, via: &Via) -> bool {
        *via == Via::Keyboard || self.is_scripted && matches!(via, Via::Stdin | Via::Pipe)
    }

    /// The inputs that are given while the program runs, in order.
    pub fn later(&self) -> Vec<&'i Message> {
        self.inputs.messages.iter().filter(|it| self.is_typed(&it.via) || it.via == Via::Network).collect()
    }

    /// Whether the guest gets a secret at `path`, in place of the host's file.
    pub fn replaces(&self, path: &Path) -> bool {
        self.files.iter().any(|(own, _)| own == path)
    }

    /// The bytes of an input that is not typed.
    pub fn pieces(&self, message: &Message) -> Vec<Piece> {
        [self.fill(&message.template), vec![Piece::clean(message.line_end)]].concat()
    }

    fn fill(&self, template: &Template) -> Vec<Piece> {
        template.fill(&self.inputs.secrets, &Source::Secret)
    }

    /// Completes `launch` and starts it. Returns the process ID, and what getting the secrets there has left.
    pub fn launch(&self, auditor: &mut Auditor, mut launch: Launch) -> Result<(u32, OwnCopies)> {
        launch.arguments = self.inputs.arguments.iter().map(|argument| self.fill(argument)).collect();
        for message in &self.inputs.messages {
            if let Via::Environment(name) = &message.via {
                launch.environment.insert(name.clone(), self.pieces(message));
            }
        }
        let mut agent = Agent(&mut *auditor);
        for (path, contents) in &self.files {
            agent.private_file(path, contents, launch.user.as_ref())?;
        }
        let input = self.standard_input(&mut agent)?;
        let (mut drains, mut outputs) = (Vec::new(), [None; 2]);
        for (channel, output) in [Channel::Stdout, Channel::Stderr].into_iter().zip(&mut outputs) {
            if self.terminal.is_none() {
                let [drain, feed] = agent.pipe(0)?;
                drains.push((channel, drain));
                *output = Some(feed);
            }
        }
        // Without a listener, `syslog` would drop its messages before the kernel sees them.
        agent.sink_socket(LOG_SOCKETS[0])?;
        let paths = self.files.iter().map(|(path, _)| path.clone()).chain([INPUT_FILE.into()]);
        let own_copies = OwnCopies::new(
            agent.0.live.machine().memories()[0],
            paths.collect(),
            self.inputs.ways.contains(&Via::Network),
        );

        launch.streams =
            Streams { terminal: self.terminal, pseudo_terminal: None, files: [input, outputs[0], outputs[1]] };
        let pid = agent.spawn(launch)?;
        outputs.into_iter().chain([input]).flatten().try_for_each(|descriptor| agent.close(descriptor))?;
        match drains.is_empty() {
            true => agent.dismiss()?,
            false => auditor.reader = Some(OutputReader::start(&mut auditor.live, drains)?),
        }
        self.terminal.into_iter().for_each(|console| auditor.live.capture_console(console));
        if self.script_tags_keys {
            auditor.live.recorder.taint_off()?;
        }
        Ok((pid, own_copies))
    }

    /// Opens the program's input, with the secrets that come this way, unless it is the terminal.
    fn standard_input(&self, agent: &mut Agent<Auditor>) -> Result<Option<Descriptor>> {
        let is_fed = |it: &&Message| matches!(it.via, Via::Stdin | Via::Pipe) && !self.is_typed(&it.via);
        let pieces: Vec<_> = self.inputs.messages.iter().filter(is_fed).flat_map(|it| self.pieces(it)).collect();
        if pieces.is_empty() && self.terminal.is_some() {
            return Ok(None);
        }
        let [input, feed] = match pieces.is_empty() || self.inputs.ways.contains(&Via::Pipe) {
            true => agent.pipe(pieces.iter().map(|piece| piece.bytes.len()).sum())?,
            false => agent.scratch_file(Path::new(INPUT_FILE))?,
        };
        pieces.iter().try_for_each(|piece| agent.write(feed, piece))?;
        agent.close(feed)?;
        Ok(Some(input))
    }
}
