//! Where the formulas of a real machine are kept.

use rustc_hash::FxHashMap;
use sysemu_core::{MemoryAccess, PAGE_BYTES, PhysAddr};
use sysemu_ir::{REGISTER_BYTES, Reg};
use sysemu_solver::Expr;

/// Formulas for the bytes of physical memory that have one.
#[derive(Default)]
pub struct Bytes {
    formulas: FxHashMap<u64, Expr>,
    /// The pages that have ever had one.
    pages: Vec<bool>,
}

impl Bytes {
    fn may_hold(&self, address: PhysAddr) -> bool {
        self.pages.get(address.page_number()) == Some(&true)
    }

    pub fn touches(&self, access: &MemoryAccess) -> bool {
        let mut addresses = (0..access.bytes.len() as u64).map(|index| access.physical.0 + index);
        !access.port && self.may_hold(access.physical) && addresses.any(|it| self.formulas.contains_key(&it))
    }

    /// A device may have written the byte since, and then the formula no longer fits `actual`.
    pub fn get(&self, address: u64, actual: u8) -> Expr {
        let formula = self.formulas.get(&address).filter(|it| it.value() == actual.into());
        formula.cloned().unwrap_or(Expr::constant(8, actual))
    }

    pub fn read(&self, access: &MemoryAccess) -> impl Iterator<Item = Expr> {
        (access.physical.0..).zip(&access.bytes).map(|(address, &actual)| self.get(address, actual))
    }

    pub fn set(&mut self, address: u64, byte: Expr) {
        if byte.is_constant() {
            self.formulas.remove(&address);
            return;
        }
        let page = address as usize / PAGE_BYTES;
        self.pages.resize(self.pages.len().max(page + 1), false);
        self.pages[page] = true;
        self.formulas.insert(address, byte);
    }

    pub fn clear(&mut self, access: &MemoryAccess) {
        if access.write && !access.port && self.may_hold(access.physical) {
            (0..access.bytes.len() as u64).for_each(|index| drop(self.formulas.remove(&(access.physical.0 + index))));
        }
    }
}

/// Formulas for the registers that have one.
pub struct Registers {
    /// By their offsets in the register file.
    formulas: Vec<Option<Expr>>,
    /// What each register that the running instruction reads held before it.
    operands: Vec<(Reg, u128)>,
}

impl Default for Registers {
    fn default() -> Self {
        Self { formulas: vec![None; REGISTER_BYTES], operands: Vec::new() }
    }
}

impl Registers {
    pub fn begin_instruction(&mut self) {
        self.operands.clear();
    }

    /// Notes what a register holds now, and returns whether it has a formula.
    pub fn keep_operand(&mut self, register: Reg, actual: u128) -> bool {
        self.operands.push((register, actual));
        let formula = &mut self.formulas[usize::from(register.offset)];
        // A helper or a handler may have written it.
        formula.take_if(|it| it.value() != actual || it.width() != register.width.bits());
        formula.is_some()
    }

    /// What `register` held before the running instruction.
    pub fn operand(&self, register: Reg) -> Expr {
        let actual = self.operands.iter().find(|it| it.0 == register).map_or(0, |it| it.1);
        self.formulas[usize::from(register.offset)].clone().unwrap_or(Expr::constant(register.width.bits(), actual))
    }

    pub fn set(&mut self, register: Reg, value: Expr) {
        self.formulas[usize::from(register.offset)] = Some(value).filter(|it| !it.is_constant());
    }

    pub fn take(&mut self, register: Reg) -> Option<Expr> {
        self.formulas[usize::from(register.offset)].take()
    }
}
