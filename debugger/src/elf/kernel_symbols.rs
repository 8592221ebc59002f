//! Symbol files for Linux and its modules, made from their own kallsyms, ORC and BTF. They hold no code.

use std::ops::Range;

use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};
use sysemu_core::State;
use sysemu_linux::{Kernel, KernelModule, ModuleSymbol, Vmi};
use sysemu_symbols::{OrcEntry, SymbolKind};

use super::{call_frames, kernel_types};

/// All addresses here are those of the running kernel.
struct SymbolFile {
    areas: Vec<Range<u64>>,
    /// What the file's addresses count from.
    base: u64,
    symbols: Vec<ModuleSymbol>,
    unwind_entries: Vec<(u64, Option<OrcEntry>)>,
    debug_sections: Vec<(&'static str, Vec<u8>)>,
}

pub(crate) fn of_image(kernel: &Kernel, state: &State) -> Vec<u8> {
    let [start, end] = ["_text", "_end"].map(|name| kernel.symbols().address(name).unwrap_or(0));
    let symbols = kernel.symbols().iter().map(|it| ModuleSymbol {
        name: it.name.into(),
        addresses: it.range(),
        is_function: it.kind != SymbolKind::Variable,
    });
    let (unwind_entries, debug_sections) = (kernel.guest(state).unwind_entries(), kernel_types::sections(kernel));
    SymbolFile {
        areas: std::iter::once(start..end).collect(),
        base: 0,
        symbols: symbols.collect(),
        unwind_entries,
        debug_sections,
    }
    .write()
}

/// gdb moves each section of a module's file by this.
pub(crate) fn base(module: &KernelModule) -> u64 {
    module.areas.iter().map(|area| area.start).min().unwrap_or(0)
}

pub(crate) fn of_module(guest: Vmi, module: &KernelModule) -> Vec<u8> {
    let symbols = module.symbols(|symbol| module.areas.iter().any(|area| area.contains(&symbol.start))).collect();
    let (areas, unwind_entries) = (module.areas.clone(), guest.unwind_entries_of(module));
    SymbolFile { areas, base: base(module), symbols, unwind_entries, debug_sections: Vec::new() }.write()
}

impl SymbolFile {
    fn write(self) -> Vec<u8> {
        let Self { areas, base, symbols, unwind_entries, mut debug_sections } = self;
        let functions = symbols.iter().filter(|symbol| symbol.is_function).map(|symbol| symbol.addresses.clone());
        debug_sections.push((".debug_frame", call_frames::write(functions, base, &unwind_entries)));
        let area_names: Vec<_> =
            (0..areas.len()).map(|index| if index == 0 { ".text".into() } else { format!(".area{index}") }).collect();

        let mut file = Vec::new();
        let mut writer = Writer::new(Endianness::Little, true, &mut file);
        writer.reserve_file_header();
        let (mut headers, mut indexes) = (Vec::new(), Vec::new());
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
        for (area, name) in areas.iter().zip(&area_names) {
            let (name, flags) =
                (writer.add_section_name(name.as_bytes()), elf::SHF_ALLOC | elf::SHF_EXECINSTR | elf::SHF_WRITE);
            headers.push(header(
                name,
                elf::SHT_NOBITS,
                flags,
                area.start - base,
                0,
                area.end.saturating_sub(area.start),
            ));
            indexes.push(writer.reserve_section_index());
        }
        for (name, bytes) in &debug_sections {
            let (name, offset) = (writer.add_section_name(name.as_bytes()), writer.reserve(bytes.len(), 1));
            headers.push(header(name, elf::SHT_PROGBITS, 0, 0, offset as u64, bytes.len() as u64));
            writer.reserve_section_index();
        }
        writer.reserve_null_symbol_index();
        let mut entries = Vec::new();
        // The names are the guest's, and the writer takes neither an empty one nor a zero byte.
        for ModuleSymbol { name, addresses, is_function } in
            symbols.iter().filter(|it| !it.name.is_empty() && !it.name.contains('\0'))
        {
            // Per-CPU variables are offsets, outside the image.
            let section = areas
                .iter()
                .position(|area| (area.start..=area.end).contains(&addresses.start))
                .map(|index| indexes[index]);
            writer.reserve_symbol_index(section);
            entries.push(Sym {
                name: Some(writer.add_string(name.as_bytes())),
                section,
                st_info: elf::STB_GLOBAL << 4 | if *is_function { elf::STT_FUNC } else { elf::STT_OBJECT },
                st_other: 0,
                st_shndx: elf::SHN_ABS,
                st_value: addresses.start - base,
                st_size: addresses.end.saturating_sub(addresses.start),
            });
        }
        writer.reserve_symtab_section_index();
        writer.reserve_strtab_section_index();
        writer.reserve_shstrtab_section_index();
        writer.reserve_symtab();
        writer.reserve_strtab();
        writer.reserve_shstrtab();
        writer.reserve_section_headers();

        let (e_type, e_machine) = (if base == 0 { elf::ET_EXEC } else { elf::ET_DYN }, elf::EM_X86_64);
        let file_header = FileHeader { os_abi: 0, abi_version: 0, e_type, e_machine, e_entry: 0, e_flags: 0 };
        writer.write_file_header(&file_header).expect("a vector grows as needed");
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
}
