//! Gives a running program its input: at its terminal, or over the network.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result};
use sysemu_core::Channel;
use sysemu_pc::keyboard;
use sysemu_session::Piece;
use sysemu_session::script::{DEFAULT_TIMEOUT, Step};
use sysemu_session::{Console, Runner, play};

use super::delivery::Delivery;
use crate::choices::Via;
use crate::config::inputs::Message;
use crate::config::template::Template;
use crate::observe::auditor::Auditor;

/// A program that has not run for this long is taken to wait for its input.
const QUIET_MILLISECONDS: u32 = 300;
const LISTEN_POLL: Duration = Duration::from_millis(10);
const END_OF_FILE_KEY: &[u8] = b"\x04";

/// The person, or the client, at the other end.
pub struct Dialogue<'d> {
    delivery: &'d Delivery<'d>,
    /// How many `secret` steps have been played.
    entered: Cell<usize>,
}

impl<'d> Dialogue<'d> {
    pub fn new(delivery: &'d Delivery<'d>) -> Self {
        Self { delivery, entered: Cell::new(0) }
    }

    /// Carries out a script's step. Each `secret` gives the next secret, and then the last one again.
    pub fn perform(&self, auditor: &mut Auditor, step: &Step, next: Option<&Step>) -> Result<()> {
        match step {
            Step::Type(text) | Step::Send(text) => self.enter(auditor, &self.delivery.inputs.typed[text], b""),
            Step::Secret => {
                let (messages, index) = (self.delivery.later(), self.entered.replace(self.entered.get() + 1));
                let own = messages.get(index).or(messages.last()).copied();
                let message = own.or(self.delivery.inputs.messages.first()).context("there is no secret to enter")?;
                let script_ends_line =
                    matches!(next, Some(Step::Type(text) | Step::Send(text)) if text == b"\n" || text == b"\r");
                match message.via {
                    Via::Network => self.send(auditor, message),
                    _ => self.enter(auditor, &message.template, if script_ends_line { b"" } else { b"\n" }),
                }
            }
            Step::Mark(name) => auditor.mark(name),
            Step::Check(name) => {
                auditor.live.recorder.mark(name)?;
                auditor.check(name.clone());
                Ok(())
            }
            _ => play::perform(auditor, step),
        }
    }

    /// Does what a person or a client would, for a program that no script drives.
    pub fn hold_unscripted(&self, auditor: &mut Auditor) -> Result<()> {
        let mut last_typed = None;
        for message in self.delivery.later() {
            if message.via == Via::Network {
                self.send(auditor, message)?;
            } else if await_quiet(auditor)? {
                last_typed = Some((message, auditor.live.captured.bytes.len()));
                self.enter(auditor, &message.template, b"\n")?;
            }
        }
        let Some((message, printed)) = last_typed else { return Ok(()) };
        if await_quiet(auditor)? && asks_for_password(&auditor.live.captured.bytes[printed..]) {
            self.enter(auditor, &message.template, b"\n")?;
        }
        if await_quiet(auditor)? { self.enter(auditor, &Template::default(), END_OF_FILE_KEY) } else { Ok(()) }
    }

    /// Enters `template` at the program's terminal, and then `ending` unless it ends so already.
    fn enter(&self, auditor: &mut Auditor, template: &Template, ending: &[u8]) -> Result<()> {
        let mut pieces = template.fill(&self.delivery.inputs.secrets, &self.delivery.typed_source());
        if !ending.is_empty() && !pieces.last().is_some_and(|last| last.bytes.ends_with(ending)) {
            pieces.push(Piece::clean(ending));
        }
        let channel = self.delivery.terminal.unwrap_or(Console::Serial).input();
        play::enter(auditor, channel, |live| {
            for Piece { bytes, source } in pieces {
                if source.is_some() {
                    let was_on = live.recorder.tagger().is_on();
                    live.recorder.taint_on(None)?;
                    live.enter(channel, &bytes, source)?;
                    if !was_on {
                        live.recorder.taint_off()?;
                    }
                } else if channel == Channel::Keyboard && !self.delivery.script_tags_keys {
                    live.input(channel, keyboard::scancodes(&bytes)?, None)?;
                } else {
                    live.enter(channel, &bytes, None)?;
                }
            }
            Ok(())
        })
    }

    /// Connects to the program once it listens, and sends `message`.
    fn send(&self, auditor: &mut Auditor, message: &Message) -> Result<()> {
        while auditor.live.ending().is_none() {
            // The run goes on for a moment after the call to `listen` is seen, so that it has returned.
            let address = auditor.probe.listeners.first;
            let next = auditor.live.after(LISTEN_POLL);
            auditor.run_until(next)?;
            if let Some(address) = address {
                auditor.live.peripherals.send(address, &self.delivery.pieces(message));
                break;
            }
        }
        Ok(())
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
