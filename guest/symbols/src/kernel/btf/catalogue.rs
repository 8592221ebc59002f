//! Every type in full, for translating them.

use super::*;

const FORWARD: u32 = 7;
const VOLATILE: u32 = 9;
const CONST: u32 = 10;
const FLOAT: u32 = 16;
const IS_SIGNED: u32 = 1 << 24;
const IS_BOOLEAN: u32 = 1 << 26;

/// What a record describes. A type that is absent is `void`.
#[derive(Clone, Debug)]
pub enum Type<'a> {
    Integer {
        size: u32,
        is_signed: bool,
        is_boolean: bool,
    },
    Float {
        size: u32,
    },
    Qualified(Qualifier, Option<TypeId>),
    Array {
        element: TypeId,
        count: u32,
    },
    /// One that is only declared has no size.
    Composite {
        is_union: bool,
        size: Option<u32>,
        members: Vec<Member<'a>>,
    },
    Enumeration {
        size: u32,
        values: Vec<(&'a [u8], i64)>,
    },
    Function {
        result: Option<TypeId>,
        parameters: Vec<TypeId>,
    },
    Variable(TypeId),
}

/// The ways to make a type of one other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Qualifier {
    Pointer,
    Typedef,
    Const,
    Volatile,
    /// One that changes nothing about its values.
    Other,
}

/// A member of a structure or union.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub name: &'a [u8],
    pub bit_offset: u32,
    /// Zero unless it is a bit field.
    pub bits: u8,
    pub type_id: TypeId,
}

impl Btf {
    /// Each type and variable, with its name, which may be empty.
    pub fn catalogue(&self) -> impl Iterator<Item = (TypeId, &[u8], Type<'_>)> {
        (1..).map(TypeId).zip(&self.offsets).filter_map(|(id, &offset)| {
            let record = self.record_at(offset as usize)?;
            Some((id, self.string(record.name), self.describe(id, record)?))
        })
    }

    fn describe(&self, id: TypeId, record: Record) -> Option<Type<'_>> {
        let word = |index: usize| u32_at(&self.types, record.body + 4 * index);
        let (size, other) = (record.size_or_type, Some(TypeId(record.size_or_type)).filter(|id| id.0 != 0));
        // The same bit says of other kinds that they are signed, or a union.
        let flag = record.has_bit_fields;
        let value = |index: usize| match record.kind {
            ENUM if flag => Some((self.string(word(2 * index)?), (word(2 * index + 1)? as i32).into())),
            ENUM => Some((self.string(word(2 * index)?), word(2 * index + 1)?.into())),
            _ => Some((
                self.string(word(3 * index)?),
                i64::from(word(3 * index + 2)?) << 32 | i64::from(word(3 * index + 1)?),
            )),
        };
        let member = |(name, bit_offset, bits, type_id)| Member { name, bit_offset, bits, type_id };
        Some(match record.kind {
            INTEGER => {
                Type::Integer { size, is_signed: word(0)? & IS_SIGNED != 0, is_boolean: word(0)? & IS_BOOLEAN != 0 }
            }
            FLOAT => Type::Float { size },
            POINTER => Type::Qualified(Qualifier::Pointer, other),
            TYPEDEF => Type::Qualified(Qualifier::Typedef, other),
            CONST => Type::Qualified(Qualifier::Const, other),
            VOLATILE => Type::Qualified(Qualifier::Volatile, other),
            RESTRICT | TYPE_TAG => Type::Qualified(Qualifier::Other, other),
            ARRAY => Type::Array { element: TypeId(word(0)?), count: word(2)? },
            STRUCT | UNION => Type::Composite {
                is_union: record.kind == UNION,
                size: Some(size),
                members: self.members(id).map(member).collect(),
            },
            FORWARD => Type::Composite { is_union: flag, size: None, members: Vec::new() },
            ENUM | ENUM64 => Type::Enumeration { size, values: (0..record.count).map_while(value).collect() },
            FUNCTION_PROTOTYPE => {
                let types = (0..record.count).map_while(|index| word(2 * index + 1).filter(|&id| id != 0));
                Type::Function { result: other, parameters: types.map(TypeId).collect() }
            }
            VARIABLE => Type::Variable(other?),
            _ => return None,
        })
    }
}
