//! Lets `movs` and `stos` stay in their blocks while they touch no unaddressable byte. They move tags themselves.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};
use sysemu_core::{Context, Form, Helper, HelperTags, Privilege, Subject, VirtAddr};
use sysemu_ir::{Builder, Reg, Value};
use sysemu_x86::bits::rflags;
use sysemu_x86::registers::{RCX, RDI, RSI, SYSTEM_FLAGS};
use sysemu_x86::setup::runs_64_bit_code;

use super::tags::UNADDRESSABLE;

static GUARD: Helper = Helper {
    name: "string_instruction_guard",
    run: |context, form| {
        let is_addressable = |pointer| tags_at(context, pointer, form).is_some_and(|it| !it.contains(&UNADDRESSABLE));
        if !pointers(form).iter().copied().all(is_addressable) {
            context.run_alone()?;
        }
        Ok(0)
    },
    tags: HelperTags::Clean { writes: &[] },
    uses_floats: false,
};

/// The arguments for a guard of a user's `movs` or `stos`.
pub(super) fn form_of(subject: Subject<'_>, ir: &mut Builder) -> Option<[Value; 3]> {
    decode(subject).map(|form| form.map(|argument| ir.constant(argument)))
}

/// Whether the untagged form must give up on an instruction whose helper moves tags. `movs` and `stos` tag no register.
pub(super) fn may_tag_registers(subject: Subject<'_>) -> bool {
    subject.form == Form::Untagged && decode(subject).is_none()
}

/// The size of an element of `movs` or `stos`, whether it repeats, and whether it has a source.
fn decode(subject: Subject<'_>) -> Option<[u64; 3]> {
    use Mnemonic::{Movsb, Movsd, Movsq, Movsw, Stosb, Stosd, Stosq, Stosw};
    let instruction = Decoder::new(64, subject.code, DecoderOptions::NONE).decode();
    let has_source = matches!(instruction.mnemonic(), Movsb | Movsw | Movsd | Movsq);
    let is_guarded = (has_source || matches!(instruction.mnemonic(), Stosb | Stosw | Stosd | Stosq))
        && instruction.op0_kind() == OpKind::MemoryESRDI
        && !instruction.has_segment_prefix();
    let repeats = instruction.has_rep_prefix() || instruction.has_repne_prefix();
    is_guarded.then(|| [instruction.memory_size().size() as u64, repeats.into(), has_source.into()])
}

/// The registers that an instruction of this form accesses memory through.
pub(super) fn pointers([_, _, has_source, _]: [u64; 4]) -> &'static [Reg] {
    if has_source == 0 { &[RDI] } else { &[RDI, RSI] }
}

/// The tags of all that its next step may access through `pointer`, if that is an ordinary stretch of one page.
pub(super) fn tags_at<'a>(context: &'a Context<'_>, pointer: Reg, [size, repeats, ..]: [u64; 4]) -> Option<&'a [u8]> {
    let (state, registers) = (&*context.state, context.registers());
    let (address, len) = (VirtAddr(registers.get(pointer)), if repeats == 0 { 1 } else { registers.get(RCX) });
    let is_ordinary = runs_64_bit_code(registers)
        && registers.get(SYSTEM_FLAGS) & rflags::DF == 0
        && state.is_page_cached(address, Privilege::User);
    // One step goes no further than the end of the page, unless its first element does.
    let room = Some(address.left_in_page() as u64).filter(|&room| room >= size && is_ordinary)?;
    let start = state.cached_translation(address, Privilege::User, false)?;
    state.memory.read_tags(start, size.saturating_mul(len).min(room) as usize)
}

/// Returns whether the user instruction is of this kind.
pub(super) fn emit_guard(subject: Subject<'_>, ir: &mut Builder) -> bool {
    form_of(subject, ir).map(|form| ir.call(&GUARD, &form)).is_some()
}
