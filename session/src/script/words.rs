//! Splits one line of a script into words and quoted strings.

use std::str::Chars;

use sysemu_text::Escaped;

/// What is left of a line.
pub struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    pub fn new(line: &'a str) -> Self {
        Self(line)
    }

    /// The next bare word, unless the line ends or a comment starts.
    pub fn word(&mut self) -> Option<&'a str> {
        let text = self.0.trim_start();
        let (word, rest) =
            text.split_at(text.find(|c: char| c.is_whitespace() || "#\"".contains(c)).unwrap_or(text.len()));
        self.0 = rest;
        Some(word).filter(|word| !word.is_empty())
    }

    /// Everything up to the comment, if there is anything.
    pub fn rest(&mut self) -> Option<&'a str> {
        let rest = std::mem::take(&mut self.0);
        Some(rest.split_once('#').map_or(rest, |(before, _)| before).trim()).filter(|rest| !rest.is_empty())
    }

    /// The bytes of the next quoted string.
    pub fn string(&mut self, step: &str) -> Result<Vec<u8>, String> {
        let mut characters = self.0.trim_start().chars();
        match characters.next() {
            Some('"') => {}
            Some('“' | '”' | '„' | '«' | '\'' | '‘') => {
                return Err("text goes in straight double quotes (\")".into());
            }
            _ => return Err(format!("`{step}` needs its text in double quotes, like {step} \"alice\\n\"")),
        }
        let mut bytes = Vec::new();
        loop {
            match characters.next().ok_or(UNCLOSED)? {
                '"' => break,
                '\\' => bytes.push(escape(&mut characters)?),
                char::REPLACEMENT_CHARACTER => return Err("this text is not UTF-8; save the file as UTF-8".into()),
                character => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
        self.0 = characters.as_str();
        Ok(bytes)
    }
}

const UNCLOSED: &str = "the closing quote is missing";

fn escape(characters: &mut Chars) -> Result<u8, String> {
    match characters.next().ok_or(UNCLOSED)? {
        'n' => Ok(b'\n'),
        'r' => Ok(b'\r'),
        't' => Ok(b'\t'),
        '"' => Ok(b'"'),
        '\\' => Ok(b'\\'),
        'x' => {
            let mut digit = || characters.next()?.to_digit(16);
            let (high, low) = digit().zip(digit()).ok_or(r"`\x` needs two hexadecimal digits")?;
            Ok((high << 4 | low) as u8)
        }
        other => {
            Err(format!(r#"`\{}` is not an escape; there are \n, \r, \t, \", \\ and \xNN"#, Escaped(other.to_string())))
        }
    }
}
