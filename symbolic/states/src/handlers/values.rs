//! What is known of the chip at one point of a handler.

use std::collections::BTreeMap;

use sysemu_avr::map;
use sysemu_avr::registers::SP;
use sysemu_core::VirtAddr;
use sysemu_ir::{Reg, Space, Width};
use sysemu_symbolic::{Abort, Expr, Host, Model, Path};

use crate::abstraction::has_input;
use crate::condition::FIRST_INPUT;
use crate::firmware::{Byte, Firmware, Owner};
use crate::graph::{Writes, note_write};
use crate::nesc::Module;

/// Where a pointer that is not known leads. It is past the SRAM.
const ANYWHERE: u16 = map::SRAM_ADDRESSES.end;
/// The low register of each of a call's first arguments.
const ARGUMENTS: [u16; 3] = [24, 22, 20];
/// The compiler keeps it zero.
const ZERO_REGISTER: u16 = 1;
/// A deeper formula is taken to have any value, which keeps the solver's queries easy.
const MAX_DEPTH: u32 = 100;

/// Formulas for registers, by their offsets, and for the module's scalars and the bytes that it has pushed, by their
/// addresses. What is missing can have any value.
#[derive(Clone)]
pub struct Values {
    cells: BTreeMap<u16, Expr>,
    pub stack: u16,
}

impl Values {
    /// Each byte of a scalar is a variable, whose ID is its address.
    pub fn at_entry(firmware: &Firmware, module: &Module) -> Self {
        let cells = module.cells().map(|cell| (cell, first_value(cell))).collect();
        Self { cells, stack: firmware.registers.get(SP) as u16 }
    }

    /// The scalars that have changed, each with its formula unless that depends on input.
    pub fn updates(&self, module: &Module) -> BTreeMap<u16, Option<Expr>> {
        let changed = module.cells().filter(|&cell| self.cells.get(&cell).is_none_or(|it| !is_first_value(cell, it)));
        changed.map(|cell| (cell, self.cells.get(&cell).filter(|it| !has_input(it)).cloned())).collect()
    }

    /// Whether all that is known here is known in `other` too.
    pub fn covers(&self, other: &Self) -> bool {
        self.cells.iter().all(|(cell, value)| other.cells.get(cell) == Some(value))
    }

    /// Keeps what is the same in `other`.
    pub fn join(&mut self, other: &Self) {
        self.cells.retain(|cell, value| other.cells.get(cell) == Some(value));
    }

    /// Forgets what a function of another module may change.
    pub fn skip_call(&mut self, module: &Module) {
        let pointer = |low: u16| {
            let value = self.cells.get(&(low + 1))?.concat(self.cells.get(&low)?);
            value.is_constant().then(|| value.low() as u16)
        };
        let pointers: Vec<u16> = ARGUMENTS.into_iter().filter_map(pointer).collect();
        self.cells.retain(|&cell, _| matches!(cell, 2..18 | 28 | 29) || cell >= map::SRAM_ADDRESSES.start);
        pointers.into_iter().for_each(|pointer| self.forget_scalar(module, pointer));
    }

    fn forget_scalar(&mut self, module: &Module, address: u16) {
        let cells = module.scalars.iter().filter(|cells| cells.contains(&address)).cloned().flatten();
        cells.for_each(|cell| drop(self.cells.remove(&cell)));
    }

    /// Forgets what lies beyond the top of the stack.
    pub fn trim_stack(&mut self, module: &Module) {
        self.cells.retain(|&cell, _| cell > self.stack || cell < map::SRAM_ADDRESSES.start || module.owns(cell));
    }
}

fn first_value(cell: u16) -> Expr {
    Expr::variable(cell.into(), 8, &Model::new())
}

fn is_first_value(cell: u16, value: &Expr) -> bool {
    value.op() == Some(sysemu_solver::Op::Variable(cell.into()))
}

/// Runs the instruction at `pc` on some values. Every variable is zero in its formulas' present values.
pub struct Executor<'a> {
    pub firmware: &'a Firmware,
    pub module: &'a Module,
    pub pc: u64,
    pub values: &'a mut Values,
    pub writes: &'a mut Writes,
    /// How many inputs have been made up.
    pub inputs: &'a mut u64,
    pub path: Path,
    /// Where the last address that was not known leads if its index is zero.
    pub base: u16,
}

