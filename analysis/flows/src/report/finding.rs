//! A range of tainted bytes, and all that is known about it.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use sysemu_core::AddressSpace as Space;
use sysemu_guest::{Frame, Owner, OwnerKind};

use super::form::{Encoding, Form};

/// Where one of several identical copies is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Occurrence {
    /// As [`Finding::address`].
    pub address: u64,
    /// As [`Finding::virtual_address`].
    pub virtual_address: Option<u64>,
}

/// What ended a copy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// Whether zeros replaced it, as opposed to other data.
    pub wiped: bool,
    /// The call stack that overwrote it, innermost first.
    pub by: Vec<Frame>,
}

/// How a program lets go of memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DiscardKind {
    /// It frees a heap block.
    Free,
    /// It moves a heap block, or cuts its end off.
    Realloc,
    /// It unmaps pages.
    Unmap,
    /// A function returns, and leaves its stack frame.
    Return,
}

/// How a program let go of a copy without wiping it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Discarded {
    pub how: DiscardKind,
    /// The instruction count then.
    pub at: u64,
    /// The call stack then, innermost first.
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
    /// The code that it is in, or from which it was decoded, if that has a name.
    pub encoding: Option<Encoding>,
    /// Whether it holds all of a secret in some form, or all of a private key in a key file.
    pub whole: bool,
    /// Whether it has no tags, and was found by comparing runs. Its bytes count as tainted all the same.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub untagged: bool,
    /// How many further copies it stands for, which have the same bytes and the same owner.
    pub repeats: u64,
    /// In a history: how often it was made again in the same place, between `born` and `died`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewrites: Option<u64>,
    /// If so, the longest that one of them lasted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_ns: Option<u64>,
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
    /// How the program let go of it, if an audit saw that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discarded: Option<Discarded>,
    /// Whether an audit holds it against the program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counted: Option<bool>,
    /// The `length` bytes themselves. They are secret, so they are never serialised.
    #[serde(skip)]
    pub bytes: Vec<u8>,
    /// The tag of each of those bytes.
    #[serde(skip)]
    pub tags: Vec<u8>,
    /// The bytes just before it and just after it, or zeros where those are not known.
    #[serde(skip)]
    pub neighbours: [[u8; 8]; 2],
    /// If it lies where a stack frame was that has gone since, the index of that frame in `written_by`.
    #[serde(skip)]
    pub dead_frame: Option<usize>,
    /// The index of the processor that it belongs to.
    #[serde(skip)]
    pub processor: usize,
    /// Where it is in that processor's memory, if it is there.
    #[serde(skip)]
    pub physical: Option<u64>,
    /// Where its repeats are, if that is known.
    #[serde(skip)]
    pub repeated_at: Arc<[Occurrence]>,
}

impl Finding {
    /// How far each of its tainted bytes lies from the first.
    pub fn tainted_offsets(&self) -> impl Iterator<Item = u64> {
        (0..).zip(&self.tags).filter(|(_, tag)| **tag != 0).map(|(offset, _)| offset)
    }

    /// Whether it is the secret or a part of it, in any form that has a name, and not merely computed from it.
    pub fn is_copy(&self) -> bool {
        self.form != Form::Derived || self.encoding.is_some()
    }

    /// Whether its memory is in use: not a free page, a freed block or a frame that has returned.
    pub fn is_live(&self) -> bool {
        self.owner.kind != OwnerKind::Free && !self.owner.state.is_dead
    }

    /// Its tainted bytes, and those of its repeats.
    pub fn total_bytes(&self) -> u64 {
        self.tainted_bytes * (1 + self.repeats)
    }

    /// Its form and its encoding, in words: "verbatim", "base64", "decoded PEM".
    pub fn form_name(&self) -> String {
        match (self.form, self.encoding) {
            (Form::Decoded, Some(Encoding::Reversed)) => "decoded and reversed".into(),
            (Form::Decoded, Some(encoding)) => format!("decoded {encoding}"),
            (Form::Derived, Some(encoding)) => encoding.to_string(),
            (form, Some(encoding)) => format!("{form} {encoding}"),
            (form, None) => form.to_string(),
        }
    }

    /// Where it is, and then its repeats.
    pub fn occurrences(&self) -> impl Iterator<Item = Occurrence> {
        let own = Occurrence { address: self.address, virtual_address: self.virtual_address };
        std::iter::once(own).chain(self.repeated_at.iter().copied())
    }

    /// The same copy at each of `occurrences`, unless there are none.
    pub fn at(&self, occurrences: &[Occurrence]) -> Option<Self> {
        let (&Occurrence { address, virtual_address }, rest) = occurrences.split_first()?;
        let physical = self.physical.map(|physical| physical.wrapping_add(address).wrapping_sub(self.address));
        Some(Self {
            address,
            virtual_address,
            physical,
            repeats: rest.len() as u64,
            repeated_at: rest.into(),
            ..self.clone()
        })
    }

    /// The tainted bytes in each of some ranges of offsets that has any.
    pub fn parts(mut self, ranges: impl IntoIterator<Item = Range<usize>>) -> Vec<Self> {
        let (bytes, tags) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.tags));
        let part = |offsets: Range<usize>| {
            let mut tainted = offsets.filter(|&offset| tags[offset] != 0);
            let first = tainted.next()?;
            let range = first..tainted.next_back().unwrap_or(first) + 1;
            let shift = |address: u64| address.wrapping_add(first as u64);
            let shifted = |it: &Occurrence| Occurrence {
                address: shift(it.address),
                virtual_address: it.virtual_address.map(shift),
            };
            Some(Self {
                address: shift(self.address),
                virtual_address: self.virtual_address.map(shift),
                physical: self.physical.map(shift),
                repeated_at: self.repeated_at.iter().map(shifted).collect(),
                length: range.len() as u64,
                tainted_bytes: tags[range.clone()].iter().filter(|&&tag| tag != 0).count() as u64,
                whole: self.whole && range.len() == tags.len(),
                neighbours: Default::default(),
                bytes: bytes[range.clone()].into(),
                tags: tags[range].into(),
                ..self.clone()
            })
        };
        ranges.into_iter().filter_map(part).collect()
    }

    /// Sorts findings so that those which give most away come first.
    pub fn rank(findings: &mut [Self]) {
        findings.sort_by_key(Self::rank_key);
    }

    /// Whole copies sort first, in whatever form, then parts, then other derived data.
    pub fn rank_key(&self) -> impl Ord + use<> {
        let is_gone = self.died.is_some();
        let class = (!self.whole, !self.is_copy(), self.whole.then_some(self.form));
        (
            class,
            is_gone,
            Reverse(self.tainted_bytes),
            self.space,
            self.mote,
            self.born.unwrap_or(u64::MAX),
            self.address,
        )
    }
}
