//! From preprocessed text to a syntax tree.

mod rewrite;
mod sources;
mod tokens;

use std::collections::BTreeMap;

use lang_c::ast::TranslationUnit;
use lang_c::driver::{self, Config, SyntaxError};

pub use self::rewrite::AT;
pub use self::sources::Sources;
pub use self::tokens::unescape;
use crate::error::{Error, Place};

pub struct Syntax {
    pub unit: TranslationUnit,
    /// The `for` statements that are cfors, and the percentage of failed iterations that each tolerates.
    pub cfors: BTreeMap<Place, u8>,
}

pub fn parse(sources: &mut Sources) -> Result<Syntax, Error> {
    let tokens: Vec<_> = sources.tokens.iter().map(|token| token.text.as_str()).collect();
    let rewritten = rewrite::rewrite(&tokens).map_err(|(index, cause)| sources.error_at_token(index, cause))?;
    sources.starts = rewritten.starts;
    let parsed = driver::parse_preprocessed(&Config::with_gcc(), rewritten.text).map_err(|it| explain(sources, &it))?;
    Ok(Syntax { unit: parsed.unit, cfors: rewritten.cfors })
}

fn explain(sources: &Sources, error: &SyntaxError) -> Error {
    let index = sources.token_at(Place(error.offset));
    let token = |index: usize| sources.tokens.get(index).map_or("", |token| token.text.as_str());
    let (previous, found) = (token(index.wrapping_sub(1)), token(index));
    let is_annotation = |text| matches!(text, "nodelocal" | "loose" | "unreliable" | "module");
    let starts_statement = |index: usize| index == 0 || [";", "{", "}"].contains(&token(index - 1));
    // The parser gives up at an unknown type's name, or at the word after it.
    let is_type_name = |index: usize| {
        let is_name = tokens::is_word(token(index)) && !is_annotation(token(index)) && !is_keyword(token(index));
        is_name && tokens::is_word(token(index + 1)) && (starts_statement(index) || token(index - 1) == "(")
    };
    if let Some(name) = [index.wrapping_sub(1), index].into_iter().find(|&it| it <= index && is_type_name(it)) {
        let hint = match token(name) {
            "node" | "nodeset" | "boolean" | "sensor" | "timer" => "; add #include \"pleiades.h\"",
            "bool" => "; add #include <stdbool.h>",
            _ => "",
        };
        return sources.error_at_token(name, format!("`{}` is not a type{hint}", token(name)));
    }
    let closer = [";", ")", "]", "}", ":"].into_iter().find(|it| error.expected.contains(it));
    let cause = match closer {
        _ if error.offset >= error.source.len() => format!("the file ends early, after `{found}`"),
        _ if !found.is_ascii() && !found.starts_with(['"', '\'']) => format!("`{found}` is not a character of C"),
        Some(closer) if !matches!(previous, "(" | "{" | ";") => format!("expected `{closer}` before `{found}`"),
        _ => format!("`{found}` cannot stand here"),
    };
    sources.error_at_token(index, cause)
}

fn is_keyword(word: &str) -> bool {
    "break case char const continue do double else enum extern float goto inline int long register return short signed \
     sizeof static struct typedef union unsigned void volatile"
        .split(' ')
        .any(|keyword| keyword == word)
}
