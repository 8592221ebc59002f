//! The kernel's modules.

use std::ops::Range;

use sysemu_core::VirtAddr;
use sysemu_symbols::{OrcEntry, OrcTable};

use crate::guest::Vmi;
use crate::raw::Object;

const MAX_NAME: u64 = 512;
/// The low bits of a symbol's `st_info`, and their value for a function.
const SYMBOL_TYPE: u64 = 0xf;
const FUNCTION: u64 = 2;

/// A module that is loaded.
#[derive(Clone)]
pub struct KernelModule<'a> {
    pub name: String,
    /// Its code and data, the code first. Those that only its start needs go once that is over.
    pub areas: Vec<Range<u64>>,
    object: Object<'a>,
}

/// A function or variable of a module.
#[derive(Clone, Debug)]
pub struct ModuleSymbol {
    pub name: String,
    pub addresses: Range<u64>,
    pub is_function: bool,
}

impl<'a> Vmi<'a> {
    /// The newest first.
    pub fn modules(&self) -> impl Iterator<Item = KernelModule<'a>> + use<'a> {
        let all = self.space.global("list_head", "modules").into_iter().flat_map(|head| head.list("module", "list"));
        all.filter_map(|object| Some(KernelModule { name: object.text("name")?, areas: areas(object), object }))
    }

    pub(crate) fn orc_table_of(&self, module: &KernelModule) -> Option<OrcTable> {
        Some(OrcTable {
            instructions: module.object.number("arch.orc_unwind_ip")?,
            entries: module.object.number("arch.orc_unwind")?,
            count: module.object.number("arch.num_orcs")?,
            format: self.kernel.orc?.format,
        })
    }

    /// As [`unwind_entries`](Self::unwind_entries) are for the kernel's image.
    pub fn unwind_entries_of(&self, module: &KernelModule) -> Vec<(u64, Option<OrcEntry>)> {
        let read = |address, buffer: &mut [u8]| self.space.memory.read(VirtAddr(address), buffer);
        self.orc_table_of(module).map(|table| table.entries(read)).unwrap_or_default()
    }
}

impl<'a> KernelModule<'a> {
    /// Its symbols whose addresses are `wanted`.
    pub fn symbols(&self, wanted: impl Fn(&Range<u64>) -> bool) -> impl Iterator<Item = ModuleSymbol> {
        let table = self.object.follow("kallsyms");
        let entries = table.and_then(|table| Some(table.follow("symtab")?.run(table.number("num_symtab")?)));
        entries.into_iter().flatten().filter_map(move |entry| {
            let start = entry.number("st_value")?;
            let addresses = Some(start..start.checked_add(entry.number("st_size")?)?).filter(&wanted)?;
            let name = table?.number("strtab")?.wrapping_add(entry.number("st_name")?);
            let is_function = entry.number("st_info")? & SYMBOL_TYPE == FUNCTION;
            Some(ModuleSymbol { name: entry.space.memory.text(name, MAX_NAME), addresses, is_function })
        })
    }
}

/// There are two layouts before Linux 6.4, and an array of them since.
fn areas(module: Object) -> Vec<Range<u64>> {
    let old = [module.field("core_layout"), module.field("init_layout")].into_iter().flatten();
    let layouts = old.chain(module.field("mem").into_iter().flat_map(Object::elements));
    let area =
        |layout: Object| Some(layout.number("base")?..layout.number("base")?.checked_add(layout.number("size")?)?);
    layouts.filter_map(area).filter(|area| area.start != 0 && !area.is_empty()).collect()
}
