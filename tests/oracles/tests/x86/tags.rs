//! The tags that real instructions move, and with them every function and helper that user code can reach.

use std::ops::Range;

use fastrand::Rng;
use iced_x86::{Code, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};
use sysemu_ir::flags;
use sysemu_oracles::{rng, rounds};
use sysemu_taint::Policy;
use sysemu_x86::CpuLevel;

use crate::report::Failures;
use crate::state::Case;
use crate::subject::{Data, Engine, Subject};
use crate::{UNSLICED, cases, forms_of, programs};

/// The families whose result depends on an operand through a documented cut, by the start of their names.
const CUT: &[&[&str]] = &[
    // The condition of a select or of an access.
    &[
        "cmov", "fcmov", "cmpxchg", "bsf", "bsr", "bextr", "bzhi", "maskmov", "pmaskmov", "gather", "pgather", "xsave",
        "xrstor",
    ],
    // A mask is extracted.
    &["movmsk", "pmovmsk", "ptest", "testp", "pcmpestr", "pcmpistr"],
    // The x87's control, status and tag words.
    &["fldenv", "frstor", "fxrstor", "fnstenv", "fnsave"],
];

/// Whether what `form` gives depends on an operand through one of those cuts.
pub fn has_cut(form: Code) -> bool {
    let family = format!("{:?}", form.mnemonic()).trim_start_matches('V').to_lowercase();
    CUT.concat().iter().any(|cut| family.starts_with(cut))
}

fn subject(engine: Engine, policy: Policy) -> Subject {
    Subject::new(CpuLevel::default(), engine).tracking(policy)
}

/// Whether the data decides how often it repeats, which is control flow.
fn is_search(instruction: &Instruction) -> bool {
    instruction.is_string_instruction()
        && instruction.rflags_written() != 0
        && (instruction.has_repe_prefix() || instruction.has_repne_prefix())
}

/// The registers that form an address, or count the repeats of a string instruction or a shift.
fn steering_registers(instruction: &Instruction) -> Vec<String> {
    let mut factory = InstructionInfoFactory::new();
    let memory = factory.info(instruction).used_memory().iter().flat_map(|used| [used.base(), used.index()]);
    // A shift by zero keeps the old flags, through a select.
    let shifts_by_cl = (1..instruction.op_count()).any(|operand| instruction.op_register(operand) == Register::CL)
        && instruction.rflags_modified() != 0;
    let count = (instruction.is_string_instruction() || shifts_by_cl).then_some(Register::RCX);
    let is_bit_test = matches!(instruction.mnemonic(), Mnemonic::Bt | Mnemonic::Btc | Mnemonic::Btr | Mnemonic::Bts);
    let bit_offset = (is_bit_test && instruction.op0_kind() == OpKind::Memory).then(|| instruction.op1_register());
    let name = |register: Register| match register.is_vector_register() {
        true => vec![format!("xmm{}", register.number()), format!("ymm{}h", register.number())],
        false => vec![format!("{:?}", register.full_register()).to_lowercase()],
    };
    memory
        .chain(count)
        .chain(bit_offset)
        .chain([instruction.memory_base(), instruction.memory_index()])
        .flat_map(name)
        .collect()
}

/// Tags about one byte in `one_in`, outside `spared`.
fn tag_some(data: &mut Data, spared: &[Range<usize>], one_in: u32, rng: &mut Rng) {
    for (at, tag) in data.tags.iter_mut().enumerate() {
        *tag = if rng.u32(..one_in) == 0 && !spared.iter().any(|range| range.contains(&at)) {
            1 << rng.u8(..8)
        } else {
            0
        };
    }
}

#[test]
fn a_tainted_byte_never_changes_a_clean_one_in_any_form() {
    let (mut subject, mut failures, mut rng) = (subject(Engine::Jit(0), Policy::NONE), Failures::default(), rng(2));
    let mut compared = 0;
    for form in forms_of(&mut subject, true) {
        let family = format!("{:?}", form.mnemonic());
        if has_cut(form) {
            continue;
        }
        for case in cases::of(form, rounds(6)) {
            let instruction = case.instructions().next().unwrap();
            if is_search(&instruction) {
                continue;
            }
            let steering = steering_registers(&instruction);
            let mut first = subject.data_of(&case);
            let spared: Vec<_> = steering.iter().filter_map(|name| first.place(name)).collect();
            tag_some(&mut first, &spared, rng.u32(2..16), &mut rng);
            let mut second = first.clone();
            second
                .bytes
                .iter_mut()
                .zip(&first.tags)
                .filter(|(_, tag)| **tag != 0)
                .for_each(|(byte, _)| *byte = rng.u8(..));
            let flags = first.place("flags").unwrap();
            let tainted_flags = flags.clone().zip(flags::EACH).filter(|&(at, _)| first.tags[at] != 0);
            let flipped = tainted_flags.map(|(_, flag)| flag).sum::<u64>() & rng.u64(..);
            for (at, flip) in flags.clone().zip(flipped.to_le_bytes()) {
                second.bytes[at] = first.bytes[at] ^ flip;
            }
            let [(end, one), (other_end, other)] =
                [&first, &second].map(|data| subject.run_with(&case, data, UNSLICED));
            // Whether an instruction faults, jumps or raises an x87 exception is control flow.
            if end == other_end {
                compared += 1;
                let differs = |at: usize| match at.checked_sub(flags.start).and_then(|index| flags::EACH.get(index)) {
                    Some(flag) => (one.packed_flags() ^ other.packed_flags()) & flag != 0,
                    None => one.bytes[at] != other.bytes[at],
                };
                let escaped = (0..one.bytes.len()).find(|&at| one.tags[at] == 0 && differs(at));
                escaped.into_iter().for_each(|at| failures.add(&family, &case, || describe(&case, &one, at)));
            }
        }
    }
    failures.assert_none();
    assert!(compared > 0);
}

/// Tags are cached, and then trusted on either engine and from any checkpoint.
#[test]
fn tags_depend_on_neither_the_engine_nor_block_boundaries() {
    for policy in [Policy::default(), Policy { pointer: true, ..Policy::NONE }] {
        let [mut stepped, mut compiled] = [Engine::Interpreter, Engine::Jit(0)].map(|engine| subject(engine, policy));
        let mut generator = programs::Generator::new(forms_of(&mut stepped, true).into_iter());
        let (mut failures, mut rng) = (Failures::default(), rng(3));
        for _ in 0..rounds(150) {
            let case = generator.program(&mut rng);
            let mut data = stepped.data_of(&case);
            tag_some(&mut data, &[], rng.u32(2..200), &mut rng);
            let ((_, expected), (_, ours)) =
                (stepped.run_with(&case, &data, 1), compiled.run_with(&case, &data, UNSLICED));
            let differs = |&at: &usize| (ours.bytes[at], ours.tags[at]) != (expected.bytes[at], expected.tags[at]);
            (0..ours.bytes.len())
                .find(differs)
                .into_iter()
                .for_each(|at| failures.add("program", &case, || describe(&case, &ours, at)));
        }
        failures.assert_none();
    }
}

fn describe(case: &Case, data: &Data, at: usize) -> String {
    let code: Vec<_> = case.instructions().map(|instruction| instruction.to_string()).collect();
    format!("  {}: the tag of {} is {:#x}\n", code.join("; "), data.name_of(at), data.tags[at])
}
