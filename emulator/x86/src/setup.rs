//! Puts a register file into a state that code can start from, for boards, loaders and tests.
//!
//! These write registers only. On a processor that has already run, flush the TLB afterwards.

use sysemu_core::{PhysAddr, Registers};

use crate::bits::{cr0, cr4, dr6, dr7, efer, rflags, xcr0};
use crate::cpuid::SIGNATURE;
use crate::fpu_registers;
use crate::link::{APIC_ENABLED, BOOTSTRAP_PROCESSOR};
use crate::registers::{self as reg, SegmentRegister};
use crate::segment::{Attributes, Segment, Selector};

/// The state after power-on: real mode, with interrupts disabled. Everything else here builds on it.
pub fn reset(registers: &mut Registers) {
    *registers = Registers::default();
    let real = Segment { limit: 0xffff, attributes: Attributes::REAL, ..Segment::default() };
    for register in reg::SEGMENTS {
        set_segment(registers, register, real);
    }
    set_segment(registers, reg::CS, Segment { selector: Selector(0xf000), base: 0xffff_0000, ..real });
    set_segment(registers, reg::TR, Segment { attributes: Attributes::BUSY_TSS, ..real });
    let values = [
        (reg::PC, 0xffff_fff0),
        (reg::RDX, SIGNATURE.into()),
        (reg::CR0, cr0::CD | cr0::NW | cr0::ET),
        (reg::XCR0, xcr0::X87),
        (reg::DR6, dr6::FIXED),
        (reg::DR7, dr7::FIXED),
        (reg::GDT_LIMIT, 0xffff),
        (reg::IDT_LIMIT, 0xffff),
        (reg::PAT, 0x0007_0406_0007_0406),
    ];
    for (register, value) in values {
        registers.set(register, value);
    }
    fpu_registers::reset(registers);
}

/// Says that the board has a local APIC with its registers at `page`. CPUID then reports it, and CR8 reaches it.
pub fn attach_apic(registers: &mut Registers, page: PhysAddr) {
    registers.set(reg::APIC_BASE, page.0 | APIC_ENABLED | BOOTSTRAP_PROCESSOR);
}

/// Makes it CPU `index` of `count`. This follows [`attach_apic`].
pub fn number(registers: &mut Registers, index: u8, count: u8) {
    registers.set(reg::APIC_ID, index.into());
    registers.set(reg::OTHER_CPUS, u64::from(count) - 1);
    if index > 0 {
        registers.set(reg::APIC_BASE, registers.get(reg::APIC_BASE) & !BOOTSTRAP_PROCESSOR);
    }
}

/// What INIT and a start-up interrupt do: the CPU begins in real mode, at the page with this number.
pub fn start_at(registers: &mut Registers, page: u8) {
    let kept = [reg::APIC_BASE, reg::APIC_ID, reg::OTHER_CPUS, reg::RANDOM_STATE, reg::TSC_OFFSET];
    let kept = kept.map(|register| (register, registers.get(register)));
    reset(registers);
    let base = u64::from(page) << 12;
    let start = [(reg::CS.selector, base >> 4), (reg::CS.base, base), (reg::PC, base)];
    kept.into_iter().chain(start).for_each(|(register, value)| registers.set(register, value));
}

/// Enters flat 32-bit protected mode without paging, in the ring that `code` requests. The IDT is empty.
pub fn enter_protected_mode(registers: &mut Registers, code: Selector, data: Selector) {
    enter_flat(registers, code, Attributes::CODE32, data);
    registers.set(reg::CR0, cr0::PE | cr0::ET);
}

/// Enters 64-bit mode with the top-level page table at `root`, in the ring that `code` requests. The IDT is empty.
pub fn enter_long_mode(registers: &mut Registers, root: PhysAddr, code: Selector, data: Selector) {
    enter_flat(registers, code, Attributes::CODE64, data);
    registers.set(reg::CR0, cr0::PE | cr0::ET | cr0::PG);
    registers.set(reg::CR3, root.0);
    registers.set(reg::CR4, cr4::PAE);
    registers.set(reg::EFER, efer::LME | efer::LMA);
}

/// Enables what an operating system does for its programs: x87 errors, SSE, and with `avx`, XSAVE and AVX.
pub fn enable_floating_point(registers: &mut Registers, avx: bool) {
    registers.set(reg::CR0, registers.get(reg::CR0) | cr0::MP | cr0::NE);
    registers
        .set(reg::CR4, registers.get(reg::CR4) | cr4::OSFXSR | cr4::OSXMMEXCPT | if avx { cr4::OSXSAVE } else { 0 });
    if avx {
        registers.set(reg::XCR0, xcr0::X87 | xcr0::SSE | xcr0::AVX);
    }
}

fn enter_flat(registers: &mut Registers, code: Selector, kind: Attributes, data: Selector) {
    let level = code.rpl();
    for register in reg::SEGMENTS {
        set_segment(registers, register, Segment::flat(data, Attributes::DATA.with_dpl(level)));
    }
    set_segment(registers, reg::CS, Segment::flat(code, kind.with_dpl(level)));
    registers.set(reg::CPL, level.into());
    registers.set(reg::IDT_LIMIT, 0);
}

/// Sets a segment register, hidden part included, without any check.
fn set_segment(registers: &mut Registers, register: SegmentRegister, segment: Segment) {
    for (field, value) in register.fields(segment) {
        registers.set(field, value);
    }
}

/// RFLAGS, from the two registers that hold it.
pub(crate) fn join_flags(packed: u64, system: u64) -> u64 {
    let overflow = if packed & sysemu_ir::flags::OVERFLOW != 0 { rflags::OF } else { 0 };
    packed >> 8 & rflags::STATUS | overflow | system | rflags::FIXED
}

/// The status flags of an image of RFLAGS, packed.
pub(crate) fn pack_flags(image: u64) -> u64 {
    (image & rflags::STATUS & 0xff) << 8 | u64::from(image & rflags::OF != 0)
}

/// Whether the code segment is one of 64 bits.
#[inline]
pub fn runs_64_bit_code(registers: &Registers) -> bool {
    Attributes(registers.get(reg::CS.attributes) as u16).has(Attributes::LONG)
}

/// RFLAGS as software sees it.
pub fn rflags(registers: &Registers) -> u64 {
    join_flags(registers.get(reg::FLAGS), registers.get(reg::SYSTEM_FLAGS))
}

/// The tags of the two low bytes of RFLAGS. The others have none.
pub fn rflags_tags(registers: &Registers) -> u16 {
    // The packed form has its two bytes the other way round.
    sysemu_ir::flags::tags_by_byte(registers.get_tagged(reg::TAGGED_FLAGS).tags as u64).swap_bytes()
}

/// Sets all of RFLAGS.
pub fn set_rflags(registers: &mut Registers, image: u64) {
    registers.set(reg::FLAGS, pack_flags(image));
    registers.set(reg::SYSTEM_FLAGS, image & rflags::SYSTEM);
}
