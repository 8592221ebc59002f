//! What the C library's string functions read and write by their definitions.
//!
//! Their code reads whole vectors, past a string's end and outside its block. It is trusted, and each call is checked
//! here in its place.

use std::ops::Range;

use sysemu_core::split_at_pages;
use sysemu_guest::Cpu;

use super::rules::Bits;
use super::shadow::{Piece, Shadow};
use super::tags::{DEFINED, UNADDRESSABLE};

/// How many bytes are fetched at first. Most strings are short.
const FIRST_PIECE: u64 = 256;
const NO_LIMIT: u64 = u64::MAX;

/// What a call would do wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Misuse {
    Reads(u64),
    Writes(u64),
    /// Its result depends on the undefined byte at this address.
    Undefined(u64),
    /// The argument with this index is undefined.
    Argument(usize),
    /// Its source and its destination share this address.
    Overlap(u64),
}

type Model = fn(&Call) -> Result<(), Misuse>;

/// Each function's name, the size of its characters, and what it does.
pub(crate) const FUNCTIONS: &[(&str, usize, Model)] = &[
    ("strlen", 1, |call| call.length(0, NO_LIMIT).map(drop)),
    ("wcslen", 4, |call| call.length(0, NO_LIMIT).map(drop)),
    ("strrchr", 1, |call| call.length(0, NO_LIMIT).map(drop)),
    ("wcsrchr", 4, |call| call.length(0, NO_LIMIT).map(drop)),
    ("strnlen", 1, |call| call.length(0, call.argument(1)?).map(drop)),
    ("wcsnlen", 4, |call| call.length(0, call.argument(1)?).map(drop)),
    ("strchr", 1, |call| call.find(call.argument(0)?, NO_LIMIT, &[0, call.character()]).map(drop)),
    ("strchrnul", 1, |call| call.find(call.argument(0)?, NO_LIMIT, &[0, call.character()]).map(drop)),
    ("wcschr", 4, |call| call.find(call.argument(0)?, NO_LIMIT, &[0, call.character()]).map(drop)),
    ("rawmemchr", 1, |call| call.find(call.argument(0)?, NO_LIMIT, &[call.character()]).map(drop)),
    ("memchr", 1, |call| call.find(call.argument(0)?, call.argument(2)?, &[call.character()]).map(drop)),
    ("wmemchr", 4, |call| call.find(call.argument(0)?, call.argument(2)?, &[call.character()]).map(drop)),
    ("memrchr", 1, |call| call.find_last()),
    ("strcmp", 1, |call| call.compare(NO_LIMIT, Comparison::Strings)),
    ("wcscmp", 4, |call| call.compare(NO_LIMIT, Comparison::Strings)),
    ("strncmp", 1, |call| call.compare(call.argument(2)?, Comparison::Strings)),
    ("wcsncmp", 4, |call| call.compare(call.argument(2)?, Comparison::Strings)),
    ("strcasecmp", 1, |call| call.compare(NO_LIMIT, Comparison::AnyCase)),
    ("strcasecmp_l", 1, |call| call.compare(NO_LIMIT, Comparison::AnyCase)),
    ("strncasecmp", 1, |call| call.compare(call.argument(2)?, Comparison::AnyCase)),
    ("strncasecmp_l", 1, |call| call.compare(call.argument(2)?, Comparison::AnyCase)),
    ("memcmp", 1, |call| call.compare(call.argument(2)?, Comparison::Memory)),
    ("__memcmpeq", 1, |call| call.compare(call.argument(2)?, Comparison::Memory)),
    ("wmemcmp", 4, |call| call.compare(call.argument(2)?, Comparison::Memory)),
    ("strcpy", 1, |call| call.copy(0, NO_LIMIT, None)),
    ("stpcpy", 1, |call| call.copy(0, NO_LIMIT, None)),
    ("wcscpy", 4, |call| call.copy(0, NO_LIMIT, None)),
    ("strncpy", 1, |call| call.copy(0, call.argument(2)?, Some(call.argument(2)?))),
    ("stpncpy", 1, |call| call.copy(0, call.argument(2)?, Some(call.argument(2)?))),
    ("strcat", 1, |call| call.copy(call.length(0, NO_LIMIT)?, NO_LIMIT, None)),
    ("strncat", 1, |call| call.copy(call.length(0, NO_LIMIT)?, call.argument(2)?, None)),
    ("strspn", 1, |call| call.search(|set, seen| !set.contains(&seen[seen.len() - 1]))),
    ("strcspn", 1, |call| call.search(|set, seen| set.contains(&seen[seen.len() - 1]))),
    ("strpbrk", 1, |call| call.search(|set, seen| set.contains(&seen[seen.len() - 1]))),
    ("strstr", 1, |call| call.search(|needle, seen| seen.ends_with(needle))),
];

