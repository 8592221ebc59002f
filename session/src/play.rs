//! Carries out a script's steps on a live machine.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use sysemu_core::Channel;
use sysemu_text::{Escaped, Span};

use crate::live::{Live, Stage};
use crate::script::{DEFAULT_PATIENCE, Script, Step};

/// Steps look at the guest at this spacing in guest time, so a script acts at the same moments on every host.
const POLL: Duration = Duration::from_millis(1);

impl Script {
    /// Hands `perform` each step and the one after it, unless the user or the time limit ends the run first.
    pub(crate) fn play<'a, S: Stage<'a>>(
        &self,
        stage: &mut S,
        perform: impl Fn(&mut S, &Step, Option<&Step>) -> Result<()>,
    ) -> Result<()> {
        for (index, line) in self.lines.iter().enumerate() {
            let result = perform(stage, &line.step, self.lines.get(index + 1).map(|next| &next.step));
            if let Some(ending) = stage.live().ending().filter(|ending| ending.cuts_short()) {
                let remark = format!("{} stopped at line {}: {ending}", self.name, line.number);
                stage.live().attendant.remark(&remark);
                break;
            }
            result.map_err(|error| error.context(format!("{}, line {}", self.name, line.number)))?;
        }
        Ok(())
    }
}

/// Carries out a step that means the same on every stage.
pub fn perform<'a>(stage: &mut impl Stage<'a>, step: &Step) -> Result<()> {
    match step {
        Step::Wait { text, patience } => wait(stage, text, *patience),
        Step::Type(text) => enter(stage, Channel::Keyboard, |live| live.enter(Channel::Keyboard, text, None)),
        Step::Send(text) => enter(stage, Channel::Serial, |live| live.enter(Channel::Serial, text, None)),
        Step::TaintOn { label } => Ok(stage.live().recorder.taint_on(label.as_deref())?),
        Step::TaintOff => Ok(stage.live().recorder.taint_off()?),
        Step::Sleep(duration) => {
            let end = stage.live().after(*duration);
            stage.run_until(end)
        }
        Step::Mark(name) => Ok(stage.live().recorder.mark(name)?),
        Step::Secret | Step::Check(_) => bail!("this step works only under `sysemu audit`"),
    }
}

fn wait<'a>(stage: &mut impl Stage<'a>, text: &[u8], patience: Duration) -> Result<()> {
    if poll(stage, patience, |live| live.transcript.take_match(text))? {
        return Ok(());
    }
    let within = format!("within {} of guest time", Span(patience));
    let when = stage.live().ending().map_or(within, |ending| format!("before {ending}"));
    let instead = match &stage.last_text()[..] {
        [] => "nothing has been printed since the last match".into(),
        excerpt => format!("the last text was \"{}\"", Escaped(excerpt)),
    };
    Err(anyhow!("\"{}\" was not printed {when}; {instead}", Escaped(text)))
}

/// Lets `give` queue input on `channel`, and returns once the guest has taken all of it.
pub fn enter<'a>(
    stage: &mut impl Stage<'a>,
    channel: Channel,
    give: impl FnOnce(&mut Live) -> Result<()>,
) -> Result<()> {
    if let Some(ending) = stage.live().ending() {
        bail!("nothing can take this input, since {ending}");
    }
    give(stage.live())?;
    // The end of the run is no failure: the last key's release comes too late for a guest that was told to stop.
    while let (unread @ 1.., None) = (stage.live().unread(channel), stage.live().ending()) {
        let moved = poll(stage, DEFAULT_PATIENCE, |live| live.unread(channel) < unread || live.ending().is_some())?;
        let device = if channel == Channel::Keyboard { "keyboard" } else { "serial line" };
        ensure!(moved, "the guest has not read its {device} for {} of guest time", Span(DEFAULT_PATIENCE));
    }
    Ok(())
}

/// Runs until `condition` holds, the run ends or `patience` is used up, and says whether it holds.
fn poll<'a>(
    stage: &mut impl Stage<'a>,
    patience: Duration,
    mut condition: impl FnMut(&mut Live) -> bool,
) -> Result<bool> {
    let deadline = stage.live().after(patience);
    while !condition(stage.live()) {
        if stage.live().now() >= deadline || stage.live().ending().is_some() {
            return Ok(false);
        }
        let next = stage.live().after(POLL).min(deadline);
        stage.run_until(next)?;
    }
    Ok(true)
}
