//! The usual `rep movs` and `rep stos`: flat, forward, and all in one chunk of clean memory that the TLB reaches.
//!
//! Each function takes the first of the helper's [arguments](Form::to_arguments). In any other case it changes nothing, and
//! returns `None`.

use sysemu_core::{PAGE_BYTES, VirtAddr};
use sysemu_ir::{Reg, Width};

use super::form::Form;
use crate::bits::rflags;
use crate::cpu::Cpu;
use crate::registers as reg;

#[inline]
pub(super) fn copy(cpu: &mut Cpu, widths: u64) -> Option<()> {
    let ((_, len), to, from) = (extent(cpu, widths)?, cpu.get(reg::RDI), cpu.get(reg::RSI));
    // A target that runs ahead into the source would repeat what it has copied.
    (to.wrapping_sub(from) >= len).then_some(())?;
    cpu.context.copy_clean(VirtAddr(to), VirtAddr(from), len as usize)?;
    finish(cpu, [reg::RSI, reg::RDI], len);
    Some(())
}

#[inline]
pub(super) fn fill(cpu: &mut Cpu, widths: u64) -> Option<()> {
    let ((width, len), element) = (extent(cpu, widths)?, cpu.get_tagged(reg::RAX));
    let is_one_byte = width == Width::W8 || element.value == 0;
    (is_one_byte && element.tags == 0).then_some(())?;
    cpu.context.clean_bytes_mut(VirtAddr(cpu.get(reg::RDI)), len as usize)?.fill(element.value as u8);
    finish(cpu, [reg::RDI], len);
    Some(())
}

/// The width of an element, and the bytes of all.
#[inline]
fn extent(cpu: &Cpu, widths: u64) -> Option<(Width, u64)> {
    let (width, count) = (Form::width_if_flat_repeat(widths)?, cpu.get(reg::RCX));
    let is_usual =
        (1..=PAGE_BYTES as u64 >> width as u32).contains(&count) && cpu.get(reg::SYSTEM_FLAGS) & rflags::DF == 0;
    is_usual.then(|| (width, count << width as u32))
}

/// The pointers keep their tags.
#[inline]
fn finish<const N: usize>(cpu: &mut Cpu, pointers: [Reg; N], len: u64) {
    for pointer in pointers {
        let end = cpu.get(pointer).wrapping_add(len);
        cpu.context.registers_mut().set(pointer, end);
    }
    cpu.set(reg::RCX, 0);
}
