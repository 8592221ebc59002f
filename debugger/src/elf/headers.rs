//! The fixed-size structures of a little-endian ELF file for x86. Only a core may have 32 bits.

use object::endian::{LittleEndian as LE, U16, U32, U64};
use object::{bytes_of, elf};

pub const PAGE: u64 = sysemu_core::PAGE_BYTES as u64;
pub const FILE_HEADER_BYTES: u64 = size_of::<elf::FileHeader64<LE>>() as u64;
const SEGMENT_HEADER_BYTES: u64 = size_of::<elf::ProgramHeader64<LE>>() as u64;
pub const SYMBOL_BYTES: u64 = size_of::<elf::Sym64<LE>>() as u64;

/// The size of the addresses in a core.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Bits32,
    Bits64,
}

impl Class {
    /// `values`, each as wide as an address.
    pub fn words(self, values: impl IntoIterator<Item = u64>) -> Vec<u8> {
        let size = if self == Self::Bits32 { 4 } else { 8 };
        values.into_iter().flat_map(|value| value.to_le_bytes().into_iter().take(size)).collect()
    }

    /// The file header of a core, and the headers of its segments.
    pub fn core_headers(self, segments: &[Segment]) -> Vec<u8> {
        let count = segments.len() as u16;
        match self {
            Self::Bits32 => {
                core_header_32(count).into_iter().chain(segments.iter().flat_map(Segment::header_32)).collect()
            }
            Self::Bits64 => file_header(elf::ET_CORE, count, 0)
                .into_iter()
                .chain(segments.iter().flat_map(Segment::header))
                .collect(),
        }
    }
}

fn identity(class: u8) -> elf::Ident {
    elf::Ident {
        magic: elf::ELFMAG,
        class,
        data: elf::ELFDATA2LSB,
        version: elf::EV_CURRENT,
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        padding: [0; 7],
    }
}

fn core_header_32(segments: u16) -> Vec<u8> {
    let size = size_of::<elf::FileHeader32<LE>>() as u16;
    let header = elf::FileHeader32 {
        e_ident: identity(elf::ELFCLASS32),
        e_type: U16::new(LE, elf::ET_CORE),
        e_machine: U16::new(LE, elf::EM_386),
        e_version: U32::new(LE, elf::EV_CURRENT.into()),
        e_entry: U32::default(),
        e_phoff: U32::new(LE, size.into()),
        e_shoff: U32::default(),
        e_flags: U32::default(),
        e_ehsize: U16::new(LE, size),
        e_phentsize: U16::new(LE, size_of::<elf::ProgramHeader32<LE>>() as u16),
        e_phnum: U16::new(LE, segments),
        e_shentsize: U16::default(),
        e_shnum: U16::default(),
        e_shstrndx: U16::default(),
    };
    bytes_of(&header).to_vec()
}

/// The header of a file whose segment headers, or else section headers, follow it. The last section holds the names.
pub fn file_header(kind: u16, segments: u16, sections: u16) -> Vec<u8> {
    let table_if = |count: u16| U64::new(LE, if count == 0 { 0 } else { FILE_HEADER_BYTES });
    let header = elf::FileHeader64 {
        e_ident: identity(elf::ELFCLASS64),
        e_type: U16::new(LE, kind),
        e_machine: U16::new(LE, elf::EM_X86_64),
        e_version: U32::new(LE, elf::EV_CURRENT.into()),
        e_entry: U64::default(),
        e_phoff: table_if(segments),
        e_shoff: table_if(sections),
        e_flags: U32::default(),
        e_ehsize: U16::new(LE, FILE_HEADER_BYTES as u16),
        e_phentsize: U16::new(LE, SEGMENT_HEADER_BYTES as u16),
        e_phnum: U16::new(LE, segments),
        e_shentsize: U16::new(LE, Section::HEADER_BYTES as u16),
        e_shnum: U16::new(LE, sections),
        e_shstrndx: U16::new(LE, sections.saturating_sub(1)),
    };
    bytes_of(&header).to_vec()
}

#[derive(Clone, Copy, Default)]
pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    pub physical: u64,
    pub file_bytes: u64,
    pub memory_bytes: u64,
}

impl Segment {
    fn header_32(&self) -> Vec<u8> {
        let Self { kind, flags, offset, address, physical, file_bytes, memory_bytes } = *self;
        Class::Bits32.words([kind.into(), offset, address, physical, file_bytes, memory_bytes, flags.into(), 1])
    }

    fn header(&self) -> Vec<u8> {
        let [p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align] =
            [self.offset, self.address, self.physical, self.file_bytes, self.memory_bytes, 1]
                .map(|value| U64::new(LE, value));
        let (p_type, p_flags) = (U32::new(LE, self.kind), U32::new(LE, self.flags));
        bytes_of(&elf::ProgramHeader64 { p_type, p_flags, p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align })
            .to_vec()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Section {
    pub name: u32,
    pub kind: u32,
    pub flags: u32,
    pub address: u64,
    pub offset: u64,
    pub bytes: u64,
    /// For a symbol table, the section with its names.
    pub link: u32,
}

impl Section {
    pub const HEADER_BYTES: u64 = size_of::<elf::SectionHeader64<LE>>() as u64;

    pub fn header(&self) -> Vec<u8> {
        let is_symbols = self.kind == elf::SHT_SYMTAB;
        let [sh_name, sh_type, sh_link, sh_info] =
            [self.name, self.kind, self.link, is_symbols.into()].map(|value| U32::new(LE, value));
        let [sh_flags, sh_addr, sh_offset, sh_size, sh_addralign, sh_entsize] =
            [self.flags.into(), self.address, self.offset, self.bytes, 1, u64::from(is_symbols) * SYMBOL_BYTES]
                .map(|value| U64::new(LE, value));
        let header = elf::SectionHeader64 {
            sh_name,
            sh_type,
            sh_flags,
            sh_addr,
            sh_offset,
            sh_size,
            sh_link,
            sh_info,
            sh_addralign,
            sh_entsize,
        };
        bytes_of(&header).to_vec()
    }
}

/// A global symbol.
pub fn symbol(name: u32, kind: u8, section: u16, address: u64, size: u64) -> Vec<u8> {
    let (st_name, st_shndx, st_value, st_size) =
        (U32::new(LE, name), U16::new(LE, section), U64::new(LE, address), U64::new(LE, size));
    bytes_of(&elf::Sym64 { st_name, st_info: elf::STB_GLOBAL << 4 | kind, st_other: 0, st_shndx, st_value, st_size })
        .to_vec()
}
