//! CPython's line tables. Each function says how far an instruction's line lies from the first of its code.

/// Up to 3.9: pairs of steps, in bytes and in lines.
pub fn in_increments(table: &[u8], offset: u64) -> i64 {
    let mut address = 0;
    let reached = table.as_chunks().0.iter().take_while(|&&[bytes, _]| {
        address += u64::from(bytes);
        address <= offset
    });
    reached.map(|&[_, lines]| i64::from(lines as i8)).sum()
}

/// 3.10: the length of each range of bytes, and the step to its line.
pub fn in_ranges(table: &[u8], offset: u64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    for &[bytes, lines] in table.as_chunks().0 {
        let step = Some(lines as i8).filter(|&step| step != i8::MIN);
        (end, line) = (end + u64::from(bytes), line + i64::from(step.unwrap_or(0)));
        if offset < end {
            return step.map(|_| line);
        }
    }
    None
}

/// Since 3.11: entries that start with a byte whose top bit is set. See `InternalDocs/code_objects.md` in CPython.
pub fn in_locations(table: &[u8], unit: u64) -> Option<i64> {
    const NO_LOCATION: u8 = 15;
    let (mut end, mut line) = (0, 0);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 15;
        end += u64::from(entry[0] & 7) + 1;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_number(&entry[1..])?,
            _ => 0,
        };
        if unit < end {
            return (form != NO_LOCATION).then_some(line);
        }
    }
    None
}

/// Six bits a byte, lowest first. The very lowest is the sign.
fn signed_number(bytes: &[u8]) -> Option<i64> {
    let last = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)?;
    let number = bytes[..=last].iter().rev().fold(0, |number, &byte| number << 6 | i64::from(byte & 0x3f));
    Some(if number & 1 == 0 { number >> 1 } else { -(number >> 1) })
}
