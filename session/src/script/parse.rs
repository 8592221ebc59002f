//! The grammar of a script's steps.

use std::str::FromStr;
use std::time::Duration;

use sysemu_micaz::Control;
use sysemu_text::{Escaped, closest, parse_duration};

use super::words::Words;
use super::{DEFAULT_TIMEOUT, Step};
use crate::motes::NetworkEvent;

const STEPS: [&str; 12] =
    ["wait", "type", "send", "taint", "sleep", "mark", "secret", "check", "kill", "reboot", "move", "link"];

/// A step that is miswritten, or that failed.
#[derive(Debug, thiserror::Error)]
#[error("{script}, line {line}{}{cause}", if cause.is_empty() { "" } else { ": " })]
pub struct ScriptError {
    pub script: String,
    pub line: usize,
    /// Empty if this is the context of another error.
    pub cause: String,
}

/// Parses one line. Blank lines and comments hold no step.
pub fn step(line: &str) -> Result<Option<Step>, String> {
    let mut words = Words::new(line);
    let step = words.word().map(|keyword| arguments(keyword, &mut words)).transpose()?;
    match words.rest() {
        Some(extra) => Err(format!("unexpected `{}`; a line holds one step", Escaped(extra))),
        None => Ok(step),
    }
}

fn arguments(keyword: &str, words: &mut Words) -> Result<Step, String> {
    Ok(match keyword.to_lowercase().as_str() {
        "wait" => {
            let text = words.string("wait")?;
            if text.is_empty() {
                return Err("the text to wait for is empty".into());
            }
            Step::Wait { text, timeout: words.rest().map_or(Ok(DEFAULT_TIMEOUT), duration)? }
        }
        "type" => Step::Type(words.string("type")?),
        "send" => Step::Send(words.string("send")?),
        "taint" => match words.word().map(str::to_lowercase).as_deref() {
            Some("on") => Step::TaintOn { label: words.word().map(Into::into) },
            Some("off") => Step::TaintOff,
            _ => return Err("`taint` is followed by `on` or `off`".into()),
        },
        "sleep" => Step::Sleep(duration(words.rest().ok_or("`sleep` needs a duration, like sleep 2s")?)?),
        "mark" => Step::Mark(moment_name("mark", words)?),
        "secret" => Step::Secret,
        "check" => Step::Check(moment_name("check", words)?),
        "kill" => {
            Step::Event(NetworkEvent { mote: number(words, "a mote's ID, like kill 3")?, control: Control::Kill })
        }
        "reboot" => {
            Step::Event(NetworkEvent { mote: number(words, "a mote's ID, like reboot 3")?, control: Control::Reboot })
        }
        "move" => {
            const USAGE: &str = "a mote's ID and two or three coordinates in metres, like move 3 10 20";
            let (mote, mut metres) = (number(words, USAGE)?, vec![number(words, USAGE)?, number(words, USAGE)?]);
            metres.extend(words.word().map(|height| parse_number::<f64>(height, USAGE)).transpose()?);
            Step::Event(NetworkEvent::moving(mote, &metres).map_err(|error| error.to_string())?)
        }
        "link" => {
            const USAGE: &str = "the IDs of a sender and a receiver, and the chance of a loss, like link 2 1 0.5";
            let link = NetworkEvent::link(number(words, USAGE)?, number(words, USAGE)?, number(words, USAGE)?);
            Step::Event(link.map_err(|error| error.to_string())?)
        }
        _ => {
            let hint = closest(keyword, STEPS).map_or_else(
                || format!("the steps are {}", STEPS.join(", ")),
                |name| format!("did you mean `{name}`?"),
            );
            return Err(format!("`{}` is not a step; {hint}", Escaped(keyword)));
        }
    })
}

/// `usage` says what the step takes.
fn number<T: FromStr>(words: &mut Words, usage: &str) -> Result<T, String> {
    parse_number(words.word().ok_or_else(|| format!("this step takes {usage}"))?, usage)
}

/// As in a time, a comma may stand for the decimal point.
fn parse_number<T: FromStr>(word: &str, usage: &str) -> Result<T, String> {
    let number = Some(word).filter(|word| !word.ends_with(',')).and_then(|word| word.replace(',', ".").parse().ok());
    number.ok_or_else(|| format!("`{}` is not a number that fits here; this step takes {usage}", Escaped(word)))
}

fn duration(text: &str) -> Result<Duration, String> {
    parse_duration(text).map_err(|error| Escaped(error.to_string()).to_string())
}

/// A name that `t=NAME` can tell from a time.
fn moment_name(step: &str, words: &mut Words) -> Result<String, String> {
    let name = words.word().ok_or_else(|| format!("`{step}` needs a name without quotes, like {step} logged-in"))?;
    if ["start", "end"].contains(&name.to_lowercase().as_str()) {
        return Err(format!("t={name} already means the {name} of a recording; choose another name"));
    }
    if !name.starts_with(char::is_alphabetic) || !name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
        return Err(format!("`{}`: a name starts with a letter, and holds letters, digits, -, _ and .", Escaped(name)));
    }
    Ok(name.into())
}
