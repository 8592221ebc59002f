//! Expressions, and what each operator means.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_128;

/// The values of variables, by their IDs. One that is missing is zero.
pub type Model = BTreeMap<u64, u64>;

static LIVE_NODES: AtomicUsize = AtomicUsize::new(0);

/// How many nodes all expressions of this process have. Each takes about 200 bytes.
pub fn live_nodes() -> usize {
    LIVE_NODES.load(Ordering::Relaxed)
}

/// An unknown of at most 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Variable {
    pub id: u64,
    pub width: u32,
}

/// The operators of SMT-LIB's bit vectors, with its meanings. A truth value is one bit wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Variable(u64),
    /// A constant that remembers which variable it stands for. The solver may not change it.
    Fixed(u64),
    Not,
    And,
    Or,
    Xor,
    Add,
    Sub,
    Mul,
    DivUnsigned,
    DivSigned,
    Shl,
    Shr,
    Sar,
    Equal,
    Below,
    Less,
    Select,
    /// The high part, then the low one.
    Concat,
    /// From this bit up.
    Extract(u32),
}

pub(crate) fn mask(width: u32) -> u128 {
    u128::MAX >> (128 - width)
}

fn signed(value: u128, width: u32) -> i128 {
    (value << (128 - width)) as i128 >> (128 - width)
}

impl Op {
    /// The result of `width` bits. `first` is the width of the first operand.
    #[inline]
    pub(crate) fn eval(self, width: u32, first: u32, [a, b, c]: [u128; 3]) -> u128 {
        let count = || b.min(128) as u32;
        mask(width)
            & match self {
                Self::Variable(_) | Self::Fixed(_) => a,
                Self::Not => !a,
                Self::And => a & b,
                Self::Or => a | b,
                Self::Xor => a ^ b,
                Self::Add => a.wrapping_add(b),
                Self::Sub => a.wrapping_sub(b),
                Self::Mul => a.wrapping_mul(b),
                Self::DivUnsigned => a.checked_div(b).unwrap_or(u128::MAX),
                Self::DivSigned if b == 0 && signed(a, width) < 0 => 1,
                Self::DivSigned if b == 0 => u128::MAX,
                Self::DivSigned => signed(a, width).wrapping_div(signed(b, width)) as u128,
                Self::Shl => a.unbounded_shl(count()),
                Self::Shr => a.unbounded_shr(count()),
                Self::Sar => signed(a, width).unbounded_shr(count()) as u128,
                Self::Equal => (a == b).into(),
                Self::Below => (a < b).into(),
                Self::Less => (signed(a, first) < signed(b, first)).into(),
                Self::Select if a != 0 => b,
                Self::Select => c,
                Self::Concat => a << (width - first) | b,
                Self::Extract(low) => a >> low,
            }
    }

    fn code(self) -> u128 {
        use Op::*;
        const PLAIN: [Op; 17] = [
            Not,
            And,
            Or,
            Xor,
            Add,
            Sub,
            Mul,
            DivUnsigned,
            DivSigned,
            Shl,
            Shr,
            Sar,
            Equal,
            Below,
            Less,
            Select,
            Concat,
        ];
        match self {
            Variable(id) => 1 << 64 | u128::from(id),
            Fixed(id) => 2 << 64 | u128::from(id),
            Extract(low) => 3 << 64 | u128::from(low),
            _ => PLAIN.iter().take_while(|&&op| op != self).count() as u128,
        }
    }
}

struct Node {
    op: Op,
    operands: Box<[Expr]>,
    digest: u128,
    bounds: (u128, u128),
    depth: u32,
    is_free: bool,
}

