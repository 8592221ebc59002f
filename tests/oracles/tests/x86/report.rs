//! Failure messages: the instruction, what differs, and the IR, grouped by mnemonic.

use std::collections::BTreeMap;
use std::fmt::Write;

use iced_x86::{InstructionInfoFactory, Register};
use sysemu_oracles::little_endian;

use crate::state::{Case, DATA, Outcome, State};

/// Mnemonics beyond this many are only counted.
const SHOWN_IN_FULL: usize = 12;

#[derive(Default)]
pub struct Failures {
    groups: BTreeMap<String, Group>,
}

#[derive(Default)]
struct Group {
    count: usize,
    /// The length of the shortest code that failed, and that failure in full.
    length: usize,
    description: String,
}

impl Failures {
    pub fn add(&mut self, group: &str, case: &Case, describe: impl FnOnce() -> String) {
        let group = self.groups.entry(group.to_lowercase()).or_default();
        if group.count == 0 || case.code.len() < group.length {
            (group.length, group.description) = (case.code.len(), describe());
        }
        group.count += 1;
    }

    #[track_caller]
    pub fn assert_none(&self) {
        let mut text = String::new();
        for (name, Group { count, description, .. }) in self.groups.iter().take(SHOWN_IN_FULL) {
            writeln!(text, "=== {name}: {count} failed, such as\n{description}").unwrap();
        }
        let counts: Vec<_> = self.groups.iter().map(|(name, group)| format!("{name} {}", group.count)).collect();
        assert!(counts.is_empty(), "\n{text}failed: {}\nSYSEMU_FORMS=MNEMONIC,... runs only those", counts.join(", "));
    }
}

fn fields(state: &State) -> Vec<(String, u128)> {
    let fpu = &state.fpu;
    let singles = [
        ("rip", state.rip),
        ("rflags", state.rflags),
        ("fcw", fpu.control.into()),
        ("fsw", fpu.status.into()),
        ("ftw", fpu.valid.into()),
        ("mxcsr", fpu.mxcsr.into()),
    ];
    let mut fields: Vec<_> = singles.iter().map(|&(name, value)| (name.to_owned(), value.into())).collect();
    fields.extend((0..).zip(state.gpr).map(|(i, value)| (name(Register::RAX + i as u32), value.into())));
    fields.extend(fpu.st.iter().enumerate().map(|(i, &value)| (format!("st{i}"), value)));
    fields.extend(fpu.xmm.iter().enumerate().map(|(i, &value)| (format!("xmm{i}"), value)));
    fields.extend(state.ymm_high.iter().enumerate().map(|(i, &value)| (format!("ymm{i}.high"), value)));
    let lines = (DATA..).step_by(16).zip(state.memory.chunks(16));
    fields.extend(lines.map(|(address, bytes)| (format!("[{address:x}]"), little_endian(bytes))));
    fields
}

fn name(register: Register) -> String {
    format!("{register:?}").to_lowercase()
}

/// The names of the fields that the first instruction reads or writes.
fn inputs(case: &Case) -> Vec<String> {
    let instruction = case.instructions().next().unwrap();
    let mut names = ["rflags", "fcw", "fsw", "ftw", "mxcsr"].map(str::to_owned).to_vec();
    for used in InstructionInfoFactory::new().info(&instruction).used_registers() {
        let (register, number) = (used.register(), used.register().number());
        if register.is_vector_register() {
            names.push(format!("xmm{number}"));
            names.extend(register.is_ymm().then(|| format!("ymm{number}.high")));
        } else if register.is_mm() {
            names.push(format!("st{}", (number + 8 - case.state.fpu.top()) % 8));
        } else {
            names.push(name(register.full_register()));
        }
    }
    for address in (0..instruction.op_count()).filter_map(|operand| case.state.address(&instruction, operand)) {
        let last = address.wrapping_add(instruction.memory_size().size().clamp(1, 32) as u64 - 1);
        names.extend([address, last].map(|address| format!("[{:x}]", address & !15)));
    }
    names
}

pub fn describe(case: &Case, oracle: &str, expected: &Outcome, ours: &Outcome, ir: &str) -> String {
    let mut text = String::new();
    for instruction in case.instructions() {
        let bytes = &case.code[(instruction.ip() - case.state.rip) as usize..][..instruction.len()];
        writeln!(text, "  {:x}  {instruction}  {bytes:02x?}  {:?}", instruction.ip(), instruction.code()).unwrap();
    }
    let (inputs, before) = (inputs(case), fields(&case.state));
    let shown = before.iter().filter(|(name, _)| inputs.contains(name));
    writeln!(text, "  given{}", shown.map(|(name, value)| format!(" {name}={value:x}")).collect::<String>()).unwrap();
    if expected.exception != ours.exception {
        writeln!(text, "  {oracle}: {:x?}\n  ours: {:x?}", expected.exception, ours.exception).unwrap();
    }
    let rows = before.iter().zip(fields(&expected.state)).zip(fields(&ours.state));
    for (((name, was), (_, right)), (_, got)) in rows.filter(|((_, right), got)| right != got).take(8) {
        writeln!(text, "  {name}: was {was:x}, {oracle} {right:x}, ours {got:x}").unwrap();
    }
    text + &ir.split_inclusive('\n').take(60 * case.instructions().count()).collect::<String>()
}
