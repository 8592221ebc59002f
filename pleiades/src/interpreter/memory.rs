//! One address space for the variables of all motes.

use std::collections::BTreeMap;

use crate::error::{Checked, Place, refuse};
use crate::program::{FunctionId, Op, Program, Storage, VariableId};

/// Pointers have 16 bits.
const CAPACITY: usize = 1 << 16;
/// Nothing lies this close to NULL.
const FIRST_ADDRESS: usize = 256;

pub struct Memory {
    bytes: Vec<u8>,
    /// For a node-local variable that of the first mote's, which the others' follow.
    addresses: Vec<usize>,
    texts: BTreeMap<Vec<u8>, usize>,
}

/// What a return restores.
pub struct Caller {
    top: usize,
    addresses: Vec<(VariableId, usize)>,
}

impl Memory {
    pub fn new(program: &Program) -> Self {
        Self { bytes: vec![0; FIRST_ADDRESS], addresses: vec![0; program.variables.len()], texts: BTreeMap::new() }
    }

    pub fn allocate(&mut self, size: usize, place: Place) -> Checked<usize> {
        let address = self.bytes.len();
        if address + size > CAPACITY {
            refuse!(place, "the interpreter's 64 KiB of memory are full");
        }
        self.bytes.resize(address + size, 0);
        Ok(address)
    }

    pub fn allocate_statics(&mut self, program: &Program, motes: usize) -> Checked<()> {
        for id in program.variable_ids() {
            let copies = match program[id].storage {
                Storage::Static => 1,
                Storage::Nodelocal => motes,
                Storage::Local(_) => 0,
            };
            self.addresses[id.0] = self.allocate(copies * program.size_of(id), program[id].place)?;
        }
        let mut expressions: Vec<_> = program.variables.iter().flat_map(|it| &it.initial).collect();
        program.function_ids().for_each(|id| program.each_expression(id, &mut |it| expressions.push(it)));
        while let Some(expr) = expressions.pop() {
            expressions.extend(&expr.operands);
            if let Op::Text(text) = &expr.op {
                let address = self.allocate(text.len() + 1, expr.place)?;
                self.bytes[address..][..text.len()].copy_from_slice(text);
                self.texts.insert(text.clone(), address);
            }
        }
        Ok(())
    }

    pub fn copy_to_other_motes(&mut self, program: &Program, id: VariableId, motes: usize) {
        let (first, size) = (self.address_of(id), program.size_of(id));
        for mote in (1..motes).filter(|_| program[id].storage == Storage::Nodelocal) {
            self.bytes.copy_within(first..first + size, first + mote * size);
        }
    }

    pub fn enter(&mut self, program: &Program, function: FunctionId, place: Place) -> Checked<Caller> {
        let mut caller = Caller { top: self.bytes.len(), addresses: Vec::new() };
        for id in program.variable_ids().filter(|&id| program[id].storage == Storage::Local(function)) {
            caller.addresses.push((id, self.addresses[id.0]));
            self.addresses[id.0] = self.allocate(program.size_of(id), place)?;
        }
        Ok(caller)
    }

    pub fn leave(&mut self, caller: Caller) {
        self.bytes.truncate(caller.top);
        caller.addresses.into_iter().for_each(|(id, address)| self.addresses[id.0] = address);
    }

    pub fn address_of(&self, id: VariableId) -> usize {
        self.addresses[id.0]
    }

    pub fn address_of_text(&self, text: &[u8]) -> usize {
        self.texts[text]
    }

    pub fn bytes(&mut self, address: usize, size: usize, place: Place) -> Checked<&mut [u8]> {
        let bytes = self.bytes.get_mut(address..address + size).filter(|_| address >= FIRST_ADDRESS);
        bytes.ok_or_else(|| place.mistake("this pointer leads to no variable"))
    }

    /// Up to a zero, or `limit` bytes.
    pub fn text(&mut self, address: usize, limit: usize, place: Place) -> Checked<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < limit
            && let [byte @ 1..=255] = *self.bytes(address + text.len(), 1, place)?
        {
            text.push(byte);
        }
        Ok(text)
    }
}
