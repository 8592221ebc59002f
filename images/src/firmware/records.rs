//! Intel HEX and Motorola S-records.

use sysemu_text::{decode, with_newlines};

use super::error::Problem;

/// The shortest record of either format.
const MIN_RECORD_CHARACTERS: usize = 10;

/// The file as text. Records are ASCII, so the code page of a comment does not matter.
fn text_of(file: &[u8]) -> String {
    with_newlines(&decode(file).text)
}

/// The numbered lines that are neither blank nor comments.
fn records(text: &str) -> impl Iterator<Item = (usize, &str)> {
    // DOS programs end a file with Ctrl-Z, and joining two files puts that in the middle.
    let lines = (1..).zip(text.lines().map(|line| line.trim_matches(|c: char| c.is_whitespace() || c == '\x1a')));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with([';', '#']) && !line.starts_with("//"))
}

/// Whether a file is records, rather than raw bytes.
pub fn begins_with_one(file: &[u8]) -> bool {
    let is_record = |(_, line): (usize, &str)| {
        let digits = line.strip_prefix([':', 'S', 's']).filter(|_| line.len() >= MIN_RECORD_CHARACTERS);
        digits.is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    records(&text_of(file)).take(2).any(is_record)
}

/// Hands each run of bytes in the file to `place`, with its address.
pub fn parse(file: &[u8], mut place: impl FnMut(u64, &[u8]) -> Result<(), Problem>) -> Result<(), Problem> {
    let text = text_of(file);
    let is_intel = match records(&text).next().ok_or(Problem::Empty)?.1.as_bytes() {
        [b':', ..] => true,
        [b'S' | b's', b'0'..=b'9', ..] => false,
        _ => return Err(Problem::UnknownFormat),
    };
    let (mut base, mut has_ended) = (0, false);
    for (line, record) in records(&text) {
        // Records may follow an end, as when a program and a boot loader have been joined with `cat`.
        let step = if is_intel { intel(record, &mut base, &mut place) } else { motorola(record, &mut place) };
        has_ended = step.map_err(|problem| Problem::AtLine { line, problem: problem.into() })?;
    }
    if has_ended { Ok(()) } else { Err(Problem::NoEnd) }
}

/// Puts `problem` at the line that holds `address`.
pub fn blame(file: &[u8], address: u64, problem: Problem) -> Problem {
    let holds_it = |start: u64, data: &[u8]| (start..start + data.len() as u64).contains(&address);
    match parse(file, |start, data| if holds_it(start, data) { Err(Problem::NoCode) } else { Ok(()) }) {
        Err(Problem::AtLine { line, .. }) => Problem::AtLine { line, problem: problem.into() },
        _ => problem,
    }
}

/// A record's bytes without the checksum, with which they must add up to `sum`.
fn checked(digits: &str, uncounted: usize, sum: u8) -> Result<Vec<u8>, Problem> {
    let mut bytes = hex::decode(digits).map_err(|_| Problem::Malformed("a record is pairs of hexadecimal digits"))?;
    if bytes.first().is_none_or(|&count| usize::from(count) + uncounted != bytes.len()) {
        return Err(Problem::Malformed("the record is not as long as its first byte says; the file is damaged"));
    }
    let found = bytes.pop().unwrap_or_default();
    let expected = bytes.iter().fold(sum, |rest, &byte| rest.wrapping_sub(byte));
    if found == expected { Ok(bytes) } else { Err(Problem::Checksum { found, expected }) }
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Returns whether the record ends the file.
fn intel(record: &str, base: &mut u64, place: impl FnOnce(u64, &[u8]) -> Result<(), Problem>) -> Result<bool, Problem> {
    let bytes = checked(record.strip_prefix(':').ok_or(Problem::Malformed("a record starts with a colon"))?, 5, 0)?;
    let (kind, data) = (bytes[3], &bytes[4..]);
    match (kind, data.len()) {
        (0, _) => place(*base + big_endian(&bytes[1..3]), data)?,
        (1, _) => *base = 0,
        (2, 2) => *base = big_endian(data) << 4,
        (4, 2) => *base = big_endian(data) << 16,
        // The chip starts where its fuses say.
        (3 | 5, 4) => {}
        _ => return Err(Problem::Malformed("Intel HEX has no record of this type and length")),
    }
    Ok(kind == 1)
}

fn motorola(record: &str, place: impl FnOnce(u64, &[u8]) -> Result<(), Problem>) -> Result<bool, Problem> {
    let &[b'S' | b's', kind @ b'0'..=b'9', ..] = record.as_bytes() else {
        return Err(Problem::Malformed("a record starts with S and a digit"));
    };
    let bytes = checked(&record[2..], 1, 0xff)?;
    if let b'1'..=b'3' = kind {
        let fields = bytes.get(1..).and_then(|fields| fields.split_at_checked(usize::from(kind - b'0') + 1));
        let (address, data) = fields.ok_or(Problem::Malformed("the record is too short for its address"))?;
        place(big_endian(address), data)?;
    }
    // Without a start address, some tools end with the count of records.
    Ok(kind >= b'5')
}
