//! Types, laid out as avr-gcc does: nothing is padded, an `int` and a pointer have 16 bits, and a `double` has 32.

use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Void,
    Bool,
    Integer {
        bytes: u8,
        is_signed: bool,
    },
    Float,
    Node,
    Nodeset,
    Pointer(Arc<Type>),
    Array(Arc<Type>, Option<usize>),
    /// A structure or a union, by its index in [`Types::records`].
    Record(usize),
    Function(Arc<Signature>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Signature {
    pub result: Type,
    pub parameters: Vec<Type>,
}

impl Type {
    pub const CHAR: Self = Self::Integer { bytes: 1, is_signed: true };
    pub const INT: Self = Self::Integer { bytes: 2, is_signed: true };
    pub const UNSIGNED: Self = Self::Integer { bytes: 2, is_signed: false };
    pub const LONG: Self = Self::Integer { bytes: 4, is_signed: true };
    pub const UNSIGNED_LONG: Self = Self::Integer { bytes: 4, is_signed: false };

    pub fn pointer(&self) -> Self {
        Self::Pointer(Arc::new(self.clone()))
    }

    pub fn pointee(&self) -> Option<&Self> {
        if let Self::Pointer(to) = self { Some(to) } else { None }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Bool | Self::Integer { .. })
    }

    pub fn is_arithmetic(&self) -> bool {
        self.is_integer() || *self == Self::Float
    }

    pub fn is_scalar(&self) -> bool {
        self.is_arithmetic() || matches!(self, Self::Node | Self::Pointer(_))
    }

    /// C's integer promotions.
    pub fn promoted(&self) -> Self {
        if matches!(self, Self::Bool | Self::Integer { bytes: 1, .. }) { Self::INT } else { self.clone() }
    }

    /// C's usual arithmetic conversions.
    pub fn common(&self, other: &Self) -> Self {
        let rank = |ty: &Self| match *ty {
            Self::Integer { bytes, is_signed } => 2 * bytes + u8::from(!is_signed),
            _ => u8::MAX,
        };
        std::cmp::max_by_key(self.promoted(), other.promoted(), rank)
    }
}

#[derive(Debug)]
pub struct Field {
    /// An anonymous structure or union has none.
    pub name: Option<String>,
    pub ty: Type,
    pub offset: usize,
}

#[derive(Debug, Default)]
pub struct Record {
    pub tag: Option<String>,
    pub is_union: bool,
    pub fields: Vec<Field>,
    /// `None` until it is defined.
    pub size: Option<usize>,
}

#[derive(Debug, Default)]
pub struct Types {
    pub records: Vec<Record>,
    /// Their indexes, each after those that it contains.
    pub definition_order: Vec<usize>,
    /// A nodeset is this many bytes of members, and then a cursor.
    pub set_bytes: usize,
}

impl Types {
    /// `None` if the type is incomplete.
    pub fn checked_size(&self, ty: &Type) -> Option<usize> {
        match ty {
            Type::Void | Type::Function(_) => None,
            Type::Bool | Type::Node => Some(1),
            Type::Integer { bytes, .. } => Some((*bytes).into()),
            Type::Float => Some(4),
            Type::Nodeset => Some(self.set_bytes + 1),
            Type::Pointer(_) => Some(2),
            Type::Array(element, length) => Some(self.checked_size(element)?.saturating_mul((*length)?)),
            Type::Record(index) => self.records[*index].size,
        }
    }

    pub fn size(&self, ty: &Type) -> usize {
        self.checked_size(ty).unwrap_or(0)
    }

    /// How far a pointer moves when 1 is added.
    pub fn stride(&self, pointer: &Type) -> usize {
        pointer.pointee().and_then(|it| self.checked_size(it)).unwrap_or(1)
    }

    pub fn fields(&self, ty: &Type) -> &[Field] {
        if let Type::Record(index) = ty { &self.records[*index].fields } else { &[] }
    }

    /// Declares `name` in C. `base` spells the types whose names depend on the reader.
    pub fn declare(ty: &Type, name: &str, base: &dyn Fn(&Type) -> String) -> String {
        let word = match ty {
            Type::Pointer(to) if matches!(**to, Type::Array(..) | Type::Function(_)) => {
                return Self::declare(to, &format!("(*{name})"), base);
            }
            Type::Pointer(to) => return Self::declare(to, &format!("*{name}"), base),
            Type::Array(element, length) => {
                let length = length.map(|it| it.to_string()).unwrap_or_default();
                return Self::declare(element, &format!("{name}[{length}]"), base);
            }
            Type::Function(signature) => {
                let list: Vec<_> = signature.parameters.iter().map(|it| Self::declare(it, "", base)).collect();
                let list = if list.is_empty() { "void".into() } else { list.join(", ") };
                return Self::declare(&signature.result, &format!("{name}({list})"), base);
            }
            Type::Void => "void".into(),
            Type::Bool => "_Bool".into(),
            Type::Float => "float".into(),
            Type::Integer { bytes, is_signed } => {
                let word = ["char", "int", "long", "long long"][bytes.ilog2() as usize];
                format!("{}{word}", if *is_signed { "" } else { "unsigned " })
            }
            Type::Node | Type::Nodeset | Type::Record(_) => base(ty),
        };
        format!("{word} {name}").trim_end().into()
    }

    /// For a message.
    pub fn show(&self, ty: &Type) -> String {
        let base = |ty: &Type| match ty {
            Type::Record(index) => {
                let Record { tag, is_union, .. } = &self.records[*index];
                format!("{} {}", if *is_union { "union" } else { "struct" }, tag.as_deref().unwrap_or("{...}"))
            }
            Type::Node => "node".into(),
            _ => "nodeset".into(),
        };
        format!("`{}`", Self::declare(ty, "", &base))
    }
}
