//! Adds the new code and its map to a copy of the firmware's file, which so keeps its symbols.

use object::elf::{self, FileHeader32, ProgramHeader32, SectionHeader32};
use object::read::elf::{FileHeader as _, ProgramHeader as _, SectionHeader as _};
use object::write::StringId;
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Writer};
use object::{Endianness, LittleEndian as LE};

use crate::error::Error;
use crate::map::MAP_SECTION;

const CODE_SECTION: &str = ".sysemu.text";
/// The old file is kept whole, and moved by a multiple of the largest alignment that linkers give an AVR's segments.
const OLD_FILE_ALIGNMENT: usize = 0x1000;

pub struct Additions<'a> {
    /// New bytes for places in flash.
    pub patches: &'a [(u32, Vec<u8>)],
    pub origin: u32,
    pub code: &'a [u8],
    pub map: &'a [u8],
}

pub fn extend(original: &[u8], new: &Additions<'_>) -> Result<Vec<u8>, Error> {
    let header = FileHeader32::<LE>::parse(original).map_err(damaged)?;
    let segments = header.program_headers(LE, original).map_err(damaged)?;
    let sections = header.sections(LE, original).map_err(damaged)?;
    let old_names = header.shstrndx(LE, original).map_err(damaged)?;
    // The writer makes a new table of section names. The old one stays only if it names the symbols too.
    let is_replaced = |index: usize| index as u32 == old_names && sections.iter().all(|it| it.sh_link(LE) != old_names);

    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, false, &mut file);
    let mut kept = Vec::new();
    for (index, section) in sections.iter().enumerate().skip(1) {
        if is_replaced(index) {
            writer.reserve_shstrtab_section_index();
            kept.push(None);
        } else {
            let name = sections.section_name(LE, section).map_err(damaged)?;
            writer.reserve_section_index();
            kept.push(Some((section, (!name.is_empty()).then(|| writer.add_section_name(name)))));
        }
    }
    let [code_name, map_name] = [CODE_SECTION, MAP_SECTION].map(|name| {
        writer.reserve_section_index();
        writer.add_section_name(name.as_bytes())
    });
    let names_come_last = kept.iter().all(Option::is_some);
    if names_come_last {
        writer.reserve_shstrtab_section_index();
    }
    writer.reserve_file_header();
    writer.reserve_program_headers(segments.len() as u32 + 1);
    let parts = [(&patched(original, segments, new.patches)?[..], OLD_FILE_ALIGNMENT), (new.code, 2), (new.map, 2)];
    let [shift, code_offset, map_offset] = parts.map(|(bytes, align)| writer.reserve(bytes.len(), align) as u64);
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    let (e_type, e_machine, e_flags) = (header.e_type(LE), header.e_machine(LE), header.e_flags(LE));
    let header =
        FileHeader { os_abi: 0, abi_version: 0, e_type, e_machine, e_entry: header.e_entry(LE).into(), e_flags };
    writer.write_file_header(&header).map_err(damaged)?;
    segments.iter().for_each(|segment| writer.write_program_header(&moved_segment(segment, shift)));
    let (origin, code_size) = (new.origin.into(), new.code.len() as u64);
    writer.write_program_header(&ProgramHeader {
        p_type: elf::PT_LOAD,
        p_flags: elf::PF_R | elf::PF_X,
        p_offset: code_offset,
        p_vaddr: origin,
        p_paddr: origin,
        p_filesz: code_size,
        p_memsz: code_size,
        p_align: 2,
    });
    for (bytes, align) in parts {
        writer.write_align(align);
        writer.write(bytes);
    }
    writer.write_shstrtab();
    writer.write_null_section_header();
    for section in kept {
        match section {
            Some((section, name)) => writer.write_section_header(&moved_section(section, name, shift)),
            None => writer.write_shstrtab_section_header(),
        }
    }
    let (sh_flags, code) =
        ((elf::SHF_ALLOC | elf::SHF_EXECINSTR).into(), new_section(code_name, code_offset, new.code));
    writer.write_section_header(&SectionHeader { sh_flags, sh_addr: origin, ..code });
    writer.write_section_header(&new_section(map_name, map_offset, new.map));
    if names_come_last {
        writer.write_shstrtab_section_header();
    }
    Ok(file)
}

fn damaged(error: impl ToString) -> Error {
    Error::DamagedElf(error.to_string())
}

fn patched(original: &[u8], segments: &[ProgramHeader32<LE>], patches: &[(u32, Vec<u8>)]) -> Result<Vec<u8>, Error> {
    let mut file = original.to_vec();
    for (address, bytes) in patches {
        let start = segments.iter().filter(|it| it.p_type(LE) == elf::PT_LOAD).find_map(|it| {
            let offset = address.checked_sub(it.p_paddr(LE))? as usize;
            (offset + bytes.len() <= it.p_filesz(LE) as usize).then(|| it.p_offset(LE) as usize + offset)
        });
        let old = start.and_then(|start| file.get_mut(start..)?.get_mut(..bytes.len()));
        old.ok_or_else(|| damaged(format!("no one segment holds {address:#x}")))?.copy_from_slice(bytes);
    }
    Ok(file)
}

fn moved_segment(old: &ProgramHeader32<LE>, shift: u64) -> ProgramHeader {
    ProgramHeader {
        p_type: old.p_type(LE),
        p_flags: old.p_flags(LE),
        p_offset: u64::from(old.p_offset(LE)) + shift,
        p_vaddr: old.p_vaddr(LE).into(),
        p_paddr: old.p_paddr(LE).into(),
        p_filesz: old.p_filesz(LE).into(),
        p_memsz: old.p_memsz(LE).into(),
        p_align: old.p_align(LE).into(),
    }
}

fn moved_section(old: &SectionHeader32<LE>, name: Option<StringId>, shift: u64) -> SectionHeader {
    SectionHeader {
        name,
        sh_type: old.sh_type(LE),
        sh_flags: old.sh_flags(LE).into(),
        sh_addr: old.sh_addr(LE).into(),
        sh_offset: u64::from(old.sh_offset(LE)) + shift,
        sh_size: old.sh_size(LE).into(),
        sh_link: old.sh_link(LE),
        sh_info: old.sh_info(LE),
        sh_addralign: old.sh_addralign(LE).into(),
        sh_entsize: old.sh_entsize(LE).into(),
    }
}

fn new_section(name: StringId, offset: u64, bytes: &[u8]) -> SectionHeader {
    SectionHeader {
        name: Some(name),
        sh_type: elf::SHT_PROGBITS,
        sh_flags: 0,
        sh_addr: 0,
        sh_offset: offset,
        sh_size: bytes.len() as u64,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 2,
        sh_entsize: 0,
    }
}
