//! Finds and unpacks an x86 kernel's own symbol table. Nothing points to it, so it is recognised by its shape.
//!
//! Its arrays are aligned to a word, or since Linux 7.0 to four bytes, and lie in one of two orders:
//!
//! - before Linux 6.4: offsets, base, count, names, markers, (an index by name,) tokens, token index;
//! - since: count, names, markers, tokens, token index, offsets, and until 7.0 the base.

use memchr::memmem;

use super::kallsyms_addresses::{Addresses, from_base, from_own_place};
use crate::bytes::{string_at, u16_at, u32_at, word_at};
use crate::table::{Symbol, SymbolKind, SymbolTable};

/// A character that occurs in any name is its own token, so the digits stand in a row.
const DIGIT_TOKENS: &[u8] = b"0\x001\x002\x003\x004\x005\x006\x007\x008\x009\x00";
const TOKENS: usize = 256;
const WORD_SIZES: [usize; 2] = [8, 4];
const NAMES_PER_MARKER: usize = 256;
const FIRST_NAMES: usize = 16;
const MAX_NAMES_SIZE: usize = 16 << 20;
const MAX_NAME_LENGTH: usize = 512;
const USUAL_NAME_LENGTH: usize = 32;
const PIECE_BYTES: usize = 16;
/// So that memory full of look-alikes cannot stall the search.
const MAX_CANDIDATES: usize = 64;

/// A Linux kernel's symbols.
#[derive(Clone, Debug)]
pub struct Kallsyms {
    /// Read from RAM, their addresses include the KASLR offset.
    pub symbols: SymbolTable,
    /// Where in the searched bytes the table lies, which is within the kernel's read-only data.
    pub offset: usize,
    pub is_64_bit: bool,
}

impl Kallsyms {
    /// Searches a guest's RAM, at any time from its first instruction on, or a `vmlinux` file.
    pub fn find(memory: &[u8]) -> Option<Self> {
        let tables_around =
            |digits| WORD_SIZES.into_iter().filter_map(move |word| Tokens::around(memory, digits, word));
        let candidates = memmem::find_iter(memory, DIGIT_TOKENS).flat_map(tables_around);
        candidates.take(MAX_CANDIDATES).find_map(|tokens| {
            let names = find_names(memory, &tokens)?;
            let Addresses { values, word } = addresses(memory, names.at - tokens.word, &tokens, names.count)?;
            Some(Self { symbols: expand(names, &tokens, values), offset: tokens.start, is_64_bit: word == 8 })
        })
    }
}

struct Tokens<'a> {
    texts: Vec<&'a str>,
    start: usize,
    /// The end of the token index.
    end: usize,
    /// What the arrays are aligned to.
    word: usize,
}

impl<'a> Tokens<'a> {
    fn around(memory: &'a [u8], digits: usize, word: usize) -> Option<Self> {
        let zero = usize::from(b'0');
        let mut end = digits;
        for _ in zero..TOKENS {
            end += memchr::memchr(0, memory.get(end..)?.get(..MAX_NAME_LENGTH)?)? + 1;
        }
        let index = end.next_multiple_of(word);
        let position = |token: usize| u16_at(memory, index + 2 * token).map(usize::from);
        if position(0)? != 0 || position(zero + 9)? != position(zero)? + 18 {
            return None;
        }
        let start = digits.checked_sub(position(zero)?)?;
        let text = |token| str::from_utf8(string_at(&memory[start..end], position(token)?)?).ok();
        Some(Self { texts: (0..TOKENS).map(text).collect::<Option<_>>()?, start, end: index + 2 * TOKENS, word })
    }
}

/// Gives the tokens of each name, and ends early at one that cannot be a name.
#[derive(Clone)]
struct Names<'a> {
    memory: &'a [u8],
    /// Where the next begins, and how many are left.
    at: usize,
    count: usize,
}