impl Executor<'_> {
    fn input(&mut self, width: u32) -> Expr {
        *self.inputs += 1;
        Expr::variable(FIRST_INPUT * *self.inputs, width, &Model::new())
    }

    fn cell(&mut self, cell: u16, width: u32) -> Expr {
        let value = match self.values.cells.get(&cell) {
            Some(value) => return value.clone(),
            None if cell == ZERO_REGISTER => Expr::constant(8, 0_u8),
            None => self.input(width),
        };
        self.set_cell(cell, value.clone());
        value
    }

    fn set_cell(&mut self, cell: u16, value: Expr) {
        match value.depth() <= MAX_DEPTH {
            true => self.values.cells.insert(cell, value),
            false => self.values.cells.remove(&cell),
        };
    }

    fn read(&mut self, address: u16) -> Expr {
        let is_pushed = address >= map::SRAM_ADDRESSES.start && self.values.cells.contains_key(&address);
        if address < 32 || is_pushed || self.module.owns(address) { self.cell(address, 8) } else { self.input(8) }
    }

    fn write(&mut self, address: u16, value: Expr) {
        let is_push = self.firmware.opcode(self.pc) & 0xfe0f == 0x920f;
        if address < 32 || is_push || self.module.owns(address) {
            self.set_cell(address, value);
        } else if address >= ANYWHERE {
            self.values.forget_scalar(self.module, self.base);
        } else if address >= map::SRAM_ADDRESSES.start {
            self.values.cells.remove(&address);
        } else if self.firmware.owner(self.pc) == Owner::Component {
            note_write(self.writes, address, &value);
        }
    }
}

impl Host for Executor<'_> {
    fn path(&mut self) -> &mut Path {
        &mut self.path
    }

    fn get(&mut self, register: Reg) -> Expr {
        let (width, layout) = (register.width.bits(), self.firmware.lifter.architecture.layout());
        let is_flag = || {
            let mut flags = layout.registers.iter().filter(|it| it.name.starts_with("sreg"));
            flags.any(|it| it.bytes.contains(&register.offset.into()))
        };
        match register.offset {
            _ if register == SP => Expr::constant(16, self.values.stack),
            cell if cell < 32 || self.values.cells.contains_key(&cell) || is_flag() => self.cell(cell, width),
            _ => Expr::constant(width, self.firmware.registers.get(register)),
        }
    }

    fn put(&mut self, register: Reg, value: Expr) {
        if register != SP {
            self.set_cell(register.offset, value);
        } else if value.is_constant() {
            self.values.stack = value.low() as u16;
        } else {
            // This gives back the frame of the function that the handler is inlined into.
            self.values.cells.retain(|&cell, _| cell < map::SRAM_ADDRESSES.start || self.module.owns(cell));
        }
    }

    fn load(&mut self, space: Space, address: u64, width: Width) -> Result<Expr, Abort> {
        let byte = |index: u64| match self.firmware.byte_at(space, address.wrapping_add(index)) {
            Byte::Flash(byte) => Expr::constant(8, byte),
            Byte::Cell(cell) => self.read(cell),
        };
        Ok(Expr::from_parts((0..width.bytes() as u64).map(byte)))
    }

    fn resolve(&mut self, address: Expr) -> Result<Expr, Abort> {
        self.base = map::data_address(VirtAddr(address.low()));
        Ok(address.like(map::data(ANYWHERE).0))
    }

    fn peek(&mut self, _: u64, _: Width) -> Option<Expr> {
        None
    }

    fn store(&mut self, space: Space, address: u64, value: Expr) -> Result<(), Abort> {
        match space {
            // The ports from there on stand for `sleep`, `wdr` and the like.
            Space::Port if address >= map::SRAM_ADDRESSES.start.into() => {}
            Space::Port => self.write(address as u16, value),
            _ => {
                let first = map::data_address(VirtAddr(address));
                (0..).zip(value.parts(8)).for_each(|(index, byte)| self.write(first.wrapping_add(index), byte));
            }
        }
        Ok(())
    }
}
