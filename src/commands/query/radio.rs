//! `--packets` on motes

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use sysemu_motes::{Packets, ReceiveOutcome, packets};
use sysemu_replay::{Point, Recording, Replay};
use sysemu_session::Activity;
use sysemu_text::Count;

use super::pcap::{self, Capture};
use crate::output::{Format, Report, Status};
use crate::progress::Progress;

pub fn run(
    recording: &Recording,
    point: Point,
    only: Option<usize>,
    capture: Option<Capture>,
    format: Format,
) -> Result<Status> {
    let report = Progress::during(Activity::Replaying, || packets(&Replay::new(recording), point, only))?;
    if let Some(capture) = capture {
        let frames = report.packets.iter().map(|packet| (packet.time_ns, &packet.bytes[..]));
        capture.write(pcap::LINKTYPE_IEEE802_15_4_WITHFCS, frames)?;
    }
    format.print(&report)?;
    Ok(Status::Fine)
}

fn in_words(fate: ReceiveOutcome) -> &'static str {
    match fate {
        ReceiveOutcome::Delivered => "delivered",
        ReceiveOutcome::Collision => "collision",
        ReceiveOutcome::Loss => "loss",
        ReceiveOutcome::RadioOff => "radio off",
        ReceiveOutcome::FifoOverflow => "FIFO overflow",
        ReceiveOutcome::Filtered => "filtered",
    }
}

impl Report for Packets {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut totals = BTreeMap::<_, u64>::new();
        for packet in &self.packets {
            let sender = packet.sender.map_or("injected".into(), |id| format!("mote {id}"));
            let bytes: String = packet.bytes.iter().map(|byte| format!(" {byte:02x}")).collect();
            writeln!(out, "{:.6} s, {sender}, channel {}:{bytes}", packet.time_ns as f64 / 1e9, packet.channel)?;
            let mut motes = BTreeMap::<_, Vec<_>>::new();
            for reception in &packet.receivers {
                motes.entry(reception.fate).or_default().push(reception.mote.to_string());
                *totals.entry(reception.fate).or_default() += 1;
            }
            motes.into_iter().try_for_each(|(fate, ids)| writeln!(out, "  {}: {}", in_words(fate), ids.join(" ")))?;
        }
        let totals: String =
            totals.into_iter().map(|(fate, count)| format!("; {} {}", in_words(fate), Count(count))).collect();
        writeln!(out, "Frames up to {}: {}{totals}.", self.span, Count(self.packets.len() as u64))
    }
}
