//! Keeps the secret out of a report, which may end in a public log.
//!
//! Tags say which text depends on the secret, however it is encoded. A search for the secret and its usual encodings
//! backs them up, for what the policy in force does not follow.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use memchr::memmem;
use sysemu_flows::{Finding, in_digits};
use sysemu_guest::Frame;
use sysemu_text::Escaped;

use super::encodings::percent_encoded;

const BLANK: &str = "[secret]";
/// So many consecutive characters of an encoding or a name are taken for it.
const WINDOW: usize = 8;
/// Of a longer encoding, the windows do not overlap. That bounds the memory for a large secret.
const OVERLAPPING_BYTES: usize = 1 << 12;
/// A line of a secret this short turns up by chance, and blanking it there would give it away.
const CHANCE_BYTES: usize = 8;
/// Blanks this near to each other are joined: the separators and the clean zeros between them tell something too.
const GAP: usize = 8;
/// Linux keeps so much of a process's name.
const PROCESS_NAME_BYTES: usize = 15;

/// What a [`Redactor`] has been told.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum KnownSecret {
    Secret(Vec<u8>),
    Name(Vec<u8>),
}

/// What must not be shown.
#[derive(Default)]
pub struct Redactor {
    shows_secret: bool,
    /// What is sought only as a whole, since a part of it may be a mere word.
    wholes: HashSet<Vec<u8>>,
    /// Parts of its encodings, and of the names that depend on it.
    windows: HashSet<[u8; WINDOW]>,
    /// The names of files, processes and marks that depend on the secret, by their length.
    names: BTreeMap<usize, HashSet<Vec<u8>>>,
    pub(super) learnt: BTreeSet<KnownSecret>,
}

impl Redactor {
    /// With `shows_secret` it changes nothing.
    pub fn new(shows_secret: bool) -> Self {
        Self { shows_secret, ..Self::default() }
    }

    pub fn learn_secret(&mut self, secret: &[u8]) {
        self.learnt.insert(KnownSecret::Secret(secret.into()));
        self.wholes.insert(secret.into());
        self.wholes.extend(percent_encoded(secret));
        // A terminal changes line ends, so each line is sought on its own as well.
        for line in secret.split(|byte| b"\r\n".contains(byte)).filter(|line| line.len() > CHANCE_BYTES) {
            self.wholes.insert(line.into());
            self.learn_whole_name(line);
        }
        in_digits(secret).for_each(|(_, text)| self.learn_windows(&text));
    }

    /// Takes `name` for secret. A copy that is made while the kernel renames a process has only a part of it.
    pub fn learn_name(&mut self, name: &[u8]) {
        self.learnt.insert(KnownSecret::Name(name.into()));
        self.learn_whole_name(name);
        self.learn_windows(name);
    }

    fn learn_windows(&mut self, text: &[u8]) {
        let step = if text.len() <= OVERLAPPING_BYTES { 1 } else { WINDOW };
        self.windows.extend(text.windows(WINDOW).step_by(step).filter_map(<[u8]>::first_chunk));
    }

    /// Adds each form in which a report can hold `name`.
    fn learn_whole_name(&mut self, name: &[u8]) {
        for bytes in [name, &name[..name.len().min(PROCESS_NAME_BYTES)]] {
            let text = String::from_utf8_lossy(bytes).into_owned();
            for form in [Escaped(&text).to_string(), text] {
                self.names.entry(form.len()).or_default().insert(form.into());
            }
        }
    }

    /// What may be shown of `bytes`. Those past the end of `tags` are clean.
    pub fn text(&self, bytes: &[u8], tags: &[u8]) -> String {
        let mut hidden: Vec<_> = tags.iter().map(|&tag| tag != 0).collect();
        hidden.resize(bytes.len(), false);
        for secret in &self.wholes {
            memmem::find_iter(bytes, secret).for_each(|at| hidden[at..][..secret.len()].fill(true));
        }
        self.blank_out(bytes, hidden)
    }

    /// Likewise for text without tags, of which all but the first `harmless` bytes may depend on the secret.
    pub fn text_up_to(&self, bytes: &[u8], harmless: usize) -> String {
        if self.shows_secret || harmless == bytes.len() {
            return self.text(bytes, &[]);
        }
        self.text(&bytes[..harmless], &[]) + "[the rest may hold the secret; --show-secret shows it]\n"
    }

