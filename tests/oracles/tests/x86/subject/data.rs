//! Our CPU as the tests of tags see it: a row of bytes, each with its tag.

use std::ops::Range;
use std::sync::Arc;

use sysemu_core::NamedRegister;
use sysemu_taint::{Policy, TaintPass};
use sysemu_x86::fpu_registers::X87_STATUS;
use sysemu_x86::registers as reg;

use super::{STACK_TOP, Subject, physical};
use crate::state::{Case, DATA, PAGE};

/// The registers that hold a program's data, one after the other, and then the writable memory.
#[derive(Clone)]
pub struct Data {
    pub bytes: Vec<u8>,
    pub tags: Vec<u8>,
    registers: Vec<(String, Range<usize>)>,
}

impl Data {
    pub fn place(&self, register: &str) -> Option<Range<usize>> {
        self.registers.iter().find(|(name, _)| name == register).map(|(_, place)| place.clone())
    }

    /// The value of the flags. Their tags are one for each flag, so they do not lie beside it.
    pub fn packed_flags(&self) -> u64 {
        sysemu_oracles::little_endian(&self.bytes[self.place("flags").unwrap()]) as u64
    }

    pub fn name_of(&self, at: usize) -> String {
        let register = self.registers.iter().find(|(_, place)| place.contains(&at));
        register.map_or_else(
            || format!("memory at {at:#x}"),
            |(name, place)| format!("byte {} of {name}", at - place.start),
        )
    }
}

impl Subject {
    pub fn tracking(mut self, policy: Policy) -> Self {
        self.processor.set_pass(Some(Arc::new(TaintPass::new(policy, &[]))));
        self
    }

    /// The data that `case` starts with.
    pub fn data_of(&mut self, case: &Case) -> Data {
        self.load(case);
        self.data()
    }

    /// Runs `case` on other data. Returns the handler that it ended in, where from, its x87 status, and what it left.
    pub fn run_with(&mut self, case: &Case, data: &Data, slice: u64) -> ([u64; 3], Data) {
        self.load(case);
        let mut end = 0;
        for ((_, place), register) in data.registers.iter().zip(self.data_registers()) {
            let registers = self.processor.state.registers_mut();
            registers.bytes_mut()[register.bytes.clone()].copy_from_slice(&data.bytes[place.clone()]);
            registers.tags_mut()[register.bytes].copy_from_slice(&data.tags[place.clone()]);
            end = place.end;
        }
        self.processor.state.memory.write_tagged(physical(DATA), &data.bytes[end..], &data.tags[end..]).unwrap();
        self.run_to_halt(slice).unwrap();
        let from = self.processor.state.memory.read_number(physical(STACK_TOP - 40), 8).unwrap();
        ([self.processor.pc(), from, self.processor.state.registers().get(X87_STATUS)], self.data())
    }

    fn data_registers(&self) -> Vec<NamedRegister> {
        let is_general = |register: &NamedRegister| {
            reg::GENERAL
                .iter()
                .any(|&general| general != reg::RSP && usize::from(general.offset) == register.bytes.start)
        };
        let is_numbered = |register: &NamedRegister| {
            let mut numbers = ["xmm", "ymm", "st"].into_iter().filter_map(|prefix| register.name.strip_prefix(prefix));
            numbers.any(|number| number.starts_with(|c: char| c.is_ascii_digit()))
        };
        let registers = self.processor.architecture().layout().registers.iter();
        let chosen =
            registers.filter(|register| is_general(register) || is_numbered(register) || register.name == "flags");
        let without_padding = |NamedRegister { name, bytes }: NamedRegister| {
            let length = match name.as_str() {
                "flags" => sysemu_ir::flags::EACH.len(),
                _ if name.starts_with("st") => 10,
                _ => bytes.len(),
            };
            NamedRegister { name, bytes: bytes.start..bytes.start + length }
        };
        chosen.cloned().map(without_padding).collect()
    }

    fn data(&self) -> Data {
        let (file, memory) = (self.processor.state.registers(), &self.processor.state.memory);
        let mut data = Data { bytes: Vec::new(), tags: Vec::new(), registers: Vec::new() };
        for NamedRegister { name, bytes } in self.data_registers() {
            data.registers.push((name, data.bytes.len()..data.bytes.len() + bytes.len()));
            data.bytes.extend(&file.bytes()[bytes.clone()]);
            data.tags.extend(&file.tags()[bytes]);
        }
        data.bytes.extend(self.read(DATA, 2 * PAGE as usize));
        data.tags.extend(memory.read_tags(physical(DATA), 2 * PAGE as usize).unwrap());
        data
    }
}
