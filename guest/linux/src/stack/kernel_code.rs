//! Tells the kernel's own code from its modules', and finds their unwind tables.

use sysemu_symbols::OrcTable;

use super::frame::Origin;
use crate::guest::Vmi;

impl Vmi<'_> {
    /// What holds the kernel code at `address`, and its ORC table.
    pub(super) fn kernel_code(&self, address: u64) -> Option<(Origin, Option<OrcTable>)> {
        if self.kernel.is_in_image(address) {
            return Some((Origin::Kernel, self.kernel.orc));
        }
        let module = self.modules().find(|module| module.areas.iter().any(|area| area.contains(&address)))?;
        let function = module.symbols(|addresses| addresses.contains(&address)).next().map(|symbol| symbol.name);
        Some((Origin::KernelModule { name: module.name.clone(), function }, self.orc_table_of(&module)))
    }
}
