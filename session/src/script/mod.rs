//! Scripts: input for a guest, one step a line.

mod parse;
mod words;

use std::path::Path;
use std::time::Duration;

pub use parse::ScriptError;

use crate::console::Console;
use crate::motes::NetworkEvent;

/// How much guest time a step may wait for the guest, unless it says otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// One thing that a script does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Waits until the guest prints `text`.
    Wait { text: Vec<u8>, timeout: Duration },
    /// Types on the keyboard.
    Type(Vec<u8>),
    /// Writes to the serial line.
    Send(Vec<u8>),
    /// Tags the input that follows, with `label` if there is one.
    TaintOn { label: Option<String> },
    /// Leaves the input that follows clean.
    TaintOff,
    /// Lets guest time pass.
    Sleep(Duration),
    /// Names this moment.
    Mark(String),
    /// Enters an audit's secret.
    Secret,
    /// Judges an audit while its program keeps running.
    Check(String),
    /// Kills, reboots or moves a mote, or changes a link.
    Event(NetworkEvent),
}

/// A step and where it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// Counted from one.
    pub number: usize,
    pub step: Step,
}

/// A parsed script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script {
    /// What errors call it: its path, usually.
    pub name: String,
    pub lines: Vec<Line>,
}

impl Script {
    /// Reads and parses a file.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Self::from_text(&path.display().to_string(), &sysemu_text::read_file(path)?)
    }

    /// Parses `text`, which must hold a step.
    pub fn from_text(name: &str, text: &str) -> anyhow::Result<Self> {
        let script = Self::parse(name, text)?;
        anyhow::ensure!(!script.lines.is_empty(), "{} holds no step, so the run would end at once", script.name);
        Ok(script)
    }

    /// Parses `text`.
    pub fn parse(name: &str, text: &str) -> Result<Self, ScriptError> {
        let mut script = Self { name: name.into(), lines: Vec::new() };
        let mut moments = std::collections::HashMap::new();
        for (number, source) in (1..).zip(text.lines()) {
            let Some(step) = parse::step(source).map_err(|cause| script.error_at(number, cause))? else { continue };
            if let Step::Mark(name) | Step::Check(name) = &step
                && let Some(earlier) = moments.insert(name.clone(), number)
            {
                return Err(script.error_at(number, format!("line {earlier} already uses the name `{name}`")));
            }
            script.lines.push(Line { number, step });
        }
        Ok(script)
    }

    /// Asks `objection` about each step, so that what a machine cannot do is an error before it starts.
    pub fn validate(&self, objection: impl Fn(&Step) -> Option<String>) -> Result<(), ScriptError> {
        let first = self.lines.iter().find_map(|line| Some(self.error_at(line.number, objection(&line.step)?)));
        first.map_or(Ok(()), Err)
    }

    /// Whether any step gives input to `console`.
    pub fn writes_to(&self, console: Console) -> bool {
        let mut pairs = self.lines.iter().map(|line| (&line.step, console));
        pairs.any(|pair| matches!(pair, (Step::Type(_), Console::Screen) | (Step::Send(_), Console::Serial)))
    }

    /// An error that points at a line of this script.
    pub fn error_at(&self, line: usize, cause: String) -> ScriptError {
        ScriptError { script: self.name.clone(), line, cause }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn steps(text: &str) -> Vec<Step> {
        Script::parse("s", text).unwrap().lines.into_iter().map(|line| line.step).collect()
    }

    fn error(text: &str) -> String {
        Script::parse("login.txt", text).unwrap_err().to_string()
    }

    #[test]
    fn every_step_is_read() {
        let text = r##"
            # A comment.
            taint off   # another
            wait "a # b"
            WAIT	"Password: " 1.5 s
            Taint ON password
            type "x\n\t\"\\\x1b"
            send "é"
            sleep 2s
            mark logged-in
            secret
            check locked"##;
        let expected = [
            Step::TaintOff,
            Step::Wait { text: b"a # b".into(), timeout: DEFAULT_TIMEOUT },
            Step::Wait { text: b"Password: ".into(), timeout: Duration::from_millis(1500) },
            Step::TaintOn { label: Some("password".into()) },
            Step::Type(b"x\n\t\"\\\x1b".into()),
            Step::Send("é".into()),
            Step::Sleep(Duration::from_secs(2)),
            Step::Mark("logged-in".into()),
            Step::Secret,
            Step::Check("locked".into()),
        ];
        assert_eq!(steps(text), expected);
    }

    #[test]
    fn mistakes_name_the_line_and_the_cause() {
        assert_eq!(error("\n\nwiat \"x\""), "login.txt, line 3: `wiat` is not a step; did you mean `wait`?");
        for (text, cause) in [
            ("type alice", "in double quotes"),
            ("type “alice”", "straight double quotes"),
            ("type \"alice", "closing quote"),
            (r#"type "a\q""#, r"`\q` is not an escape"),
            (r#"type "\x1""#, "two hexadecimal digits"),
            ("type \"a\" \"b\"", "unexpected `\"b\"`"),
            ("send \"caf\u{fffd}\"", "save the file as UTF-8"),
            ("wait \"\"", "empty"),
            ("sleep 2", "needs a unit"),
            ("taint", "`on` or `off`"),
            ("kill", "like kill 3"),
            ("reboot two", "`two` is not"),
            ("move 1 5", "like move 3 10 20"),
            ("link 1 2 50", "from 0 to 1"),
            ("link 1 1 0", "different motes"),
            ("mark", "needs a name"),
            ("mark end", "already means"),
            ("mark 5s", "starts with a letter"),
            ("mark a\nmark a", "line 1 already uses"),
        ] {
            assert!(error(text).contains(cause), "{text}: {}", error(text));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn noise_is_a_script_or_an_error_in_it(text in r#"((wait|type|sleep|mark|taint on)?[ "\\#xé0-9.,sm]{0,12}\n){1,4}"#) {
            if let Err(error) = Script::parse("s", &text) {
                prop_assert!((1..=text.lines().count()).contains(&error.line));
            }
        }

        #[test]
        fn any_bytes_can_be_written(bytes: Vec<u8>) {
            let escaped: String = bytes.iter().map(|byte| format!("\\x{byte:02X}")).collect();
            prop_assert_eq!(steps(&format!("send \"{escaped}\"")), [Step::Send(bytes)]);
        }
    }
}
