//! Tells the kernel's own code from its modules', and finds their unwind tables.

use sysemu_symbols::OrcTable;

use super::frame::Origin;
use crate::guest::Vmi;
use crate::raw::Object;

const MAX_NAME: u64 = 512;

impl<'a> Vmi<'a> {
    /// What holds the kernel code at `address`, and its ORC table.
    pub(super) fn kernel_code(&self, address: u64) -> Option<(Origin, Option<OrcTable>)> {
        if self.kernel.is_in_image(address) {
            return Some((Origin::Kernel, self.kernel.orc));
        }
        let mut modules = self.space.global("list_head", "modules")?.list("module", "list");
        let module =
            modules.find(|&module| code_range(module).is_some_and(|(base, size)| address.wrapping_sub(base) < size))?;
        let table = || {
            Some(OrcTable {
                instructions: module.number("arch.orc_unwind_ip")?,
                entries: module.number("arch.orc_unwind")?,
                count: module.number("arch.num_orcs")?,
                format: self.kernel.orc?.format,
            })
        };
        Some((Origin::KernelModule { name: module.text("name")?, function: function_at(module, address) }, table()))
    }
}

/// The start and size of a module's code, which is the first of several areas since Linux 6.4.
fn code_range(module: Object) -> Option<(u64, u64)> {
    let layout = module.field("core_layout").or_else(|| module.field("mem")?.elements().next())?;
    layout.number("base").zip(layout.number("size"))
}

fn function_at(module: Object, address: u64) -> Option<String> {
    let table = module.follow("kallsyms")?;
    let covers = |symbol: &Object| {
        symbol
            .number("st_value")
            .zip(symbol.number("st_size"))
            .is_some_and(|(start, size)| address.wrapping_sub(start) < size)
    };
    let symbol = table.follow("symtab")?.run(table.number("num_symtab")?).find(covers)?;
    Some(module.space.memory.text(table.number("strtab")?.wrapping_add(symbol.number("st_name")?), MAX_NAME))
}