/// Whether `symbol` is one of those functions, or its variant for some CPU, such as `__strlen_avx2`.
pub(super) fn is_variant(symbol: &str) -> bool {
    let rest = |name: &str| symbol.trim_start_matches('_').strip_prefix(name.trim_start_matches('_'));
    FUNCTIONS.iter().filter_map(|&(name, ..)| rest(name)).any(|rest| rest.is_empty() || rest.starts_with('_'))
}

/// Whether the call that begins, of the function with this index, has a course that no tainted byte bears on.
pub(crate) fn ignores_taint(function: usize, cpu: Cpu) -> bool {
    let (name, character_bytes, model) = FUNCTIONS[function];
    let call = Call { shadow: &Shadow::of_taint(), cpu, character_bytes };
    (!name.contains("chr") || call.argument(1).is_ok()) && model(&call).is_ok()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Comparison {
    Memory,
    Strings,
    AnyCase,
}

/// A function that is about to run its first instruction.
pub(crate) struct Call<'a> {
    pub(super) shadow: &'a Shadow,
    pub cpu: Cpu<'a>,
    pub character_bytes: usize,
}

/// The characters from an address on, up to memory of which nothing is known.
struct Characters<'a> {
    call: &'a Call<'a>,
    address: u64,
    piece: Option<Piece<'a>>,
    used: usize,
}

impl Characters<'_> {
    #[inline]
    fn byte(&mut self) -> Option<(u8, u8)> {
        if self.piece.as_ref().is_none_or(|piece| piece.bytes.len() == self.used) {
            let length = self.piece.as_ref().map_or(FIRST_PIECE, |_| NO_LIMIT);
            let part = split_at_pages(self.address..self.address.saturating_add(length)).next()?;
            (self.piece, self.used) = (Some(self.call.shadow.read(self.call.cpu, part)?), 0);
        }
        let (piece, at) = (self.piece.as_ref()?, self.used);
        (self.used, self.address) = (at + 1, self.address + 1);
        Some((piece.bytes[at], piece.tags[at]))
    }
}

impl Iterator for Characters<'_> {
    /// A character with its address.
    type Item = Result<(u64, Bits), Misuse>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (start, mut value, mut undefined) = (self.address, 0, 0);
        for index in 0..self.call.character_bytes {
            let (byte, tag) = self.byte()?;
            if tag == UNADDRESSABLE {
                return Some(Err(Misuse::Reads(self.address - 1)));
            }
            (value, undefined) = (value | u32::from(byte) << (8 * index), undefined | u32::from(tag) << (8 * index));
        }
        Some(Ok((start, Bits { value: value.into(), undefined: undefined.into() })))
    }
}

impl<'a> Call<'a> {
    /// Where the `length` bytes at the first two arguments overlap, unless they are the same, as when a compiler
    /// assigns a structure to itself.
    pub fn overlap(&self) -> Option<u64> {
        let [to, from, length] = [0, 1, 2].map(|index| self.cpu.convention().argument_value(self.cpu, index));
        (to != from && to.abs_diff(from) < length).then_some(to.max(from))
    }

    /// How many characters lie before the first of `wanted`, or `limit`.
    pub fn find(&self, start: u64, limit: u64, wanted: &[u128]) -> Result<u64, Misuse> {
        let mut count = 0;
        if let Some((bytes, tags)) = self.first_bytes(start, limit) {
            let found =
                bytes.iter().zip(tags).position(|(&byte, &tag)| tag != DEFINED || wanted.contains(&byte.into()));
            if let Some(index) = found.filter(|&index| tags[index] == DEFINED) {
                return Ok(index as u64);
            }
            count = found.unwrap_or(bytes.len()) as u64;
        }
        for character in self.characters(start + count, limit - count) {
            let (address, bits) = character?;
            if bits.undefined != 0 && !wanted.iter().all(|&value| bits.compares_with(Bits { value, undefined: 0 })) {
                return Err(Misuse::Undefined(address));
            } else if wanted.contains(&bits.value) {
                break;
            }
            count += 1;
        }
        Ok(count)
    }

    fn argument(&self, index: usize) -> Result<u64, Misuse> {
        let word = self.cpu.convention().argument(self.cpu, index).unwrap_or_default();
        if word.tags == 0 { Ok(word.value) } else { Err(Misuse::Argument(index)) }
    }

    /// The second argument, as a character.
    fn character(&self) -> u128 {
        u128::from(self.cpu.convention().argument_value(self.cpu, 1)) & ((1 << (8 * self.character_bytes)) - 1)
    }

    /// The bytes from `start` to the end of its page and their tags, if those need no more than a look.
    fn first_bytes(&self, start: u64, limit: u64) -> Option<(&'a [u8], &'a [u8])> {
        let part = split_at_pages(start..start.saturating_add(limit)).next().filter(|_| self.character_bytes == 1)?;
        self.shadow.read_own(self.cpu, part)
    }

