//! The x86 registers as gdb names them. One list gives both their description and their values.

use std::fmt::Write;

use sysemu_core::Registers;
use sysemu_ir::Reg;
use sysemu_linux::{FpuImage, UserContext};
use sysemu_x86::{registers as reg, setup};

use super::{Register, Roles};

/// The general registers in gdb's order, by their encodings.
const ORDER_64: [(&str, usize); 8] =
    [("ax", 0), ("bx", 3), ("cx", 1), ("dx", 2), ("si", 6), ("di", 7), ("bp", 5), ("sp", 4)];
const ORDER_32: [(&str, usize); 8] =
    [("ax", 0), ("cx", 1), ("dx", 2), ("bx", 3), ("sp", 4), ("bp", 5), ("si", 6), ("di", 7)];
const FLAGS: [(&str, u8); 13] = [
    ("CF", 0),
    ("PF", 2),
    ("AF", 4),
    ("ZF", 6),
    ("SF", 7),
    ("TF", 8),
    ("IF", 9),
    ("DF", 10),
    ("OF", 11),
    ("NT", 14),
    ("RF", 16),
    ("VM", 17),
    ("AC", 18),
];
const LANES: [(&str, &str, u8); 6] = [
    ("float", "ieee_single", 4),
    ("double", "ieee_double", 2),
    ("int8", "int8", 16),
    ("int16", "int16", 8),
    ("int32", "int32", 4),
    ("int64", "int64", 2),
];

/// Where values come from. `file` counts only if `context` is live.
pub(super) struct Source<'a> {
    pub context: UserContext,
    pub fpu: Option<FpuImage>,
    pub file: &'a Registers,
}

/// Where a register's value is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    General(usize),
    Rip,
    Flags,
    Cs,
    Ss,
    FsBase,
    GsBase,
    /// An offset into the image, and a size.
    Fpu(usize, usize),
    /// Two bits for each x87 register, of which gdb needs only "valid" and "empty". The image has one.
    TagWord,
    /// It cannot be written.
    System(Reg),
    /// gdb restarts a system call by this one, unless it is -1.
    OriginalAx,
}

struct Entry {
    feature: &'static str,
    name: String,
    bytes: usize,
    kind: &'static str,
    place: Place,
}

pub(super) struct RegisterSet {
    entries: Vec<Entry>,
    is_32_bit: bool,
    is_process: bool,
}

impl RegisterSet {
    pub fn of_machine(is_32_bit: bool) -> Self {
        Self { entries: entries(is_32_bit, false), is_32_bit, is_process: false }
    }

    pub fn of_process(is_32_bit: bool) -> Self {
        Self { entries: entries(is_32_bit, true), is_32_bit, is_process: true }
    }

    pub fn bits(&self) -> u32 {
        if self.is_32_bit { 32 } else { 64 }
    }

    pub fn roles(&self) -> Roles {
        let number = |place| self.entries.iter().position(|entry| entry.place == place).expect("every set has it");
        let [count, stack_pointer, source, target] = [1, 4, 6, 7].map(|encoding| number(Place::General(encoding)));
        Roles { pc: number(Place::Rip), stack_pointer, strings: Some([count, source, target]) }
    }

    pub fn values(&self, Source { context, fpu, file }: &Source) -> Vec<Register> {
        self.list(|place| {
            let narrow = match place {
                Place::General(number) => context.general[number],
                Place::Rip => context.rip,
                Place::Flags => context.rflags,
                Place::Cs => context.cs.into(),
                Place::Ss => context.ss.into(),
                Place::FsBase => context.fs_base,
                Place::GsBase => context.gs_base,
                Place::Fpu(offset, bytes) => return Some(fpu.as_ref()?.get(offset, bytes)),
                Place::TagWord => {
                    let valid = fpu.as_ref()?.get(FpuImage::TAGS, 1);
                    (0..8).filter(|number| valid >> number & 1 == 0).map(|number| 3 << (2 * number)).sum()
                }
                Place::System(register) => context.is_live.then(|| file.get(register))?,
                Place::OriginalAx => u64::MAX,
            };
            Some(narrow.into())
        })
    }

    /// With no more known than these.
    pub fn few_values(&self, rip: u64, general: [Option<u64>; 16]) -> Vec<Register> {
        self.list(|place| match place {
            Place::General(number) => general[number].map(u128::from),
            _ => (place == Place::Rip).then_some(rip.into()),
        })
    }

    pub fn live_value(&self, file: &Registers, number: usize) -> Option<u64> {
        match self.entries.get(number)?.place {
            Place::General(number) => Some(file.get(reg::GENERAL[number])),
            Place::Rip => Some(file.get(reg::PC)),
            _ => {
                let source = Source { context: UserContext::live(file), fpu: Some(FpuImage::of(file)), file };
                self.values(&source)[number].value.map(|value| value as u64)
            }
        }
    }

    /// Segments and control registers stay as they are.
    pub fn install(&self, values: &[Register], file: &mut Registers) {
        let mut fpu = FpuImage::of(file);
        for (place, value) in self.entries.iter().zip(values).filter_map(|(entry, it)| Some((entry.place, it.value?))) {
            match place {
                Place::General(number) => file.set(reg::GENERAL[number], value as u64),
                Place::Rip => file.set(reg::PC, value as u64),
                Place::Flags => setup::set_rflags(file, value as u64),
                Place::FsBase => file.set(reg::FS.base, value as u64),
                Place::Fpu(offset, bytes) => fpu.set(offset, bytes, value),
                Place::TagWord => {
                    let valid = (0..8).filter(|number| value >> (2 * number) & 3 != 3).map(|number| 1 << number);
                    fpu.set(FpuImage::TAGS, 1, valid.sum());
                }
                Place::Cs | Place::Ss | Place::GsBase | Place::System(_) | Place::OriginalAx => {}
            }
        }
        fpu.install(file);
    }

