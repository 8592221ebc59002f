//! How tainted bytes relate to the secret.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How tainted bytes relate to the secret. Forms that give more away sort first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// The whole secret, byte for byte.
    Verbatim,
    /// The bytes that it stands for, if it is text such as base64 or PEM, or a part of those.
    Decoded,
    /// A part of it.
    Fragment,
    /// Its bytes at even distances, as in UTF-16 or on a text screen.
    Strided,
    /// Anything else that was computed from it.
    #[default]
    Derived,
}

impl Form {
    /// Every form, in rank order.
    pub const ALL: [Self; 5] = [Self::Verbatim, Self::Decoded, Self::Fragment, Self::Strided, Self::Derived];
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Verbatim => "verbatim",
            Self::Decoded => "decoded",
            Self::Fragment => "fragment",
            Self::Strided => "strided",
            Self::Derived => "derived",
        })
    }
}

impl FromStr for Form {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = Self::ALL.into_iter().find(|form| text.trim().eq_ignore_ascii_case(&form.to_string()));
        form.ok_or_else(|| format!("unknown form {text:?}: use verbatim, decoded, fragment, strided or derived"))
    }
}

/// The code in which a copy is written, or from which it was decoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    /// Two digits for each byte, in either case.
    Hex,
    /// That of RFC 4648.
    Base32,
    /// With either alphabet of RFC 4648.
    Base64,
    /// Base64 in lines, between a header and a footer.
    Pem,
    /// Two bytes for each character.
    #[serde(rename = "utf-16")]
    Utf16,
    /// Last byte first, as large numbers are kept.
    Reversed,
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Hex => "hex",
            Self::Base32 => "base32",
            Self::Base64 => "base64",
            Self::Pem => "PEM",
            Self::Utf16 => "UTF-16",
            Self::Reversed => "reversed",
        })
    }
}
