//! A symbol file for a Linux kernel, made from its own kallsyms and ORC tables. It holds no code.

use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};
use sysemu_core::State;
use sysemu_linux::Kernel;
use sysemu_symbols::SymbolKind;

use super::call_frames;

pub(crate) fn write(kernel: &Kernel, state: &State) -> Vec<u8> {
    let [start, end] = ["_text", "_end"].map(|name| kernel.symbols().address(name).unwrap_or(0));
    let frames = call_frames::write(kernel.symbols(), &kernel.guest(state).unwind_entries());
    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut file);
    writer.reserve_file_header();
    let (image_name, image) = (writer.add_section_name(b".text"), writer.reserve_section_index());
    let (frames_name, frames_offset) = (writer.add_section_name(b".debug_frame"), writer.reserve(frames.len(), 1));
    writer.reserve_section_index();
    writer.reserve_null_symbol_index();
    let mut symbols = Vec::new();
    // The names are the guest's, and the writer takes neither an empty one nor a zero byte.
    for entry in kernel.symbols().iter().filter(|entry| !entry.name.is_empty() && !entry.name.contains('\0')) {
        let kind = if entry.kind == SymbolKind::Variable { elf::STT_OBJECT } else { elf::STT_FUNC };
        // Per-CPU variables are offsets, outside the image.
        let section = (start..=end).contains(&entry.address).then_some(image);
        writer.reserve_symbol_index(section);
        symbols.push(Sym {
            name: Some(writer.add_string(entry.name.as_bytes())),
            section,
            st_info: elf::STB_GLOBAL << 4 | kind,
            st_other: 0,
            st_shndx: elf::SHN_ABS,
            st_value: entry.address,
            st_size: entry.size,
        });
    }
    writer.reserve_symtab_section_index();
    writer.reserve_strtab_section_index();
    writer.reserve_shstrtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    let (e_type, e_machine) = (elf::ET_EXEC, elf::EM_X86_64);
    let header = FileHeader { os_abi: 0, abi_version: 0, e_type, e_machine, e_entry: 0, e_flags: 0 };
    writer.write_file_header(&header).expect("a vector grows as needed");
    writer.write(&frames);
    writer.write_null_symbol();
    symbols.iter().for_each(|symbol| writer.write_symbol(symbol));
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
    let frames_header = SectionHeader {
        name: Some(frames_name),
        sh_type: elf::SHT_PROGBITS,
        sh_flags: 0,
        sh_addr: 0,
        sh_offset: frames_offset as u64,
        sh_size: frames.len() as u64,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 1,
        sh_entsize: 0,
    };
    writer.write_section_header(&SectionHeader {
        name: Some(image_name),
        sh_type: elf::SHT_NOBITS,
        sh_flags: (elf::SHF_ALLOC | elf::SHF_EXECINSTR | elf::SHF_WRITE).into(),
        sh_addr: start,
        sh_size: end.saturating_sub(start),
        ..frames_header
    });
    writer.write_section_header(&frames_header);
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    file
}
