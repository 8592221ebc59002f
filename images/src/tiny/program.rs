//! Collects functions and variables, and links them into an ELF file.

use iced_x86::code_asm::{CodeAssembler, CodeLabel};
use iced_x86::{BlockEncoderOptions, IcedError};

use crate::elf_writer::{ElfSymbol, StaticElf};

const CODE: u32 = 0x10_0000;
const DATA: u32 = 0x10_1000;

pub type Emitted<T = ()> = Result<T, IcedError>;

/// A kernel under construction. Callees come before their callers, and those that read or print keep `rbx`.
pub struct Program {
    assembler: CodeAssembler,
    functions: Vec<(&'static str, CodeLabel)>,
    data: Vec<u8>,
    variables: Vec<ElfSymbol>,
}

impl Program {
    pub fn new() -> Emitted<Self> {
        Ok(Self { assembler: CodeAssembler::new(64)?, functions: Vec::new(), data: Vec::new(), variables: Vec::new() })
    }

    pub fn function(
        &mut self,
        name: &'static str,
        body: impl FnOnce(&mut CodeAssembler) -> Emitted,
    ) -> Emitted<CodeLabel> {
        let mut label = self.assembler.create_label();
        self.assembler.set_label(&mut label)?;
        // One instruction takes one label, and the body may start with its own.
        self.assembler.zero_bytes()?;
        self.functions.push((name, label));
        body(&mut self.assembler)?;
        Ok(label)
    }

    /// Returns the variable's address.
    pub fn variable(&mut self, name: &'static str, contents: &[u8]) -> u32 {
        let address = self.append(contents);
        let addresses = address.into()..u64::from(address) + contents.len() as u64;
        self.variables.push(ElfSymbol { name: name.into(), addresses, is_function: false });
        address
    }

    /// Returns the address of `text`, which ends in a zero.
    pub fn string(&mut self, text: &str) -> u32 {
        self.append(format!("{text}\0").as_bytes())
    }

    fn append(&mut self, contents: &[u8]) -> u32 {
        let offset = self.data.len().next_multiple_of(16);
        self.data.resize(offset, 0);
        self.data.extend(contents);
        DATA + offset as u32
    }

    pub fn link(mut self, entry: CodeLabel) -> Emitted<Vec<u8>> {
        let code = self.assembler.assemble_options(CODE.into(), BlockEncoderOptions::RETURN_NEW_INSTRUCTION_OFFSETS)?;
        let mut symbols = self.variables;
        let mut end = u64::from(CODE) + code.inner.code_buffer.len() as u64;
        assert!(end <= DATA.into(), "the code runs into the data");
        for (name, label) in self.functions.iter().rev() {
            let start = code.label_ip(label)?;
            symbols.push(ElfSymbol { name: name.to_string(), addresses: start..end, is_function: true });
            end = start;
        }
        let entry = code.label_ip(&entry)?;
        let mut bytes = code.inner.code_buffer;
        bytes.resize((DATA - CODE) as usize, 0);
        bytes.extend(self.data);
        Ok(StaticElf { address: CODE.into(), bytes, zeros: 0, entry, symbols }.write())
    }
}

/// Writes constants to I/O ports, in order.
pub fn write_ports(a: &mut CodeAssembler, writes: &[(u32, u32)]) -> Emitted {
    use iced_x86::code_asm::{al, dx, edx};
    for &(port, value) in writes {
        a.mov(edx, port)?;
        a.mov(al, value)?;
        a.out(dx, al)?;
    }
    Ok(())
}
