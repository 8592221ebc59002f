//! Shows the serial lines of several motes as one text.

use sysemu_core::{Nanos, Output};
use sysemu_replay::{Board, Description};

/// How long a mote's text waits for another mote to finish its line.
const TIMEOUT: u64 = 100_000_000;

/// Passes on what one chosen processor prints, or else heads each mote's lines with its ID and keeps them whole.
#[derive(Default)]
pub struct SerialLines {
    ids: Vec<u16>,
    chosen: Option<usize>,
    /// Who has printed part of a line.
    open: Option<usize>,
    /// What others have printed meanwhile, oldest first.
    waiting: Vec<Output>,
}

impl SerialLines {
    pub fn new(description: &Description, chosen: Option<usize>) -> Self {
        let ids = match &description.board {
            Board::Micaz(config) => config.motes.iter().map(|mote| mote.id).collect(),
            Board::Pc(_) => Vec::new(),
        };
        Self { ids, chosen, ..Self::default() }
    }

    /// What to show now. `output` holds no more than one line if it is a mote's.
    pub fn show(&mut self, output: &Output) -> Vec<u8> {
        match self.chosen {
            Some(chosen) if chosen != output.processor => Vec::new(),
            None if self.ids.len() > 1 => {
                self.waiting.push(output.clone());
                self.release(output.time)
            }
            _ => output.bytes.clone(),
        }
    }

    /// The text that need not wait beyond `now`. With [`Nanos::NEVER`], that is all of it.
    pub fn release(&mut self, now: Nanos) -> Vec<u8> {
        let mut text = Vec::new();
        while let Some(index) = self.next_to_show(now) {
            let Output { processor, bytes, .. } = self.waiting.remove(index);
            if self.open != Some(processor) {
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
    use sysemu_core::Channel;

    use super::*;

    #[test]
    fn lines_stay_whole_but_a_prompt_holds_nobody_up() {
        let mut lines = SerialLines { ids: vec![4, 7], ..SerialLines::default() };
        let mut text = Vec::new();
        for (processor, part) in [(0, "one "), (1, "two "), (1, "lines\n"), (0, "line\n"), (0, "> "), (1, "late\n")] {
            let (channel, time) = (Channel::Serial, Nanos(0));
            text.extend(lines.show(&Output { processor, channel, time, bytes: part.into(), tags: Vec::new() }));
        }
        assert_eq!(text, b"[4] one line\n[7] two lines\n[4] > ");
        assert_eq!(lines.release(Nanos(TIMEOUT)), b"\n[7] late\n");
    }
}
