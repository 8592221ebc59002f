//! BTF, the kernel's description of its own types (`Documentation/bpf/btf.rst`).

mod catalogue;

use std::sync::OnceLock;

pub use self::catalogue::{Member, Qualifier, Type};
use crate::bytes::{string_at, u16_at, u32_at};
use crate::name_index::NameIndex;

const MAGIC: u16 = 0xeb9f;
const RECORD_SIZE: usize = 12;
const POINTER_SIZE: u64 = 8;
/// Bounds every walk through the types, which may be circular in a damaged kernel.
const MAX_DEPTH: usize = 16;
const MAX_SEARCHED_MEMBERS: usize = 4096;

const INTEGER: u32 = 1;
const POINTER: u32 = 2;
const ARRAY: u32 = 3;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
const TYPEDEF: u32 = 8;
const RESTRICT: u32 = 11;
const FUNCTION_PROTOTYPE: u32 = 13;
const VARIABLE: u32 = 14;
const DATA_SECTION: u32 = 15;
const DECLARATION_TAG: u32 = 17;
const TYPE_TAG: u32 = 18;
const ENUM64: u32 = 19;

/// A type's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(u32);

/// A member of a structure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// In bytes, from the start of the outermost structure.
    pub offset: u64,
    /// In bytes, of its type.
    pub size: u64,
    /// For a bit field, its first bit counted from `offset`, and its width.
    pub bits: Option<(u8, u8)>,
    pub type_id: TypeId,
}

#[derive(Clone, Copy)]
struct Record {
    name: u32,
    kind: u32,
    count: usize,
    has_bit_fields: bool,
    size_or_type: u32,
    /// Where its members start.
    body: usize,
}

/// A kernel's types.
#[derive(Debug)]
pub struct Btf {
    types: Vec<u8>,
    strings: Vec<u8>,
    /// Where each record starts. The first is that of type 1.
    offsets: Vec<u32>,
    /// These hold places in `types`. A record and an enumerator both begin with their names.
    structures: NameIndex,
    constants: OnceLock<NameIndex>,
}

impl Btf {
    /// Indexes the `.BTF` section.
    pub fn parse(section: &[u8]) -> Option<Self> {
        if u16_at(section, 0)? != MAGIC {
            return None;
        }
        let word = |offset| u32_at(section, offset).map(|word| word as usize);
        let part = |at| Some(section.get(word(4)? + word(at)?..)?.get(..word(at + 4)?)?.to_vec());
        let (offsets, structures, constants) = Default::default();
        let mut btf = Self { types: part(8)?, strings: part(16)?, offsets, structures, constants };
        let (mut offset, mut structures) = (0, Vec::new());
        while offset < btf.types.len() {
            let record = btf.record_at(offset)?;
            btf.offsets.push(offset as u32);
            if record.kind == STRUCT && record.name != 0 {
                structures.push(offset as u32);
            }
            offset = record.body
                + match record.kind {
                    INTEGER | VARIABLE | DECLARATION_TAG => 4,
                    ARRAY => 12,
                    STRUCT | UNION | DATA_SECTION | ENUM64 => 12 * record.count,
                    ENUM | FUNCTION_PROTOTYPE => 8 * record.count,
                    _ => 0,
                };
        }
        btf.structures = NameIndex::new(structures.into_iter(), |at| btf.name_at(at));
        Some(btf)
    }

    /// The `struct` of this name.
    pub fn structure(&self, name: &str) -> Option<TypeId> {
        let offset = self.structures.find(name, |at| self.name_at(at))?;
        Some(TypeId(self.offsets.partition_point(|&other| other <= offset) as u32))
    }

    /// The name of a type, once its typedefs are resolved.
    pub fn name(&self, id: TypeId) -> &str {
        self.resolve(id).and_then(|record| str::from_utf8(self.string(record.name)).ok()).unwrap_or_default()
    }

    /// The value of an enumerator.
    pub fn constant(&self, name: &str) -> Option<u32> {
        let constants = self.constants.get_or_init(|| {
            let records = self.offsets.iter().filter_map(|&offset| self.record_at(offset as usize));
            let enumerations = records.filter(|record| record.kind == ENUM);
            let entries = enumerations.flat_map(|record| (0..record.count).map(move |index| record.body + 8 * index));
            // The last of a name counts.
            NameIndex::new(entries.map(|at| at as u32).collect::<Vec<_>>().into_iter().rev(), |at| self.name_at(at))
        });
        u32_at(&self.types, constants.find(name, |at| self.name_at(at))? as usize + 4)
    }

