//! Tells the private parts of a key file from its armour, its structure and its public key.

use std::ops::Range;

use memchr::memmem;

use super::digits::decodings;
use crate::report::Encoding;

/// A shorter field is a version, a name or a count.
const MIN_KEY_BYTES: usize = 16;
const OPENSSH_MAGIC: &[u8] = b"openssh-key-v1\0";
const MAX_DEPTH: usize = 8;

// The tags of ITU-T X.690.
const INTEGER: u8 = 0x02;
const OCTET_STRING: u8 = 0x04;
const SEQUENCE: u8 = 0x30;

/// One block of PEM text, or a whole file of DER.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyBlock {
    /// Where it is in the file, with its armour.
    pub extent: Range<usize>,
    /// Where the base64 digits are in the file. DER has none.
    digits: Vec<usize>,
    /// What they stand for.
    pub body: Vec<u8>,
    /// The parts of `body` that are a private key. There are none in a certificate, or in an unknown format.
    pub private: Vec<Range<usize>>,
    is_public: bool,
}

impl KeyBlock {
    /// The blocks of `file`.
    pub fn all_in(file: &[u8]) -> Vec<Self> {
        let private = in_der(file, 0..file.len(), 0).filter(|it| !it.is_empty() && file[0] == SEQUENCE);
        match private {
            Some(private) => {
                vec![Self { extent: 0..file.len(), digits: Vec::new(), body: file.into(), private, is_public: false }]
            }
            None => memmem::find_iter(file, b"-----BEGIN ").filter_map(|start| Self::pem_at(file, start)).collect(),
        }
    }

    fn pem_at(file: &[u8], start: usize) -> Option<Self> {
        let after = |at: usize, text: &[u8]| Some(at + memmem::find(&file[at..], text)? + text.len());
        let first = after(start + 1, b" ").and_then(|label| after(label, b"-----"))?;
        let footer = after(first, b"-----END ")?;
        let is_digit = |&at: &usize| !file[at].is_ascii_whitespace() && file[at] != b'=';
        let digits: Vec<_> = (first..footer - b"-----END ".len()).filter(is_digit).collect();
        let text: Vec<_> = digits.iter().map(|&at| file[at]).collect();
        let (_, body) = decodings(&text).into_iter().find(|(encoding, _)| *encoding == Encoding::Base64)?;
        let says = |words: &str| memmem::find(&file[start..first], words.as_bytes()).is_some();
        let (is_private, is_public) =
            (says("PRIVATE KEY"), ["CERTIFICATE", "PUBLIC KEY", "PARAMETERS"].into_iter().any(says));
        let private = is_private.then(|| in_openssh(&body).or_else(|| in_der(&body, 0..body.len(), 0))).flatten();
        Some(Self {
            extent: start..after(footer, b"-----")?,
            digits,
            body,
            private: private.unwrap_or_default(),
            is_public,
        })
    }

    /// Whether all of it but its `private` parts is known to be public.
    pub fn is_understood(&self) -> bool {
        self.is_public || !self.private.is_empty()
    }

    /// Whether it is text.
    pub fn is_armoured(&self) -> bool {
        !self.digits.is_empty()
    }

    /// The places in the file whose bits all belong to `part` of the body.
    pub fn places_of(&self, part: Range<usize>) -> Vec<usize> {
        match self.is_armoured() {
            true => self.digits.get((8 * part.start).div_ceil(6)..8 * part.end / 6).unwrap_or_default().into(),
            false => part.collect(),
        }
    }
}

/// The private parts among the DER values that fill `range`, or `None` if it holds anything else.
///
/// PKCS #1, PKCS #8 and SEC 1 all keep them as long integers or octet strings, and public keys as bit strings. Curve
/// parameters are in tagged fields, or in a sequence that starts with an object identifier.
fn in_der(bytes: &[u8], range: Range<usize>, depth: usize) -> Option<Vec<Range<usize>>> {
    const OBJECT_IDENTIFIER: u8 = 0x06;
    let (mut values, mut at) = (Vec::new(), range.start);
    while at < range.end {
        let (tag, contents) = der_value(&bytes[..range.end], at)?;
        at = contents.end;
        values.push((tag, contents));
    }
    if values.first()?.0 == OBJECT_IDENTIFIER {
        return Some(Vec::new());
    }
    values.retain(|(_, contents)| contents.len() >= MIN_KEY_BYTES);
    // Of several integers, the first is the modulus.
    let has_modulus = values.iter().filter(|(tag, _)| *tag == INTEGER).count() > 1;
    let mut private = Vec::new();
    for (tag, contents) in values.into_iter().skip(has_modulus.into()) {
        let inside = || in_der(bytes, contents.clone(), depth + 1);
        let wraps_one = der_value(bytes, contents.start).is_some_and(|(_, inner)| inner.end == contents.end);
        match tag {
            SEQUENCE if depth < MAX_DEPTH => private.extend(inside()?),
            OCTET_STRING => match (wraps_one && depth < MAX_DEPTH).then(inside).flatten() {
                Some(parts) if !parts.is_empty() => private.extend(parts),
                _ => private.push(contents),
            },
            INTEGER => private.push(without_sign(bytes, contents)),
            _ => {}
        }
    }
    Some(private)
}

