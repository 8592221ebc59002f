//! The loadable parts of an ELF kernel.

use std::ops::Range;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind};
use sysemu_pc::Segment;

use super::error::KernelError;

/// Segments overlap a little in the file. Thousands that each cover all of it would take all the host's memory.
const MAX_OVERLAP: u64 = 4;

/// A piece of the file, and where it goes.
#[derive(Clone, Debug)]
pub struct Extent {
    pub file_range: Range<usize>,
    pub physical: u64,
    pub virtual_address: u64,
    /// Includes the zeros that follow the file's bytes.
    pub memory_size: u64,
}

/// How to load and enter a kernel file.
#[derive(Clone, Debug)]
pub struct Executable {
    pub segments: Vec<Extent>,
    pub entry: u64,
    pub is_64_bit: bool,
    /// Whether a note says that it is Linux.
    pub is_linux: bool,
    /// Where the ELF file ends. Linux appends its relocations there.
    pub file_size: usize,
}

impl Executable {
    pub fn parse(file: &[u8]) -> Result<Self, KernelError> {
        match FileKind::parse(file) {
            Ok(FileKind::Elf32) => parse_class::<FileHeader32<Endianness>>(file),
            _ => parse_class::<FileHeader64<Endianness>>(file),
        }
    }

    /// The end of the highest segment in physical memory.
    pub fn end(&self) -> u64 {
        self.segments.iter().map(|segment| segment.physical.saturating_add(segment.memory_size)).max().unwrap_or(0)
    }

    pub fn contents<'a>(&self, file: &'a [u8]) -> Vec<Segment<'a>> {
        let contents =
            |extent: &Extent| Segment { address: extent.physical, bytes: file[extent.file_range.clone()].into() };
        self.segments.iter().map(contents).collect()
    }

    /// The entry point as a physical address, whichever kind of address the header gives.
    pub fn physical_entry(&self) -> Option<u64> {
        let offset_in =
            |start: u64, segment: &Extent| self.entry.checked_sub(start).filter(|&at| at < segment.memory_size);
        if self.segments.iter().any(|segment| offset_in(segment.physical, segment).is_some()) {
            return Some(self.entry);
        }
        self.segments
            .iter()
            .find_map(|segment| segment.physical.checked_add(offset_in(segment.virtual_address, segment)?))
    }
}

fn parse_class<Header: FileHeader<Endian = Endianness>>(file: &[u8]) -> Result<Executable, KernelError> {
    let damaged = |cause: object::Error| KernelError::Damaged(cause.to_string());
    let require = |start: u64, length: u64| match start.saturating_add(length) {
        needed if needed > file.len() as u64 => Err(KernelError::Truncated { actual: file.len(), needed }),
        end => Ok(start as usize..end as usize),
    };
    require(0, size_of::<Header>() as u64)?;
    let header = Header::parse(file).map_err(damaged)?;
    let endian = header.endian().map_err(damaged)?;
    check_machine(header.e_machine(endian))?;
    let table_size = |count: u16, size: u16| u64::from(count) * u64::from(size);
    require(header.e_phoff(endian).into(), table_size(header.e_phnum(endian), header.e_phentsize(endian)))?;

    let programs = header.program_headers(endian, file).map_err(damaged)?;
    let read = programs.iter().filter(|program| matches!(program.p_type(endian), elf::PT_LOAD | elf::PT_NOTE));
    let sizes = read.map(|program| program.file_range(endian).1).filter(|&size| size <= file.len() as u64);
    if sizes.sum::<u64>() > MAX_OVERLAP * file.len() as u64 {
        return Err(KernelError::Damaged("its segments cover the same bytes many times".into()));
    }

    let (mut segments, mut is_linux, mut is_program) = (Vec::new(), false, false);
    for program in programs {
        let (offset, size) = program.file_range(endian);
        let memory_size = size.max(program.p_memsz(endian).into());
        match program.p_type(endian) {
            elf::PT_INTERP => is_program = true,
            elf::PT_LOAD if memory_size > 0 => segments.push(Extent {
                file_range: if size == 0 { 0..0 } else { require(offset, size)? },
                physical: program.p_paddr(endian).into(),
                virtual_address: program.p_vaddr(endian).into(),
                memory_size,
            }),
            _ => {}
        }
        if let Ok(Some(notes)) = program.notes(endian, file) {
            for note in notes.map_while(Result::ok) {
                is_linux |= note.name() == b"Linux";
                is_program |= note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_ABI_TAG;
            }
        }
    }
    if is_program {
        return Err(KernelError::UserProgram);
    }
    if segments.is_empty() || header.e_type(endian) == elf::ET_CORE {
        return Err(KernelError::WrongKind("an ELF object, module or core file"));
    }
    let sections =
        require(header.e_shoff(endian).into(), table_size(header.e_shnum(endian), header.e_shentsize(endian)))?;
    let is_64_bit = header.is_class_64();
    Ok(Executable { segments, entry: header.e_entry(endian).into(), is_64_bit, is_linux, file_size: sections.end })
}

fn check_machine(machine: u16) -> Result<(), KernelError> {
    Err(KernelError::WrongArchitecture(match machine {
        elf::EM_X86_64 | elf::EM_386 => return Ok(()),
        elf::EM_AVR => "the AVR (for a mote, use --board micaz --firmware FILE)".into(),
        elf::EM_ARM | elf::EM_AARCH64 => "Arm".into(),
        elf::EM_RISCV => "RISC-V".into(),
        other => format!("another processor (ELF machine {other})"),
    }))
}
