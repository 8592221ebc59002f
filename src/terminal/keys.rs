//! Tells the keys meant for sysemu from those meant for the guest.

use sysemu_session::Action;

/// Ctrl-A: the next key is a command.
const ESCAPE: u8 = 0x01;

/// The commands, as a person is told them.
pub const HELP: &str = "Ctrl-A then: X quit, T taint on/off, M mark, A send Ctrl-A";

/// Remembers an escape key whose command has not come yet.
#[derive(Default)]
pub struct Keys {
    escaped: bool,
}

impl Keys {
    /// What a person who typed `bytes` wants.
    pub fn interpret(&mut self, bytes: &[u8]) -> Vec<Action> {
        let mut actions = Vec::new();
        for &byte in bytes {
            let action = match (std::mem::take(&mut self.escaped), byte) {
                (false, ESCAPE) => {
                    self.escaped = true;
                    continue;
                }
                (false, _) => Action::Input(vec![byte]),
                // A letter counts in either case, and with Ctrl still held.
                (true, _) => match if byte < b' ' { byte | 0x60 } else { byte.to_ascii_lowercase() } {
                    b'x' => Action::Quit,
                    b't' => Action::SwitchTaint,
                    b'm' => Action::Mark,
                    b'a' => Action::Input(vec![ESCAPE]),
                    _ => continue,
                },
            };
            // Kept together, the bytes of an arrow key stay one key.
            match (actions.last_mut(), action) {
                (Some(Action::Input(earlier)), Action::Input(more)) => earlier.extend(more),
                (_, action) => actions.push(action),
            }
        }
        actions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_taken_out_of_the_input_even_across_reads() {
        let mut keys = Keys::default();
        let input = |text: &str| Action::Input(text.into());
        assert_eq!(keys.interpret(b"ab\x01Tc\x01\x01\x01"), [input("ab"), Action::SwitchTaint, input("c\x01")]);
        assert_eq!(keys.interpret(b"m\x01\x18"), [Action::Mark, Action::Quit]);
        assert_eq!(keys.interpret(b"\x018\x014\x01-"), [], "these differ from X, T and M only in their high bits");
    }
}
