//! Input in which `{secret}` stands for a secret.

use std::ops::Range;

use memchr::memmem;
use sysemu_session::Piece;
use sysemu_taint::Source;

const OPENING: &[u8] = b"{secret";

/// Bytes for the program, some of which are secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(Vec<u8>),
    /// The index of a secret.
    Secret(usize),
}

impl Template {
    /// Nothing but the secret with this index.
    pub fn secret(index: usize) -> Self {
        Self(vec![Part::Secret(index)])
    }

    /// Reads `{secret}` and `{secret:NAME}`. `index_of` is given each, and says which secret it stands for.
    pub fn parse(text: &[u8], mut index_of: impl FnMut(&[u8]) -> usize) -> Self {
        let (mut parts, mut done) = (Vec::new(), 0);
        for range in candidates(text) {
            let is_escaped = is_escaped(text, &range);
            parts.push(Part::Text(text[done..range.start - usize::from(is_escaped)].into()));
            done = range.end + usize::from(is_escaped);
            parts.push(if is_escaped { Part::Text(text[range].into()) } else { Part::Secret(index_of(&text[range])) });
        }
        parts.push(Part::Text(text[done..].into()));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        Self(parts)
    }

    /// The indexes of the secrets in it.
    pub fn secrets(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|part| if let Part::Secret(index) = part { Some(*index) } else { None })
    }

    /// Its bytes. Only those of `secrets` carry the tag of `source`.
    pub fn fill(&self, secrets: &[Vec<u8>], source: &Source) -> Vec<Piece> {
        let piece = |part: &Part| match part {
            Part::Text(text) => Piece::clean(text.clone()),
            Part::Secret(index) => Piece { bytes: secrets[*index].clone(), source: Some(source.clone()) },
        };
        self.0.iter().map(piece).collect()
    }
}

/// Whether any part of `text` stands for a secret.
pub fn has_placeholder(text: &[u8]) -> bool {
    candidates(text).any(|range| !is_escaped(text, &range))
}

/// Whatever looks like a placeholder. `${secret}` is a shell's variable.
fn candidates(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    memmem::find_iter(text, OPENING).filter(|&start| !text[..start].ends_with(b"$")).filter_map(|start| {
        let rest = &text[start + OPENING.len()..];
        let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        let name_bytes = rest.strip_prefix(b":").map_or(0, |name| 1 + name.iter().take_while(is_in_name).count());
        (rest.get(name_bytes) == Some(&b'}')).then_some(start..start + OPENING.len() + name_bytes + 1)
    })
}

/// `{{secret}}` is the text `{secret}`.
fn is_escaped(text: &[u8], range: &Range<usize>) -> bool {
    text[..range.start].ends_with(b"{") && text[range.end..].starts_with(b"}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_placeholders_are_replaced_and_tagged() {
        for (text, expected) in [
            ("pw={secret}\n", "pw=<A>\n"),
            ("{secret}{secret:key}{secret}", "<A><B><A>"),
            (r#"{"pin":{secret}}"#, r#"{"pin":<A>}"#),
            ("f'{{secret}}' {{secret:key}}{secret}", "f'{secret}' {secret:key}<A>"),
            ("echo ${secret} {secrets} {secret: 1} {secret", "echo ${secret} {secrets} {secret: 1} {secret"),
        ] {
            let template = Template::parse(text.as_bytes(), |name| usize::from(name != b"{secret}"));
            let show = |Piece { bytes, source }| match (String::from_utf8(bytes).unwrap(), source) {
                (text, Some(_)) => format!("<{text}>"),
                (text, None) => text,
            };
            let filled: String =
                template.fill(&[b"A".into(), b"B".into()], &Source::Secret).into_iter().map(show).collect();
            assert_eq!(filled, expected);
            assert_eq!(has_placeholder(text.as_bytes()), expected.contains('<'), "{text}");
        }
    }
}
