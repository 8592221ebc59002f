//! `--packets` on a PC

use std::io::{self, Write};

use anyhow::Result;
use sysemu_flows::{Direction, Traffic, traffic};
use sysemu_replay::{Point, Replay};
use sysemu_session::Activity;
use sysemu_text::Count;

use super::pcap::{self, Capture};
use crate::output::{Format, Report, Status};
use crate::progress::Progress;
use crate::render::At;

pub fn run(replay: &Replay, point: Point, capture: Option<Capture>, format: Format) -> Result<Status> {
    let report = Progress::during(Activity::Replaying, || traffic(replay, point))?;
    if let Some(capture) = capture {
        let frames = report.packets.iter().map(|packet| (packet.time_ns, &packet.bytes[..]));
        capture.write(pcap::LINKTYPE_ETHERNET, frames)?;
    }
    format.print(&report)?;
    Ok(Status::Fine)
}

impl Report for Traffic {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "Frames up to {}: {}.", At(self.at), Count(self.packets.len() as u64))?;
        if !self.packets.is_empty() {
            writeln!(out, "\n     seconds  way  bytes  tainted")?;
        }
        self.packets.iter().try_for_each(|packet| {
            let (seconds, length, tainted) = (packet.time_ns as f64 / 1e9, packet.length, packet.tainted_bytes);
            let way = if packet.direction == Direction::In { "in" } else { "out" };
            writeln!(out, "{seconds:12.6}  {way:3}  {length:5}  {tainted:7}  {}", packet.summary)
        })
    }
}
