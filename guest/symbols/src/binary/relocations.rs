//! The relocations through which a file calls indirect functions and those of other files.

use object::elf::{R_386_IRELATIVE, R_X86_64_IRELATIVE, Rel32, Rela64};
use object::{
    File, LittleEndian as LE, Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable, Pod,
    RelocationTarget,
};

/// The words that the loader fills with what `resolver` returns.
pub fn resolved_slots(elf: &File, resolver: u64) -> Vec<u64> {
    let wide = entries::<Rela64<LE>>(elf, [".rela.plt", ".rela.dyn"])
        .filter(|it| it.r_type(LE, false) == R_X86_64_IRELATIVE && it.r_addend.get(LE) as u64 == resolver)
        .map(|it| it.r_offset.get(LE));
    // On i386 the word itself holds the resolver's address.
    let word = |address| elf.segments().find_map(|segment| segment.data_range(address, 4).ok()?);
    let narrow = entries::<Rel32<LE>>(elf, [".rel.plt", ".rel.dyn"])
        .filter(|it| it.r_type(LE) == R_386_IRELATIVE)
        .map(|it| u64::from(it.r_offset.get(LE)))
        .filter(|&slot| word(slot) == Some(&(resolver as u32).to_le_bytes()[..]));
    wide.chain(narrow).collect()
}

/// The name whose address the loader stores at `slot`.
pub fn import_at<'a>(elf: &File<'a>, slot: u64) -> Option<&'a str> {
    let (_, relocation) = elf.dynamic_relocations()?.find(|&(address, _)| address == slot)?;
    let RelocationTarget::Symbol(index) = relocation.target() else { return None };
    elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()
}

/// `dynamic_relocations` would miss those of a static program, which has no dynamic symbols.
fn entries<'a, T: Pod>(elf: &'a File, sections: [&'static str; 2]) -> impl Iterator<Item = &'a T> {
    let tables = sections.into_iter().filter_map(|name| elf.section_by_name(name)?.data().ok());
    tables.flat_map(|table| object::slice_from_all_bytes(table).unwrap_or_default())
}
