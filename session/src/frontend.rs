//! Whoever watches a session: a person at a terminal, a pipe, or nobody.

use std::io;
use std::time::Duration;

use sysemu_core::{Machine, Output};
use sysemu_taint::Tagger;

use crate::stdio::Stdio;

/// Something that the frontend wants of a live machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Give these bytes to the console.
    Input(Vec<u8>),
    /// Turn taint off if it is on, and on if it is off.
    SwitchTaint,
    /// Name this moment.
    Mark,
    /// End the run.
    Quit,
}

/// Work that can take a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Fetching the Linux guest.
    Fetching(sysemu_images::Progress),
    /// Booting it, for the cache.
    Booting,
    /// Copying the host's files into it.
    Copying,
    /// Running a program in order to watch it, as an audit does.
    Running,
    /// Replaying to answer a question.
    Replaying,
    /// Searching for paths through firmware.
    Searching,
    /// Writing large files.
    Writing,
    /// Nothing that needs a sign of life.
    Idle,
}

/// The way out of a session for everything but its result. Every method has a default that does nothing.
pub trait Frontend {
    /// Says what the session is busy with.
    fn activity(&mut self, _activity: Activity) {}

    /// Says something that is not the guest's own output.
    fn remark(&mut self, _text: &str) {}

    /// What was piped into the command, if anything. More than `limit` bytes are an error.
    fn piped_input(&mut self, _limit: u64) -> io::Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Is called before a recording is begun. From then on, a signal must only ask for an end.
    fn defer_signals(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Is called once the machine is ready, before it runs on.
    fn attach(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Passes on what the guest printed on its screen or serial line.
    fn show(&mut self, _output: &Output) -> io::Result<()> {
        Ok(())
    }

    /// Offers a look at the machine, many times a second.
    fn refresh(&mut self, _machine: &dyn Machine, _tagger: &Tagger) -> io::Result<()> {
        Ok(())
    }

    /// What the frontend wants, after waiting up to `timeout` for it.
    fn actions(&mut self, timeout: Duration) -> Vec<Action> {
        std::thread::sleep(timeout);
        Vec::new()
    }

    /// Whether guest time must keep to the wall clock.
    fn is_interactive(&self) -> bool {
        false
    }

    /// Whether a signal has asked for an end.
    fn is_interrupted(&self) -> bool {
        false
    }
}

/// Sees nothing and wants nothing.
pub struct Headless;

impl Frontend for Headless {}

impl Stdio for Headless {}
