//! Each frame, and its fate at each receiver.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use sysemu_micaz::{FrameId, MoteEventKind, ReceiveOutcome};
use sysemu_replay::{Point, Replay};

use crate::observe::{MoteError, Span, observe};

#[derive(Clone, Debug, Serialize)]
pub struct Packets {
    #[serde(flatten)]
    pub span: Span,
    /// Those that have been sent in full, in order of time.
    pub packets: Vec<Packet>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Packet {
    /// When its preamble began.
    pub time_ns: u64,
    /// The sender's ID, unless it was injected.
    pub sender: Option<u16>,
    pub channel: u8,
    pub length: usize,
    /// From the frame control field to the checksum.
    #[serde(serialize_with = "in_hexadecimal")]
    pub bytes: Vec<u8>,
    /// One for each mote in range.
    pub receivers: Vec<Reception>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Reception {
    pub mote: u16,
    pub fate: ReceiveOutcome,
    pub dbm: i8,
}

fn in_hexadecimal<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&hex::encode(bytes))
}

/// The frames up to `point`: all, or those that one processor sent or was in range of.
pub fn packets(replay: &Replay, point: Point, processor: Option<usize>) -> Result<Packets, MoteError> {
    let (mut sent, mut heard) = (BTreeMap::new(), BTreeMap::<FrameId, BTreeMap<_, _>>::new());
    let (span, ids) = observe(replay, point, |event| match event.what {
        MoteEventKind::Sent { frame, channel, bytes } => _ = sent.insert(frame, (channel, bytes)),
        MoteEventKind::Heard { frame, fate, dbm } => {
            _ = heard.entry(frame).or_default().insert(event.mote, (fate, dbm))
        }
        _ => {}
    })?;
    let packet = |(frame, (channel, bytes)): (FrameId, (u8, Vec<u8>))| {
        let fates = heard.remove(&frame).unwrap_or_default();
        let concerns = processor.is_none_or(|index| frame.mote == index || fates.contains_key(&index));
        let receivers =
            fates.into_iter().map(|(index, (fate, dbm))| Reception { mote: ids[index], fate, dbm }).collect();
        let sender = (!frame.injected).then(|| ids[frame.mote]);
        concerns.then_some(Packet { time_ns: frame.start.0, sender, channel, length: bytes.len(), bytes, receivers })
    };
    let mut packets: Vec<_> = sent.into_iter().filter_map(packet).collect();
    // A frame for several motes is injected into each.
    packets.dedup_by(|next, first| {
        let is_same =
            (next.sender, first.sender, next.time_ns, &next.bytes) == (None, None, first.time_ns, &first.bytes);
        if is_same {
            first.receivers.append(&mut next.receivers);
        }
        is_same
    });
    Ok(Packets { span, packets })
}