    fn characters(&'a self, address: u64, limit: u64) -> impl Iterator<Item = Result<(u64, Bits), Misuse>> {
        Characters { call: self, address, piece: None, used: 0 }.take(limit as usize)
    }

    fn length(&self, argument: usize, limit: u64) -> Result<u64, Misuse> {
        self.find(self.argument(argument)?, limit, &[0])
    }

    fn find_last(&self) -> Result<(), Misuse> {
        let (start, wanted) = (self.argument(0)?, Bits { value: self.character(), undefined: 0 });
        let mut end = start.saturating_add(self.argument(2)?);
        while end > start {
            let first = start.max((end - 1) / FIRST_PIECE * FIRST_PIECE);
            let Some(Piece { bytes, tags }) = self.shadow.read(self.cpu, first..end) else { break };
            for (offset, (&byte, &tag)) in bytes.iter().zip(&*tags).enumerate().rev() {
                match (Bits { value: byte.into(), undefined: tag.into() }, first + offset as u64) {
                    (_, address) if tag == UNADDRESSABLE => return Err(Misuse::Reads(address)),
                    (bits, address) if !bits.compares_with(wanted) => return Err(Misuse::Undefined(address)),
                    (bits, _) if bits.value == wanted.value => return Ok(()),
                    _ => {}
                }
            }
            end = first;
        }
        Ok(())
    }

    fn compare(&self, limit: u64, comparison: Comparison) -> Result<(), Misuse> {
        let folded = |value: u128| {
            if comparison == Comparison::AnyCase { (value as u8).to_ascii_lowercase().into() } else { value }
        };
        let (starts, mut same) = ([self.argument(0)?, self.argument(1)?], 0);
        if let [Some((a, a_tags)), Some((b, b_tags))] = starts.map(|start| self.first_bytes(start, limit)) {
            while same < a.len().min(b.len()) && a_tags[same] | b_tags[same] == DEFINED {
                if folded(a[same].into()) != folded(b[same].into()) || a[same] == 0 && comparison != Comparison::Memory
                {
                    return Ok(());
                }
                same += 1;
            }
        }
        let [first, second] = starts.map(|start| self.characters(start + same as u64, limit - same as u64));
        for (a, b) in first.zip(second) {
            let ((first, a), (second, b)) = (a?, b?);
            if !a.compares_with(b) {
                return Err(Misuse::Undefined(if a.undefined != 0 { first } else { second }));
            } else if folded(a.value) != folded(b.value) || a.value == 0 && comparison != Comparison::Memory {
                break;
            }
        }
        Ok(())
    }

    /// Copies at most `limit` characters of the second argument to `skipped` characters into the first. It writes a
    /// final zero, unless it fills `padded_to` characters.
    fn copy(&self, skipped: u64, limit: u64, padded_to: Option<u64>) -> Result<(), Misuse> {
        let span =
            |start: u64, count: u64| start..start.saturating_add(count.saturating_mul(self.character_bytes as u64));
        let length = self.length(1, limit)?;
        let read = span(self.argument(1)?, limit.min(length + 1));
        let written = span(span(self.argument(0)?, skipped).end, padded_to.unwrap_or(length + 1));
        let first_shared = read.start.max(self.argument(0)?);
        if first_shared < read.end.min(written.end) {
            return Err(Misuse::Overlap(first_shared));
        }
        self.first_tag(written, |tag| tag == UNADDRESSABLE).map_or(Ok(()), |address| Err(Misuse::Writes(address)))
    }

    /// Reads the first argument until `has_ended` holds of the second and of what has been read.
    fn search(&self, has_ended: fn(&[u8], &[u8]) -> bool) -> Result<(), Misuse> {
        let pattern = self.characters(self.argument(1)?, self.length(1, NO_LIMIT)?);
        let (pattern, mut seen) = (Vec::from_iter(pattern.flatten().map(|(_, bits)| bits.value as u8)), Vec::new());
        for character in self.characters(self.argument(0)?, NO_LIMIT) {
            let (address, bits) = character?;
            seen.push(bits.value as u8);
            if bits.undefined != 0 {
                return Err(Misuse::Undefined(address));
            } else if bits.value == 0 || has_ended(&pattern, &seen) {
                break;
            }
        }
        Ok(())
    }

    /// The first byte of `range` whose tag `is_wanted`.
    pub fn first_tag(&self, range: Range<u64>, is_wanted: impl Fn(u8) -> bool) -> Option<u64> {
        let mut pieces = split_at_pages(range).map_while(|part| Some((part.start, self.shadow.read(self.cpu, part)?)));
        pieces.find_map(|(start, piece)| Some(start + piece.tags.iter().position(|&tag| is_wanted(tag))? as u64))
    }
}
