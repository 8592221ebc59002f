//! What the type of a variable says of its bytes.

use gimli::{AttributeValue, Dwarf, UnitOffset};
use rustc_hash::FxHashMap;

use super::debug_info::{MAX_REFERENCES, Reader, Unit, for_each_static, inherited};

/// How a variable's bytes are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Signed,
    /// Pointers and booleans too.
    Unsigned,
    Float,
    /// An array, a structure, or anything else that is no single number.
    Bytes,
}

/// The kind of the type of the entry at `offset`.
pub fn type_kind(unit: Unit, mut offset: UnitOffset) -> ValueKind {
    for _ in 0..MAX_REFERENCES {
        let Some(AttributeValue::UnitRef(target)) = inherited(unit, offset, gimli::DW_AT_type) else { break };
        offset = target;
        match (unit.entry(offset).map(|entry| entry.tag()), inherited(unit, offset, gimli::DW_AT_encoding)) {
            (_, Some(AttributeValue::Encoding(encoding))) => {
                return match encoding {
                    gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => ValueKind::Signed,
                    gimli::DW_ATE_float => ValueKind::Float,
                    gimli::DW_ATE_complex_float => ValueKind::Bytes,
                    _ => ValueKind::Unsigned,
                };
            }
            (Ok(gimli::DW_TAG_enumeration_type), _) if inherited(unit, offset, gimli::DW_AT_type).is_some() => {}
            (Ok(gimli::DW_TAG_enumeration_type | gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type), _) => {
                return ValueKind::Unsigned;
            }
            (Ok(gimli::DW_TAG_typedef | gimli::DW_TAG_const_type), _) => {}
            (Ok(gimli::DW_TAG_volatile_type | gimli::DW_TAG_atomic_type | gimli::DW_TAG_restrict_type), _) => {}
            _ => break,
        }
    }
    ValueKind::Bytes
}

/// The kind of each variable that has a fixed address, by that address.
pub fn static_kinds(dwarf: &Dwarf<Reader>) -> FxHashMap<u64, ValueKind> {
    let mut kinds = FxHashMap::default();
    for_each_static(dwarf, |unit, entry, address| _ = kinds.insert(address, type_kind(unit, entry)));
    kinds
}

/// The size of the type of the entry at `offset`.
pub fn type_size(unit: Unit, mut offset: UnitOffset) -> Option<u64> {
    let mut elements: u64 = 1;
    for _ in 0..MAX_REFERENCES {
        let AttributeValue::UnitRef(target) = inherited(unit, offset, gimli::DW_AT_type)? else { return None };
        offset = target;
        let entry = unit.entry(offset).ok()?;
        if let Some(size) = entry.attr_value(gimli::DW_AT_byte_size).ok()?.and_then(|size| size.udata_value()) {
            return elements.checked_mul(size);
        }
        match entry.tag() {
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                return elements.checked_mul(unit.encoding().address_size.into());
            }
            gimli::DW_TAG_array_type => elements = elements.checked_mul(array_length(unit, offset)?)?,
            _ => {}
        }
    }
    None
}

/// The product of an array's dimensions, if they are constants.
pub fn array_length(unit: Unit, array: UnitOffset) -> Option<u64> {
    let mut tree = unit.entries_tree(Some(array)).ok()?;
    let (mut dimensions, mut length) = (tree.root().ok()?.children(), 1_u64);
    while let Some(dimension) = dimensions.next().ok()? {
        let number = |attribute| dimension.entry().attr_value(attribute).ok()??.udata_value();
        length = length
            .checked_mul(number(gimli::DW_AT_count).or_else(|| number(gimli::DW_AT_upper_bound)?.checked_add(1))?)?;
    }
    Some(length)
}
