//! How a twin run differs from the audited one.

use std::time::Duration;

use sysemu_flows::KeyBlock;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Each character of a secret that fits one of these stays within its class there. The first that fits is taken.
const ALPHABETS: [&[&[u8]]; 3] = [
    &[b"0123456789", b"abcdef", b"ABCDEF"],
    &[b"234567", b"ABCDEFGHIJKLMNOPQRSTUVWXYZ"],
    &[b"0123456789", b"abcdefghijklmnopqrstuvwxyz", b"ABCDEFGHIJKLMNOPQRSTUVWXYZ"],
];
/// For a secret that has neither letters nor digits.
const PUNCTUATION: &[u8] = b"!#$%&*+,-./:;<=>?@^_~";
/// These end strings and lines, so a binary secret keeps them where they are and gains none.
const SEPARATORS: &[u8] = b"\0\n\r";

/// The one thing that a twin run does not share with the audited run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Twin {
    /// A secret of the same shape, in which all that can differ does. The number tells such twins apart.
    Far(u64),
    /// A secret in which one character differs by as little as it can.
    Near(Position),
    /// Other valid secrets, from the user. Those for which there is none stay as they are.
    Other(Vec<Vec<u8>>),
    /// The program starts so much later. What then differs comes from the clock, not from the secret.
    Delayed(Duration),
    /// The guest's random numbers are others.
    Reseeded,
}

/// A character of a secret, or of each private number in a key file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    First,
    Middle,
    Last,
}

impl Twin {
    /// What this twin gets in place of `secret`, which has this index among the audit's.
    pub fn secret(&self, index: usize, secret: &[u8]) -> Vec<u8> {
        let (shape, mut twin) = (Shape::of(secret), secret.to_vec());
        match *self {
            Self::Far(number) => {
                for &at in shape.parts.iter().flatten() {
                    let draw = xxh3_64_with_seed(&at.to_le_bytes(), number) as usize;
                    twin[at] = shape.replace(secret[at], |index, size| (index + 1 + draw % (size - 1)) % size);
                }
            }
            Self::Near(position) => {
                for part in shape.parts.iter().filter(|part| !part.is_empty()) {
                    let at = part[match position {
                        Position::First => 0,
                        Position::Middle => part.len() / 2,
                        Position::Last => part.len() - 1,
                    }];
                    twin[at] =
                        shape.replace(secret[at], |index, size| if index + 1 < size { index + 1 } else { index - 1 });
                }
            }
            Self::Other(ref others) => others.get(index).into_iter().for_each(|other| twin.clone_from(other)),
            Self::Delayed(_) | Self::Reseeded => {}
        }
        twin
    }
}

/// The parts of a key file that give nothing away, as text and as the bytes that it stands for.
pub fn public_parts(secret: &[u8]) -> Vec<Vec<u8>> {
    let blocks = KeyBlock::all_in(secret);
    if blocks.iter().all(|block| block.private.is_empty()) {
        return Vec::new();
    }
    let without = |bytes: &[u8], is_private: Vec<bool>| -> Vec<Vec<u8>> {
        let marked: Vec<_> = bytes.iter().zip(is_private).collect();
        marked.split(|(_, is_private)| *is_private).map(|run| run.iter().map(|it| *it.0).collect()).collect()
    };
    let mut parts = Vec::new();
    for block in blocks.iter().filter(|block| block.is_understood()) {
        let (mut in_body, mut in_file) = (vec![false; block.body.len()], vec![false; block.extent.len()]);
        for part in &block.private {
            in_body[part.clone()].fill(true);
            block.places_of(part.clone()).into_iter().for_each(|at| in_file[at - block.extent.start] = true);
        }
        parts.extend([without(&block.body, in_body), without(&secret[block.extent.clone()], in_file)].concat());
    }
    parts.retain(|part| !part.is_empty());
    parts
}

/// What may change in a secret, so that a program still takes it for one of its kind.
struct Shape {
    /// The places that may change: all in one list, or a list for each private number of a key file.
    parts: Vec<Vec<usize>>,
    classes: Vec<Vec<u8>>,
}

impl Shape {
    fn of(secret: &[u8]) -> Self {
        let blocks = KeyBlock::all_in(secret);
        let is_text =
            str::from_utf8(secret).is_ok_and(|text| !text.contains(|it: char| it.is_control() && !it.is_whitespace()));
        let classes = if is_text {
            text_classes(secret)
        } else {
            vec![(0..=255).filter(|it| !SEPARATORS.contains(it)).collect()]
        };

        // A number keeps its first and last bytes, and so its size and its parity.
        let inside = |block: &KeyBlock| -> Vec<_> {
            block.private.iter().map(|part| block.places_of(part.start + 1..part.end - 1)).collect()
        };
        let mut parts: Vec<Vec<usize>> = blocks.iter().flat_map(inside).collect();
        let mut is_free = vec![true; secret.len()];
        blocks.iter().for_each(|block| is_free[block.extent.clone()].fill(false));
        parts.extend(
            blocks.iter().filter(|block| !block.is_understood()).map(|block| block.places_of(0..block.body.len())),
        );
        // The last digit before the padding has bits that must be zero, and `0x` is no number.
        let is_fixed = |at: usize| {
            is_text
                && (secret.get(at + 1) == Some(&b'=') && is_padding(&secret[at + 1..])
                    || at < 2 && secret.starts_with(b"0x"))
        };
        parts.push((0..secret.len()).filter(|&at| is_free[at] && !is_fixed(at)).collect());
        parts.iter_mut().for_each(|part| part.retain(|&at| classes.iter().any(|class| class.contains(&secret[at]))));
        Self { parts, classes }
    }

