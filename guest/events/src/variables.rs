//! Finding a variable as the running code would: its function's own, then a global one, then a caller's.

use sysemu_avr::{map, registers as avr};
use sysemu_core::{Processor, State};
use sysemu_guest::{Cpu, Guest, Program};
use sysemu_symbols::{Binary, FrameRegisters, RunningFrame, Storage, ValueKind, Variable};
use sysemu_x86::registers::GENERAL;

/// DWARF's number for the AVR's stack pointer. Those below it are the general registers.
const AVR_STACK_POINTER: u16 = 32;

/// A variable, and its type if the program's file tells it.
pub(crate) struct Located {
    pub storage: Storage,
    pub kind: Option<ValueKind>,
    /// See [`Variable::stored_at`].
    pub stored_at: Option<u64>,
}

impl From<Variable> for Located {
    fn from(Variable { storage, kind, stored_at }: Variable) -> Self {
        Self { storage, kind: Some(kind), stored_at }
    }
}

/// A variable of the code that `cpu` runs. Its addresses are virtual, and on a mote those of the ELF file.
pub(crate) fn find(guest: &Guest, processor: usize, cpu: &Processor, name: &str) -> Option<Located> {
    match guest {
        Guest::Linux(kernel) => in_running_thread(&kernel.guest(&cpu.state), name),
        Guest::Bare(programs) => {
            let program = &programs[processor];
            let local = if guest.mote(processor).is_some() { avr_local } else { x86_local };
            local(program, cpu, name).map(Located::from).or_else(|| global(program.binary()?, 0, name))
        }
    }
}

fn in_running_thread(guest: &sysemu_linux::Vmi, name: &str) -> Option<Located> {
    let thread = guest.current()?;
    let global = || {
        let files = guest.loaded_files(&thread.process);
        files.iter().find_map(|file| global(file.binary.as_ref()?, file.bias, name))
    };
    match guest.local_variable(&thread, name) {
        Some((0, own)) => Some(own.into()),
        of_caller => global().or(of_caller.map(|(_, variable)| variable.into())),
    }
}

fn global(binary: &Binary, bias: u64, name: &str) -> Option<Located> {
    let symbol = binary.symbols().matching(name).next()?;
    let start = symbol.address.wrapping_add(bias);
    let storage = Storage::Memory(start..start.saturating_add(symbol.size));
    Some(Located { storage, kind: binary.kind_of_static(symbol.address), stored_at: None })
}

fn x86_local(program: &Program, cpu: &Processor, name: &str) -> Option<Variable> {
    let (binary, address) = (program.binary()?, Cpu::of(cpu).pc());
    let general = GENERAL.map(|register| cpu.state.registers().get(register));
    let register = &|number| match binary.address_bytes() {
        // The 32-bit registers are numbered in the order of their encodings.
        4 => general[..8].get(usize::from(number)).map(|&value| value & u64::from(u32::MAX)),
        _ => FrameRegisters::new(address, general).by_dwarf_number(number),
    };
    binary.variable(RunningFrame { address, bias: 0, register, read: &|at| word(program, &cpu.state, at) }, name)
}

fn avr_local(program: &Program, cpu: &Processor, name: &str) -> Option<Variable> {
    let file = cpu.state.registers();
    // A pointer takes a register and the next one, and is numbered as the first.
    let register = &|number: u16| match number {
        ..AVR_STACK_POINTER => {
            Some(file.get(avr::general(number as u8)) | file.get(avr::general(number as u8 + 1)) << 8)
        }
        AVR_STACK_POINTER => Some(file.get(avr::SP)),
        _ => None,
    };
    let read = &|address| word(program, &cpu.state, address | map::ELF_DATA);
    let mut variable =
        program.binary()?.variable(RunningFrame { address: Cpu::of(cpu).pc(), bias: 0, register, read }, name)?;
    if let Storage::Memory(addresses) = &mut variable.storage {
        *addresses = addresses.start | map::ELF_DATA..addresses.end | map::ELF_DATA;
    }
    Some(variable)
}

/// The word at `address`, with zeros where memory ends.
fn word(program: &Program, state: &State, address: u64) -> Option<u64> {
    let byte = |offset| state.memory.read_number(program.physical(state, address.wrapping_add(offset))?, 1);
    byte(0).map(|_| (0..8).fold(0, |word, offset| word | byte(offset).unwrap_or(0) << (8 * offset)))
}
