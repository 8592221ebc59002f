//! Cuts a cluster into pieces of one form each.

use std::ops::Range;

use super::cluster::{Cluster, Clusters, MAX_STRIDE};
use super::secrets::Secrets;
use super::spellings::Match;
use crate::report::{Encoding, Form};

/// Among other tainted bytes, a shorter match than this is taken for chance.
const MIN_MATCH: usize = 4;
/// `zero-output` leaves holes in computed data. This many zero bytes do not split it.
const MAX_ZERO_GAP: usize = 3;
/// Short matches between such holes are taken for chance if each comes with at least this many computed bytes.
const COMPUTED_PER_CHANCE_MATCH: usize = 32;

/// A part of a cluster. Its first and last bytes are tainted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Piece {
    pub range: Range<usize>,
    pub form: Form,
    pub stride: Option<u8>,
    pub encoding: Option<Encoding>,
    /// Whether it is all of a secret in some form, or all of a private key in one.
    pub is_whole: bool,
}

impl Piece {
    fn new(range: Range<usize>, form: Form) -> Self {
        Self { range, form, stride: None, encoding: None, is_whole: form == Form::Verbatim }
    }

    /// Whether it was computed from the secret in no way that has a name.
    pub fn is_computed(&self) -> bool {
        self.form == Form::Derived && self.encoding.is_none()
    }
}

impl Secrets {
    /// For each of `bytes`, whether it is in a copy of four or more bytes of a secret, in any form that has a name.
    pub fn copies_in(&self, bytes: &[u8]) -> Vec<bool> {
        let mut copied = vec![false; bytes.len()];
        self.tainted_copies(bytes, &vec![1; bytes.len()]).into_iter().for_each(|range| copied[range].fill(true));
        copied
    }

    /// Where such copies lie among those of `bytes` that have `tags`.
    pub fn tainted_copies(&self, bytes: &[u8], tags: &[u8]) -> Vec<Range<usize>> {
        let (mut clusters, mut copies) = (Clusters::default(), Vec::new());
        clusters.scan(0, bytes, tags);
        for cluster in clusters.finish() {
            let pieces =
                carve(&cluster, self).into_iter().filter(|it| !it.is_computed() && it.range.len() >= MIN_MATCH);
            let start = cluster.address as usize;
            copies.extend(pieces.map(|piece| start + piece.range.start..start + piece.range.end));
        }
        copies
    }
}

impl Cluster {
    /// Cuts the cluster down to one of its pieces.
    pub fn only(&self, piece: Piece) -> (Self, Piece) {
        let (bytes, tags) = (self.bytes[piece.range.clone()].to_vec(), self.tags[piece.range.clone()].to_vec());
        (
            Self { address: self.address + piece.range.start as u64, bytes, tags },
            Piece { range: 0..piece.range.len(), ..piece },
        )
    }
}

/// The pieces of `cluster`, in order. Each tainted byte is in exactly one.
pub(crate) fn carve(cluster: &Cluster, secrets: &Secrets) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    let mut run = 0..0;
    let mut at = 0;
    while at < cluster.tags.len() {
        if cluster.tags[at] == 0 {
            at += 1;
            continue;
        }
        if at >= run.end {
            run = at..at + cluster.tags[at..].iter().take_while(|&&tag| tag != 0).count();
        }
        let piece = copy_at(cluster, at, &run, secrets);
        let piece = piece.unwrap_or(Piece::new(at..at + 1, Form::Derived));
        at = piece.range.end;
        match pieces.last_mut() {
            Some(last) if continues(cluster, last, &piece) => last.range.end = at,
            _ => pieces.push(piece),
        }
    }
    without_chance_matches(cluster, &pieces)
}

/// A computed byte between two of `zero-output`'s holes seems to stand alone, and now and then equals a byte of the
/// secret. This joins it to the computed data on both its sides.
fn without_chance_matches(cluster: &Cluster, pieces: &[Piece]) -> Vec<Piece> {
    let is_derived = Piece::is_computed;
    let is_short = |piece: &Piece| piece.form == Form::Fragment && piece.range.len() < MIN_MATCH;
    let are_linked = |last: &Piece, next: &Piece| {
        [last, next].into_iter().all(|piece| is_derived(piece) || is_short(piece)) && is_hole(cluster, last, next)
    };
    let mut kept = Vec::new();
    for stretch in pieces.chunk_by(are_linked) {
        let first = stretch.iter().position(is_derived).unwrap_or(0);
        let last = stretch.iter().rposition(is_derived).unwrap_or(0);
        let inside = &stretch[first..=last];
        let computed: usize = inside.iter().filter(|piece| is_derived(piece)).map(|piece| piece.range.len()).sum();
        let matches = inside.iter().filter(|piece| is_short(piece)).count();
        if matches > 0 && computed >= matches * COMPUTED_PER_CHANCE_MATCH {
            let range = stretch[first].range.start..stretch[last].range.end;
            kept.extend_from_slice(&stretch[..first]);
            kept.push(Piece::new(range, Form::Derived));
            kept.extend_from_slice(&stretch[last + 1..]);
        } else {
            kept.extend_from_slice(stretch);
        }
    }
    kept
}

