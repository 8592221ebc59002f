//! Small symbol tables in the forms that Linux has had.

/// The address of the sample's first symbol, `f0000`. The others follow 16 bytes apart, up to `f0299`.
pub const KALLSYMS_BASE: u64 = 0xffff_ffff_9a60_0000;
const SYMBOLS: u64 = 300;

/// A table in which each byte is its own token, as before Linux 6.4, as from then on, and as since 7.0.
pub fn kallsyms_samples() -> [Vec<u8>; 3] {
    let names: Vec<_> = (0..SYMBOLS).map(|index| format!("\x06Tf{index:04}")).collect();
    let markers = [0, names[..256].concat().len() as u32].map(u32::to_le_bytes).concat();
    let tokens: Vec<_> = (0..=255u8).flat_map(|byte| [if byte.is_ascii_graphic() { byte } else { b'_' }, 0]).collect();
    let index: Vec<_> = (0..256u16).flat_map(|token| (2 * token).to_le_bytes()).collect();
    let offsets =
        |first: i32, step: i32| (0..SYMBOLS as i32).flat_map(move |index| (first + step * index).to_le_bytes());
    let (from_base, from_own_place) = (Vec::from_iter(offsets(0, 16)), Vec::from_iter(offsets(-0x10000, 16 - 4)));
    let pointers: Vec<_> = (0..8).flat_map(|index| (KALLSYMS_BASE + 64 * index).to_le_bytes()).collect();
    let (names, count, base) = (names.concat().into_bytes(), SYMBOLS.to_le_bytes(), KALLSYMS_BASE.to_le_bytes());
    [
        aligned(8, &[&from_base, &base, &count, &names, &markers, &tokens, &index]),
        aligned(8, &[&count, &names, &markers, &tokens, &index, &from_base, &base]),
        aligned(4, &[&pointers, &count[..4], &names, &markers, &tokens, &index, &from_own_place]),
    ]
}

fn aligned(alignment: usize, arrays: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for array in arrays {
        bytes.extend(*array);
        bytes.resize(bytes.len().next_multiple_of(alignment), 0);
    }
    bytes
}
