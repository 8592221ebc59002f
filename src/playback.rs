//! Prints again what a recorded guest printed.

use anyhow::{Result, ensure};
use sysemu_core::{Nanos, Output};
use sysemu_micaz::Network;
use sysemu_replay::{Board, Point, Replay, Replayer};
use sysemu_session::program::{Printed, RecordedProgram};
use sysemu_session::stdio::Stdio;
use sysemu_session::{Frontend, SerialLines, console_of};

use crate::output::note;
use crate::terminal::{ProgramStreams, StreamSetup, Terminal};

/// The guest time between two looks at the output. A console's text is dated no more finely.
const SLICE: u64 = 100_000_000;
const DATED_SLICE: u64 = 200_000;

pub struct Playback {
    /// The one processor of a network to show.
    pub mote: Option<usize>,
    pub shows_moments: bool,
    /// Whether standard output is kept for a JSON document.
    pub keeps_stdout: bool,
}

impl Playback {
    /// Returns how many instructions it has replayed.
    pub fn play(&self, replay: &Replay) -> Result<u64> {
        let is_pc = matches!(replay.recording().description().board, Board::Pc(_));
        ensure!(is_pc || !self.shows_moments, "--moments needs a recording of the PC");
        let mut replayer = replay.replayer()?;
        match RecordedProgram::of(replay.recording())? {
            Some(program) => self.program(&mut replayer, program)?,
            None => self.console(&mut replayer)?,
        }
        Ok(replayer.replayed_instructions())
    }

    fn program(&self, replayer: &mut Replayer, program: RecordedProgram) -> Result<()> {
        let mut printed = Printed::new(replayer.recording(), program);
        let (mut streams, mut is_mid_line) = (ProgramStreams::new(self.keeps_stdout, Default::default()), [false; 4]);
        replayer.seek(program.start())?;
        while let Some(outputs) = next_outputs(replayer, SLICE)? {
            for output in outputs {
                for (stream, bytes) in printed.take(&output)? {
                    streams.write(stream, &self.dated(&bytes, output.time, &mut is_mid_line[stream as usize]))?;
                }
            }
        }
        Ok(())
    }

    fn console(&self, replayer: &mut Replayer) -> Result<()> {
        let (end, console) = (replayer.recording().end().time, console_of(replayer.recording()));
        let mut terminal = Terminal::new(StreamSetup {
            console: Some(console),
            keeps_stdout: self.keeps_stdout,
            ..StreamSetup::default()
        });
        let (mut lines, mut is_mid_line) = (SerialLines::new(replayer.recording().description(), self.mote), false);
        replayer.seek(Point::time(Nanos(0)))?;
        while let Some(outputs) = next_outputs(replayer, if self.shows_moments { DATED_SLICE } else { SLICE })? {
            let (mut text, now) = (Vec::new(), replayer.machine().now());
            for output in outputs.iter().filter(|output| output.channel == console.output()) {
                text.extend(self.dated(&lines.show(output), output.time, &mut is_mid_line));
            }
            text.extend(lines.release(if now < end { now } else { Nanos::NEVER }));
            terminal.print(&text)?;
            terminal.refresh(replayer.machine(), replayer.tagger())?;
        }
        drop(terminal);
        Network::of(replayer.machine()).into_iter().flat_map(Network::restarts).for_each(note);
        Ok(())
    }

    /// `text`, with `time` before each line that starts in it if that is wanted.
    fn dated(&self, text: &[u8], Nanos(time): Nanos, is_mid_line: &mut bool) -> Vec<u8> {
        let (mut dated, moment) = (Vec::new(), format!("[t={}.{:09}s] ", time / 1_000_000_000, time % 1_000_000_000));
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            dated.extend(moment.bytes().filter(|_| self.shows_moments && !*is_mid_line));
            dated.extend(line);
            *is_mid_line = !line.ends_with(b"\n");
        }
        dated
    }
}

/// What the machine says in the next `slice` of guest time, or `None` at the end.
fn next_outputs(replayer: &mut Replayer, slice: u64) -> Result<Option<Vec<Output>>> {
    let (now, mut outputs) = (replayer.machine().now(), Vec::new());
    if now >= replayer.recording().end().time {
        return Ok(None);
    }
    replayer.run_with_output(Point::time(Nanos(now.0.saturating_add(slice))), None, &mut |it| outputs.push(it))?;
    Ok(Some(outputs))
}
