//! Keeps a guest's escape sequences to drawing its own text.
//!
//! Others set the terminal's title or the clipboard, or make it type an answer into the user's shell.

use std::fmt::Write;

use anstyle_parse::{Params, Parser, Perform};

/// The control sequences that move the cursor, erase, scroll and set colours.
const DRAWING: &[u8] = b"@ABCDEFGHJKLMPSTXZdfmrsu";
/// The escapes that save the cursor, restore it, or move it by a line.
const DRAWING_ESCAPES: &[u8] = b"78DEM";
/// What a full-screen program needs besides: modes, tab stops, and reports of the cursor and the terminal's type.
const INTERACTIVE: &[u8] = b"cghlnq";
const INTERACTIVE_ESCAPES: &[u8] = b"=>H";

/// A filter on one stream. A sequence may come in pieces.
#[derive(Default)]
pub struct EscapeFilter(Parser);

impl EscapeFilter {
    /// What may be shown of `bytes`. With `is_interactive`, the terminal's answers go to the guest.
    pub fn pass(&mut self, bytes: &[u8], is_interactive: bool) -> String {
        let mut passed = Passed { text: String::new(), is_interactive };
        bytes.iter().for_each(|&byte| self.0.advance(&mut passed, byte));
        passed.text
    }
}

/// Each sequence is spelled anew, so a terminal cannot read it otherwise than the parser did. Control strings have no
/// method here, and so are dropped.
struct Passed {
    text: String,
    is_interactive: bool,
}

impl Perform for Passed {
    fn print(&mut self, character: char) {
        self.text.extend(Some(character).filter(|character| !character.is_control()));
    }

    fn execute(&mut self, byte: u8) {
        self.text.extend(matches!(byte, b'\x07'..=b'\r').then_some(char::from(byte)));
    }

    fn csi_dispatch(&mut self, parameters: &Params, intermediates: &[u8], is_too_long: bool, action: u8) {
        let draws = intermediates.is_empty() && DRAWING.contains(&action);
        if is_too_long || !(draws || self.is_interactive && INTERACTIVE.contains(&action)) {
            return;
        }
        let (private, rest) = intermediates.split_at(intermediates.iter().take_while(|&&byte| byte >= b'<').count());
        let spell = |group: &[u16]| group.iter().map(u16::to_string).collect::<Vec<_>>().join(":");
        let numbers = parameters.iter().map(spell).collect::<Vec<_>>().join(";");
        let [private, rest] = [private, rest].map(String::from_utf8_lossy);
        let numbers = if numbers == "0" && action != b'm' { "" } else { &numbers };
        write!(self.text, "\x1b[{private}{numbers}{rest}{}", char::from(action)).expect("a string takes any text");
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, action: u8) {
        let is_allowed = match intermediates {
            [] => DRAWING_ESCAPES.contains(&action) || self.is_interactive && INTERACTIVE_ESCAPES.contains(&action),
            // The characters for drawing lines.
            b"(" => self.is_interactive && matches!(action, b'0' | b'B'),
            _ => false,
        };
        if is_allowed {
            self.text.extend([&[0x1b], intermediates, &[action]].concat().into_iter().map(char::from));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passed(bytes: &[u8], is_interactive: bool) -> String {
        let mut filter = EscapeFilter::default();
        bytes.chunks(1).map(|piece| filter.pass(piece, is_interactive)).collect()
    }

    #[test]
    fn text_colours_and_movement_pass() {
        let text = "é\tb\x08\r\n\x1b[1;38:5:200mred\x1b[0m\x1b[2J\x1b[H\x1b7";
        assert_eq!(passed(text.as_bytes(), false), text);
    }

    #[test]
    fn titles_the_clipboard_and_other_strings_never_pass() {
        for sequence in [
            &b"\x1b]0;title\x07"[..],
            b"\x1b]52;c;aGk=\x1b\\",
            b"\x1bPtmux;text\x1b\\",
            b"\x1b_Gimage\x1b\\",
            b"\x1b[21t",
            b"\x1b[5i",
            b"\x1bc\x05\xc2\x9d\x9d",
        ] {
            for is_interactive in [false, true] {
                assert_eq!(passed(&[b"a", sequence, b"b"].concat(), is_interactive), "ab", "{sequence:x?}");
            }
        }
    }

    #[test]
    fn questions_and_modes_pass_only_where_the_guest_gets_the_answers() {
        let text = "\x1b[6n\x1b[c\x1b[?1049h\x1b[2 q";
        assert_eq!([false, true].map(|it| passed(text.as_bytes(), it)), ["", text]);
    }
}