    /// Blanks out the secret names in a path or a sentence. A mere word is left, even if the secret is that word.
    pub fn hide_names(&self, text: &mut String) {
        let (bytes, mut hidden) = (text.as_bytes(), vec![false; text.len()]);
        let is_edge = |at: usize| !bytes.get(at).is_some_and(u8::is_ascii_alphanumeric);
        for start in (0..bytes.len()).filter(|&start| start == 0 || is_edge(start - 1)) {
            for (length, names) in self.names.range(..=bytes.len() - start) {
                if is_edge(start + length) && names.contains(&bytes[start..start + length]) {
                    hidden[start..start + length].fill(true);
                }
            }
        }
        *text = self.blank_out(bytes, hidden);
    }

    pub fn hide_in_finding(&self, finding: &mut Finding) {
        let owner = &mut finding.owner;
        [&mut owner.process, &mut owner.path, &mut owner.detail]
            .into_iter()
            .flatten()
            .for_each(|it| self.hide_names(it));
        self.hide_in_stack(&mut finding.written_by);
        finding.discarded.iter_mut().for_each(|discarded| self.hide_in_stack(&mut discarded.by));
        finding.ended_by.iter_mut().for_each(|ending| self.hide_in_stack(&mut ending.by));
    }

    /// A module is named after its file, and so is a function without a symbol.
    pub fn hide_in_stack(&self, stack: &mut [Frame]) {
        for Frame { function, module, .. } in stack {
            let Some(module) = module else { continue };
            if function.starts_with(&format!("{module}+")) {
                self.hide_names(function);
            }
            self.hide_names(module);
        }
    }

    /// Replaces the `hidden` bytes and the known windows, with the rest of their words.
    fn blank_out(&self, bytes: &[u8], mut hidden: Vec<bool>) -> String {
        if self.shows_secret {
            return String::from_utf8_lossy(bytes).into();
        }
        for (at, _) in bytes.windows(WINDOW).enumerate().filter(|(_, window)| self.windows.contains(*window)) {
            hidden[at..][..WINDOW].fill(true);
        }
        let (mut shown, mut at) = (Vec::new(), 0);
        // Where the last blank of this line ends in `shown`.
        let mut last_blank = None;
        for word in bytes.chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric()) {
            if word == b"\n" || !hidden[at..][..word.len()].contains(&true) {
                last_blank = last_blank.filter(|_| word != b"\n");
                shown.extend(word);
            } else if let Some(end) = last_blank.filter(|end| shown.len() - end <= GAP) {
                shown.truncate(end);
            } else {
                shown.extend(BLANK.bytes());
                last_blank = Some(shown.len());
            }
            at += word.len();
        }
        String::from_utf8_lossy(&shown).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn knowing(secret: &str) -> Redactor {
        let mut redactor = Redactor::default();
        redactor.learn_secret(secret.as_bytes());
        redactor
    }

    #[test]
    fn tainted_text_goes_with_the_clean_digits_and_the_separators_in_it() {
        let (text, tags) = ("key: 07 00 a0, which is now in use\nok", "      ^    ^");
        let tags: Vec<_> = tags.bytes().map(|mark| u8::from(mark == b'^')).collect();
        assert_eq!(knowing("unrelated").text(text.as_bytes(), &tags), "key: [secret], which is now in use\nok");
        assert_eq!(Redactor::new(true).text(text.as_bytes(), &tags), text);
    }

    #[test]
    fn the_usual_encodings_go_even_without_tags() {
        let redactor = knowing("hunter2>>>?");
        // The last three are base64: alone, after `u:`, and after `bob:` in the alphabet for URLs.
        for text in [
            "hunter2>>>?",
            "hunter2%3E%3E%3E%3F",
            "68756E746572323E3E3E3F",
            "NB2W45DFOIZD4PR6H4",
            "aHVudGVyMj4+Pj8",
            "dTpodW50ZXIyPj4+Pw",
            "Ym9iOmh1bnRlcjI-Pj4",
        ] {
            assert_eq!(redactor.text(format!("got {text}.").as_bytes(), &[]), "got [secret].");
        }
    }

    #[test]
    fn a_name_goes_if_it_came_from_the_secret_and_not_if_it_only_looks_like_it() {
        let mut redactor = knowing("password");
        redactor.learn_name(b"cnffjbeq-and-much-more.tmp");
        for (name, expected) in [
            ("/tmp/cnffjbeq-and-much-more.tmp/log", "/tmp/[secret]/log"),
            ("its descendant cnffjbeq-and-mu crashed", "its descendant [secret] crashed"),
            ("cnffjbeqtail", "[secret]"),
            ("/run/70617373776f7264.lock", "/run/[secret].lock"),
            ("/etc/password", "/etc/password"),
        ] {
            let mut name = name.to_owned();
            redactor.hide_names(&mut name);
            assert_eq!(name, expected);
        }
    }
}
