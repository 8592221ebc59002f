//! The string instructions.

mod chunks;
mod form;
mod short;
mod whole;

use iced_x86::Mnemonic::*;
use iced_x86::OpKind;
use sysemu_ir::Width::{self, W8, W16, W32, W64};

use self::form::{Form, Repeat};
use crate::lifter::Lifter;
use crate::system::ports::checked_port;

/// Lifts the instruction if it belongs to this family.
pub(crate) fn lift(l: &mut Lifter) -> bool {
    let instruction = l.instruction;
    if !instruction.is_string_instruction() {
        return false;
    }
    let width = Width::from_bytes(instruction.memory_size().size()).unwrap_or(W8);
    let helper = match instruction.mnemonic() {
        Movsb | Movsw | Movsd | Movsq => &chunks::MOVE,
        Stosb | Stosw | Stosd | Stosq => &chunks::STORE,
        Lodsb | Lodsw | Lodsd | Lodsq => &chunks::LOAD,
        Cmpsb | Cmpsw | Cmpsd | Cmpsq => &chunks::COMPARE,
        Scasb | Scasw | Scasd | Scasq => &chunks::SCAN,
        Insb | Insw | Insd => {
            checked_port(l, 1, width);
            &chunks::INPUT
        }
        _ => {
            checked_port(l, 0, width);
            &chunks::OUTPUT
        }
    };
    let address_width = instruction.op_kinds().find_map(|kind| match kind {
        OpKind::MemorySegSI | OpKind::MemoryESDI => Some(W16),
        OpKind::MemorySegESI | OpKind::MemoryESEDI => Some(W32),
        _ => None,
    });
    let repeat = match (instruction.has_repne_prefix(), instruction.has_repe_prefix()) {
        (true, _) => Repeat::WhileDifferent,
        (false, true) => Repeat::WhileEqual,
        (false, false) => Repeat::Once,
    };
    let segment = instruction.memory_segment().number();
    let form = Form { width, address_width: address_width.unwrap_or(W64), segment, repeat, mode: l.mode };
    if repeat != Repeat::Once && address_width.is_none() && short::lift(l, width) {
        return true;
    }
    let arguments = form.to_arguments().map(|argument| l.ir.constant(argument));
    let unfinished = l.ir.call(helper, &arguments);
    if repeat != Repeat::Once {
        l.repeat_if(unfinished);
    }
    true
}
