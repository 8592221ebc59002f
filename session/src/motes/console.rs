//! Shows the serial lines of several motes as one text.

use sysemu_core::{Channel, Nanos, Output};
use sysemu_replay::{Board, Description};

use super::serial_frames::SerialFrames;

/// How long a mote's text waits for another mote to finish its line.
const TIMEOUT: u64 = 100_000_000;

/// Passes on what one chosen processor prints, or else heads each mote's lines with its ID and keeps them whole,
/// with TinyOS's frames decoded.
#[derive(Default)]
pub struct SerialLines {
    ids: Vec<u16>,
    /// One for each mote.
    frames: Vec<SerialFrames>,
    chosen: Option<usize>,
    /// Who has printed part of a line.
    open: Option<usize>,
    /// What others have printed meanwhile, oldest first.
    waiting: Vec<Output>,
}

impl SerialLines {
    pub fn new(description: &Description, chosen: Option<usize>) -> Self {
        let ids: Vec<u16> = match &description.board {
            Board::Micaz(config) => config.motes.iter().map(|mote| mote.id).collect(),
            Board::Pc(_) => Vec::new(),
        };
        Self { frames: vec![SerialFrames::default(); ids.len()], ids, chosen, ..Self::default() }
    }

    /// What to show now. `output` holds no more than one line if it is a mote's.
    pub fn show(&mut self, output: &Output) -> Vec<u8> {
        match self.chosen {
            Some(chosen) if chosen != output.processor => Vec::new(),
            None if let Some(frames) = self.frames.get_mut(output.processor) => {
                let text = frames.decode(&output.bytes, output.time);
                self.queue(output.processor, output.time, &text);
                self.release(output.time)
            }
            _ => output.bytes.clone(),
        }
    }

    fn queue(&mut self, processor: usize, time: Nanos, text: &[u8]) {
        let line =
            |bytes: &[u8]| Output { processor, channel: Channel::Serial, time, bytes: bytes.into(), tags: Vec::new() };
        self.waiting.extend(text.split_inclusive(|&byte| byte == b'\n').map(line));
    }

    /// The text that need not wait beyond `now`. With [`Nanos::NEVER`], that is all of it.
    pub fn release(&mut self, now: Nanos) -> Vec<u8> {
        for processor in 0..self.frames.len() {
            let held = self.frames[processor].release(now);
            self.queue(processor, now, &held);
        }
        let mut text = Vec::new();
        while let Some(index) = self.next_to_show(now) {
            let Output { processor, bytes, .. } = self.waiting.remove(index);
            if self.open != Some(processor) && self.ids.len() > 1 {
                text.extend(self.open.map(|_| b'\n'));
                text.extend(format!("[{}] ", self.ids[processor]).bytes());
            }
            self.open = Some(processor).filter(|_| !bytes.ends_with(b"\n"));
            text.extend(bytes);
        }
        text
    }

    fn next_to_show(&self, now: Nanos) -> Option<usize> {
        let is_due = self.waiting.first()?.time.0.saturating_add(TIMEOUT) <= now.0;
        let continuing = self.waiting.iter().position(|output| Some(output.processor) == self.open);
        continuing.or((self.open.is_none() || is_due).then_some(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_stay_whole_but_a_prompt_holds_nobody_up() {
        let mut lines =
            SerialLines { ids: vec![4, 7], frames: vec![SerialFrames::default(); 2], ..SerialLines::default() };
        let mut text = Vec::new();
        for (processor, part) in [(0, "one "), (1, "two "), (1, "lines\n"), (0, "line\n"), (0, "> "), (1, "late\n")] {
            let (channel, time) = (Channel::Serial, Nanos(0));
            text.extend(lines.show(&Output { processor, channel, time, bytes: part.into(), tags: Vec::new() }));
        }
        assert_eq!(text, b"[4] one line\n[7] two lines\n[4] > ");
        assert_eq!(lines.release(Nanos(TIMEOUT)), b"\n[7] late\n");
    }
}