/// The copy of (a part of) the secret that begins at `start`, inside the unbroken tainted `run`.
fn copy_at(cluster: &Cluster, start: usize, run: &Range<usize>, secrets: &Secrets) -> Option<Piece> {
    let rest = &cluster.bytes[start..run.end];
    let packed = |length: usize, form| Piece::new(start..start + length, form);
    let fills_run = |length: usize| length == run.len();
    if let Some(length) = secrets.whole_at_start(rest).filter(|&length| length >= MIN_MATCH) {
        return Some(packed(length, Form::Verbatim));
    }
    let length = secrets.longest_match(rest.iter().copied());
    if let Some(spelled) = spelled_at(cluster, start, secrets).filter(|piece| piece.range.len() > length) {
        return Some(spelled);
    }
    if length == 0 {
        return None;
    }
    if length >= MIN_MATCH {
        // A fragment stops short of a whole secret that follows it.
        let whole_follows = |&offset: &usize| secrets.whole_at_start(&rest[offset..]).is_some_and(|it| it >= MIN_MATCH);
        return Some(packed((1..length).find(whole_follows).unwrap_or(length), Form::Fragment));
    }
    strided_at(cluster, start, secrets).or_else(|| match secrets.whole_at_start(rest) {
        Some(whole) if start == run.start && fills_run(length) => Some(packed(whole, Form::Verbatim)),
        _ => (start == run.start && fills_run(length)).then(|| packed(length, Form::Fragment)),
    })
}

/// An encoding or a decoding. It may span clean bytes, such as those that `zero-output` leaves.
fn spelled_at(cluster: &Cluster, start: usize, secrets: &Secrets) -> Option<Piece> {
    let Match { form, encoding, length, is_whole } = secrets.spellings().at(&cluster.bytes, start)?;
    let last = cluster.tags[..start + length].iter().rposition(|&tag| tag != 0)?;
    Some(Piece { encoding: Some(encoding), is_whole, ..Piece::new(start..last + 1, form) })
}

fn strided_at(cluster: &Cluster, start: usize, secrets: &Secrets) -> Option<Piece> {
    (2..=MAX_STRIDE).find_map(|stride| {
        let positions = (start..cluster.bytes.len()).step_by(stride).take_while(|&at| cluster.tags[at] != 0);
        let values = positions.map(|at| cluster.bytes[at]);
        let count = Some(secrets.longest_match(values.clone())).filter(|&count| count >= MIN_MATCH)?;
        let range = start..start + (count - 1) * stride + 1;
        let is_utf16 = stride == 2 && cluster.bytes[range.clone()].iter().skip(1).step_by(2).all(|&byte| byte == 0);
        Some(Piece {
            stride: Some(stride as u8),
            encoding: is_utf16.then_some(Encoding::Utf16),
            is_whole: secrets.whole_at_start(&values.take(count).collect::<Vec<_>>()).is_some(),
            ..Piece::new(range, Form::Strided)
        })
    })
}

fn continues(cluster: &Cluster, last: &Piece, next: &Piece) -> bool {
    match (last.form, next.form) {
        _ if last.is_computed() && next.is_computed() => is_hole(cluster, last, next),
        (Form::Fragment, Form::Fragment) => last.range.end == next.range.start,
        _ => false,
    }
}

