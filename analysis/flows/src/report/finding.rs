//! A range of tainted bytes, and all that is known about it.

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use sysemu_core::AddressSpace as Space;
use sysemu_guest::{Frame, Owner};

/// How tainted bytes relate to the secret. Forms that give more away sort first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// The whole secret, byte for byte.
    Verbatim,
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
    pub const ALL: [Self; 4] = [Self::Verbatim, Self::Fragment, Self::Strided, Self::Derived];
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Verbatim => "verbatim",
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
        form.ok_or_else(|| format!("unknown form {text:?}: use verbatim, fragment, strided or derived"))
    }
}

/// What ended a copy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// Whether zeros replaced it, as opposed to other data.
    pub wiped: bool,
    /// The call stack that overwrote it, innermost first.
    pub by: Vec<Frame>,
}

/// Neighbouring tainted bytes of one form and one owner.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Finding {
    /// What `address` refers to.
    pub space: Space,
    /// The mote's ID, in a network.
    pub mote: Option<u32>,
    /// The physical address, or the offset into the register or buffer.
    pub address: u64,
    /// The address as the owner sees it.
    pub virtual_address: Option<u64>,
    /// From the first tainted byte to the last.
    pub length: u64,
    /// How many of those bytes are tainted: fewer than `length` when there are gaps.
    pub tainted_bytes: u64,
    /// The labels of any of its bytes.
    pub labels: Vec<String>,
    /// How it relates to the secret.
    pub form: Form,
    /// The distance from one byte of the secret to the next, if the form is strided.
    pub stride: Option<u64>,
    /// Whose memory it is.
    pub owner: Owner,
    /// The call stack that wrote it, innermost first.
    pub written_by: Vec<Frame>,
    /// The ID of the process that was running when it was written.
    pub writer_pid: Option<u32>,
    /// The instruction count at which its first byte was written.
    pub born: Option<u64>,
    /// The instruction count at which its last byte was overwritten.
    pub died: Option<u64>,
    /// `born`, in guest time.
    pub born_ns: Option<u64>,
    /// `died`, in guest time.
    pub died_ns: Option<u64>,
    /// What overwrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_by: Option<Ending>,
    /// Whether an audit holds it against the program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counted: Option<bool>,
    /// The `length` bytes themselves. They are secret, so they are never serialised.
    #[serde(skip)]
    pub bytes: Vec<u8>,
    /// The tag of each of those bytes.
    #[serde(skip)]
    pub tags: Vec<u8>,
    /// The index of the processor that it belongs to.
    #[serde(skip)]
    pub processor: usize,
    /// Where it is in that processor's memory, if it is there.
    #[serde(skip)]
    pub physical: Option<u64>,
}

impl Finding {
    /// How far each of its tainted bytes lies from the first.
    pub fn tainted_offsets(&self) -> impl Iterator<Item = u64> {
        (0..).zip(&self.tags).filter(|(_, tag)| **tag != 0).map(|(offset, _)| offset)
    }

    /// Sorts findings so that those which give most away come first.
    pub fn rank(findings: &mut [Self]) {
        findings.sort_by_key(Self::rank_key);
    }

    pub(crate) fn rank_key(&self) -> impl Ord + use<> {
        let is_gone = self.died.is_some();
        (self.form, is_gone, Reverse(self.tainted_bytes), self.space, self.mote, self.born, self.address)
    }
}