    /// The member of `byte`'s class that `choose` picks, given the index of `byte` and the size of the class.
    fn replace(&self, byte: u8, choose: impl Fn(usize, usize) -> usize) -> u8 {
        let other = |class: &Vec<u8>| Some(class[choose(class.iter().position(|&it| it == byte)?, class.len())]);
        self.classes.iter().find_map(other).unwrap_or(byte)
    }
}

fn is_padding(text: &[u8]) -> bool {
    text.iter().all(|&byte| byte == b'=' || byte.is_ascii_whitespace())
}

fn text_classes(text: &[u8]) -> Vec<Vec<u8>> {
    let text = text.strip_prefix(b"0x").unwrap_or(text);
    let digits = || text.iter().filter(|byte| byte.is_ascii_alphanumeric());
    let fits = |alphabet: &&[&[u8]]| digits().all(|byte| alphabet.iter().any(|class| class.contains(byte)));
    let mut classes: Vec<Vec<u8>> =
        ALPHABETS.into_iter().find(fits).unwrap_or_default().iter().map(|&it| it.into()).collect();
    // Among the continuation bytes of UTF-8, a change of the low four bits keeps a character valid and in its script.
    classes.extend((0x80..0xc0).step_by(16).map(|first: u8| (first..first + 16).collect()));
    classes.extend((text.is_ascii() && digits().next().is_none()).then(|| PUNCTUATION.into()));
    classes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(text: &[u8]) -> String {
        let class = |character| match character {
            '0'..='9' => '9',
            'a'..='z' => 'a',
            'A'..='Z' => 'A',
            '\u{80}'.. => 'ж',
            other => other,
        };
        str::from_utf8(text).unwrap().chars().map(class).collect()
    }

    #[test]
    fn a_far_twin_keeps_the_shape_and_changes_every_letter_and_digit() {
        for secret in ["Tr0ub4dor-and 3!", "пароль7", "deadBEEF0042"] {
            for twin in (0..50).map(|number| Twin::Far(number).secret(0, secret.as_bytes())) {
                assert_eq!(shape(&twin), shape(secret.as_bytes()));
                assert!(twin.iter().zip(secret.bytes()).all(|(new, old)| *new != old || !old.is_ascii_alphanumeric()));
            }
        }
    }

    #[test]
    fn a_twin_stays_in_its_alphabet() {
        for twin in (0..50).map(Twin::Far) {
            let hex = twin.secret(0, b"0xdeadbeef0042");
            assert!(hex.starts_with(b"0x") && hex[2..].iter().all(u8::is_ascii_hexdigit));
            assert!(!twin.secret(0, b"JBSWY3DPEHPK3PXP").iter().any(|digit| b"0189".contains(digit)));
            assert!(twin.secret(0, b"aHVudGVyMg==\n").ends_with(b"g==\n"));
            let binary = twin.secret(0, b"\x01\0\xff\n\x80");
            assert_eq!(
                binary.iter().map(|it| SEPARATORS.contains(it)).collect::<Vec<_>>(),
                [false, true, false, true, false]
            );
            assert_ne!(twin.secret(0, b"!?*"), b"!?*");
        }
    }

    #[test]
    fn a_near_twin_changes_one_character() {
        let twins =
            [Position::First, Position::Middle, Position::Last].map(|it| Twin::Near(it).secret(0, b"-hunter9-"));
        assert_eq!(twins, [b"-iunter9-", b"-hunuer9-", b"-hunter8-"]);
    }

    #[test]
    fn only_the_private_number_of_a_key_file_changes() {
        let header = "-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIA";
        let key = format!("{header}ECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g\n-----END PRIVATE KEY-----\n");
        let twin = String::from_utf8(Twin::Far(0).secret(0, key.as_bytes())).unwrap();
        assert!(twin.starts_with(header) && twin.ends_with("g\n-----END PRIVATE KEY-----\n"), "{twin}");
        assert!(twin.bytes().zip(key.bytes()).filter(|(new, old)| new != old).count() >= 39, "{twin}");
        assert!(public_parts(key.as_bytes()).contains(&header.into()));
        assert!(public_parts(b"a password").is_empty());
    }
}
