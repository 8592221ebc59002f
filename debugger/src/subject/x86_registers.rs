//! The x86 registers as gdb names them. One list gives both their description and their values.

use std::fmt::Write;

use sysemu_core::Registers;
use sysemu_ir::Reg;
use sysemu_linux::UserContext;
use sysemu_x86::{fpu_registers as fpu, registers as reg};

use super::{RegisterByte, known};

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RegisterSet {
    Machine32,
    Machine64,
    Process32,
    Process64,
}

/// Where values come from. `file` counts only if `context` is live.
pub(super) struct Source<'a> {
    pub context: UserContext,
    pub file: &'a Registers,
}

struct Register {
    feature: &'static str,
    name: String,
    bytes: usize,
    kind: &'static str,
    value: Option<u128>,
}

impl RegisterSet {
    fn is_32_bit(self) -> bool {
        matches!(self, Self::Machine32 | Self::Process32)
    }

    fn is_process(self) -> bool {
        matches!(self, Self::Process32 | Self::Process64)
    }

    pub fn values(self, source: &Source) -> Vec<RegisterByte> {
        let bytes = |Register { value, bytes, .. }| {
            value.map_or_else(|| vec![None; bytes], |value| known(value, bytes).collect())
        };
        self.registers(source).into_iter().flat_map(bytes).collect()
    }

    pub fn description(self) -> String {
        let file = Registers::default();
        let registers = self.registers(&Source { context: UserContext::live(&file), file: &file });
        let architecture = if self.is_32_bit() { "i386" } else { "i386:x86-64" };
        let system = if self.is_process() { "GNU/Linux" } else { "none" };
        let mut xml = format!("<target><architecture>{architecture}</architecture><osabi>{system}</osabi>");
        for group in registers.chunk_by(|a, b| a.feature == b.feature) {
            let _ =
                write!(xml, r#"<feature name="org.gnu.gdb.i386.{}">{}"#, group[0].feature, types_of(group[0].feature));
            xml.extend(group.iter().map(|Register { name, bytes, kind, .. }| {
                format!(r#"<reg name="{name}" bitsize="{}" type="{kind}"/>"#, bytes * 8)
            }));
            xml += "</feature>";
        }
        xml + "</target>"
    }

    fn registers(self, Source { context, file }: &Source) -> Vec<Register> {
        let mut all = Vec::new();
        let mut add = |feature, name: &str, bytes, kind, value: Option<u128>| {
            all.push(Register { feature, name: name.into(), bytes, kind, value })
        };
        let saved = |value: u64| Some(u128::from(value));
        let if_live = |value: u128| context.is_live.then_some(value);
        let live = |register: Reg| if_live(file.get_wide(register));
        let (prefix, size, integer, order, count) =
            if self.is_32_bit() { ("e", 4, "int32", ORDER_32, 8) } else { ("r", 8, "int64", ORDER_64, 16) };

        for (name, number) in order {
            let kind = if matches!(name, "sp" | "bp") { "data_ptr" } else { integer };
            add("core", &format!("{prefix}{name}"), size, kind, saved(context.general[number]));
        }
        (8..count).for_each(|number| add("core", &format!("r{number}"), size, integer, saved(context.general[number])));
        add("core", &format!("{prefix}ip"), size, "code_ptr", saved(context.rip));
        add("core", "eflags", 4, "flags", saved(context.rflags));
        add("core", "cs", 4, "int32", saved(context.cs.into()));
        add("core", "ss", 4, "int32", saved(context.ss.into()));
        for (name, segment) in [("ds", reg::DS), ("es", reg::ES), ("fs", reg::FS), ("gs", reg::GS)] {
            add("core", name, 4, "int32", live(segment.selector));
        }
        (0..8).for_each(|number| add("core", &format!("st{number}"), 10, "i387_ext", live(fpu::ST[number])));
        let get = |register| file.get(register);
        // Two bits for each register, of which gdb needs only "valid" and "empty".
        let tags: u64 = (0..8)
            .filter(|number| fpu::abridged_tag_word(get) >> number & 1 == 0)
            .map(|number| 3 << (2 * number))
            .sum();
        let (code, data) = (get(fpu::X87_INSTRUCTION), get(fpu::X87_OPERAND));
        let words = [
            get(fpu::X87_CONTROL),
            fpu::status_word(get).into(),
            tags,
            code >> 32,
            code,
            data >> 32,
            data,
            get(fpu::X87_OPCODE),
        ];
        for (name, word) in ["fctrl", "fstat", "ftag", "fiseg", "fioff", "foseg", "fooff", "fop"].into_iter().zip(words)
        {
            add("core", name, 4, "int32", if_live(word.into()));
        }

        (0..count).for_each(|number| add("sse", &format!("xmm{number}"), 16, "vec128", live(fpu::YMM[number][0])));
        add("sse", "mxcsr", 4, "int32", live(fpu::MXCSR));
        (0..count).for_each(|number| add("avx", &format!("ymm{number}h"), 16, "uint128", live(fpu::YMM[number][1])));
        // gdb has no numbers for these in a 32-bit process, and aborts if it is told of them.
        if self != Self::Process32 {
            add("segments", "fs_base", size, integer, saved(context.fs_base));
            add("segments", "gs_base", size, integer, saved(context.gs_base));
        }
        if self.is_process() {
            // Without this feature, gdb does not look for shared libraries.
            add("linux", &format!("orig_{prefix}ax"), size, integer, saved(u64::MAX));
        } else {
            let control =
                [("cr0", reg::CR0), ("cr2", reg::CR2), ("cr3", reg::CR3), ("cr4", reg::CR4), ("efer", reg::EFER)];
            for (name, register) in control.into_iter().chain([("k_gs_base", reg::KERNEL_GS_BASE)]) {
                add("sys", name, size, integer, live(register));
            }
        }
        all
    }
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