impl Drop for Node {
    fn drop(&mut self) {
        LIVE_NODES.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A bit vector of 1 to 128 bits. Clones share their nodes, and two of the same structure are equal.
#[derive(Clone)]
pub struct Expr {
    value: u128,
    width: u32,
    node: Option<Arc<Node>>,
}

impl Expr {
    pub fn constant(width: u32, value: impl Into<u128>) -> Self {
        Self { value: value.into() & mask(width), width, node: None }
    }

    pub fn truth(holds: bool) -> Self {
        Self::constant(1, holds)
    }

    /// A variable, with the value that `model` gives it.
    pub fn variable(id: u64, width: u32, model: &Model) -> Self {
        Self::with_node(Op::Variable(id), width, model.get(&id).copied().unwrap_or(0).into(), &[])
    }

    /// See [`Op::Fixed`].
    pub fn fixed(id: u64, width: u32, value: u64) -> Self {
        Self::with_node(Op::Fixed(id), width, value.into(), &[])
    }

    /// Applies `op`, and simplifies only what constants or bounds decide.
    pub(crate) fn raw(op: Op, width: u32, operands: &[&Self]) -> Self {
        let values = std::array::from_fn(|index| operands.get(index).map_or(0, |it| it.value));
        let value = op.eval(width, operands[0].width, values);
        if operands.iter().all(|it| it.is_constant()) {
            return Self::constant(width, value);
        }
        Self::with_node(op, width, value, operands)
    }

    fn with_node(op: Op, width: u32, value: u128, operands: &[&Self]) -> Self {
        let (value, bounds) = (value & mask(width), bounds(op, width, operands).unwrap_or((0, mask(width))));
        if bounds.0 == bounds.1 {
            return Self::constant(width, value);
        }
        let mut words = [op.code() | u128::from(width) << 96, 0, 0, 0];
        words[1..].iter_mut().zip(operands).for_each(|(word, operand)| *word = operand.digest());
        if let Op::Fixed(_) = op {
            words[1] = value;
        }
        LIVE_NODES.fetch_add(1, Ordering::Relaxed);
        let node = Node {
            op,
            operands: operands.iter().map(|&it| it.clone()).collect(),
            digest: xxh3_128(words.map(u128::to_le_bytes).as_flattened()),
            bounds,
            depth: 1 + operands.iter().map(|it| it.depth()).max().unwrap_or(0),
            is_free: matches!(op, Op::Variable(_)) || operands.iter().any(|it| it.is_free()),
        };
        Self { value, width, node: Some(Arc::new(node)) }
    }

    /// Under the present inputs.
    pub fn value(&self) -> u128 {
        self.value
    }

    /// The low 64 bits of the value.
    pub fn low(&self) -> u64 {
        self.value as u64
    }

    pub fn width(&self) -> u32 {
        self.width
    }

    pub fn is_constant(&self) -> bool {
        self.node.is_none()
    }

    /// Whether it depends on a variable that the solver may change.
    pub fn is_free(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.is_free)
    }

    /// Its present value, as a constant.
    pub fn concrete(&self) -> Self {
        Self::constant(self.width, self.value)
    }

    pub fn op(&self) -> Option<Op> {
        self.node.as_ref().map(|node| node.op)
    }

    pub fn operands(&self) -> &[Self] {
        self.node.as_ref().map_or(&[], |node| &node.operands)
    }

    /// Dropping and printing recurse this deep.
    pub fn depth(&self) -> u32 {
        self.node.as_ref().map_or(0, |node| node.depth)
    }

    /// No value lies outside these two, as unsigned numbers.
    pub fn bounds(&self) -> (u128, u128) {
        self.node.as_ref().map_or((self.value, self.value), |node| node.bounds)
    }

    /// A hash of the structure, wide enough to stand for it. The present inputs do not count.
    pub fn digest(&self) -> u128 {
        const ODD: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
        self.node.as_ref().map_or_else(|| self.value ^ u128::from(self.width).wrapping_mul(ODD), |node| node.digest)
    }

    /// The variables that the solver may change, in order.
    pub fn variables(&self) -> Vec<Variable> {
        self.leaves(Self::is_free)
    }

    /// Those, and the fixed ones too.
    pub fn all_variables(&self) -> Vec<Variable> {
        self.leaves(|it| !it.is_constant())
    }

    fn leaves(&self, counts: impl Fn(&Self) -> bool) -> Vec<Variable> {
        let (mut found, mut seen, mut waiting) = (Vec::new(), FxHashSet::default(), vec![self]);
        while let Some(next) = waiting.pop() {
            if counts(next) && seen.insert(next.digest()) {
                if let Some(Op::Variable(id) | Op::Fixed(id)) = next.op() {
                    found.push(Variable { id, width: next.width });
                }
                waiting.extend(next.operands());
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The same with each variable, fixed or not, replaced.
    pub fn substitute(&self, replace: &mut dyn FnMut(Variable) -> Self) -> Self {
        self.rebuild(replace, &mut FxHashMap::default())
    }

    fn rebuild(&self, replace: &mut dyn FnMut(Variable) -> Self, done: &mut FxHashMap<u128, Self>) -> Self {
        let Some(op) = self.op() else { return self.clone() };
        if let Some(known) = done.get(&self.digest()) {
            return known.clone();
        }
        let operands: Vec<_> = self.operands().iter().map(|it| it.rebuild(replace, done)).collect();
        let new = match op {
            Op::Variable(id) | Op::Fixed(id) => replace(Variable { id, width: self.width }),
            Op::Not => operands[0].not(),
            Op::Extract(low) => operands[0].extract(low, self.width),
            Op::Select => operands[0].select(&operands[1], &operands[2]),
            _ => operands[0].binary(op, &operands[1]),
        };
        done.insert(self.digest(), new.clone());
        new
    }
}

/// Interval arithmetic. `None` stands for any value.
fn bounds(op: Op, width: u32, operands: &[&Expr]) -> Option<(u128, u128)> {
    let [a, b, c] = std::array::from_fn(|index| operands.get(index).map_or((0, 0), |it| it.bounds()));
    let ones = || u128::MAX.unbounded_shr((a.1 | b.1).leading_zeros());
    let (least, most) = match op {
        Op::And => (0, a.1.min(b.1)),
        Op::Or => (a.0.max(b.0), ones()),
        Op::Xor => (0, ones()),
        Op::Add => (a.0.checked_add(b.0)?, a.1.checked_add(b.1)?),
        Op::Sub => (a.0.checked_sub(b.1)?, a.1 - b.0),
        Op::Mul => (a.0.checked_mul(b.0)?, a.1.checked_mul(b.1)?),
        Op::DivUnsigned => (a.0.checked_div(b.1)?, a.1.checked_div(b.0)?),
        Op::Shr => (0, a.1),
        Op::Equal if a.1 < b.0 || b.1 < a.0 => (0, 0),
        Op::Below if a.1 < b.0 => (1, 1),
        Op::Below if a.0 >= b.1 => (0, 0),
        Op::Select => (b.0.min(c.0), b.1.max(c.1)),
        Op::Concat => (a.0 << operands[1].width | b.0, a.1 << operands[1].width | b.1),
        Op::Extract(low) => (a.0 >> low, a.1 >> low),
        _ => return None,
    };
    (most <= mask(width)).then_some((least, most))
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        self.width == other.width && self.digest() == other.digest()
    }
}

impl Eq for Expr {}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.op() {
            None => write!(f, "{:#x}:{}", self.value, self.width),
            Some(op) if self.depth() > 12 => write!(f, "{op:?}:{}[..]", self.width),
            Some(op) => write!(f, "{op:?}:{}{:?}", self.width, self.operands()),
        }
    }
}