impl<'a> Iterator for Names<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let (start, length) = match *self.memory.get(self.at..).filter(|_| self.count > 0)? {
            [length @ ..0x80, ..] => (self.at + 1, usize::from(length)),
            [low, high, ..] => (self.at + 2, usize::from(low & 0x7f) | usize::from(high) << 7),
            _ => return None,
        };
        let name = self.memory.get(start..start + length).filter(|name| !name.is_empty())?;
        (self.at, self.count) = (start + length, self.count - 1);
        Some(name)
    }
}

/// Looks backwards for a count that is followed by as many names, and then by markers that agree with them.
fn find_names<'a>(memory: &'a [u8], tokens: &Tokens) -> Option<Names<'a>> {
    let memory = &memory[..tokens.start];
    let offsets = (tokens.start.saturating_sub(MAX_NAMES_SIZE)..tokens.start).step_by(tokens.word).rev();
    let counts =
        offsets.filter_map(|offset| Some((offset, usize::try_from(word_at(memory, offset, tokens.word)?).ok()?)));
    // Many four-byte words look like counts, but few are followed by short names, as the real one is.
    let skip_name =
        |at: usize, _| memory.get(at).filter(|length| (1..0x40).contains(*length)).map(|&it| at + 1 + usize::from(it));
    let is_before_names = |offset: usize| (0..FIRST_NAMES).try_fold(offset + tokens.word, skip_name).is_some();
    let plausible = counts.filter(|&(offset, count)| {
        count > NAMES_PER_MARKER && count < (tokens.start - offset) / 2 && is_before_names(offset)
    });
    plausible.take(MAX_CANDIDATES).find_map(|(offset, count)| {
        let names = Names { memory, at: offset + tokens.word, count };
        let mut rest = names.clone();
        rest.nth(NAMES_PER_MARKER - 1)?;
        let second_marker = rest.at - names.at;
        rest.nth(rest.count - 1)?;
        let markers = rest.at.next_multiple_of(tokens.word);
        (u32_at(memory, markers)? == 0 && u32_at(memory, markers + 4)? as usize == second_marker).then_some(names)
    })
}

fn addresses(memory: &[u8], count_offset: usize, tokens: &Tokens, count: usize) -> Option<Addresses> {
    let size = (4 * count).next_multiple_of(tokens.word);
    let mut starts = [Some(tokens.end), count_offset.checked_sub(size + tokens.word)].into_iter().flatten();
    starts
        .find_map(|start| from_base(memory, start, count, tokens.word))
        .or_else(|| from_own_place(memory, tokens.end, count))
}

fn expand(names: Names, tokens: &Tokens, addresses: Vec<u64>) -> SymbolTable {
    let mut table = SymbolTable::with_capacity(names.count, names.count * USUAL_NAME_LENGTH);
    // Copying whole pieces is quicker than copying a length that the host cannot predict.
    let padded = |text: &&str| {
        let mut pieces = vec![[0; PIECE_BYTES]; text.len().div_ceil(PIECE_BYTES)];
        pieces.as_flattened_mut()[..text.len()].copy_from_slice(text.as_bytes());
        (pieces, text.len())
    };
    let texts: Vec<_> = tokens.texts.iter().map(padded).collect();
    let mut text = vec![0; MAX_NAME_LENGTH + tokens.end - tokens.start];
    for (name, address) in names.zip(addresses) {
        let mut end = 0;
        for (pieces, length) in name.iter().map(|&token| &texts[usize::from(token)]) {
            if end < MAX_NAME_LENGTH {
                text[end..].as_chunks_mut().0.iter_mut().zip(pieces).for_each(|(to, piece)| *to = *piece);
                end += length;
            }
        }
        // The first character is the type, as `nm` prints it.
        let Some((letter, name)) = str::from_utf8(&text[..end]).ok().and_then(|it| it.split_at_checked(1)) else {
            continue;
        };
        let kind = if matches!(letter, "t" | "T" | "w" | "W") { SymbolKind::Function } else { SymbolKind::Variable };
        table.push(Symbol { name, address, size: 0, kind });
    }
    table.finish()
}