/// The tag of the value at `at`, and where its contents are.
fn der_value(bytes: &[u8], at: usize) -> Option<(u8, Range<usize>)> {
    let &[tag, first] = bytes.get(at..)?.first_chunk()?;
    let (start, length) = match first {
        0..=0x7f => (at + 2, first.into()),
        0x81..=0x83 => {
            let length = bytes.get(at + 2..)?.get(..usize::from(first & 3))?;
            (at + 2 + length.len(), length.iter().fold(0, |value, &byte| value << 8 | usize::from(byte)))
        }
        _ => return None,
    };
    (start + length <= bytes.len()).then_some((tag, start..start + length))
}

/// The private parts of an unencrypted key, as OpenSSH's PROTOCOL.key describes it.
fn in_openssh(bytes: &[u8]) -> Option<Vec<Range<usize>>> {
    let string = |at: usize| {
        let length = u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize;
        (at + 4 + length <= bytes.len()).then_some(at + 4..at + 4 + length)
    };
    let cipher = string(OPENSSH_MAGIC.len()).filter(|_| bytes.starts_with(OPENSSH_MAGIC))?;
    let options = string(string(cipher.end)?.end).filter(|_| &bytes[cipher] == b"none")?;
    let public = string(options.end + 4)?;
    let (section, public) = (string(public.end)?, &bytes[public]);
    let mut fields: Vec<_> = std::iter::successors(string(section.start + 8), |last| string(last.end)).collect();
    let _comment = fields.pop();
    let private = |field: Range<usize>| {
        // An Ed25519 key ends with its public half.
        let is_public = |&at: &usize| memmem::find(public, &bytes[at..field.end]).is_some();
        let end = [field.start, field.start + field.len() / 2].into_iter().find(is_public).unwrap_or(field.end);
        (end - field.start >= MIN_KEY_BYTES).then(|| without_sign(bytes, field.start..end))
    };
    Some(fields.into_iter().filter_map(private).collect())
}

fn without_sign(bytes: &[u8], integer: Range<usize>) -> Range<usize> {
    integer.start + usize::from(bytes[integer.start] == 0)..integer.end
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// The lengths of the private parts of the key that `command` writes to the file `key`.
    fn private_lengths(command: &str) -> Vec<usize> {
        let script = format!("d=$(mktemp -d); cd $d; {command} >&2; cat key; rm -r $d");
        let file = Command::new("sh").args(["-ec", &script]).output().unwrap().stdout;
        // One key in 256 starts with a zero.
        let lengths = KeyBlock::all_in(&file).into_iter().flat_map(|block| block.private).map(|part| part.len());
        lengths.map(|length| length.next_multiple_of(8)).collect()
    }

    #[test]
    fn only_the_private_numbers_of_real_keys_are_private() {
        let generate = "openssl genpkey -out key -algorithm";
        for (command, lengths) in [
            (format!("{generate} EC -pkeyopt ec_paramgen_curve:P-256"), &[32][..]),
            (format!("{generate} EC -pkeyopt ec_paramgen_curve:P-384 -outform DER"), &[48]),
            (format!("{generate} ED25519"), &[32]),
            (format!("{generate} RSA -pkeyopt rsa_keygen_bits:1024"), &[128, 64, 64, 64, 64, 64]),
            ("openssl ecparam -genkey -name prime256v1 -param_enc explicit -out key".into(), &[32]),
            ("ssh-keygen -q -t ed25519 -N '' -C a-comment-of-some-length -f key".into(), &[32]),
            ("ssh-keygen -q -t ecdsa -N '' -f key".into(), &[32]),
            ("ssh-keygen -q -t rsa -b 1024 -N '' -f key".into(), &[128, 64, 64, 64]),
            ("ssh-keygen -q -t ed25519 -a 1 -N passphrase -f key".into(), &[]),
        ] {
            assert_eq!(private_lengths(&command), lengths, "{command}");
        }
    }

    #[test]
    fn no_damage_to_a_key_is_fatal() {
        let key = [&[SEQUENCE, 39, INTEGER, 1, 0, OCTET_STRING, 34, OCTET_STRING, 32][..], &[7; 32]].concat();
        assert_eq!(KeyBlock::all_in(&key)[0].private.first(), Some(&(9..41)));
        for (at, byte) in (0..key.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut damaged = key.clone();
            damaged[at] = byte;
            for file in [&damaged[..], &damaged[..at]] {
                assert!(KeyBlock::all_in(file).iter().flat_map(|it| &it.private).all(|part| part.end <= file.len()));
            }
        }
    }
}
