//! Carries out a script's steps on a live machine.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use sysemu_core::Channel;
use sysemu_text::{Escaped, Span};

use crate::live::{Live, Runner};
use crate::script::{DEFAULT_TIMEOUT, Script, Step};

/// Steps look at the guest at this spacing in guest time, so a script acts at the same moments on every host.
const POLL: Duration = Duration::from_millis(1);

impl Script {
    /// Hands `perform` each step and the one after it, unless the user or the time limit ends the run first.
    pub fn play<'a, S: Runner<'a>>(
        &self,
        runner: &mut S,
        perform: impl Fn(&mut S, &Step, Option<&Step>) -> Result<()>,
    ) -> Result<()> {
        for (index, line) in self.lines.iter().enumerate() {
            let result = perform(runner, &line.step, self.lines.get(index + 1).map(|next| &next.step));
            if let Some(ending) = runner.live().ending().filter(|ending| ending.cuts_short()) {
                let remark = format!("{} stopped at line {}: {ending}", self.name, line.number);
                runner.live().frontend.remark(&remark);
                break;
            }
            result.map_err(|error| error.context(self.error_at(line.number, String::new())))?;
        }
        Ok(())
    }
}

/// Carries out a step that means the same on every runner.
pub fn perform<'a>(runner: &mut impl Runner<'a>, step: &Step) -> Result<()> {
    match step {
        Step::Wait { text, timeout } => wait(runner, text, *timeout),
        Step::Type(text) => enter(runner, Channel::Keyboard, |live| live.enter(Channel::Keyboard, text, None)),
        Step::Send(text) => enter(runner, Channel::Serial, |live| live.enter(Channel::Serial, text, None)),
        Step::TaintOn { label } => Ok(runner.live().recorder.taint_on(label.as_deref())?),
        Step::TaintOff => Ok(runner.live().recorder.taint_off()?),
        Step::Sleep(duration) => {
            let end = runner.live().after(*duration);
            runner.run_until(end)
        }
        Step::Mark(name) => Ok(runner.live().recorder.mark(name)?),
        Step::Event(event) => {
            let recorder = &mut runner.live().recorder;
            Ok(recorder.input(event.input_for(recorder.description())?, None)?)
        }
        Step::Secret | Step::Check(_) => bail!("this step works only under `sysemu audit`"),
    }
}

fn wait<'a>(runner: &mut impl Runner<'a>, text: &[u8], timeout: Duration) -> Result<()> {
    if poll(runner, timeout, |live| live.transcript.take_match(text))? {
        return Ok(());
    }
    let within = format!("within {} of guest time", Span(timeout));
    let when = runner.live().ending().map_or(within, |ending| format!("before {ending}"));
    let instead = match &runner.last_text()[..] {
        [] => "nothing has been printed since the last match".into(),
        excerpt => format!("the last text was \"{}\"", Escaped(excerpt)),
    };
    Err(anyhow!("\"{}\" was not printed {when}; {instead}", Escaped(text)))
}

/// Lets `give` queue input on `channel`, and returns once the guest has taken all of it.
pub fn enter<'a>(
    runner: &mut impl Runner<'a>,
    channel: Channel,
    give: impl FnOnce(&mut Live) -> Result<()>,
) -> Result<()> {
    if let Some(ending) = runner.live().ending() {
        bail!("nothing can take this input, since {ending}");
    }
    give(runner.live())?;
    // The end of the run is no failure: the last key's release comes too late for a guest that was told to stop.
    while let (unread @ 1.., None) = (runner.live().unread(channel), runner.live().ending()) {
        let moved = poll(runner, DEFAULT_TIMEOUT, |live| live.unread(channel) < unread || live.ending().is_some())?;
        let device = if channel == Channel::Keyboard { "keyboard" } else { "serial line" };
        ensure!(moved, "the guest has not read its {device} for {} of guest time", Span(DEFAULT_TIMEOUT));
    }
    Ok(())
}

/// Runs until `condition` holds, the run ends or `timeout` is used up, and says whether it holds.
fn poll<'a>(
    runner: &mut impl Runner<'a>,
    timeout: Duration,
    mut condition: impl FnMut(&mut Live) -> bool,
) -> Result<bool> {
    let deadline = runner.live().after(timeout);
    while !condition(runner.live()) {
        if runner.live().now() >= deadline || runner.live().ending().is_some() {
            return Ok(false);
        }
        let next = runner.live().after(POLL).min(deadline);
        runner.run_until(next)?;
    }
    Ok(true)
}
