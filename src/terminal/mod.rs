//! The user's terminal or pipes, as the frontend of a session.

mod escapes;
mod keys;
mod lookahead;
pub mod piped;
mod program;
mod screen;
mod signals;

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use sysemu_core::{Channel, Machine, Output};
use sysemu_session::{Action, Activity, Console, Frontend};
use sysemu_taint::Tagger;

use crate::output::note;
use crate::progress::Progress;
use escapes::EscapeFilter;
use keys::Keys;
pub use program::{MAX_FILE_BYTES, ProgramStreams};
use screen::ScreenView;
pub use signals::survive_file_size_limit;

/// How a command uses the standard streams while a machine runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamSetup {
    /// The console whose text is shown, if any.
    pub console: Option<Console>,
    /// Whether the serial line is shown beside the screen.
    pub shows_serial: bool,
    /// Whether standard input goes to that console.
    pub takes_input: bool,
    /// Whether standard output is kept for a JSON document, so that the guest's text goes to standard error.
    pub keeps_stdout: bool,
    /// Whether a signal is for a program in the guest, and does not end the run.
    pub passes_signals_on: bool,
}

/// Standard input and output, progress and signals.
pub struct Terminal {
    stream_setup: StreamSetup,
    progress: Progress,
    interrupted: Arc<AtomicI32>,
    input: Option<Receiver<Vec<u8>>>,
    view: Option<ScreenView>,
    raw_mode: Option<RawMode>,
    /// Shown in the status line while there is a view.
    last_remark: String,
    line_is_open: bool,
    escapes: EscapeFilter,
}

/// Holds the terminal in raw mode, and restores it when dropped.
struct RawMode(Keys);

impl Drop for RawMode {
    fn drop(&mut self) {
        // A terminal that has gone needs no restoring.
        let _ = crossterm::terminal::disable_raw_mode();
    }
}

impl Terminal {
    pub fn new(stream_setup: StreamSetup) -> Self {
        Self {
            stream_setup,
            progress: Progress::default(),
            interrupted: Arc::default(),
            input: None,
            view: None,
            raw_mode: None,
            last_remark: keys::HELP.into(),
            line_is_open: false,
            escapes: EscapeFilter::default(),
        }
    }

    /// The number of a signal that has come, or zero.
    pub fn signal(&self) -> Arc<AtomicI32> {
        self.interrupted.clone()
    }

    /// Passes on the guest's text: to a file or a pipe as it is, and to a terminal as far as that is safe.
    pub fn print(&mut self, text: &[u8]) -> io::Result<()> {
        let filtered = self.guest_text_goes_to_a_terminal().then(|| self.escapes.pass(text, self.raw_mode.is_some()));
        let text = filtered.as_ref().map_or(text, String::as_bytes);
        let Some(&last) = text.last() else { return Ok(()) };
        if filtered.is_some() {
            self.progress.make_way();
        }
        self.line_is_open = last != b'\n';
        if self.stream_setup.keeps_stdout { io::stderr().write_all(text) } else { io::stdout().write_all(text) }
    }

    fn guest_text_goes_to_a_terminal(&self) -> bool {
        if self.stream_setup.keeps_stdout { io::stderr().is_terminal() } else { io::stdout().is_terminal() }
    }
}

impl Frontend for Terminal {
    fn activity(&mut self, activity: Activity) {
        self.progress.show(activity);
    }

    fn remark(&mut self, text: &str) {
        match (&self.view, &self.raw_mode) {
            (Some(_), _) => self.last_remark = text.into(),
            (None, Some(_)) => note(format_args!("\r\n[{text}]\r")),
            (None, None) => self.progress.above(|| note(text)),
        }
    }

    fn piped_input(&mut self, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let remedy = "the secret is generated; to wait for it, add --secret-file /dev/stdin, and not to wait at all";
        let bytes = piped::read(limit, |silence| self.remark(&format!("{silence}, so {remedy}, add </dev/null")))?;
        if bytes.as_ref().is_some_and(|bytes| bytes.len() as u64 > limit) {
            return Err(io::Error::other("standard input is too large for a secret, which is under 1 MiB"));
        }
        Ok(bytes)
    }

    fn defer_signals(&mut self) -> io::Result<()> {
        signals::defer_to(&self.interrupted)
    }

    fn attach(&mut self) -> io::Result<()> {
        self.defer_signals()?;
        if self.stream_setup.takes_input {
            self.input = Some(piped::read_in_background());
            if io::stdin().is_terminal() {
                note(keys::HELP);
                crossterm::terminal::enable_raw_mode()?;
                self.raw_mode = Some(RawMode(Keys::default()));
                if self.stream_setup.console == Some(Console::Screen)
                    && !self.stream_setup.keeps_stdout
                    && io::stdout().is_terminal()
                {
                    self.view = Some(ScreenView::open()?);
                }
            }
        }
        Ok(())
    }

    fn show(&mut self, output: &Output) -> io::Result<()> {
        let wanted = |console: Console| {
            output.channel == console.output() || self.stream_setup.shows_serial && output.channel == Channel::Serial
        };
        if self.view.is_none() && self.stream_setup.console.is_some_and(wanted) {
            self.print(&output.bytes)
        } else {
            Ok(())
        }
    }

    fn refresh(&mut self, machine: &dyn Machine, tagger: &Tagger) -> io::Result<()> {
        let Some((view, screen)) = self.view.as_mut().and_then(|view| Some((view, sysemu_session::screen(machine)?)))
        else {
            io::stdout().flush()?;
            if self.stream_setup.console.is_some() && self.raw_mode.is_none() {
                self.progress.show_guest_time(machine.now(), self.line_is_open && self.guest_text_goes_to_a_terminal());
            }
            return Ok(());
        };
        let taint = if tagger.is_on() { "ON" } else { "off" };
        view.draw(screen, format!(" {:.0} s | taint {taint} | {} ", machine.now().seconds(), self.last_remark))
    }

    fn actions(&mut self, timeout: Duration) -> Vec<Action> {
        let Some(input) = &self.input else {
            thread::sleep(timeout);
            return Vec::new();
        };
        match (input.recv_timeout(timeout), &mut self.raw_mode) {
            (Ok(bytes), Some(RawMode(keys))) => keys.interpret(&bytes),
            (Ok(bytes), None) => vec![Action::Input(bytes)],
            (Err(RecvTimeoutError::Timeout), _) => Vec::new(),
            // The end of a pipe leaves the guest running. The end of a terminal means that the person has gone.
            (Err(RecvTimeoutError::Disconnected), raw_mode) => {
                self.input = None;
                raw_mode.iter().map(|_| Action::Quit).collect()
            }
        }
    }

    fn is_interactive(&self) -> bool {
        self.raw_mode.is_some()
    }

    fn is_interrupted(&self) -> bool {
        !self.stream_setup.passes_signals_on && self.interrupted.load(Ordering::Relaxed) != 0
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.progress.make_way();
        // Failures here have been reported by an earlier write, or concern a reader that has gone.
        let _ = io::stdout().flush();
        if self.line_is_open && self.guest_text_goes_to_a_terminal() {
            note("\r");
        }
    }
}
