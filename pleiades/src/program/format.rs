//! The formats of `printf`, as far as avr-libc has them.

use super::types::Type;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conversion {
    pub flags: String,
    pub width: Option<u8>,
    pub precision: Option<u8>,
    /// Of an integer: 1 for `hh`, 4 for `l`, and else 2.
    pub bytes: u8,
    pub letter: char,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Byte(u8),
    Conversion(Conversion),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Format(pub Vec<Piece>);

impl Conversion {
    /// The type that its argument is converted to.
    pub fn ty(&self) -> Type {
        match self.letter {
            's' => Type::CHAR.pointer(),
            'e' | 'f' | 'g' | 'E' | 'G' => Type::Float,
            letter => Type::Integer { bytes: self.bytes, is_signed: matches!(letter, 'd' | 'i' | 'c') },
        }
    }
}

impl Format {
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let (mut pieces, mut rest) = (Vec::new(), text.iter().copied().take_while(|&it| it != 0).peekable());
        while let Some(byte) = rest.next() {
            if byte != b'%' || rest.next_if_eq(&b'%').is_some() {
                pieces.push(Piece::Byte(byte));
                continue;
            }
            let mut take = |set: &str| -> String {
                std::iter::from_fn(|| rest.next_if(|it| set.as_bytes().contains(it)).map(char::from)).collect()
            };
            let [flags, width, point, precision, length] =
                ["-+ #0", "0123456789", ".", "0123456789", "hlz"].map(&mut take);
            let number =
                |digits: &str| format!("0{digits}").parse().map_err(|_| "a width or precision can be 255 at most");
            let width = (!width.is_empty()).then(|| number(&width)).transpose()?;
            let precision = (!point.is_empty()).then(|| number(&precision)).transpose()?;
            let bytes = match length.as_str() {
                "" | "h" | "z" => 2,
                "hh" => 1,
                "l" => 4,
                _ => return Err(format!("`%{length}` is not supported; print a long at most")),
            };
            let letter = rest.next().map(char::from).ok_or("the format ends within a conversion; write %% for a %")?;
            if !"diuxXocsfeEgG".contains(letter) {
                return Err(format!(
                    "`%{}` is not supported; use one of d i u x X o c s f e g",
                    letter.escape_default()
                ));
            }
            pieces.push(Piece::Conversion(Conversion { flags, width, precision, bytes, letter }));
        }
        Ok(Self(pieces))
    }

    pub fn conversions(&self) -> impl Iterator<Item = &Conversion> {
        self.0.iter().filter_map(|piece| if let Piece::Conversion(it) = piece { Some(it) } else { None })
    }

    /// Spelled for avr-libc, which knows no length but `l`.
    pub fn text(&self) -> Vec<u8> {
        let spell = |piece: &Piece| match piece {
            Piece::Byte(b'%') => b"%%".to_vec(),
            Piece::Byte(byte) => vec![*byte],
            Piece::Conversion(it) => {
                let width = it.width.map(|it| it.to_string()).unwrap_or_default();
                let precision = it.precision.map(|it| format!(".{it}")).unwrap_or_default();
                let length = if it.bytes == 4 && it.ty().is_integer() { "l" } else { "" };
                format!("%{}{width}{precision}{length}{}", it.flags, it.letter).into_bytes()
            }
        };
        self.0.iter().flat_map(spell).collect()
    }
}
