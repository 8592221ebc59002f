//! `--pcap`

use std::time::Duration;

use anyhow::Result;
use sysemu_host::PcapWriter;

use crate::output::{OutputFile, Outputs};

pub const LINKTYPE_ETHERNET: u32 = 1;
pub const LINKTYPE_IEEE802_15_4_WITHFCS: u32 = 195;

/// A file for frames.
pub struct Capture<'a> {
    pub file: OutputFile,
    pub outputs: &'a Outputs,
}

impl Capture<'_> {
    /// Writes `frames`, each with its guest time in nanoseconds.
    pub fn write<'a>(&self, link_type: u32, mut frames: impl Iterator<Item = (u64, &'a [u8])>) -> Result<()> {
        self.outputs.write(&self.file, |file| {
            let mut pcap = PcapWriter::new(file, link_type)?;
            frames.try_for_each(|(time_ns, bytes)| pcap.write(Duration::from_nanos(time_ns), bytes))
        })
    }
}
