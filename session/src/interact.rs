//! Runs a machine whose input comes from its frontend.

use std::time::{Duration, Instant};

use anyhow::Result;
use sysemu_pc::keyboard;
use sysemu_taint::{Source, Sources};

use crate::console::Console;
use crate::frontend::Action;
use crate::live::{Ending, Live, Runner};
use crate::throttle::Throttle;

/// The guest time between two looks at the input.
const SLICE: Duration = Duration::from_millis(10);
/// A pipe is not read while the guest has this much input left to take.
const MAX_BACKLOG: usize = 64 << 10;
/// A guest that has slept this many slices in a row waits for input, so the host may rest too.
const SLICES_BEFORE_RESTING: u32 = 6_000;

/// Runs until the guest or the frontend ends it.
pub fn interact(live: &mut Live, console: Console, sources: &Sources, has_limit: bool) -> Result<()> {
    let mut throttle = live.frontend.is_interactive().then(|| Throttle::new(Instant::now(), live.now()));
    let mut warn_of_untainted_input =
        console == Console::Serial && sources.contains(&Source::Keyboard) && !sources.contains(&Source::Serial);
    let (mut slices_asleep, mut marks) = (0, 0);
    while live.ending().is_none() {
        let (end, instructions_before) = (live.after(SLICE), instructions(live));
        live.run_until(end)?;
        slices_asleep =
            if instructions(live) == instructions_before { slices_asleep + u32::from(!has_limit) } else { 0 };
        let timeout = match &mut throttle {
            Some(throttle) => throttle.lead(Instant::now(), live.now()),
            None if live.unread(console.input()) > MAX_BACKLOG => continue,
            None if slices_asleep > SLICES_BEFORE_RESTING => SLICE,
            None => Duration::ZERO,
        };
        for action in live.frontend.actions(timeout) {
            if matches!(action, Action::Input(_)) && std::mem::take(&mut warn_of_untainted_input) {
                live.frontend.remark(
                    "warning: this goes to the serial line, which is not tainted; use --taint serial, or --console screen",
                );
            }
            act(live, action, console, sources, &mut marks)?;
        }
    }
    Ok(())
}

fn instructions(live: &Live) -> u64 {
    live.machine().processors().iter().map(|processor| processor.state.counts.instructions).sum()
}

fn act(live: &mut Live, action: Action, console: Console, sources: &Sources, marks: &mut u32) -> Result<()> {
    match action {
        Action::Input(mut text) => {
            if console == Console::Screen && keyboard::scancodes(&text).is_err() {
                live.frontend.remark("the guest has a US keyboard, so only ASCII was typed");
                text.retain(u8::is_ascii);
            }
            live.enter(console.input(), &text, None)?;
        }
        Action::SwitchTaint => {
            let was_on = live.recorder.tagger().is_on();
            if was_on { live.recorder.taint_off() } else { live.recorder.taint_on(None) }?;
            let scope = if sources.is_empty() { ", for queries with --taint" } else { "" };
            live.frontend.remark(&format!("taint is {}{scope}", if was_on { "off" } else { "on" }));
        }
        Action::Mark => {
            *marks += 1;
            let name = format!("mark{marks}");
            live.recorder.mark(&name)?;
            live.frontend.remark(&format!("this moment is t={name}"));
        }
        Action::Quit => drop(live.end(Ending::Interrupted)),
    }
    Ok(())
}
