//! Splitting C into tokens.

const PUNCTUATORS: [&str; 22] = [
    "...", "<<=", ">>=", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "*=", "/=", "%=", "+=",
    "-=", "&=", "^=", "|=",
];

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub text: &'a str,
    pub line: usize,
    pub column: usize,
}

pub fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}

/// Leaves out comments. Any text splits somehow.
pub fn split(text: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut rest, mut line, mut column) = (Vec::new(), text, 1, 1);
    while let Some(first) = rest.chars().next() {
        let (length, counts) = if rest.starts_with("//") {
            (rest.find('\n').unwrap_or(rest.len()), false)
        } else if let Some(comment) = rest.strip_prefix("/*") {
            (comment.find("*/").map_or(rest.len(), |end| end + 4), false)
        } else {
            (token_length(rest, first), !first.is_ascii_whitespace())
        };
        let (text, after) = rest.split_at(length);
        if counts {
            tokens.push(Token { text, line, column });
        }
        for c in text.chars() {
            (line, column) = if c == '\n' { (line + 1, 1) } else { (line, column + 1) };
        }
        rest = after;
    }
    tokens
}

fn token_length(text: &str, first: char) -> usize {
    let until = |ends: &mut dyn FnMut(char) -> bool| text[1..].find(ends).map_or(text.len(), |end| end + 1);
    let is_letter = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut previous = first;
    if is_word(text) {
        until(&mut |c| !is_letter(c))
    } else if text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit()) {
        until(&mut |c| {
            let follows_exponent = "eEpP".contains(std::mem::replace(&mut previous, c));
            !(is_letter(c) || c == '.' || follows_exponent && "+-".contains(c))
        })
    } else if first == '"' || first == '\'' {
        let mut is_escaped = false;
        let end = until(&mut |c| {
            let ends = c == '\n' || c == first && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            ends
        });
        end + usize::from(text[end..].starts_with(first))
    } else {
        PUNCTUATORS.iter().find(|it| text.starts_with(*it)).map_or(first.len_utf8(), |it| it.len())
    }
}

/// The bytes between the quotes of a literal, or what is wrong with it.
pub fn unescape(literal: &str) -> Result<Vec<u8>, &'static str> {
    if literal.contains('\u{fffd}') {
        return Err("this text is not UTF-8; save the file as UTF-8");
    }
    let [b'"' | b'\'', inner @ .., _] = literal.as_bytes() else { return Err("wide characters are not supported") };
    let (mut bytes, mut rest) = (Vec::new(), inner.iter().copied().peekable());
    while let Some(byte) = rest.next() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        let (radix, most) = if rest.next_if_eq(&b'x').is_some() { (16, usize::MAX) } else { (8, 3) };
        let digits =
            std::iter::from_fn(|| char::from(rest.next_if(|&it| char::from(it).is_digit(radix))?).to_digit(radix));
        let number = digits.take(most).reduce(|sum, digit| sum.saturating_mul(radix).saturating_add(digit));
        bytes.push(match number {
            Some(number) => u8::try_from(number).map_err(|_| "this escape sequence does not fit a char")?,
            None => match rest.next() {
                Some(b'a') => 7,
                Some(b'b') => 8,
                Some(b't') => b'\t',
                Some(b'n') => b'\n',
                Some(b'v') => 11,
                Some(b'f') => 12,
                Some(b'r') => b'\r',
                Some(b'e') => 27,
                Some(plain @ (b'\\' | b'\'' | b'"' | b'?')) => plain,
                _ => return Err("this escape sequence is not supported"),
            },
        });
    }
    Ok(bytes)
}
