//! Symbol files for Linux and its modules, made from their own kallsyms, ORC and BTF. They hold no code.

use std::ops::Range;

use sysemu_core::State;
use sysemu_images::{ElfSymbol, SymbolFile};
use sysemu_linux::{Kernel, KernelModule, ModuleSymbol, Vmi};
use sysemu_symbols::{OrcEntry, SymbolKind};

use super::{call_frames, kernel_types};

pub(crate) fn of_image(kernel: &Kernel, state: &State) -> Vec<u8> {
    let [start, end] = ["_text", "_end"].map(|name| kernel.symbols().address(name).unwrap_or(0));
    let symbols = kernel.symbols().iter().map(|it| ElfSymbol {
        name: it.name.into(),
        addresses: it.range(),
        is_function: it.kind != SymbolKind::Variable,
    });
    let (image, unwind_entries) = (start..end, kernel.guest(state).unwind_entries());
    write(&[image], 0, symbols.collect(), &unwind_entries, kernel_types::sections(kernel))
}

/// gdb moves each section of a module's file by this.
pub(crate) fn base(module: &KernelModule) -> u64 {
    module.areas.iter().map(|area| area.start).min().unwrap_or(0)
}

pub(crate) fn of_module(guest: Vmi, module: &KernelModule) -> Vec<u8> {
    let symbols = module
        .symbols(|symbol| module.areas.iter().any(|area| area.contains(&symbol.start)))
        .map(|ModuleSymbol { name, addresses, is_function }| ElfSymbol { name, addresses, is_function });
    write(&module.areas, base(module), symbols.collect(), &guest.unwind_entries_of(module), Vec::new())
}

/// All addresses here are those of the running kernel.
fn write(
    areas: &[Range<u64>],
    base: u64,
    symbols: Vec<ElfSymbol>,
    unwind_entries: &[(u64, Option<OrcEntry>)],
    mut debug_sections: Vec<(&'static str, Vec<u8>)>,
) -> Vec<u8> {
    let functions = symbols.iter().filter(|symbol| symbol.is_function).map(|symbol| symbol.addresses.clone());
    debug_sections.push((".debug_frame", call_frames::write(functions, base, unwind_entries)));
    SymbolFile { areas, base, symbols: &symbols, debug_sections: &debug_sections }.write()
}
