//! The registers as a processor's manual has them. The register file also holds flags in pieces, and internal state.

use sysemu_avr::registers as avr;
use sysemu_core::Processor;
use sysemu_x86::{registers as x86, setup};

/// The registers that the file holds as they are, by their names without a number.
const X86_NAMES: [&str; 29] = [
    "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", "r", "pc", "cs", "ds", "es", "fs", "gs", "ss", "fs_base",
    "gs_base", "cr", "dr", "efer", "xcr", "xmm", "ymmh", "st", "fctrl", "mxcsr", "gdt_base", "idt_base",
];
const AVR_NAMES: [&str; 4] = ["r", "pc", "sp", "rampz"];

/// The AVR's status register is also at this data address.
const SREG_ADDRESS: u16 = 0x5f;

/// A register's value and tags, lowest byte first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Register {
    /// In lower case.
    pub name: String,
    /// Its value.
    pub bytes: Vec<u8>,
    /// One for each byte.
    pub tags: Vec<u8>,
}

pub(crate) fn all(cpu: &Processor, is_avr: bool) -> Vec<Register> {
    let (file, plain) = (cpu.state.registers(), if is_avr { &AVR_NAMES[..] } else { &X86_NAMES });
    let named = cpu.architecture().layout().registers.iter();
    let mut all: Vec<_> = named
        .filter(|register| plain.contains(&&*register.name.replace(|letter: char| letter.is_ascii_digit(), "")))
        .map(|register| Register {
            name: register.name.clone(),
            bytes: file.bytes()[register.bytes.clone()].to_vec(),
            tags: file.tags()[register.bytes.clone()].to_vec(),
        })
        .collect();
    let mut add = |name: &str, length, value: u128, tags: u128| {
        let [bytes, tags] = [value, tags].map(|word| word.to_le_bytes()[..length].to_vec());
        all.push(Register { name: name.into(), bytes, tags });
    };
    if is_avr {
        let status = avr::read_mapped(file, SREG_ADDRESS).unwrap_or_default();
        add("sreg", 1, status.value, status.tags);
    } else {
        add("rip", 8, file.get(x86::PC).into(), file.get_tagged(x86::PC).tags);
        add("rflags", 8, setup::rflags(file).into(), setup::rflags_tags(file).into());
    }
    all
}
