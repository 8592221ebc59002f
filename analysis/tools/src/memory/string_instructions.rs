//! Lets `movs` and `stos` stay in their blocks while they touch no unaddressable byte. They move tags themselves.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};
use sysemu_core::{Context, Helper, HelperTags, Privilege, Subject, VirtAddr};
use sysemu_ir::{Builder, Reg};
use sysemu_x86::bits::rflags;
use sysemu_x86::registers::{RCX, RDI, RSI, SYSTEM_FLAGS};
use sysemu_x86::setup::runs_64_bit_code;

use super::tags::UNADDRESSABLE;

/// Takes the size of an element, whether it repeats, and whether it has a source.
static GUARD: Helper = Helper {
    name: "string_instruction_guard",
    run: |context, [size, repeats, has_source, _]| {
        let registers = context.registers();
        let is_usual = runs_64_bit_code(registers) && registers.get(SYSTEM_FLAGS) & rflags::DF == 0;
        let len = size.saturating_mul(if repeats == 0 { 1 } else { registers.get(RCX) });
        let is_addressable = |pointer| is_addressable(context, pointer, size, len).unwrap_or(false);
        if !(is_usual && is_addressable(RDI) && (has_source == 0 || is_addressable(RSI))) {
            context.run_alone()?;
        }
        Ok(0)
    },
    tags: HelperTags::Clean { writes: &[] },
};

/// One step goes no further than the end of the page, unless its first element does.
fn is_addressable(context: &Context<'_>, pointer: Reg, size: u64, len: u64) -> Option<bool> {
    let (state, address) = (&*context.state, VirtAddr(context.registers().get(pointer)));
    let room = Some(address.left_in_page() as u64).filter(|&room| room >= size)?;
    let tags =
        state.memory.read_tags(state.cached_translation(address, Privilege::User, false)?, len.min(room) as usize)?;
    Some(state.is_page_cached(address, Privilege::User) && !tags.contains(&UNADDRESSABLE))
}

/// Returns whether the user instruction is of this kind.
pub(super) fn emit_guard(subject: Subject<'_>, ir: &mut Builder) -> bool {
    use Mnemonic::{Movsb, Movsd, Movsq, Movsw, Stosb, Stosd, Stosq, Stosw};
    let instruction = Decoder::new(64, subject.code, DecoderOptions::NONE).decode();
    let has_source = matches!(instruction.mnemonic(), Movsb | Movsw | Movsd | Movsq);
    let is_guarded = (has_source || matches!(instruction.mnemonic(), Stosb | Stosw | Stosd | Stosq))
        && instruction.op0_kind() == OpKind::MemoryESRDI
        && !instruction.has_segment_prefix();
    if is_guarded {
        let repeats = instruction.has_rep_prefix() || instruction.has_repne_prefix();
        let arguments = [instruction.memory_size().size() as u64, repeats.into(), has_source.into()];
        let arguments = arguments.map(|argument| ir.constant(argument));
        ir.call(&GUARD, &arguments);
    }
    is_guarded
}
