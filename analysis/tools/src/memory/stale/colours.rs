//! Reads and writes the keys that memory holds, and keeps them through `movs` and `stos`, which replace whole tags.

use sysemu_core::{Helper, HelperTags, PhysAddr, Privilege, State, VirtAddr};
use sysemu_x86::registers::RDI;

use super::key::{COLOUR_BITS, KEY_BITS, Key, WORD};
use crate::memory::string_instructions::{pointers, tags_at};

/// Comes before a string instruction, and lets it run alone unless all that it accesses has its pointer's colours.
pub(super) static GUARD: Helper = Helper {
    name: "colour_guard",
    run: |context, form| {
        let key_of = |pointer| Key(context.registers().get_tagged(pointer).tags as u64);
        let is_in_block = |&pointer| {
            let start = context.registers().get(pointer);
            pointer != RDI && key_of(pointer) == Key(0)
                || tags_at(context, pointer, form).is_some_and(|tags| has_colours(tags, start, key_of(pointer)))
        };
        let has_keys = pointers(form).iter().any(|&pointer| key_of(pointer) != Key(0));
        if has_keys && !pointers(form).iter().all(is_in_block) {
            context.run_alone()?;
        }
        Ok(has_keys.into())
    },
    tags: HelperTags::Clean { writes: &[] },
    uses_floats: false,
};

/// Comes after it. It takes the result of [`GUARD`], and the first address that was written with its key.
pub(super) static REPAINT: Helper = Helper {
    name: "repaint",
    run: |context, [has_keys, start, key, _]| {
        let length = context.registers().get(RDI).wrapping_sub(start) as usize;
        if has_keys != 0
            && let Some(start) = context.state.cached_translation(VirtAddr(start), Privilege::User, false)
        {
            paint(context.state, start, length, Key(key), KEY_BITS);
        }
        Ok(0)
    },
    tags: HelperTags::Clean { writes: &[] },
    uses_floats: false,
};

/// Gives bytes within one page the colours of `key`, beside the `kept` bits of their tags.
pub(super) fn paint(state: &mut State, start: PhysAddr, length: usize, key: Key, kept: u8) {
    let (words, rest) = state.memory.tags_mut(start, length).unwrap_or_default().as_chunks_mut();
    let (colours, all_kept) = (colours_from(start.0, key), u64::from_le_bytes([kept; _]));
    words.iter_mut().for_each(|word| *word = (u64::from_le_bytes(*word) & all_kept | colours).to_le_bytes());
    rest.iter_mut().zip(colours.to_le_bytes()).for_each(|(tag, colour)| *tag = *tag & kept | colour);
}

/// Whether the `tags` from `address` on have the colours of `key`.
pub(super) fn has_colours(tags: &[u8], address: u64, key: Key) -> bool {
    let ((words, rest), colours) = (tags.as_chunks(), colours_from(address, key));
    words.iter().fold(0, |all, &word| all | u64::from_le_bytes(word) ^ colours) & u64::from_le_bytes([COLOUR_BITS; _])
        == 0
        && rest.iter().zip(colours.to_le_bytes()).all(|(tag, colour)| tag & COLOUR_BITS == colour)
}

/// The low halves of the tags of a word at `address`, which need not be aligned.
fn colours_from(address: u64, Key(key): Key) -> u64 {
    (key >> 4 & u64::from_le_bytes([COLOUR_BITS; _])).rotate_right(8 * (address % WORD) as u32)
}