    /// The size of a type in bytes.
    pub fn size(&self, mut id: TypeId) -> Option<u64> {
        let mut elements: u64 = 1;
        for _ in 0..MAX_DEPTH {
            let record = self.resolve(id)?;
            match record.kind {
                POINTER => return elements.checked_mul(POINTER_SIZE),
                ARRAY => {
                    id = TypeId(u32_at(&self.types, record.body)?);
                    elements = elements.checked_mul(u32_at(&self.types, record.body + 8)?.into())?;
                }
                _ => return elements.checked_mul(record.size_or_type.into()),
            }
        }
        None
    }

    /// Whether a type is a pointer.
    pub fn is_pointer(&self, id: TypeId) -> bool {
        self.resolve(id).is_some_and(|record| record.kind == POINTER)
    }

    /// What a pointer points to, or what an array holds.
    pub fn target(&self, id: TypeId) -> Option<TypeId> {
        let record = self.resolve(id)?;
        match record.kind {
            POINTER => Some(TypeId(record.size_or_type)),
            ARRAY => u32_at(&self.types, record.body).map(TypeId),
            _ => None,
        }
    }

    /// A member of a structure or union, which may lie in an anonymous one inside it.
    pub fn field(&self, id: TypeId, name: &str) -> Option<Field> {
        let (mut pending, mut searched) = (vec![(id, 0)], 0);
        while let Some((id, base)) = pending.pop() {
            for (member_name, bit_offset, width, type_id) in self.members(id) {
                let offset = base + u64::from(bit_offset / 8);
                searched += 1;
                if member_name == name.as_bytes() {
                    let bits = (width != 0).then_some((bit_offset as u8 % 8, width));
                    return Some(Field { offset, size: self.size(type_id)?, bits, type_id });
                } else if member_name.is_empty() && searched < MAX_SEARCHED_MEMBERS {
                    pending.push((type_id, offset));
                }
            }
        }
        None
    }

    /// The member that holds the byte at `offset`, such as `port.buf`. An array is named as a whole.
    pub fn field_at(&self, mut id: TypeId, mut offset: u64) -> Option<String> {
        let mut path = Vec::new();
        for _ in 0..MAX_DEPTH {
            let holder = self.members(id).find_map(|(name, bit_offset, _, type_id)| {
                let inner = offset.checked_sub((bit_offset / 8).into())?;
                // An array without a length ends a structure, and holds all that follows.
                let is_open = |size| size == 0 && self.size(id).is_some_and(|whole| offset >= whole);
                self.size(type_id).is_some_and(|size| inner < size || is_open(size)).then_some((name, type_id, inner))
            });
            let Some((name, type_id, inner)) = holder else { break };
            path.extend((!name.is_empty()).then(|| String::from_utf8_lossy(name)));
            (id, offset) = (type_id, inner);
        }
        (!path.is_empty()).then(|| path.join("."))
    }

    /// Each member's name, offset in bits, width if it is a bit field, and type.
    fn members(&self, id: TypeId) -> impl Iterator<Item = (&[u8], u32, u8, TypeId)> {
        let record = self.resolve(id).filter(|record| matches!(record.kind, STRUCT | UNION));
        record.into_iter().flat_map(move |record| {
            (0..record.count).map_while(move |index| {
                let word = |offset| u32_at(&self.types, record.body + 12 * index + offset);
                let place = word(8)?;
                let (offset, width) = if record.has_bit_fields { (place & 0xff_ffff, place >> 24) } else { (place, 0) };
                Some((self.string(word(0)?), offset, width as u8, TypeId(word(4)?)))
            })
        })
    }

    /// Looks through typedefs and qualifiers.
    fn resolve(&self, TypeId(mut id): TypeId) -> Option<Record> {
        for _ in 0..MAX_DEPTH {
            let record = self.record_at(*self.offsets.get(id.checked_sub(1)? as usize)? as usize)?;
            if !matches!(record.kind, TYPEDEF..=RESTRICT | TYPE_TAG) {
                return Some(record);
            }
            id = record.size_or_type;
        }
        None
    }

    fn record_at(&self, offset: usize) -> Option<Record> {
        let info = u32_at(&self.types, offset + 4)?;
        Some(Record {
            name: u32_at(&self.types, offset)?,
            kind: info >> 24 & 0x1f,
            count: info as usize & 0xffff,
            has_bit_fields: info >> 31 != 0,
            size_or_type: u32_at(&self.types, offset + 8)?,
            body: offset + RECORD_SIZE,
        })
    }

    fn name_at(&self, at: u32) -> &[u8] {
        u32_at(&self.types, at as usize).map_or(&[], |name| self.string(name))
    }

    fn string(&self, offset: u32) -> &[u8] {
        string_at(&self.strings, offset as usize).unwrap_or_default()
    }
}
