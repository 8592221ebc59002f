//! Writes the ELF file of x86-64 code that we assemble ourselves, so that no cross toolchain is needed.

use std::ops::Range;

use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

const PAGE_SIZE: u64 = 0x1000;

/// A function or variable of a [`StaticElf`].
#[derive(Clone, Debug)]
pub struct ElfSymbol {
    pub name: &'static str,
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
        let (offset, size) = (PAGE_SIZE + self.address % PAGE_SIZE, self.bytes.len() as u64 + self.zeros);
        let mut file = Vec::new();
        let mut writer = Writer::new(Endianness::Little, true, &mut file);
        writer.reserve_file_header();
        writer.reserve_program_headers(1);
        writer.reserve_until((offset + size) as usize);
        let (image_name, image) = (writer.add_section_name(b".text"), writer.reserve_section_index());
        writer.reserve_null_symbol_index();
        let reserve = |symbol: &ElfSymbol| {
            writer.reserve_symbol_index(Some(image));
            Sym {
                name: Some(writer.add_string(symbol.name.as_bytes())),
                section: Some(image),
                st_info: elf::STB_GLOBAL << 4 | if symbol.is_function { elf::STT_FUNC } else { elf::STT_OBJECT },
                st_other: 0,
                st_shndx: 0,
                st_value: symbol.addresses.start,
                st_size: symbol.addresses.end - symbol.addresses.start,
            }
        };
        let symbols: Vec<_> = self.symbols.iter().map(reserve).collect();
        writer.reserve_symtab_section_index();
        writer.reserve_strtab_section_index();
        writer.reserve_shstrtab_section_index();
        writer.reserve_symtab();
        writer.reserve_strtab();
        writer.reserve_shstrtab();
        writer.reserve_section_headers();

        let (e_type, e_machine) = (elf::ET_EXEC, elf::EM_X86_64);
        let header = FileHeader { os_abi: 0, abi_version: 0, e_type, e_machine, e_entry: self.entry, e_flags: 0 };
        writer.write_file_header(&header).expect("a vector grows as needed");
        writer.write_program_header(&ProgramHeader {
            p_type: elf::PT_LOAD,
            p_flags: elf::PF_R | elf::PF_W | elf::PF_X,
            p_offset: offset,
            p_vaddr: self.address,
            p_paddr: self.address,
            p_filesz: size,
            p_memsz: size,
            p_align: PAGE_SIZE,
        });
        writer.pad_until(offset as usize);
        writer.write(&self.bytes);
        writer.pad_until((offset + size) as usize);
        writer.write_null_symbol();
        symbols.iter().for_each(|symbol| writer.write_symbol(symbol));
        writer.write_strtab();
        writer.write_shstrtab();
        writer.write_null_section_header();
        writer.write_section_header(&SectionHeader {
            name: Some(image_name),
            sh_type: elf::SHT_PROGBITS,
            sh_flags: (elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR).into(),
            sh_addr: self.address,
            sh_offset: offset,
            sh_size: size,
            sh_link: 0,
            sh_info: 0,
            sh_addralign: 1,
            sh_entsize: 0,
        });
        writer.write_symtab_section_header(1);
        writer.write_strtab_section_header();
        writer.write_shstrtab_section_header();
        file
    }
}
