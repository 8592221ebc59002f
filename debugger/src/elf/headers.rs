//! The headers of a core file for x86.

use std::io;

use object::write::elf::{FileHeader, ProgramHeader, Writer};
use object::{Endianness, elf};

pub const PAGE: u64 = sysemu_core::PAGE_BYTES as u64;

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

    /// All of a core that comes before the contents of its `segments`, whose offsets count from there.
    pub fn core_head(self, notes: &[u8], segments: &[Segment]) -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        let mut writer = Writer::new(Endianness::Little, self == Self::Bits64, &mut head);
        writer.reserve_file_header();
        writer.reserve_program_headers(segments.len() as u32 + 1);
        let (offset, file_bytes) = (writer.reserve(notes.len(), 1) as u64, notes.len() as u64);
        let contents = writer.reserve(0, PAGE as usize);

        let e_machine = if self == Self::Bits64 { elf::EM_X86_64 } else { elf::EM_386 };
        let header = FileHeader { os_abi: 0, abi_version: 0, e_type: elf::ET_CORE, e_machine, e_entry: 0, e_flags: 0 };
        writer.write_file_header(&header).map_err(io::Error::other)?;
        writer
            .write_program_header(&Segment { kind: elf::PT_NOTE, offset, file_bytes, ..Segment::default() }.header(0));
        segments.iter().for_each(|segment| writer.write_program_header(&segment.header(contents as u64)));
        writer.write(notes);
        writer.pad_until(contents);
        Ok(head)
    }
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
    fn header(&self, base_offset: u64) -> ProgramHeader {
        ProgramHeader {
            p_type: self.kind,
            p_flags: self.flags,
            p_offset: base_offset + self.offset,
            p_vaddr: self.address,
            p_paddr: self.physical,
            p_filesz: self.file_bytes,
            p_memsz: self.memory_bytes,
            p_align: 1,
        }
    }
}
