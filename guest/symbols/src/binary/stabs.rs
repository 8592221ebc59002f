//! Source lines from stabs, which is what `-g` gives with Debian's avr-gcc.

use std::path::Path;

use object::{Object, ObjectSection};

use super::debug_info::SourceLine;

/// The kinds of entry that matter, from "The stabs debug format".
const HEADER: u8 = 0;
const N_FUN: u8 = 0x24;
const N_SLINE: u8 = 0x44;
const N_SO: u8 = 0x64;
const N_SOL: u8 = 0x84;

/// Sorted by address.
pub fn line_table(file: &[u8]) -> Vec<SourceLine> {
    let elf = object::File::parse(file).ok();
    let section = |name| elf.as_ref()?.section_by_name(name)?.data().ok();
    let (Some(entries), Some(strings)) = (section(".stab"), section(".stabstr")) else { return Vec::new() };
    let (mut table, mut open) = (Vec::new(), None::<(u64, String, u32)>);
    let (mut folder, mut source, mut function, mut unit_strings) = (String::new(), String::new(), None, 0..0);
    for &[n0, n1, n2, n3, kind, _, d0, d1, v0, v1, v2, v3] in entries.as_chunks().0 {
        let value = u64::from(u32::from_le_bytes([v0, v1, v2, v3]));
        let name = strings.get(unit_strings.start + u32::from_le_bytes([n0, n1, n2, n3]) as usize..);
        let name = String::from_utf8_lossy(name.and_then(|rest| rest.split(|&byte| byte == 0).next()).unwrap_or(&[]));
        // Lines, and a function's end, count from its start. Assembly has no functions.
        let address = function.unwrap_or(0) + value;
        if kind == N_SLINE || matches!(kind, N_FUN | N_SO) && name.is_empty() {
            let ended = open.take().filter(|&(start, ..)| start < address);
            table.extend(ended.map(|(start, file, line)| SourceLine { addresses: start..address, file, line }));
        }
        match kind {
            HEADER => unit_strings = unit_strings.end..unit_strings.end + value as usize,
            N_FUN => function = (!name.is_empty()).then_some(value),
            // The linker moves a function that it drops to address 0.
            N_SLINE if function != Some(0) => {
                open = Some((address, source.clone(), u16::from_le_bytes([d0, d1]).into()))
            }
            N_SO if name.is_empty() || name.ends_with('/') => folder = name.into(),
            N_SO | N_SOL => source = Path::new(&folder).join(&*name).to_string_lossy().into(),
            _ => {}
        }
    }
    table.sort_by_key(|row| row.addresses.start);
    table
}
