//! Which instruction forms to test: iced-x86's opcode table, filtered by what CPUID reports.

use std::env;

use iced_x86::{
    Code, CpuidFeature as F, DecoderOptions, EncodingKind, MemorySize, Mnemonic, OpCodeOperandKind as Kind,
};

use crate::state::{Case, Outcome};
use crate::values;

/// Present in every x86-64 processor.
const ALWAYS: [F; 11] = [
    F::INTEL8086,
    F::INTEL186,
    F::INTEL286,
    F::INTEL386,
    F::INTEL486,
    F::X64,
    F::CPUID,
    F::MULTIBYTENOP,
    F::PAUSE,
    F::FPU287,
    F::FPU387,
];

const ECX: usize = 1;
const EDX: usize = 2;
const EBX: usize = 3;
const EXTENDED: u32 = 0x8000_0001;

/// Each optional feature's CPUID leaf, register and bit.
const OPTIONAL: [(F, u32, usize, u32); 32] = [
    (F::FPU, 1, EDX, 0),
    (F::MSR, 1, EDX, 5),
    (F::CX8, 1, EDX, 8),
    (F::CMOV, 1, EDX, 15),
    (F::CLFSH, 1, EDX, 19),
    (F::MMX, 1, EDX, 23),
    (F::FXSR, 1, EDX, 24),
    (F::SSE, 1, EDX, 25),
    (F::SSE2, 1, EDX, 26),
    (F::SSE3, 1, ECX, 0),
    (F::PCLMULQDQ, 1, ECX, 1),
    (F::SSSE3, 1, ECX, 9),
    (F::FMA, 1, ECX, 12),
    (F::CMPXCHG16B, 1, ECX, 13),
    (F::SSE4_1, 1, ECX, 19),
    (F::SSE4_2, 1, ECX, 20),
    (F::MOVBE, 1, ECX, 22),
    (F::POPCNT, 1, ECX, 23),
    (F::AES, 1, ECX, 25),
    (F::XSAVE, 1, ECX, 26),
    (F::AVX, 1, ECX, 28),
    (F::F16C, 1, ECX, 29),
    (F::BMI1, 7, EBX, 3),
    (F::AVX2, 7, EBX, 5),
    (F::BMI2, 7, EBX, 8),
    (F::ADX, 7, EBX, 19),
    (F::SHA, 7, EBX, 29),
    (F::GFNI, 7, ECX, 8),
    (F::VAES, 7, ECX, 9),
    (F::VPCLMULQDQ, 7, ECX, 10),
    (F::LZCNT, EXTENDED, ECX, 5),
    (F::FMA4, EXTENDED, ECX, 16),
];

/// The instruction set extensions of one CPU.
#[derive(Default)]
pub struct Features {
    present: Vec<F>,
    lahf: bool,
}

impl Features {
    /// Asks the CPU behind `run`.
    pub fn read(mut run: impl FnMut(Case) -> Outcome) -> Self {
        let mut cpuid = |leaf: u32| {
            let mut state = values::state(&mut fastrand::Rng::with_seed(0), MemorySize::Unknown, false);
            (state.gpr[0], state.gpr[ECX]) = (leaf.into(), 0);
            run(Case { code: vec![0x0f, 0xa2], state }).state.gpr.map(|value| value as u32)
        };
        let mut has = |leaf: u32, register: usize, bit: u32| {
            cpuid(leaf & 1 << 31)[0] >= leaf && cpuid(leaf)[register] >> bit & 1 != 0
        };
        let optional = OPTIONAL.iter().filter(|&&(_, leaf, register, bit)| has(leaf, register, bit));
        let present = optional.map(|row| row.0).chain(ALWAYS).collect();
        Self { present, lahf: has(EXTENDED, ECX, 0) }
    }

    pub fn has(&self, form: Code) -> bool {
        (self.lahf || !matches!(form, Code::Lahf | Code::Sahf))
            && form.cpuid_features().iter().all(|feature| self.present.contains(feature))
    }
}

/// Whether the result depends on the operating system or the processor model, and not on the operands alone.
fn depends_on_the_system(form: Code) -> bool {
    use Mnemonic::*;
    let loads_segment = matches!(form.mnemonic(), Mov | Pop)
        && matches!(form.op_code().op0_kind(), Kind::seg_reg | Kind::fs | Kind::gs);
    let is_far = form.is_call_far_indirect() || form.is_jmp_far_indirect();
    let reads_tables = matches!(form.mnemonic(), Lar | Lsl | Verr | Verw | Sgdt | Sidt | Sldt | Str | Smsw);
    let enters_tables = matches!(form.mnemonic(), Int | Int1 | Iret | Iretd | Iretq | Retf | Lss | Lfs | Lgs);
    loads_segment
        || is_far
        || reads_tables
        || enters_tables
        || matches!(form, Code::Cpuid | Code::Xgetbv | Code::Xsetbv)
}

/// Every 64-bit form with one right answer in user mode, narrowed by `SYSEMU_FORMS` if that is set.
pub fn all() -> impl Iterator<Item = Code> {
    let filter = env::var("SYSEMU_FORMS").ok();
    for word in filter.iter().flat_map(|filter| filter.split(',')) {
        assert!(Code::values().any(|form| is_named(form, word)), "{word} in SYSEMU_FORMS names no form");
    }
    Code::values().filter(move |&form| {
        let info = form.op_code();
        let known = |feature: &F| ALWAYS.contains(feature) || OPTIONAL.iter().any(|row| row.0 == *feature);
        info.is_instruction()
            && matches!(info.encoding(), EncodingKind::Legacy | EncodingKind::VEX)
            && info.mode64()
            && info.intel_decoder64()
            && info.amd_decoder64()
            && info.decoder_option() == DecoderOptions::NONE
            // `fstsw` and its like are `fwait` and another instruction; reserved no-ops are being given meanings.
            && !info.fwait()
            && !info.is_reserved_nop()
            && form != Code::Bswap_r16
            && form.cpuid_features().iter().all(known)
            && !depends_on_the_system(form)
            && filter.as_ref().is_none_or(|filter| filter.split(',').any(|word| is_named(form, word)))
    })
}

/// Whether `word` is the form's name, mnemonic, family or CPUID feature.
fn is_named(form: Code, word: &str) -> bool {
    let names = [format!("{form:?}"), format!("{:?}", form.mnemonic()), format!("{:?}", family(form))];
    let features = form.cpuid_features().iter().map(|feature| format!("{feature:?}"));
    names.into_iter().chain(features).any(|name| name.eq_ignore_ascii_case(word))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Integer,
    X87,
    Vector,
}

pub fn family(form: Code) -> Family {
    let needs = |features: &[F]| form.cpuid_features().iter().any(|feature| features.contains(feature));
    let operands = form.op_code().op_kinds();
    if needs(&[F::FPU, F::FPU287, F::FPU387, F::FXSR, F::XSAVE]) || form == Code::Wait {
        Family::X87
    } else if needs(&[F::MMX, F::SSE, F::SSE2, F::AVX, F::AVX2])
        || operands.iter().any(|kind| matches!(kind, Kind::mm_reg | Kind::xmm_reg | Kind::ymm_reg))
    {
        Family::Vector
    } else {
        Family::Integer
    }
}
