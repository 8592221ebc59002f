//! Writes x86-64 ELF files: code that we assemble ourselves, so that no cross toolchain is needed, and symbols for gdb.

use std::ops::Range;

use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

const PAGE_SIZE: u64 = 0x1000;

/// A function or variable.
#[derive(Clone, Debug)]
pub struct ElfSymbol {
    pub name: String,
    pub addresses: Range<u64>,
    pub is_function: bool,
}

/// A kernel or a Linux program with a single segment, which is readable, writable and executable.
#[derive(Clone, Debug, Default)]
pub struct StaticElf {
    /// Where `bytes` go, both virtually and physically.
    pub address: u64,
    pub bytes: Vec<u8>,
    /// How many zero bytes follow them in memory.
    pub zeros: u64,
    pub entry: u64,
    pub symbols: Vec<ElfSymbol>,
}

impl StaticElf {
    /// The file.
    pub fn write(&self) -> Vec<u8> {
        // The zeros are in the file too, so that one section holds every symbol.
        let area = self.address..self.address + self.bytes.len() as u64 + self.zeros;
        write(&SymbolFile { areas: &[area], base: 0, symbols: &self.symbols, debug_sections: &[] }, Some(self))
    }
}

/// Describes code and data without holding them.
#[derive(Clone, Copy, Debug)]
pub struct SymbolFile<'a> {
    /// The memory that is described. Each area becomes a section.
    pub areas: &'a [Range<u64>],
    /// What the file's addresses count from. A debugger adds it again.
    pub base: u64,
    pub symbols: &'a [ElfSymbol],
    pub debug_sections: &'a [(&'a str, Vec<u8>)],
}

impl SymbolFile<'_> {
    /// The file.
    pub fn write(&self) -> Vec<u8> {
        write(self, None)
    }
}

/// A `program` gives the contents of the one area.
fn write(&SymbolFile { areas, base, symbols, debug_sections }: &SymbolFile, program: Option<&StaticElf>) -> Vec<u8> {
    let size_of = |range: &Range<u64>| range.end.saturating_sub(range.start);
    let segment = program.map(|program| ProgramHeader {
        p_type: elf::PT_LOAD,
        p_flags: elf::PF_R | elf::PF_W | elf::PF_X,
        p_offset: PAGE_SIZE + program.address % PAGE_SIZE,
        p_vaddr: program.address,
        p_paddr: program.address,
        p_filesz: size_of(&areas[0]),
        p_memsz: size_of(&areas[0]),
        p_align: PAGE_SIZE,
    });
    let area_names: Vec<_> =
        (0..areas.len()).map(|index| if index == 0 { ".text".into() } else { format!(".area{index}") }).collect();

    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut file);
    writer.reserve_file_header();
    if let Some(segment) = &segment {
        writer.reserve_program_headers(1);
        writer.reserve_until((segment.p_offset + segment.p_filesz) as usize);
    }
    let header = |name, sh_type, sh_flags: u32, sh_addr, sh_offset, sh_size| SectionHeader {
        name: Some(name),
        sh_type,
        sh_flags: sh_flags.into(),
        sh_addr,
        sh_offset,
        sh_size,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 1,
        sh_entsize: 0,
    };
    let (mut headers, mut indexes) = (Vec::new(), Vec::new());
    for (area, name) in areas.iter().zip(&area_names) {
        let (kind, offset) = segment.as_ref().map_or((elf::SHT_NOBITS, 0), |it| (elf::SHT_PROGBITS, it.p_offset));
        let (name, flags) =
            (writer.add_section_name(name.as_bytes()), elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR);
        headers.push(header(name, kind, flags, area.start - base, offset, size_of(area)));
        indexes.push(writer.reserve_section_index());
    }
    for (name, bytes) in debug_sections {
        let (name, offset) = (writer.add_section_name(name.as_bytes()), writer.reserve(bytes.len(), 1));
        headers.push(header(name, elf::SHT_PROGBITS, 0, 0, offset as u64, bytes.len() as u64));
        writer.reserve_section_index();
    }
    writer.reserve_null_symbol_index();
    let mut entries = Vec::new();
    // The names may be a guest's, and the writer takes neither an empty one nor a zero byte.
    let named = symbols.iter().filter(|it| !it.name.is_empty() && !it.name.contains('\0'));
    for ElfSymbol { name, addresses, is_function } in named {
        // Linux's per-CPU variables are offsets, outside every area.
        let area = areas.iter().position(|area| (area.start..=area.end).contains(&addresses.start));
        let section = area.map(|index| indexes[index]);
        writer.reserve_symbol_index(section);
        entries.push(Sym {
            name: Some(writer.add_string(name.as_bytes())),
            section,
            st_info: elf::STB_GLOBAL << 4 | if *is_function { elf::STT_FUNC } else { elf::STT_OBJECT },
            st_other: 0,
            st_shndx: elf::SHN_ABS,
            st_value: addresses.start - base,
            st_size: size_of(addresses),
        });
    }
    writer.reserve_symtab_section_index();
    writer.reserve_strtab_section_index();
    writer.reserve_shstrtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    let (e_type, e_entry) = (if base == 0 { elf::ET_EXEC } else { elf::ET_DYN }, program.map_or(0, |it| it.entry));
    let file_header = FileHeader { os_abi: 0, abi_version: 0, e_type, e_machine: elf::EM_X86_64, e_entry, e_flags: 0 };
    writer.write_file_header(&file_header).expect("a vector grows as needed");
    if let Some((program, segment)) = program.zip(segment) {
        writer.write_program_header(&segment);
        writer.pad_until(segment.p_offset as usize);
        writer.write(&program.bytes);
        writer.pad_until((segment.p_offset + segment.p_filesz) as usize);
    }
    debug_sections.iter().for_each(|(_, bytes)| writer.write(bytes));
    writer.write_null_symbol();
    entries.iter().for_each(|entry| writer.write_symbol(entry));
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
    headers.iter().for_each(|header| writer.write_section_header(header));
    writer.write_symtab_section_header(1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    file
}
