//! Lists the most called addresses of a recording: `cargo run -p sysemu-events --example hot_calls -- FILE`.

use std::collections::HashMap;
use std::error::Error;
use std::path::PathBuf;

use sysemu_core::Control;
use sysemu_events::{Matcher, Selector, What};
use sysemu_flows::Guest;
use sysemu_replay::{Recording, Replay};

fn main() -> Result<(), Box<dyn Error>> {
    let path = PathBuf::from(std::env::args_os().nth(1).ok_or("name a recording")?);
    let recording = Recording::open(&path)?;
    let mut replayer = Replay::new(&recording).replayer()?;
    replayer.seek(recording.live_from().point())?;
    let guest = Guest::of_recording(&recording, replayer.machine())?;

    let mut calls: HashMap<u64, u64> = HashMap::new();
    let mut matcher = Matcher::new(Selector { what: What::Calls, process: None }, &guest, &replayer, 0)?;
    let mut probe = matcher.probe(&replayer, |hit, _state| {
        *calls.entry(hit.target).or_default() += 1;
        Control::Continue
    });
    replayer.run_to(recording.end().point(), Some(&mut probe))?;
    drop(probe);

    let mut calls: Vec<_> = calls.into_iter().map(|(target, count)| (count, target)).collect();
    calls.sort();
    calls.iter().rev().take(10).for_each(|(count, target)| println!("{count:>10} {target:#x}"));
    Ok(())
}
