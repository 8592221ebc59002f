//! Where a frame's variables lie.

use std::ops::Range;

use gimli::{AttributeValue, Expression, Location, UnitOffset};

use super::debug_info::{Reader, Unit, function_name, inherited_text, ranges};
use super::expression::FrameContext;
use super::types::type_size;
use crate::names::demangle;

/// A variable or parameter, or a part of one, that lies in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalVariable {
    pub name: String,
    /// The function that declares it, which may be an inlined one.
    pub function: String,
    /// In the running program.
    pub addresses: Range<u64>,
    /// Out of scope, it may share its place with another.
    pub is_in_scope: bool,
}

/// A function, inlined function or block that the walk is inside of.
#[derive(Clone, Copy)]
pub struct Scope {
    pub depth: isize,
    pub function: UnitOffset,
    pub is_active: bool,
}

pub fn find(unit: Unit, address: u64, mut frame: FrameContext) -> Option<Vec<LocalVariable>> {
    let mut variables = Vec::new();
    for (entry, scope) in declared(unit, address, &mut frame)? {
        let place = unit.entry(entry).ok()?.attr_value(gimli::DW_AT_location).ok().flatten();
        let pieces = place.and_then(|place| frame.pieces(location(unit, place, address)?, unit.encoding(), None));
        variables.extend(pieces.iter().flatten().filter_map(|piece| variable(unit, entry, scope, piece)));
    }
    variables.sort_by_key(|variable| !variable.is_in_scope);
    Some(variables)
}

/// Every variable and parameter of the function that holds `address`. This also finds the base of its `frame`.
pub fn declared(unit: Unit, address: u64, frame: &mut FrameContext) -> Option<Vec<(UnitOffset, Scope)>> {
    let is_active = |entry: &gimli::DebuggingInformationEntry<Reader>| {
        ranges(unit, entry).iter().any(|range| range.contains(&address))
    };
    let mut entries = unit.entries();
    let function = loop {
        let (_, entry) = entries.next_dfs().ok()??;
        if entry.tag() == gimli::DW_TAG_subprogram && is_active(entry) {
            let base = entry.attr_value(gimli::DW_AT_frame_base).ok().flatten();
            frame.frame_base =
                base.and_then(|base| frame.address(location(unit, base, address)?, unit.encoding(), None));
            break entry.offset();
        }
    };
    let (mut scopes, mut depth, mut variables) = (vec![Scope { depth: 0, function, is_active: true }], 0, Vec::new());
    while let Ok(Some((step, entry))) = entries.next_dfs() {
        depth += step;
        scopes.retain(|scope| scope.depth < depth);
        let Some(&scope) = scopes.last() else { break };
        match entry.tag() {
            gimli::DW_TAG_lexical_block => scopes.push(Scope { depth, is_active: is_active(entry), ..scope }),
            gimli::DW_TAG_inlined_subroutine => {
                scopes.push(Scope { depth, function: entry.offset(), is_active: is_active(entry) })
            }
            gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => variables.push((entry.offset(), scope)),
            _ => {}
        }
    }
    Some(variables)
}

fn variable(unit: Unit, entry: UnitOffset, scope: Scope, piece: &gimli::Piece<Reader>) -> Option<LocalVariable> {
    let Location::Address { address } = piece.location else { return None };
    let size = piece.size_in_bits.map(|bits| bits.div_ceil(8)).or_else(|| type_size(unit, entry))?;
    Some(LocalVariable {
        name: inherited_text(unit, entry, gimli::DW_AT_name)?,
        function: demangle(&function_name(unit, scope.function).unwrap_or_default()).into_owned(),
        addresses: address..address.checked_add(size)?,
        is_in_scope: scope.is_active,
    })
}

/// The expression that holds at `address`.
pub fn location(unit: Unit, attribute: AttributeValue<Reader>, address: u64) -> Option<Expression<Reader>> {
    attribute.exprloc_value().or_else(|| {
        let mut list = unit.attr_locations(attribute).ok()??;
        let mut entries = std::iter::from_fn(|| list.next().ok()?);
        entries.find(|entry| (entry.range.begin..entry.range.end).contains(&address)).map(|entry| entry.data)
    })
}
