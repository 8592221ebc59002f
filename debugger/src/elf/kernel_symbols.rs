//! A symbol file for a Linux kernel, made from its own kallsyms and ORC tables. It holds no code.

use object::elf;
use sysemu_core::State;
use sysemu_linux::Kernel;
use sysemu_symbols::SymbolKind;

use super::call_frames;
use super::headers::{FILE_HEADER_BYTES, SYMBOL_BYTES, Section, file_header, symbol};

const IMAGE_SECTION: u16 = 1;
const SECTIONS: u16 = 5;

pub(crate) fn write(kernel: &Kernel, state: &State) -> Vec<u8> {
    let [start, end] = ["_text", "_end"].map(|name| kernel.symbols().address(name).unwrap_or(0));
    let mut names = vec![0];
    let mut name = |text: &str| {
        let offset = names.len() as u32;
        names.extend(text.bytes().chain([0]));
        offset
    };
    let mut symbols = vec![0; SYMBOL_BYTES as usize];
    for entry in kernel.symbols().iter() {
        let kind = if entry.kind == SymbolKind::Variable { elf::STT_OBJECT } else { elf::STT_FUNC };
        // Per-CPU variables are offsets, outside the image.
        let section = if (start..=end).contains(&entry.address) { IMAGE_SECTION } else { elf::SHN_ABS };
        symbols.extend(symbol(name(entry.name), kind, section, entry.address, entry.size));
    }
    let flags = elf::SHF_ALLOC | elf::SHF_EXECINSTR | elf::SHF_WRITE;
    let image = Section {
        name: name(".text"),
        kind: elf::SHT_NOBITS,
        flags,
        address: start,
        bytes: end.saturating_sub(start),
        ..Section::default()
    };
    let table_names = [".symtab", ".debug_frame", ".strtab"].map(name);
    let frames = call_frames::write(kernel.symbols(), &kernel.guest(state).unwind_entries());

    let mut file = [file_header(elf::ET_EXEC, 0, SECTIONS), Section::default().header(), image.header()].concat();
    let mut offset = FILE_HEADER_BYTES + u64::from(SECTIONS) * Section::HEADER_BYTES;
    // The symbols come first, where they are aligned.
    let tables = [(elf::SHT_SYMTAB, symbols), (elf::SHT_PROGBITS, frames), (elf::SHT_STRTAB, names)];
    for (name, &(kind, ref contents)) in table_names.into_iter().zip(&tables) {
        let link = if kind == elf::SHT_SYMTAB { SECTIONS - 1 } else { 0 };
        file.extend(
            Section { name, kind, offset, bytes: contents.len() as u64, link: link.into(), ..Section::default() }
                .header(),
        );
        offset += contents.len() as u64;
    }
    file.extend(tables.into_iter().flat_map(|(_, contents)| contents));
    file
}
