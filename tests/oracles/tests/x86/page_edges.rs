//! Faults part-way through every instruction that makes several accesses, against the host CPU.

use iced_x86::{Code, Instruction, InstructionInfoFactory, Mnemonic};
use sysemu_x86::CpuLevel;

use crate::host::Host;
use crate::report::Failures;
use crate::state::{Case, PAGE_FAULT, READ_ONLY, UNMAPPED};
use crate::subject::{Engine, Subject};
use crate::{cases, check, forms_of, undefined};

/// How many of an operand's bytes lie before the edge: each number up to a vector's size, and then some.
fn splits(bytes: u64) -> impl Iterator<Item = u64> {
    (0..bytes.min(33)).chain((48..bytes).step_by(16))
}

/// The cases in which an operand of `form` runs into a page that cannot be written, or cannot be read.
fn cases_of(form: Code) -> Vec<Case> {
    let instruction: Instruction = cases::of(form, 1)[0].instructions().next().unwrap();
    let operands = InstructionInfoFactory::new().info(&instruction).used_memory().len();
    let bytes = match form.mnemonic() {
        // They reach as far as their indices, their count or their depth say.
        _ if instruction.is_vsib() || instruction.is_string_instruction() => 200,
        Mnemonic::Enter => 200,
        _ => undefined::operand_bytes(form.op_code().memory_size()).max(if operands > 1 { 8 } else { 0 }),
    };
    if bytes <= 8 && operands < 2 && form.mnemonic() != Mnemonic::Cmpxchg8b {
        return Vec::new();
    }
    // Most forms only load a vector, and all do that in one way.
    let is_usual = matches!(bytes, 16 | 32) && form.op_code().op0_kind() != iced_x86::OpCodeOperandKind::mem;
    let is_usual = is_usual && !format!("{:?}", form.mnemonic()).to_lowercase().contains("mov");
    let splits: Vec<_> = splits(bytes).step_by(if is_usual { 7 } else { 1 }).collect();
    let addresses = [READ_ONLY, UNMAPPED].into_iter().flat_map(|edge| splits.iter().map(move |split| edge - split));
    cases::at(form, addresses)
}

#[test]
fn the_host_agrees_on_faults_part_way_through_an_instruction() {
    let mut subjects = [Engine::Interpreter, Engine::Jit(0)].map(|engine| Subject::new(CpuLevel::default(), engine));
    let (mut host, mut failures, mut faults) = (Host::start().unwrap(), Failures::default(), 0);
    for form in forms_of(&mut subjects[0], true) {
        let cases = if host.has(form) { cases_of(form) } else { Vec::new() };
        for (case, theirs) in cases.iter().zip(host.run(&cases)) {
            faults += usize::from(theirs.exception.vector == PAGE_FAULT);
            for subject in &mut subjects {
                check(subject, &mut failures, case, "host", |ours| undefined::excuse(case, &theirs, ours));
            }
        }
    }
    failures.assert_none();
    assert!(faults > 0);
}