/// Whether no more than a few zeros lie between two pieces.
fn is_hole(cluster: &Cluster, last: &Piece, next: &Piece) -> bool {
    let gap = &cluster.bytes[last.range.end..next.range.start];
    gap.len() <= MAX_ZERO_GAP && gap.iter().all(|&byte| byte == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Carves `text`, in which `.` stands for a clean zero and `_` for any other clean byte.
    fn forms(text: &str) -> Vec<(Form, &str)> {
        let bytes = text.bytes().map(|byte| if byte == b'.' { 0 } else { byte }).collect();
        let tags = text.bytes().map(|byte| u8::from(!b"._".contains(&byte))).collect();
        let secrets = Secrets::new(&[b"hunter2\n".to_vec()], &[]);
        let pieces = carve(&Cluster { address: 0, bytes, tags }, &secrets);
        pieces.into_iter().map(|piece| (piece.form, &text[piece.range])).collect()
    }

    #[test]
    fn a_whole_copy_is_told_from_its_neighbours() {
        let expected = [(Form::Derived, "XYh"), (Form::Verbatim, "hunter2"), (Form::Fragment, "nter")];
        assert_eq!(forms("XYhhunter2nter"), expected);
    }

    #[test]
    fn single_bytes_are_fragments_unless_they_are_evenly_spaced() {
        assert_eq!(forms("h.u.n.t.e.r.2"), [(Form::Strided, "h.u.n.t.e.r.2")]);
        assert_eq!(forms("uX_nY_tZ_e"), [(Form::Strided, "uX_nY_tZ_e")]);
        assert_eq!(forms("h__u_n"), [(Form::Fragment, "h"), (Form::Fragment, "u"), (Form::Fragment, "n")]);
    }

    #[test]
    fn encodings_and_decodings_are_named() {
        let named = |secret: &str, bytes: &[u8]| {
            let cluster =
                Cluster { address: 0, bytes: [b"\xf1", bytes, b"\xf2"].concat(), tags: vec![1; bytes.len() + 2] };
            let pieces = carve(&cluster, &Secrets::new(&[], &[secret.into()]));
            pieces.into_iter().find_map(|piece| Some((piece.form, piece.encoding?, piece.is_whole)))
        };
        let (derived, decoded) = (Form::Derived, Form::Decoded);
        for (secret, bytes, expected) in [
            ("hunter2>>>?", &b"68756E746572323E3E3E3F"[..], (derived, Encoding::Hex, true)),
            ("hunter2>>>?", b"6e746572323e", (derived, Encoding::Hex, false)),
            ("hunter2>>>?", b"NB2W45DFOIZD4PR6H4", (derived, Encoding::Base32, true)),
            ("hunter2>>>?", b"dTpodW50ZXIyPj4+Pw", (derived, Encoding::Base64, true)),
            ("hunter2>>>?", b"?>>>2retnuh", (derived, Encoding::Reversed, true)),
            ("hunter2", b"h\0u\0n\0t\0e\0r\x002", (Form::Strided, Encoding::Utf16, true)),
            ("пароль", b"\x3f\x04\x30\x04\x40\x04\x3e\x04\x3b\x04\x4c\x04", (derived, Encoding::Utf16, true)),
            ("aHVudGVyMj4+Pj8=", b"hunter2>>>?", (decoded, Encoding::Base64, true)),
            ("68756e746572323e", b">2retnuh", (decoded, Encoding::Reversed, true)),
            ("-----BEGIN A-----\naHVudGVy\nMj4+Pj8=\n-----END A-----\n", b"hunter2>>", (decoded, Encoding::Pem, false)),
        ] {
            assert_eq!(named(secret, bytes), Some(expected), "{}", bytes.escape_ascii());
        }
        assert_eq!(named("hunter2>>>?", b"6e74657"), None);
    }

    #[test]
    fn computed_data_spans_zeros_but_no_other_clean_byte() {
        assert_eq!(forms("AB..CD_EF"), [(Form::Derived, "AB..CD"), (Form::Derived, "EF")]);
    }

    #[test]
    fn a_short_match_is_chance_only_in_the_midst_of_much_computed_data() {
        let much = "X".repeat(COMPUTED_PER_CHANCE_MATCH);
        let copies = |text: String| {
            let copies = forms(&text).into_iter().filter(|(form, _)| *form != Form::Derived);
            copies.map(|(_, text)| text).collect::<Vec<_>>().join(" ")
        };
        let whole = format!("{much}.h..un.{much}");
        assert_eq!(forms(&whole), [(Form::Derived, &*whole)]);
        assert_eq!(copies(format!("h.{much}.u.{much}.n")), "h n");
        assert_eq!(copies(format!("{much}_h.{much}.u....{much}")), "h u");
        assert_eq!(copies(format!("{much}.unte.{much}")), "unte");
        assert_eq!(copies(format!("X.h..X.n...{much}")), "h n");
        assert_eq!(copies("XY.h.XY".into()), "h");
    }
}
