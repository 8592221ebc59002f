//! Formatting, as `printf` does. avr-libc prints only about seven digits of a float, and zeros after them.

use super::{Interpreter, Run};
use crate::error::Place;
use crate::program::{Conversion, Format, Piece, Value};

impl Interpreter<'_> {
    pub(super) fn format(&mut self, format: &Format, values: &[Value], place: Place) -> Run<Vec<u8>> {
        let (mut text, mut used) = (Vec::new(), 0);
        for piece in &format.0 {
            match piece {
                Piece::Byte(byte) => text.push(*byte),
                Piece::Conversion(conversion) => {
                    text.extend(self.convert(conversion, &values[used], place)?);
                    used += 1;
                }
            }
        }
        Ok(text)
    }

    fn convert(&mut self, conversion: &Conversion, value: &Value, place: Place) -> Run<Vec<u8>> {
        let has = |flag| conversion.flags.contains(flag);
        let (precision, number) = (conversion.precision.map(usize::from), value.integer());
        let sign = match () {
            () if value.float().is_sign_negative() => "-",
            () if has('+') => "+",
            () if has(' ') => " ",
            () => "",
        };
        let digits = |digits: String| format!("{digits:0>0$}", precision.unwrap_or(1)).into_bytes();
        let marker = |marker| if has('#') && number != 0 { marker } else { "" };
        let (prefix, mut body) = match conversion.letter.to_ascii_lowercase() {
            's' => ("", self.memory.text(number as usize, precision.unwrap_or(usize::MAX), place)?),
            'c' => ("", vec![number as u8]),
            'd' | 'i' => (sign, digits(number.abs().to_string())),
            'u' => ("", digits(number.to_string())),
            'o' => (marker("0"), digits(format!("{number:o}"))),
            'x' => (marker(if conversion.letter == 'X' { "0X" } else { "0x" }), digits(format!("{number:x}"))),
            letter => (sign, float(letter, value.float().abs(), precision.unwrap_or(6)).into_bytes()),
        };
        if conversion.letter.is_ascii_uppercase() {
            body.make_ascii_uppercase();
        }
        let missing = usize::from(conversion.width.unwrap_or(0)).saturating_sub(prefix.len() + body.len());
        let pads_with_zeros = has('0') && (precision.is_none() || matches!(value, Value::Float(_)));
        Ok(match () {
            () if has('-') => [prefix.into(), body, vec![b' '; missing]],
            () if pads_with_zeros => [prefix.into(), vec![b'0'; missing], body],
            () => [vec![b' '; missing], prefix.into(), body],
        }
        .concat())
    }
}

fn float(letter: char, number: f32, precision: usize) -> String {
    let decimals = if letter == 'g' { precision.max(1) - 1 } else { precision };
    let scientific = format!("{number:.decimals$e}");
    let Some((mantissa, Ok(exponent))) = scientific.split_once('e').map(|(a, b)| (a, b.parse::<isize>())) else {
        return scientific.to_lowercase();
    };
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    match letter {
        'f' => format!("{number:.decimals$}"),
        'e' => format!("{mantissa}e{exponent:+03}"),
        _ if (-4..=decimals as isize).contains(&exponent) => {
            trimmed(&format!("{number:.0$}", (decimals as isize - exponent) as usize))
        }
        _ => format!("{}e{exponent:+03}", trimmed(mantissa)),
    }
}
