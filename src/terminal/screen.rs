//! Draws the guest's text screen on the terminal's alternate screen.

use std::io::{self, Write};

use crossterm::style::{Attribute, Color, Print, ResetColor, SetAttribute, SetBackgroundColor, SetForegroundColor};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use sysemu_pc::{Cell, Screen};

/// Light grey on black is drawn in the terminal's own colours.
const PLAIN_ATTRIBUTE: u8 = 0x07;

/// Owns the alternate screen, and gives it back when dropped.
pub struct ScreenView {
    shown: Option<Picture>,
}

#[derive(PartialEq)]
struct Picture {
    screen: Screen,
    status: String,
    size: (u16, u16),
}

impl ScreenView {
    pub fn open() -> io::Result<Self> {
        execute!(io::stdout(), terminal::EnterAlternateScreen, terminal::DisableLineWrap)?;
        Ok(Self { shown: None })
    }

    /// Draws `screen` with `status` below it, unless they are there already.
    pub fn draw(&mut self, screen: Screen, status: String) -> io::Result<()> {
        let fitting = (Screen::COLUMNS as u16, Screen::ROWS as u16 + 1);
        let size = terminal::size().ok().filter(|&(columns, rows)| columns > 0 && rows > 1).unwrap_or(fitting);
        let frame = Picture { screen, status, size };
        if self.shown.as_ref() != Some(&frame) {
            let mut out = io::stdout().lock();
            out.write_all(&frame.encode()?)?;
            out.flush()?;
            self.shown = Some(frame);
        }
        Ok(())
    }
}

impl Picture {
    fn encode(&self) -> io::Result<Vec<u8>> {
        let (columns, rows) = (usize::from(self.size.0), Screen::ROWS.min(usize::from(self.size.1) - 1));
        // A short terminal shows the rows that end at the cursor.
        let top = self.screen.cursor.map_or(0, |cursor| (cursor.row + 1).saturating_sub(rows));
        let mut out = Vec::new();
        queue!(out, cursor::Hide)?;
        for (row, cells) in (0..).zip(self.screen.rows().skip(top).take(rows)) {
            queue!(out, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine))?;
            for run in cells[..cells.len().min(columns)].chunk_by(|a, b| a.attribute == b.attribute) {
                set_colours(&mut out, run[0])?;
                queue!(out, Print(run.iter().map(|cell| cell.glyph()).collect::<String>()), ResetColor)?;
            }
        }
        queue!(out, cursor::MoveTo(0, rows as u16), Clear(ClearType::FromCursorDown))?;
        queue!(out, SetAttribute(Attribute::Reverse), Print(&self.status), SetAttribute(Attribute::Reset))?;
        if let Some(at) = self.screen.cursor {
            queue!(out, cursor::MoveTo(at.column as u16, (at.row - top) as u16), cursor::Show)?;
        }
        Ok(out)
    }
}

fn set_colours(out: &mut Vec<u8>, cell: Cell) -> io::Result<()> {
    if cell.attribute == PLAIN_ATTRIBUTE {
        return Ok(());
    }
    let (foreground, background) = (Color::AnsiValue(cell.foreground()), Color::AnsiValue(cell.background()));
    queue!(out, SetForegroundColor(foreground), SetBackgroundColor(background))
}

impl Drop for ScreenView {
    fn drop(&mut self) {
        // A terminal that has gone needs no restoring.
        let _ = execute!(io::stdout(), cursor::Show, terminal::EnableLineWrap, terminal::LeaveAlternateScreen);
    }
}
