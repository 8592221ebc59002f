//! A sign of life on standard error during long work. It shows only on a terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use sysemu_core::Nanos;
use sysemu_images::Progress as Fetch;
use sysemu_replay::Replay;
use sysemu_session::Activity;

/// A guest that has printed nothing for this long gets a sign of life.
const SILENCE: Duration = Duration::from_secs(1);
const GUEST_RUNS: &str = "Running";

const SPINNER: &str = "{spinner} {prefix} ({elapsed}){msg}";
const SHARE: &str = "{prefix} {bar:30} {percent}% ({elapsed})";
const BYTES: &str = "{prefix} {bar:30} {bytes} of {total_bytes}";

/// Makes sure that there is a line below, notes where the cursor stands, and goes to the start of that line.
const STEP_ASIDE: &str = "\x1bD\x1bM\x1b7\r\n";
const STEP_BACK: &str = "\x1b8";

/// A spinner or a bar, which is cleared when dropped.
#[derive(Default)]
pub struct Progress {
    shown: Option<(&'static str, ProgressBar)>,
    silent_since: Option<Instant>,
    /// Whether it stands below a line that the guest has yet to finish.
    has_stepped_aside: bool,
}

impl Progress {
    /// Shows `activity` while `work` runs.
    pub fn during<T>(activity: Activity, work: impl FnOnce() -> T) -> T {
        let mut progress = Self::default();
        progress.show(activity);
        work()
    }

    /// Shows how much of the recording has been covered, while `work` replays all of it once.
    pub fn through<T>(replay: &Replay, work: impl FnOnce(&Replay) -> T) -> T {
        let mut progress = Self::default();
        let bar = progress.bar("Replaying", SHARE).clone();
        bar.set_length(replay.recording().end().time.0);
        work(&replay.clone().progress(Arc::new(move |Nanos(covered)| bar.inc(covered))))
    }

    /// Shows the time of a running guest, once it has been silent for a while. An open line is not covered.
    pub fn show_guest_time(&mut self, now: Nanos, line_is_open: bool) {
        // The first boot is a running guest too, and has a better title.
        let shows_activity = self.shown.as_ref().is_some_and(|(title, _)| *title != GUEST_RUNS);
        if shows_activity || self.silent_since.get_or_insert_with(Instant::now).elapsed() < SILENCE {
            return;
        }
        if line_is_open && self.shown.is_none() && io::stderr().is_terminal() {
            self.has_stepped_aside = io::stderr().write_all(STEP_ASIDE.as_bytes()).is_ok();
        }
        self.bar(GUEST_RUNS, SPINNER).set_message(format!(": at {:.1} s of guest time", now.seconds()));
    }

    /// Clears the line for what the guest prints.
    pub fn make_way(&mut self) {
        self.silent_since = None;
        self.clear();
    }

    /// Replaces what is shown.
    pub fn show(&mut self, activity: Activity) {
        let (message, amounts) = match activity {
            Activity::Fetching(Fetch::Waiting) => ("Waiting for another sysemu to fetch the Linux guest", None),
            Activity::Fetching(Fetch::Searching) => ("Looking for a kernel and busybox", None),
            Activity::Fetching(Fetch::Downloading { done, total }) => ("Fetching the Linux guest", Some((done, total))),
            Activity::Fetching(Fetch::Unpacking) => ("Unpacking the Linux guest", None),
            Activity::Booting => ("Booting Linux, once for all later runs", None),
            Activity::Copying => ("Copying files into the guest", None),
            Activity::Running => ("Running the program", None),
            Activity::Replaying => ("Replaying", None),
            Activity::Searching => ("Searching for paths", None),
            Activity::Writing => ("Writing", None),
            Activity::Idle => return self.clear(),
        };
        let bar = self.bar(message, if amounts.is_some() { BYTES } else { SPINNER });
        if let Some((done, total)) = amounts {
            bar.set_length(total);
            bar.set_position(done);
        }
    }

    /// The bar with this title, in place of any other.
    fn bar(&mut self, title: &'static str, template: &str) -> &ProgressBar {
        if self.shown.as_ref().is_some_and(|(shown, _)| *shown != title) {
            self.clear();
        }
        let (_, bar) = self.shown.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(template).expect("the templates are valid");
            let bar = ProgressBar::no_length().with_style(style).with_prefix(title);
            bar.enable_steady_tick(Duration::from_millis(120));
            (title, bar)
        });
        bar
    }

    /// Lets `print` write lines without mixing them with the bar.
    pub fn above(&mut self, print: impl FnOnce()) {
        if self.has_stepped_aside {
            self.make_way();
        }
        match &self.shown {
            Some((_, bar)) => bar.suspend(print),
            None => print(),
        }
    }

    fn clear(&mut self) {
        if let Some((_, bar)) = self.shown.take() {
            bar.finish_and_clear();
        }
        if std::mem::take(&mut self.has_stepped_aside) {
            // A terminal that has gone needs no restoring.
            let _ = io::stderr().write_all(STEP_BACK.as_bytes());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
