//! Turns a copy of the cached boot into the guest of one run.

use anyhow::Result;
use sysemu_core::Schedule;
use sysemu_host::GuestMount;

use super::drives;
use crate::agent::{Agent, Contents, GuestFile};
use crate::config::{Hardware, RunOptions};
use crate::frontend::Activity;
use crate::live::Live;

/// What the guest needs, and where it has its own for when the host's folders do not.
const STAND_INS: [(&str, &str); 4] = [
    ("/bin/busybox", "/busybox/busybox"),
    ("/bin/sh", "/busybox/busybox"),
    ("/etc/passwd", "/.sysemu/passwd"),
    ("/etc/group", "/.sysemu/group"),
];

/// Gives it its date, its seed, its `mounts` and its `files`.
pub fn prepare(
    live: &mut Live,
    hardware: &Hardware,
    mounts: &[GuestMount],
    files: &[GuestFile],
    run_options: &RunOptions,
) -> Result<()> {
    let seed = run_options.seed.unwrap_or_default();
    if hardware.cpus > 1 {
        live.recorder.input(Schedule::Turns { nanoseconds: Schedule::USUAL_TURN, seed }.to_input(), None)?;
    }
    let mut agent = Agent(&mut *live);
    agent.personalise(run_options.guest_date(), run_options.host_entropy()?.unwrap_or([seed, 0, 0, 0]))?;
    agent.mount_shares(mounts)?;
    let link = |(path, target): (&str, &str)| GuestFile { path: path.into(), contents: Contents::Link(target.into()) };
    agent.install(&STAND_INS.map(link))?;
    drives::start(live, hardware)?;
    live.frontend.activity(Activity::Copying);
    let installed = Agent(&mut *live).install(files);
    live.frontend.activity(Activity::Idle);
    installed
}
