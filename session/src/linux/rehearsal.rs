//! A run that nobody sees, which has the kernel do what it does for most programs. It holds nothing of the user's.

use anyhow::Result;
use sysemu_core::Machine;
use sysemu_replay::Recording;

use super::{folders, setup};
use crate::agent::{Agent, Call, Contents, GuestFile, Launch, Streams, Syscall};
use crate::config::{Hardware, LinuxOptions, RunOptions};
use crate::frontend::Headless;
use crate::live::Live;
use crate::peripherals::Peripherals;
use crate::piece::Piece;
use crate::start;

/// It loads the host's programs where the host has them, and uses pipes, folders, files and timers.
const SCRIPT: &str =
    "ls -l /usr/ /etc/.rehearsal | sort > /tmp/list; cat /tmp/list /etc/group; rm /tmp/list; sleep 0.01";
const FILE_BYTES: usize = 256 << 10;

/// Goes on from `boot`, and returns the machine afterwards.
pub fn rehearse(boot: &Recording, hardware: &Hardware) -> Result<Box<dyn Machine>> {
    let (options, shares) =
        (RunOptions { seed: Some(0), ..RunOptions::default() }, folders::shares(&LinuxOptions::default())?);
    let (mounts, disk_only) = (shares.mounts(), Hardware { forwards: Vec::new(), ..hardware.clone() });
    let recorder = start::resume(boot, boot.end().point(), &options)?;
    let mut frontend = Headless;
    let mut live = Live::new(recorder, &mut frontend).with(Peripherals::open(&disk_only, shares)?);
    let contents = Contents::Regular { data: Piece::clean(vec![1; FILE_BYTES]), permissions: 0o644 };
    let files =
        ["/etc/.rehearsal", "/etc/group"].map(|path| GuestFile { path: path.into(), contents: contents.clone() });
    setup::prepare(&mut live, &Hardware { disk: None, swap_bytes: 0, ..disk_only }, &mounts, &files, &options)?;

    let mut agent = Agent(&mut live);
    agent.set_kernel_setting("vm/overcommit_memory", "1")?;
    agent.note_start()?;
    agent.raw_serial_line()?;
    let [_, output] = agent.pipe(2 * FILE_BYTES)?;
    let pid = agent.spawn(Launch {
        arguments: ["sh", "-c", SCRIPT].map(|word| vec![Piece::clean(word)]).into(),
        streams: Streams { files: [None, Some(output), Some(output)], ..Streams::default() },
        ..Launch::new("/bin/sh".into(), &[], "/".into())?
    })?;
    agent.watch_children()?;
    agent.call(Call::new(Syscall::Wait4).value(pid.into()).value(0).value(0).value(0))?;
    agent.is_full()?;
    Ok(live.recorder.into_machine())
}
