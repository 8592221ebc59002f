//! What the tainted sources delivered, from the input log.

use sysemu_core::Channel;
use sysemu_pc::keyboard::typed_text;
use sysemu_pc::tcp_payload;
use sysemu_replay::{Action, InitialTag, Point, Replay, ReplayError, Replayer, TaggedPlace};
use sysemu_taint::Source;

use crate::forms::Secrets;

/// The tainted input of a whole recording.
pub(crate) struct TaintedInput {
    pub secrets: Secrets,
    /// No byte is tainted before this point, or ever if there is none.
    pub start: Option<Point>,
    /// Whether a source lies inside the machine, so that the log does not show all that it delivered.
    pub is_inside: bool,
    /// Whether the gateway ever sent the guest a frame, as it must before the guest can address it.
    pub has_network: bool,
}

/// Bytes that came one after the other from one source, with one tag.
struct Delivery {
    processor: usize,
    source: Source,
    tag: u8,
    bytes: Vec<u8>,
}

impl TaintedInput {
    /// Reads the log. It moves `replayer` only if bytes were tagged in place, since the log does not hold those.
    pub fn read(replay: &Replay, replayer: &mut Replayer) -> Result<Self, ReplayError> {
        let (mut open, mut closed): (Vec<Delivery>, Vec<Delivery>) = Default::default();
        let (mut start, mut has_network) = (None, false);
        for (index, entry) in (0..).zip(replay.tagged_entries()) {
            let (entry, tag) = entry?;
            let (processor, here) = (entry.moment.processor, Point::Time { time: entry.moment.time, entries: index });
            has_network |= matches!(entry.action, Action::Input { channel: Channel::Network, .. });
            match entry.action {
                Action::Input { source: Some(source), bytes, channel: Channel::Network } if tag != 0 => {
                    start.get_or_insert(here);
                    let bytes = bytes[tcp_payload(&bytes).unwrap_or_default()].to_vec();
                    closed.push(Delivery { processor, source, tag, bytes });
                }
                Action::Input { source: Some(source), bytes, channel } if tag != 0 => {
                    start.get_or_insert(here);
                    let continues =
                        |it: &&mut Delivery| (it.processor, &it.source, it.tag) == (processor, &source, tag);
                    // A frame stands alone, and so does each secret that the agent hands over.
                    if channel == Channel::Radio || (channel, &source) == (Channel::Transfer, &Source::Secret) {
                        closed.push(Delivery { processor, source, tag, bytes });
                    } else if let Some(stream) = open.iter_mut().find(continues) {
                        stream.bytes.extend(bytes);
                    } else {
                        open.push(Delivery { processor, source, tag, bytes });
                    }
                }
                Action::Tag { source, places } if tag != 0 => {
                    start.get_or_insert(here);
                    replayer.seek(here)?;
                    let values = places.iter().filter_map(|place| value_of(replayer, processor, place));
                    closed.extend(values.map(|bytes| Delivery { processor, source: source.clone(), tag, bytes }));
                }
                Action::TaintOn(_) | Action::TaintOff => closed.append(&mut open),
                _ => {}
            }
        }
        let (mut streams, mut blobs) = (Vec::new(), Vec::new());
        for Delivery { source, bytes, .. } in closed.into_iter().chain(open) {
            match source {
                Source::Keyboard => streams.push(typed_text(&bytes)),
                Source::Serial | Source::Network => streams.push(bytes),
                _ => blobs.push(bytes),
            }
        }
        let recording = replay.recording();
        let is_inside = delivers_from_inside(replay, replayer)?;
        if is_inside {
            let power_on = recording.checkpoints()[0].position.point();
            replayer.seek(*start.insert(power_on))?;
            let value = |it: &InitialTag| value_of(replayer, it.processor, &TaggedPlace::Memory(it.range.clone()));
            blobs.extend(replay.taint_rules().initial.iter().filter_map(value));
            blobs.dedup();
        }
        Ok(Self { secrets: Secrets::new(&streams, &blobs), start, is_inside, has_network })
    }
}

fn delivers_from_inside(replay: &Replay, replayer: &mut Replayer) -> Result<bool, ReplayError> {
    let sources = &replay.taint_rules().settings.sources;
    if sources.iter().any(|listed| matches!(listed.source, Source::Radio | Source::Adc | Source::AdcOf(_))) {
        replayer.seek(replay.recording().end().point())?;
    }
    let names_variable = sources.iter().any(|listed| matches!(listed.source, Source::Symbol(_)));
    Ok(names_variable || replayer.machine().inner_tagged_bytes() > 0)
}

fn value_of(replayer: &Replayer, processor: usize, place: &TaggedPlace) -> Option<Vec<u8>> {
    let processor = *replayer.machine().processors().get(processor)?;
    let bytes = match place {
        TaggedPlace::Memory(range) => processor.state.memory.bytes().get(range.start as usize..range.end as usize)?,
        TaggedPlace::Register(name) => {
            let register = processor.architecture().layout().registers.iter().find(|it| it.name == *name)?;
            &processor.state.registers().bytes()[register.bytes.clone()]
        }
    };
    Some(bytes.to_vec())
}
