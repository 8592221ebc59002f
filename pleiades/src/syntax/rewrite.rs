//! Spelling the additions of Pleiades in GNU C, so that a C parser reads them.
//!
//! Annotations become attributes, `a@b` becomes `a.__at.b`, and `cfor` becomes a `for` whose place is noted.

use std::collections::BTreeMap;

use super::tokens::is_word;
use crate::error::Place;

/// The member that stands for `@`.
pub const AT: &str = "__at";

/// The parser and the passes after it recurse once for each bracket, operator or `else` in a row.
const MAX_UNFINISHED_TOKENS: usize = 8000;
const MAX_BRACKETS: usize = 100;

#[derive(Default)]
pub struct Rewritten {
    pub text: String,
    /// Where each token starts in it.
    pub starts: Vec<usize>,
    /// For each cfor, the percentage of failed iterations that it tolerates.
    pub cfors: BTreeMap<Place, u8>,
}

/// The index of a token, and what is wrong there.
type Refusal = (usize, String);

pub fn rewrite(tokens: &[&str]) -> Result<Rewritten, Refusal> {
    let partners = match_brackets(tokens)?;
    let token = |index: usize| tokens.get(index).copied().unwrap_or_default();
    let mut spelled: Vec<String> = tokens.iter().map(|&it| it.into()).collect();
    let (mut cfors, mut outermost_end) = (Vec::new(), 0);
    for (index, &text) in tokens.iter().enumerate() {
        let next = token(index + 1);
        outermost_end = outermost_end.max(partners[index]);
        let starts_declaration = index >= outermost_end && (index == 0 || [";", "}"].contains(&token(index - 1)));
        match text {
            "nodelocal" | "loose" | "unreliable" => spelled[index] = format!("__attribute__((__{text}))"),
            "module" if starts_declaration && is_word(next) => spelled[index] = "__attribute__((__module))".into(),
            "@" if next == "(" => spelled[index] = format!(".{AT}"),
            "@" if is_word(next) => spelled[index] = format!(".{AT}."),
            "@" => return Err((index, "a node must follow `@`: a name, or an expression in parentheses".into())),
            "default" if next != ":" => {
                let value = index + 1 + usize::from(["-", "+", "~", "!"].contains(&next));
                let value = value + usize::from(is_word(token(value)) && token(value + 1) == "(");
                let last =
                    partners.get(value).copied().filter(|&last| is_word(token(last + 1)) || token(last + 1) == "*");
                let Some(last) = last else {
                    return Err((
                        index,
                        "write `default VALUE` before a variable's name, or `default:` in a switch".into(),
                    ));
                };
                spelled[index] = format!("__attribute__((__default({}", if next == "{" { "(int)" } else { "" });
                spelled[last] += ")))";
            }
            "cfor" => {
                let header = if next == "abort" { index + 5 } else { index + 1 };
                let clause =
                    if next == "abort" { index + 1 } else { partners.get(header).map_or(index, |end| end + 1) };
                let mut percent = 0;
                if token(clause) == "abort" && token(clause + 1) != "(" {
                    let is_whole = token(clause + 1) == ">" && token(clause + 3) == "%";
                    let number = token(clause + 2).parse().ok().filter(|&number| is_whole && number <= 100);
                    percent = number.ok_or((clause, "write `abort>N%`, with a whole number from 0 to 100".into()))?;
                    spelled[clause..clause + 4].fill(String::new());
                }
                spelled[index] = "for".into();
                cfors.push((index, percent));
            }
            _ => {}
        }
    }
    let mut rewritten = Rewritten::default();
    for text in spelled {
        rewritten.starts.push(rewritten.text.len());
        rewritten.text += &text;
        // The parser wants an attribute's parentheses side by side.
        rewritten.text += if text == "(" || text == ")" { "" } else { " " };
    }
    rewritten.cfors = cfors.into_iter().map(|(index, percent)| (Place(rewritten.starts[index]), percent)).collect();
    Ok(rewritten)
}

/// For an opening bracket the index of its partner, and for any other token its own.
fn match_brackets(tokens: &[&str]) -> Result<Vec<usize>, Refusal> {
    let mut partners: Vec<usize> = (0..tokens.len()).collect();
    let (mut open, mut unfinished) = (Vec::<(usize, usize)>::new(), 0);
    for (index, &text) in tokens.iter().enumerate() {
        unfinished += 1;
        if matches!(text, "(" | "[" | "{") {
            open.push((index, unfinished));
        } else if matches!(text, ")" | "]" | "}") {
            let (start, before) = open.pop().ok_or_else(|| (index, format!("this `{text}` closes nothing")))?;
            let expected = match tokens[start] {
                "(" => ")",
                "[" => "]",
                _ => "}",
            };
            if text != expected {
                return Err((start, format!("this `{}` has no `{expected}`", tokens[start])));
            }
            (partners[start], unfinished) = (index, before);
        }
        let is_in_braces = open.last().is_none_or(|&(start, _)| tokens[start] == "{");
        if is_in_braces && matches!(text, ";" | "}" | ",") && tokens.get(index + 1) != Some(&"else") {
            unfinished = open.last().map_or(0, |&(_, before)| before);
        }
        if open.len() > MAX_BRACKETS || unfinished > MAX_UNFINISHED_TOKENS {
            return Err((index, "this is nested too deeply; split it into several statements".into()));
        }
    }
    open.pop().map_or(Ok(partners), |(start, _)| Err((start, format!("this `{}` is never closed", tokens[start]))))
}
