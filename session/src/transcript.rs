//! What the guest has printed since a `wait` last matched.

use std::collections::BTreeMap;

use memchr::memmem;
use sysemu_core::{Channel, Output};

/// More is dropped from the front, so that a guest which prints for ever does not fill the host's memory.
const MAX_BYTES: usize = 4 << 20;
/// How much is kept to show what the guest printed instead.
const EXCERPT_BYTES: usize = 80;

/// The unmatched text of each screen and serial line. Carriage returns are left out, so `\n` matches any line end.
#[derive(Default)]
pub struct Transcript {
    streams: BTreeMap<(usize, Channel), Stream>,
    latest: Option<(usize, Channel)>,
}

#[derive(Default)]
struct Stream {
    text: Vec<u8>,
    /// How much of the text was there at the last search.
    searched: usize,
}

impl Stream {
    fn discard(&mut self, bytes: usize) {
        self.text.drain(..bytes);
        self.searched = self.searched.saturating_sub(bytes);
    }
}

impl Transcript {
    pub fn add(&mut self, output: &Output) {
        let key = *self.latest.insert((output.processor, output.channel));
        let stream = self.streams.entry(key).or_default();
        stream.text.extend(without_returns(&output.bytes));
        if stream.text.len() > MAX_BYTES {
            stream.discard(stream.text.len() - MAX_BYTES / 2);
        }
    }

    /// Whether `text` has been printed. If so, it and everything before it will not match again.
    pub fn take_match(&mut self, text: &[u8]) -> bool {
        let text: Vec<u8> = without_returns(text).collect();
        let end_in = |stream: &Stream| memmem::find(&stream.text, &text).map(|start| start + text.len());
        let matched = self.streams.values().any(|stream| end_in(stream).is_some());
        for stream in self.streams.values_mut() {
            if matched {
                // A guest that prints to both consoles must not match twice.
                stream.discard(end_in(stream).unwrap_or(stream.searched));
            } else {
                stream.discard(stream.text.len().saturating_sub(text.len().max(EXCERPT_BYTES)));
                stream.searched = stream.text.len();
            }
        }
        matched
    }

    /// The end of what was printed last.
    pub fn excerpt(&self) -> &[u8] {
        excerpt(self.latest.and_then(|key| self.streams.get(&key)).map_or(&[], |stream| &stream.text))
    }
}

/// As much of the end of `text` as an error shows.
pub fn excerpt(text: &[u8]) -> &[u8] {
    &text[text.len().saturating_sub(EXCERPT_BYTES)..]
}

fn without_returns(bytes: &[u8]) -> impl Iterator<Item = u8> {
    bytes.iter().copied().filter(|&byte| byte != b'\r')
}

#[cfg(test)]
mod tests {
    use sysemu_core::Nanos;

    use super::*;

    fn print(transcript: &mut Transcript, channel: Channel, text: &str) {
        transcript.add(&Output { processor: 0, channel, time: Nanos(0), bytes: text.into(), tags: Vec::new() });
    }

    #[test]
    fn text_matches_once_even_when_it_comes_in_parts_and_on_both_consoles() {
        let mut transcript = Transcript::default();
        for part in ["old\r\nlog", "in: rest"] {
            assert!(!transcript.take_match(b"\nlogin: "));
            print(&mut transcript, Channel::Serial, part);
            print(&mut transcript, Channel::Screen, part);
        }
        assert!(transcript.take_match(b"\nlogin: "));
        assert!(!transcript.take_match(b"login: ") && !transcript.take_match(b"old"));
        assert!(transcript.take_match(b"rest"));
    }

    #[test]
    fn a_match_also_ends_what_the_other_console_printed_before() {
        let mut transcript = Transcript::default();
        print(&mut transcript, Channel::Screen, "$ ");
        assert!(!transcript.take_match(b"done"));
        print(&mut transcript, Channel::Serial, "done");
        assert!(transcript.take_match(b"done") && !transcript.take_match(b"$ "));
    }
}
