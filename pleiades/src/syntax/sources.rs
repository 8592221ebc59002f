//! From places in the parsed text back to the files that the user wrote.

use std::path::Path;

use super::tokens;
use crate::error::{Error, Location, Mistake, Place};

/// Longer lines are not aligned with their source, which takes quadratic time.
const MAX_ALIGNED_TOKENS: usize = 2000;

/// A token that the preprocessor put out.
#[derive(Debug)]
pub(super) struct Preprocessed {
    pub text: String,
    file: usize,
    line: usize,
}

#[derive(Debug, Default)]
pub struct Sources {
    /// A built-in header is called `<NAME>`.
    files: Vec<String>,
    /// That of the first file, which may have been a pipe.
    main_text: String,
    pub(super) tokens: Vec<Preprocessed>,
    /// Where each token starts in the parsed text.
    pub(super) starts: Vec<usize>,
}

impl Sources {
    /// `output` is the preprocessor's, and `library` the folder in which it found the built-in headers.
    pub fn new(name: &str, main_text: String, output: &str, library: &Path) -> Self {
        let mut sources = Self { files: vec![name.into()], main_text, ..Self::default() };
        let (mut file, mut line) = (0, 1);
        for text in output.lines() {
            let tokens = tokens::split(text);
            match &tokens[..] {
                [hash, number, name, ..] if hash.text == "#" && number.text.parse::<usize>().is_ok() => {
                    let name = String::from_utf8_lossy(&tokens::unescape(name.text).unwrap_or_default()).into_owned();
                    let header = Path::new(&name).strip_prefix(library).map(|it| format!("<{}>", it.display()));
                    let name = header.unwrap_or(name.clone());
                    file = sources.files.iter().position(|it| *it == name).unwrap_or_else(|| {
                        sources.files.push(name);
                        sources.files.len() - 1
                    });
                    line = number.text.parse().unwrap_or(line);
                    continue;
                }
                [hash, word, ..] if hash.text == "#" && matches!(word.text, "pragma" | "ident") => {}
                _ => sources.tokens.extend(tokens.iter().map(|it| Preprocessed { text: it.text.into(), file, line })),
            }
            line += 1;
        }
        sources
    }

    pub(super) fn token_at(&self, place: Place) -> usize {
        self.starts.partition_point(|&start| start <= place.0).saturating_sub(1)
    }

    /// The file and the line.
    pub fn line(&self, place: Place) -> (&str, usize) {
        let token = self.tokens.get(self.token_at(place));
        token.map_or((&self.files[0], 1), |token| (&self.files[token.file], token.line))
    }

    pub fn is_in_library(&self, place: Place) -> bool {
        self.line(place).0.starts_with('<')
    }

    /// Those that the user wrote.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str).filter(|name| !name.starts_with('<'))
    }

    pub fn error(&self, mistake: Mistake) -> Error {
        self.error_at_token(self.token_at(mistake.place), mistake.cause)
    }

    /// At the start of the program, for what concerns all of it.
    pub fn error_in_file(&self, cause: &str) -> Error {
        Error::Source { location: Location { file: self.files[0].clone(), line: 1, column: 1 }, cause: cause.into() }
    }

    pub(super) fn error_at_token(&self, index: usize, cause: String) -> Error {
        let Some(token) = self.tokens.get(index) else { return self.error_in_file(&cause) };
        let column = self.column(index).unwrap_or(1);
        Error::Source { location: Location { file: self.files[token.file].clone(), line: token.line, column }, cause }
    }

    /// The preprocessor keeps lines but not columns, so its tokens are aligned with those that were written. What a
    /// macro made gets the macro's column.
    fn column(&self, index: usize) -> Option<usize> {
        let Preprocessed { file, line, .. } = self.tokens[index];
        let is_on_line = |token: &&Preprocessed| (token.file, token.line) == (file, line);
        let before = self.tokens[..index].iter().rev().take_while(is_on_line).count();
        let made: Vec<_> = self.tokens[index - before..].iter().take_while(is_on_line).collect();
        let text = match file {
            0 => self.main_text.clone(),
            _ => sysemu_text::read_file(Path::new(&self.files[file])).ok()?,
        };
        let written: Vec<_> = tokens::split(&text).into_iter().filter(|token| token.line == line).collect();
        if made.len().max(written.len()) > MAX_ALIGNED_TOKENS {
            return None;
        }
        let mut common = vec![vec![0u16; written.len() + 1]; made.len() + 1];
        for (i, j) in (0..made.len()).rev().flat_map(|i| (0..written.len()).rev().map(move |j| (i, j))) {
            let is_same = made[i].text == written[j].text;
            common[i][j] = if is_same { common[i + 1][j + 1] + 1 } else { common[i + 1][j].max(common[i][j + 1]) };
        }
        let (mut i, mut j, mut unmatched) = (0, 0, 0);
        while i <= before && j < written.len() {
            if made[i].text == written[j].text {
                if i == before {
                    return Some(written[j].column);
                }
                (i, j, unmatched) = (i + 1, j + 1, j + 1);
            } else if common[i][j + 1] >= common[i + 1][j] {
                j += 1;
            } else {
                i += 1;
            }
        }
        written.get(unmatched).or(written.last()).map(|token| token.column)
    }
}
