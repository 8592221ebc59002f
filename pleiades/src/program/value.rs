//! C's arithmetic as a mote does it, for constant expressions and for the interpreter. Signed integers wrap.

use super::types::Type;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Also a node or a pointer.
    Integer(i128),
    Float(f32),
    /// A structure or a nodeset.
    Bytes(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Negate,
    Complement,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    Greater,
    AtMost,
    AtLeast,
    Equal,
    Unequal,
    And,
    Xor,
    Or,
}

impl Binary {
    /// Its spelling, and how tightly it binds.
    pub fn syntax(self) -> (&'static str, u8) {
        match self {
            Self::Multiply => ("*", 13),
            Self::Divide => ("/", 13),
            Self::Remainder => ("%", 13),
            Self::Add => ("+", 12),
            Self::Subtract => ("-", 12),
            Self::ShiftLeft => ("<<", 11),
            Self::ShiftRight => (">>", 11),
            Self::Less => ("<", 10),
            Self::Greater => (">", 10),
            Self::AtMost => ("<=", 10),
            Self::AtLeast => (">=", 10),
            Self::Equal => ("==", 9),
            Self::Unequal => ("!=", 9),
            Self::And => ("&", 8),
            Self::Xor => ("^", 7),
            Self::Or => ("|", 6),
        }
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Less | Self::Greater | Self::AtMost | Self::AtLeast | Self::Equal | Self::Unequal)
    }

    pub fn is_shift(self) -> bool {
        matches!(self, Self::ShiftLeft | Self::ShiftRight)
    }

    fn compare<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Less => a < b,
            Self::Greater => a > b,
            Self::AtMost => a <= b,
            Self::AtLeast => a >= b,
            Self::Equal => a == b,
            _ => a != b,
        }
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Integer(truth.into())
    }
}

impl Value {
    pub fn integer(&self) -> i128 {
        match *self {
            Self::Integer(number) => number,
            Self::Float(number) => number as i128,
            Self::Bytes(_) => 0,
        }
    }

    pub fn float(&self) -> f32 {
        if let Self::Float(number) = *self { number } else { self.integer() as f32 }
    }

    pub fn is_true(&self) -> bool {
        self.float() != 0.0
    }

    pub fn convert(self, to: &Type) -> Self {
        match *to {
            Type::Bool => self.is_true().into(),
            Type::Float => Self::Float(self.float()),
            Type::Pointer(_) => self.convert(&Type::UNSIGNED),
            Type::Integer { bytes, is_signed } => {
                let unused = 128 - 8 * u32::from(bytes);
                let high = self.integer() << unused;
                Self::Integer(if is_signed { high >> unused } else { (high as u128 >> unused) as i128 })
            }
            _ => self,
        }
    }

    pub fn unary(self, operator: Unary, ty: &Type) -> Self {
        match (operator, self) {
            (Unary::Not, value) => (!value.is_true()).into(),
            (Unary::Negate, Self::Float(number)) => Self::Float(-number),
            (Unary::Negate, value) => Self::Integer(-value.integer()).convert(ty),
            (Unary::Complement, value) => Self::Integer(!value.integer()).convert(ty),
        }
    }

    /// `ty` is the result's. Fails where C leaves the result undefined.
    pub fn binary(self, operator: Binary, other: Self, ty: &Type) -> Result<Self, &'static str> {
        if let (&Self::Float(a), &Self::Float(b)) = (&self, &other) {
            return Ok(match operator {
                Binary::Multiply => Self::Float(a * b),
                Binary::Divide => Self::Float(a / b),
                Binary::Add => Self::Float(a + b),
                Binary::Subtract => Self::Float(a - b),
                _ => operator.compare(a, b).into(),
            });
        }
        let (a, b) = (self.integer(), other.integer());
        let width = if let Type::Integer { bytes, .. } = *ty { 8 * i128::from(bytes) } else { 16 };
        let number = match operator {
            Binary::Divide | Binary::Remainder if b == 0 => return Err("this divides by zero"),
            Binary::ShiftLeft | Binary::ShiftRight if !(0..width).contains(&b) => {
                return Err("this shifts by more bits than its type has; an int has 16");
            }
            Binary::Multiply => a.wrapping_mul(b),
            Binary::Divide => a / b,
            Binary::Remainder => a % b,
            Binary::Add => a + b,
            Binary::Subtract => a - b,
            Binary::ShiftLeft => a << b,
            Binary::ShiftRight => a >> b,
            Binary::And => a & b,
            Binary::Xor => a ^ b,
            Binary::Or => a | b,
            _ => operator.compare(a, b).into(),
        };
        Ok(Self::Integer(number).convert(ty))
    }
}
