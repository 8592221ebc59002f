//! Results as a SARIF 2.1.0 log, within what GitHub's code scanning takes.

use std::collections::BTreeMap;
use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use sysemu_guest::Frame;
use sysemu_text::Count;

/// GitHub keeps this many results of a run, and refuses a run with five times as many.
const MAX_RESULTS: usize = 5_000;
/// With this many frames each, the most results stay under its 10 MB, compressed.
const MAX_FRAMES: usize = 32;
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A kind of result.
#[derive(Clone, Copy)]
pub struct Rule {
    pub id: &'static str,
    pub cause: &'static str,
    pub remedy: &'static str,
    /// Its number in the Common Weakness Enumeration.
    pub weakness: u16,
}

/// Something that a check found.
pub struct Alert<'a> {
    pub rule: Rule,
    pub level: &'static str,
    pub message: String,
    /// The frame to blame, if there is one.
    pub culprit: Option<&'a Frame>,
    /// Innermost first.
    pub stack: &'a [Frame],
    /// The same after a rebuild.
    pub fingerprint: &'a str,
}

/// One run of a check.
pub struct Log<'a> {
    /// What is blamed where no source file is known.
    pub program: &'a str,
    /// The most important first.
    pub alerts: Vec<Alert<'a>>,
    pub is_conclusive: bool,
    pub doubts: &'a [String],
    pub properties: Value,
}

/// The alerts of one rule at one place.
struct Merged<'a> {
    first: &'a Alert<'a>,
    frame: Option<&'a Frame>,
    count: u64,
    /// The least, which does not depend on their order.
    fingerprint: &'a str,
}

impl Log<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let checkout = Checkout::around(std::env::current_dir().unwrap_or_default());
        let mut merged = self.merge(&checkout);
        let rest = merged.split_off(merged.len().min(MAX_RESULTS));
        let rules: BTreeMap<_, _> = merged.iter().map(|it| (it.first.rule.id, it.first.rule)).collect();
        let note = |level, text: &str| json!({"level": level, "message": {"text": plain_text(text)}});
        let mut notes: Vec<_> = self.doubts.iter().map(|doubt| note("error", doubt)).collect();
        if !rest.is_empty() {
            let count = Count(rest.len() as u64);
            notes.push(note(
                "warning",
                &format!("{count} lesser results are left out, as GitHub would drop them; --json has all."),
            ));
        }
        let log = json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {"driver": {"name": "sysemu", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules.values().map(rule))}},
                "invocations": [{"executionSuccessful": self.is_conclusive, "toolExecutionNotifications": notes}],
                "results": Vec::from_iter(merged.iter().map(|it| self.result(it, &checkout))),
                "properties": self.properties,
            }],
        });
        serde_json::to_writer_pretty(&mut *out, &log)?;
        writeln!(out)
    }

    fn merge<'a>(&'a self, checkout: &Checkout) -> Vec<Merged<'a>> {
        let (mut merged, mut places) = (Vec::<Merged>::new(), HashMap::new());
        let mut uris = HashMap::new();
        let mut uri = |frame: &'a Frame| {
            frame.file.as_deref().map(|file| uris.entry(file).or_insert_with(|| checkout.uri(file)).clone())
        };
        for alert in &self.alerts {
            // A service can show only a file of the checkout.
            let mut frames = alert.culprit.into_iter().chain(alert.stack);
            let own =
                frames.find(|frame| uri(frame).is_some_and(|it| !it.starts_with("file:")) && checkout.holds(frame));
            let frame = own.or(alert.culprit);
            let line = frame.and_then(|frame| Some((uri(frame)?, frame.line)));
            let function = frame.filter(|_| line.is_none()).map(|frame| &frame.function);
            match places.entry((alert.rule.id, line, function)) {
                Entry::Vacant(place) => {
                    place.insert(merged.len());
                    merged.push(Merged { first: alert, frame, count: 1, fingerprint: alert.fingerprint });
                }
                Entry::Occupied(place) => {
                    let alike = &mut merged[*place.get()];
                    (alike.count, alike.fingerprint) = (alike.count + 1, alike.fingerprint.min(alert.fingerprint));
                }
            }
        }
        merged
    }

    fn result(&self, &Merged { first, frame, count, fingerprint }: &Merged, checkout: &Checkout) -> Value {
        let more = if count > 1 { format!(" There are {} more like it.", Count(count - 1)) } else { String::new() };
        let mut place = frame.map_or(json!({}), |frame| checkout.location(frame));
        if frame.is_none_or(|frame| frame.file.is_none()) {
            place["physicalLocation"] = checkout.line(self.program, None);
        }
        let frames = first.stack.iter().take(MAX_FRAMES).map(|frame| json!({"location": checkout.location(frame)}));
        json!({
            "ruleId": first.rule.id,
            "level": first.level,
            "message": {"text": plain_text(&format!("{}{more} {} {}", first.message, first.rule.cause, first.rule.remedy))},
            "locations": [place],
            "occurrenceCount": count,
            "partialFingerprints": {"sysemu/v1": fingerprint},
            "stacks": [{"frames": Vec::from_iter(frames)}],
        })
    }
}

