//! What the user has done already, and so need not be told to do.

use std::path::PathBuf;
use std::sync::OnceLock;

use sysemu_symbols::Binary;

use crate::config::options::AuditConfig;

/// How the program was built and run.
#[derive(Debug, Default)]
pub struct Setup {
    /// Where the host keeps it.
    program: PathBuf,
    zeroes_registers: OnceLock<bool>,
    pub(super) kernel_wipes_on_free: bool,
}

impl Setup {
    pub fn new(config: &AuditConfig, program: PathBuf) -> Self {
        let mut parameters = config.linux.append.iter().flat_map(|text| text.split_whitespace());
        let kernel_wipes_on_free = parameters.any(|it| ["init_on_free=1", "init_on_free=on"].contains(&it));
        Self { program, kernel_wipes_on_free, zeroes_registers: OnceLock::new() }
    }

    /// Whether its functions clear registers as they return.
    pub(super) fn zeroes_registers(&self) -> bool {
        *self.zeroes_registers.get_or_init(|| {
            let binary = std::fs::read(&self.program).ok().and_then(|file| Binary::parse(file).ok());
            binary.is_some_and(|binary| binary.was_compiled_with("-fzero-call-used-regs=all"))
        })
    }
}
