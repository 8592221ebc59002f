//! Tells a mote's flags from its other bytes. Setting or clearing a byte is atomic, and counting in one is not.

use rustc_hash::FxHashMap;
use sysemu_avr::decode::{Binary, Instruction, Operand, Place};
use sysemu_core::{State, Step};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    /// It has been given nothing but zero and this value.
    Flag(u8),
    Other,
}

#[derive(Default)]
pub(super) struct Flags {
    /// For each register, the address that its value was loaded or computed from.
    origins: [Option<u64>; 32],
    uses: FxHashMap<u64, Use>,
}

impl Flags {
    pub fn is_flag(&self, address: u64) -> bool {
        self.uses.get(&address) != Some(&Use::Other)
    }

    /// Follows an instruction. Its store counts only if it `may_race`, which those of the start-up code do not.
    pub fn follow(&mut self, step: &Step<'_>, state: &State, may_race: bool) {
        let code = state.memory.bytes().get(step.pc as usize..).and_then(<[u8]>::first_chunk);
        let decode =
            |&[a, b, c, d]: &[u8; 4]| Instruction::decode(step.pc as u32, [[a, b], [c, d]].map(u16::from_le_bytes));
        let (origins, access) = (&mut self.origins, step.accesses.first().filter(|access| !access.port));
        match code.and_then(decode) {
            Some(Instruction::Load(to, Place::Stack)) => origins[usize::from(to)] = None,
            Some(Instruction::Load(to, _)) => origins[usize::from(to)] = access.map(|access| access.address.0),
            Some(Instruction::Movw(to, from)) => origins.copy_within(from.into()..usize::from(from) + 2, to.into()),
            Some(Instruction::Binary(operation, to, operand)) => {
                let other = if let Operand::Register(from) = operand { origins[usize::from(from)] } else { None };
                let own = &mut origins[usize::from(to)];
                *own = match operation {
                    Binary::Mov => other,
                    Binary::Cp | Binary::Cpc => *own,
                    Binary::Eor if operand == Operand::Register(to) => None,
                    _ => own.or(other),
                };
            }
            Some(Instruction::Store(place, from))
                if let Some(access) = access.filter(|_| may_race && place != Place::Stack) =>
            {
                let (address, value) = (access.address.0, access.bytes[0]);
                let known = self.uses.entry(address).or_insert(Use::Flag(0));
                *known = match *known {
                    _ if origins[usize::from(from)] == Some(address) => Use::Other,
                    Use::Flag(set) if set == 0 || value == 0 || value == set => Use::Flag(set | value),
                    _ => Use::Other,
                };
            }
            _ => {}
        }
    }
}
