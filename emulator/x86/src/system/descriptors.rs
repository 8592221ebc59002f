//! Instructions that load, store and inspect the descriptor tables.

use iced_x86::Code;
use sysemu_core::Trap;
use sysemu_ir::Width::{W8, W16, W32, W64};
use sysemu_ir::{Cond, Reg};

use crate::bits::cr4;
use crate::cpu::{Cpu, helper};
use crate::exception::Exception::GeneralProtection;
use crate::lifter::{Intent, Lifter};
use crate::protection::tables::is_visible;
use crate::registers as reg;
use crate::segment::{Attributes, Descriptor, Segment, Selector, SystemKind};

/// Set in the answer of an inspection that succeeds, above the 32 bits that it gives.
const VALID: u64 = 1 << 32;

helper!(LOAD_LDT, |cpu, [selector, ..]| {
    let selector = Selector(selector as u16);
    let table = match selector.is_null() {
        true => Segment::null(selector),
        false => cpu.system_segment(selector, |kind| kind == SystemKind::Ldt, GeneralProtection)?,
    };
    cpu.set_segment(reg::LDTR, table);
    Ok(0)
});
helper!(LOAD_TASK_REGISTER, |cpu, [selector, ..]| {
    let is_idle_task = |kind| matches!(kind, SystemKind::Tss { busy: false, .. });
    let mut tss = cpu.system_segment(Selector(selector as u16), is_idle_task, GeneralProtection)?;
    cpu.mark_descriptor(&mut tss, Attributes::READ_WRITE, true)?;
    cpu.set_segment(reg::TR, tss);
    Ok(0)
});
helper!(pub ACCESS_RIGHTS, |cpu, [selector, ..]| inspect(cpu, selector, |descriptor, kind| {
    (!matches!(kind, Some(SystemKind::InterruptGate { .. }))).then_some(descriptor.0 >> 32 & 0x00ff_ff00)
}));
helper!(pub SEGMENT_LIMIT, |cpu, [selector, ..]| inspect(cpu, selector, |descriptor, kind| {
    let has_limit = matches!(kind, None | Some(SystemKind::Ldt | SystemKind::Tss { .. }));
    has_limit.then(|| descriptor.segment(Selector(0)).limit.into())
}));
helper!(pub READABLE, |cpu, [selector, ..]| inspect(cpu, selector, |descriptor, _| {
    descriptor.attributes().is_readable().then_some(0)
}));
helper!(pub WRITABLE, |cpu, [selector, ..]| inspect(cpu, selector, |descriptor, _| {
    descriptor.attributes().is_writable().then_some(0)
}));

/// Answers a question about a descriptor, if it is of a known kind and the caller may see it.
fn inspect(
    cpu: &mut Cpu,
    selector: u64,
    answer: fn(Descriptor, Option<SystemKind>) -> Option<u64>,
) -> Result<u64, Trap> {
    let selector = Selector(selector as u16);
    let Some(descriptor) = cpu.find_descriptor(selector)? else { return Ok(0) };
    let kind = descriptor.attributes().system_kind(cpu.long_mode());
    let known = kind.is_some() || descriptor.attributes().has(Attributes::CODE_OR_DATA);
    let visible = known && is_visible(&descriptor.segment(selector), cpu.cpl());
    Ok(answer(descriptor, kind).filter(|_| visible).map_or(0, |value| value | VALID))
}

/// `lar`, `lsl`, `verr` and `verw`.
pub fn query(l: &mut Lifter, question: &'static sysemu_core::Helper) {
    let selector = l.read(l.instruction.op_count() - 1);
    let answer = l.ir.call(question, &[selector]);
    let valid = l.ir.shr_imm(W64, answer, VALID.ilog2().into());
    if l.instruction.op_count() == 2 {
        let value = l.ir.zero_extend(W32, answer);
        l.write_register_if(valid, l.instruction.op0_register(), value);
    }
    l.set_zero_flag(valid);
}

/// `arpl`.
pub fn adjust_privilege(l: &mut Lifter) {
    let ((place, selector), caller) = (l.read_for_update(0), l.read(1));
    let [requested, least] = [selector, caller].map(|value| l.ir.and_imm(W8, value, 3));
    let (too_privileged, index) = (l.ir.compare(Cond::Below, W8, requested, least), l.ir.and_imm(W16, selector, !3));
    let level = l.ir.select(too_privileged, least, requested);
    let adjusted = l.ir.or(W16, index, level);
    l.write_place(place, adjusted);
    l.set_zero_flag(too_privileged);
}

/// `lgdt` and `lidt`.
pub fn load_table(l: &mut Lifter, base_register: Reg, limit_register: Reg) {
    let address = l.address(Intent::Read);
    let (limit, base_address) = (l.load(W16, address), l.ir.add_imm(W64, address, 2));
    let mut base = l.load(if l.mode.is_64_bit() { W64 } else { W32 }, base_address);
    if matches!(l.instruction.code(), Code::Lgdt_m1632_16 | Code::Lidt_m1632_16) {
        base = l.ir.and_imm(W32, base, 0xff_ffff);
    }
    l.require_canonical(base);
    l.ir.put(base_register, base);
    l.ir.put(limit_register, limit);
}

/// `sgdt` and `sidt`.
pub fn store_table(l: &mut Lifter, base_register: Reg, limit_register: Reg) {
    l.restrict_to_kernel_if(cr4::UMIP);
    let (address, base, limit) = (l.address(Intent::Write), l.ir.get(base_register), l.ir.get(limit_register));
    let base_address = l.ir.add_imm(W64, address, 2);
    l.store(W16, address, limit);
    l.store(if l.mode.is_64_bit() { W64 } else { W32 }, base_address, base);
}

/// `sldt`, `str` and `smsw`.
pub fn store_word(l: &mut Lifter, register: Reg) {
    l.restrict_to_kernel_if(cr4::UMIP);
    let value = l.ir.get(register);
    l.write(0, value);
}

pub fn load_ldt(l: &mut Lifter) {
    let selector = l.read(0);
    l.ir.call(&LOAD_LDT, &[selector]);
}

pub fn load_task_register(l: &mut Lifter) {
    let selector = l.read(0);
    l.ir.call(&LOAD_TASK_REGISTER, &[selector]);
}