    pub fn description(&self) -> String {
        let architecture = if self.is_32_bit { "i386" } else { "i386:x86-64" };
        let system = if self.is_process { "GNU/Linux" } else { "none" };
        let mut xml = format!("<target><architecture>{architecture}</architecture><osabi>{system}</osabi>");
        for group in self.entries.chunk_by(|a, b| a.feature == b.feature) {
            let _ =
                write!(xml, r#"<feature name="org.gnu.gdb.i386.{}">{}"#, group[0].feature, types_of(group[0].feature));
            xml.extend(group.iter().map(|Entry { name, bytes, kind, .. }| {
                format!(r#"<reg name="{name}" bitsize="{}" type="{kind}"/>"#, bytes * 8)
            }));
            xml += "</feature>";
        }
        xml + "</target>"
    }

    fn list(&self, value: impl Fn(Place) -> Option<u128>) -> Vec<Register> {
        let cut = |value: u128, bytes: usize| value & (u128::MAX >> (128 - 8 * bytes));
        self.entries
            .iter()
            .map(|it| Register { bytes: it.bytes, value: value(it.place).map(|value| cut(value, it.bytes)) })
            .collect()
    }
}

fn entries(is_32_bit: bool, is_process: bool) -> Vec<Entry> {
    let mut all = Vec::new();
    let mut add =
        |feature, name: &str, bytes, kind, place| all.push(Entry { feature, name: name.into(), bytes, kind, place });
    let (prefix, size, integer, order, count) =
        if is_32_bit { ("e", 4, "int32", ORDER_32, 8) } else { ("r", 8, "int64", ORDER_64, 16) };

    for (name, number) in order {
        let kind = if matches!(name, "sp" | "bp") { "data_ptr" } else { integer };
        add("core", &format!("{prefix}{name}"), size, kind, Place::General(number));
    }
    (8..count).for_each(|number| add("core", &format!("r{number}"), size, integer, Place::General(number)));
    add("core", &format!("{prefix}ip"), size, "code_ptr", Place::Rip);
    add("core", "eflags", 4, "flags", Place::Flags);
    add("core", "cs", 4, "int32", Place::Cs);
    add("core", "ss", 4, "int32", Place::Ss);
    for (name, segment) in [("ds", reg::DS), ("es", reg::ES), ("fs", reg::FS), ("gs", reg::GS)] {
        add("core", name, 4, "int32", Place::System(segment.selector));
    }
    (0..8).for_each(|it| add("core", &format!("st{it}"), 10, "i387_ext", Place::Fpu(FpuImage::ST + 16 * it, 10)));
    for (name, place) in [
        ("fctrl", Place::Fpu(FpuImage::CONTROL, 2)),
        ("fstat", Place::Fpu(FpuImage::STATUS, 2)),
        ("ftag", Place::TagWord),
        ("fiseg", Place::Fpu(FpuImage::INSTRUCTION + 4, 4)),
        ("fioff", Place::Fpu(FpuImage::INSTRUCTION, 4)),
        ("foseg", Place::Fpu(FpuImage::OPERAND + 4, 4)),
        ("fooff", Place::Fpu(FpuImage::OPERAND, 4)),
        ("fop", Place::Fpu(FpuImage::OPCODE, 2)),
    ] {
        add("core", name, 4, "int32", place);
    }

    (0..count).for_each(|it| add("sse", &format!("xmm{it}"), 16, "vec128", Place::Fpu(FpuImage::XMM + 16 * it, 16)));
    add("sse", "mxcsr", 4, "int32", Place::Fpu(FpuImage::MXCSR, 4));
    (0..count)
        .for_each(|it| add("avx", &format!("ymm{it}h"), 16, "uint128", Place::Fpu(FpuImage::YMM_HIGH + 16 * it, 16)));
    // gdb has no numbers for these in a 32-bit process, and aborts if it is told of them.
    if !(is_process && is_32_bit) {
        add("segments", "fs_base", size, integer, Place::FsBase);
        add("segments", "gs_base", size, integer, Place::GsBase);
    }
    if is_process {
        // Without this feature, gdb does not look for shared libraries.
        add("linux", &format!("orig_{prefix}ax"), size, integer, Place::OriginalAx);
    } else {
        let control = [("cr0", reg::CR0), ("cr2", reg::CR2), ("cr3", reg::CR3), ("cr4", reg::CR4), ("efer", reg::EFER)];
        for (name, register) in control.into_iter().chain([("k_gs_base", reg::KERNEL_GS_BASE)]) {
            add("sys", name, size, integer, Place::System(register));
        }
    }
    all
}

/// The types that the registers of a feature use.
fn types_of(feature: &str) -> String {
    match feature {
        "core" => {
            let fields = FLAGS.map(|(name, bit)| format!(r#"<field name="{name}" start="{bit}" end="{bit}"/>"#));
            format!(r#"<flags id="flags" size="4">{}</flags>"#, fields.concat())
        }
        "sse" => {
            let vectors =
                LANES.map(|(name, lane, count)| format!(r#"<vector id="v{name}" type="{lane}" count="{count}"/>"#));
            let fields = LANES.map(|(name, _, count)| format!(r#"<field name="v{count}_{name}" type="v{name}"/>"#));
            format!(
                r#"{}<union id="vec128">{}<field name="uint128" type="uint128"/></union>"#,
                vectors.concat(),
                fields.concat()
            )
        }
        _ => String::new(),
    }
}
