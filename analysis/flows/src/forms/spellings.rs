//! The usual encodings and decodings of the secrets, indexed for comparison with memory.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::digits::{decodings, in_digits};
use super::key_file::KeyBlock;
use crate::report::{Encoding, Form};

/// The index is of so many bytes in a row. A shorter spelling is not recognised.
const WINDOW: usize = 6;
/// A shorter part of a spelling is taken for chance.
const MIN_PART: usize = 8;
/// So many bytes of secrets are spelled out. The encodings of the rest are derived data without a name.
const MAX_SPELLED_BYTES: usize = 16 << 10;
/// Repetitive text has one window in many places.
const PLACES_PER_WINDOW: usize = 8;

#[derive(Debug, Clone)]
struct Spelling {
    form: Form,
    encoding: Encoding,
    text: Vec<u8>,
    /// Each of these parts of `text` gives the secret away.
    keys: Vec<Range<usize>>,
}

/// Some bytes that are a part of a spelling.
pub(super) struct Match {
    pub form: Form,
    pub encoding: Encoding,
    pub length: usize,
    pub is_whole: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Spellings {
    all: Vec<Spelling>,
    /// The index of each spelling that has a window, and where.
    windows: FxHashMap<[u8; WINDOW], Vec<(usize, usize)>>,
}

impl Spellings {
    pub fn new<'a>(secrets: impl Iterator<Item = &'a [u8]>) -> Self {
        let (mut spellings, mut room) = (Self::default(), MAX_SPELLED_BYTES);
        for secret in secrets {
            let Some(left) = room.checked_sub(secret.len()) else { continue };
            room = left;
            spellings_of(secret).into_iter().filter(|it| it.text != secret).for_each(|it| spellings.add(it));
        }
        spellings
    }

    fn add(&mut self, spelling: Spelling) {
        for (at, window) in spelling.text.windows(WINDOW).enumerate() {
            // Runs of one or two values are everywhere.
            let is_varied = window.iter().any(|byte| *byte != window[0] && *byte != window[WINDOW - 1]);
            let Some(&window) = window.first_chunk().filter(|_| is_varied) else { continue };
            let places = self.windows.entry(window).or_default();
            places.extend((places.len() < PLACES_PER_WINDOW).then_some((self.all.len(), at)));
        }
        self.all.push(spelling);
    }

    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.all.iter().map(|spelling| &spelling.text[..])
    }

    /// The longest match that starts at `start`. What lies before it only helps to tell whether it is whole.
    pub fn at(&self, bytes: &[u8], start: usize) -> Option<Match> {
        let places = self.windows.get(bytes[start..].first_chunk()?)?;
        let matches = places.iter().filter_map(|&(index, at)| {
            let Spelling { form, encoding, text, keys } = &self.all[index];
            let length = bytes[start..].iter().zip(&text[at..]).take_while(|(a, b)| a == b).count();
            let before = bytes[..start].iter().rev().zip(text[..at].iter().rev()).take_while(|(a, b)| a == b).count();
            let is_whole = keys.iter().any(|key| at - before <= key.start && at < key.end && key.end <= at + length);
            (is_whole || length >= MIN_PART).then_some(Match { form: *form, encoding: *encoding, length, is_whole })
        });
        matches.min_by_key(|it| (!it.is_whole, std::cmp::Reverse(it.length)))
    }
}

impl Spelling {
    fn of_all(form: Form, encoding: Encoding, text: Vec<u8>) -> Self {
        Self { form, encoding, keys: std::iter::once(0..text.len()).collect(), text }
    }

    /// As a library for large numbers keeps it on a little-endian CPU.
    fn reversed(&self) -> Self {
        let (text, end) = (self.text.iter().rev().copied().collect(), self.text.len());
        let keys = self.keys.iter().map(|key| end - key.end..end - key.start).collect();
        Self { form: self.form, encoding: Encoding::Reversed, text, keys }
    }
}

fn spellings_of(secret: &[u8]) -> Vec<Spelling> {
    let mut all: Vec<_> = in_digits(secret).map(|(it, text)| Spelling::of_all(Form::Derived, it, text)).collect();
    // That of ASCII text is a strided copy.
    if let Some(text) = str::from_utf8(secret).ok().filter(|text| !text.is_ascii()) {
        let wide = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        all.push(Spelling::of_all(Form::Derived, Encoding::Utf16, wide));
    }
    let mut binary = vec![Spelling::of_all(Form::Derived, Encoding::Reversed, secret.into())];
    binary.extend(decodings(secret).into_iter().map(|(it, bytes)| Spelling::of_all(Form::Decoded, it, bytes)));
    for block in KeyBlock::all_in(secret) {
        let form = if block.is_armoured() { Form::Decoded } else { Form::Derived };
        let mut spelling = Spelling::of_all(form, Encoding::Pem, block.body);
        spelling.keys.extend(block.private);
        binary.push(spelling);
    }
    let reversed: Vec<_> = binary.iter().map(Spelling::reversed).collect();
    [all, binary, reversed].concat()
}
