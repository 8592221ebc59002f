//! Finding recordings, and preparing to ask about them.

use std::any::Any;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sysemu_core::Machine;
use sysemu_flows::declassifier;
use sysemu_guest::Guest;
use sysemu_pc::{Pc, Screen};
use sysemu_replay::{Recording, Replay, ReplayError, Rules};
use sysemu_taint::{Cut, Policy, Settings, Sources};

use crate::cache;
use crate::console::Console;
use crate::motes::add_recorded_symbols;

/// Opens a recording, whose replayers may then use the cache.
pub fn open_recording(path: &Path) -> Result<Recording, ReplayError> {
    Ok(Recording::open(path)?.with_ram_copies(cache::ram_copies()))
}

fn recordings_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("rec")))
}

/// The name of the `*.rec` file in the working folder that was written last.
pub fn newest_recording() -> Result<PathBuf> {
    let dated = recordings_in(Path::new(".")).filter_map(|path| {
        let modified = path.metadata().ok().filter(fs::Metadata::is_file)?.modified().ok()?;
        Some((modified, PathBuf::from(path.file_name()?)))
    });
    let newest = dated.max().map(|(_, name)| name);
    newest.context("there is no *.rec file in this folder; name a recording, or make one with `sysemu record`")
}

/// `sysemu-N.rec`, numbered after all such files in the working folder.
pub fn next_recording() -> PathBuf {
    let number = |path: PathBuf| path.file_stem()?.to_str()?.strip_prefix("sysemu-")?.parse::<u32>().ok();
    let last = recordings_in(Path::new(".")).filter_map(number).max().unwrap_or(0);
    format!("sysemu-{}.rec", u64::from(last) + 1).into()
}

/// The taint options that a user gave. Those left out keep an earlier or a default value.
#[derive(Clone, Debug, Default)]
pub struct TaintChoice {
    pub sources: Option<Sources>,
    pub policy: Option<Policy>,
    pub declassify: Vec<String>,
}

impl TaintChoice {
    /// `base`, with what the user chose in place of its own values.
    pub fn over(self, base: Settings) -> Settings {
        Settings {
            sources: self.sources.unwrap_or(base.sources),
            policy: self.policy.unwrap_or(base.policy),
            declassify: if self.declassify.is_empty() { base.declassify } else { self.declassify },
        }
    }
}

/// Prepares to replay `recording` under the rules that it was made with, as changed by `choice`.
pub fn replay_with_tags(recording: &Recording, choice: TaintChoice) -> Result<Replay> {
    let rules = rules_for(recording, choice.over(recording.taint().settings.clone()))?;
    Ok(Replay::new(recording).rules(rules, cache::tags().as_deref()))
}

/// Resolves `settings` against the guest in `recording`.
pub fn rules_for(recording: &Recording, settings: Settings) -> Result<Rules> {
    let find_guest = || {
        let mut replayer = Replay::new(recording).replayer()?;
        replayer.restore(recording.checkpoint_before(recording.live_from().point()))?;
        Ok(Guest::of_recording(recording, replayer.machine())?)
    };
    add_recorded_symbols(rules(settings, recording.taint().cuts.clone(), find_guest)?, recording)
}

/// Joins `settings` and `cuts`. Only `--declassify` needs to know the guest.
pub(crate) fn rules(settings: Settings, cuts: Vec<Cut>, guest: impl FnOnce() -> Result<Guest>) -> Result<Rules> {
    let editor =
        if settings.declassify.is_empty() { None } else { Some(declassifier(guest()?, &settings.declassify)?) };
    Ok(Rules { editor, ..Rules::new(settings, cuts) })
}

/// The attachment that a recording has if the user's console was the screen.
pub(crate) const SCREEN_CONSOLE: &str = "screen-console";

/// The console that the user was attached to when `recording` was made.
pub fn console_of(recording: &Recording) -> Console {
    if recording.attachment_names().any(|name| name == SCREEN_CONSOLE) { Console::Screen } else { Console::Serial }
}

/// What the machine's screen shows, if it has one.
pub fn screen(machine: &dyn Machine) -> Option<Screen> {
    (machine as &dyn Any).downcast_ref::<Pc>().map(Pc::screen)
}
