//! One variable by its name, as a debugger reads it: where its value is, and of what type.

use std::ops::Range;

use gimli::{AttributeValue, Location, Piece, Reader as _};

use super::debug_info::{Reader, Unit, inherited, inherited_text, ranges};
use super::expression::FrameContext;
use super::locals;
use super::types::{ValueKind, type_kind, type_size};

/// Bounds what is put together from pieces, in a damaged file.
const MAX_VALUE_BYTES: u64 = 1 << 16;

/// Where a variable's value is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    /// At these addresses of the running program.
    Memory(Range<u64>),
    /// In registers or in pieces, or it is a constant. These are its bytes.
    Value(Vec<u8>),
    /// The compiler has not kept it here, or it is in a register that is not known.
    Lost,
}

/// A local variable or a parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub storage: Storage,
    pub kind: ValueKind,
    /// For a parameter that the prologue has yet to store: the address in the running program at which it has.
    pub stored_at: Option<u64>,
}

/// A frame of a running program, on any processor.
#[derive(Clone, Copy)]
pub struct RunningFrame<'a> {
    /// The address of its instruction in the running program.
    pub address: u64,
    /// What the loader has added to each address in the file.
    pub bias: u64,
    /// The value of a register, by DWARF's number for it.
    pub register: &'a dyn Fn(u16) -> Option<u64>,
    /// Fetches a word of memory.
    pub read: &'a dyn Fn(u64) -> Option<u64>,
}

/// The variable called `name` that is in scope at `address`. If it is a parameter that a prologue stores, this also
/// gives the addresses of its function.
pub fn find(unit: Unit, address: u64, mut frame: FrameContext, name: &str) -> Option<(Variable, Option<Range<u64>>)> {
    let declared = locals::declared(unit, address, &mut frame)?;
    let is_named = |entry| inherited_text(unit, entry, gimli::DW_AT_name).is_some_and(|it| it == name);
    let candidates = declared.iter().filter(|(entry, scope)| scope.is_active && is_named(*entry));
    let &(offset, scope) = candidates.max_by_key(|(_, scope)| scope.depth)?;
    let entry = unit.entry(offset).ok()?;
    let place = entry.attr_value(gimli::DW_AT_location).ok().flatten();
    if place.is_none() && inherited(unit, offset, gimli::DW_AT_declaration).is_some() {
        return None;
    }
    let is_fixed = matches!(place, Some(AttributeValue::Exprloc(_) | AttributeValue::Block(_)));
    let storage = type_size(unit, offset).and_then(|size| match place {
        Some(place) => {
            let pieces = frame.pieces(locals::location(unit, place, address)?, unit.encoding(), None)?;
            storage(&pieces, size, &frame)
        }
        None => constant(inherited(unit, offset, gimli::DW_AT_const_value)?, size).map(Storage::Value),
    });
    // Unoptimised code describes a parameter only by the slot that the prologue moves it to.
    let has_slot =
        is_fixed && entry.tag() == gimli::DW_TAG_formal_parameter && matches!(storage, Some(Storage::Memory(_)));
    let function = unit.entry(scope.function).ok().filter(|it| has_slot && it.tag() == gimli::DW_TAG_subprogram);
    let code = function.and_then(|function| ranges(unit, &function).into_iter().next());
    Some((Variable { storage: storage.unwrap_or(Storage::Lost), kind: type_kind(unit, offset), stored_at: None }, code))
}

fn storage(pieces: &[Piece<Reader>], size: u64, frame: &FrameContext) -> Option<Storage> {
    if let [Piece { location: Location::Address { address }, size_in_bits: None, .. }] = pieces {
        return Some(Storage::Memory(*address..address.checked_add(size)?));
    }
    let mut bytes = Vec::new();
    for piece in pieces {
        let length = piece.size_in_bits.map_or(size, |bits| bits.div_ceil(8));
        if bytes.len() as u64 + length > MAX_VALUE_BYTES {
            return None;
        }
        match &piece.location {
            Location::Register { register } => bytes.extend(low_bytes(frame.registers.get(*register)?, length)?),
            Location::Value { value } => bytes.extend(low_bytes(value.to_u64(u64::MAX).ok()?, length)?),
            Location::Bytes { value } => bytes.extend(value.to_slice().ok()?.get(..length as usize)?),
            Location::Address { address } => {
                for offset in 0..length {
                    bytes.push((frame.read)(address.wrapping_add(offset))? as u8);
                }
            }
            _ => return None,
        }
    }
    (bytes.len() as u64 == size).then_some(Storage::Value(bytes))
}

fn constant(value: AttributeValue<Reader>, size: u64) -> Option<Vec<u8>> {
    match value {
        AttributeValue::Block(bytes) => Some(bytes.to_slice().ok()?.into_owned()),
        AttributeValue::Sdata(number) => low_bytes(number as u64, size),
        _ => low_bytes(value.udata_value()?, size),
    }
}

fn low_bytes(value: u64, length: u64) -> Option<Vec<u8>> {
    value.to_le_bytes().get(..length as usize).map(<[u8]>::to_vec)
}