fn rule(&Rule { id, cause, remedy, weakness }: &Rule) -> Value {
    json!({
        "id": id,
        "shortDescription": {"text": plain_text(cause)},
        "fullDescription": {"text": plain_text(&format!("{cause} {remedy}"))},
        "help": {"text": plain_text(remedy)},
        "properties": {"tags": ["security", format!("external/cwe/cwe-{weakness:03}")]},
    })
}

/// Braces would make placeholders of guest text, and square brackets links (SARIF 2.1.0, sections 3.11.5 and 3.11.6).
fn plain_text(text: &str) -> String {
    text.replace('[', r"\[").replace(']', r"\]").replace('{', "{{").replace('}', "}}")
}

/// The tree that paths are relative to: the Git checkout that holds the working folder, or else that folder.
struct Checkout {
    root: PathBuf,
    working_folder: PathBuf,
}

impl Checkout {
    fn around(working_folder: PathBuf) -> Self {
        let root = working_folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&working_folder);
        Self { root: root.into(), working_folder }
    }

    fn holds(&self, frame: &Frame) -> bool {
        frame.file.as_deref().is_some_and(|file| self.resolve(file).is_file())
    }

    /// `path` without `.`, `..` or links. A compiler may have made it relative to either folder.
    fn resolve(&self, path: &str) -> PathBuf {
        let existing = [&self.working_folder, &self.root].into_iter().find_map(|it| it.join(path).canonicalize().ok());
        existing.unwrap_or_else(|| {
            let mut plain = self.working_folder.clone();
            for part in Path::new(path).components().filter(|part| *part != Component::CurDir) {
                if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
            }
            plain
        })
    }

    fn uri(&self, path: &str) -> String {
        let path = self.resolve(path);
        let inside = path.strip_prefix(&self.root).ok().filter(|_| self.root.parent().is_some());
        let scheme = if inside.is_some() { "" } else { "file://" };
        format!("{scheme}{}", utf8_percent_encode(&inside.unwrap_or(&path).to_string_lossy(), ESCAPED_IN_PATHS))
    }

    fn line(&self, path: &str, line: Option<u32>) -> Value {
        json!({"artifactLocation": {"uri": self.uri(path)}, "region": {"startLine": line.unwrap_or(1).max(1)}})
    }

    fn location(&self, frame: &Frame) -> Value {
        let mut location = json!({"logicalLocations": [{"fullyQualifiedName": frame.function, "kind": "function"}]});
        if let Some(file) = &frame.file {
            location["physicalLocation"] = self.line(file, frame.line);
        }
        location
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alike_results_are_merged_and_the_rest_stay_within_the_limit() {
        let frame = |line| Frame { file: Some("src/./x/../a b.c".into()), line: Some(line), ..Frame::default() };
        let frames: Vec<_> = (0..30_000).map(|index| frame(1 + index / 3)).collect();
        let rule = Rule { id: "r", cause: "Cause.", remedy: "Remedy.", weakness: 226 };
        let alert =
            |it| Alert { rule, level: "error", message: "M.".into(), culprit: Some(it), stack: &[], fingerprint: "f" };
        let (alerts, mut text) = (frames.iter().map(alert).collect(), Vec::new());
        Log { program: "p", alerts, is_conclusive: true, doubts: &[], properties: json!({}) }.write(&mut text).unwrap();

        let run = &serde_json::from_slice::<Value>(&text).unwrap()["runs"][0];
        let results = run["results"].as_array().unwrap();
        assert_eq!((results.len(), &results[0]["occurrenceCount"]), (MAX_RESULTS, &json!(3)));
        assert_eq!(results[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "src/a%20b.c");
        assert!(run["invocations"].to_string().contains("5,000 lesser results are left out"));
    }
}
