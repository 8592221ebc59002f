//! `--pcap`

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use sysemu_host::PcapWriter;
use sysemu_replay::Recording;

use crate::output::write_private;

pub const LINKTYPE_ETHERNET: u32 = 1;
pub const LINKTYPE_IEEE802_15_4_WITHFCS: u32 = 195;

/// Writes `frames`, each with its guest time in nanoseconds.
pub fn write<'a>(
    path: &Path,
    source: &Recording,
    link_type: u32,
    mut frames: impl Iterator<Item = (u64, &'a [u8])>,
) -> Result<()> {
    write_private(path, source, |file| {
        let mut pcap = PcapWriter::new(file, link_type)?;
        frames.try_for_each(|(time_ns, bytes)| pcap.write(Duration::from_nanos(time_ns), bytes))
    })
}
