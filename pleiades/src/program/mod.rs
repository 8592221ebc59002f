//! A checked program: names are resolved, and every conversion is explicit.

mod format;
mod types;
mod value;

use std::ops::{Index, IndexMut};
use std::sync::Arc;

pub use self::format::{Conversion, Format, Piece};
pub use self::types::{Field, Record, Signature, Type, Types};
pub use self::value::{Binary, Unary, Value};
use crate::error::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VariableId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FunctionId(pub usize);

/// Numbered within a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label(pub usize);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    #[default]
    Static,
    Local(FunctionId),
    Nodelocal,
}

/// Hardware that is read as if it were a node-local variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Adc(u8),
    Clock,
}

#[derive(Debug)]
pub struct Variable {
    pub name: String,
    pub ty: Type,
    pub place: Place,
    pub storage: Storage,
    pub is_const: bool,
    pub is_loose: bool,
    pub is_unreliable: bool,
    /// Assignments of constants to its parts, unless it is local. The rest is zero.
    pub initial: Vec<Expr>,
    /// The constant that stands in for it on a dead mote.
    pub default: Option<VariableId>,
    pub device: Option<Device>,
    /// For a sensor, the device that `wait` reads.
    pub sampled: Option<VariableId>,
}

impl Variable {
    pub fn new(name: impl Into<String>, ty: Type, place: Place, storage: Storage) -> Self {
        Self {
            name: name.into(),
            ty,
            place,
            storage,
            is_const: false,
            is_loose: false,
            is_unreliable: false,
            initial: Vec::new(),
            default: None,
            device: None,
            sampled: None,
        }
    }
}

#[derive(Debug)]
pub struct Function {
    pub name: String,
    pub place: Place,
    pub signature: Arc<Signature>,
    pub parameters: Vec<VariableId>,
    pub body: Option<Arc<Statement>>,
}

#[derive(Debug, Default)]
pub struct Program {
    pub types: Types,
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    /// `main` comes first, if there is one.
    pub modules: Vec<FunctionId>,
    /// In milliseconds.
    pub failure_timeout: u32,
}

impl Index<VariableId> for Program {
    type Output = Variable;

    fn index(&self, id: VariableId) -> &Variable {
        &self.variables[id.0]
    }
}

impl IndexMut<VariableId> for Program {
    fn index_mut(&mut self, id: VariableId) -> &mut Variable {
        &mut self.variables[id.0]
    }
}

impl Index<FunctionId> for Program {
    type Output = Function;

    fn index(&self, id: FunctionId) -> &Function {
        &self.functions[id.0]
    }
}

impl Program {
    pub fn add(&mut self, variable: Variable) -> VariableId {
        self.variables.push(variable);
        VariableId(self.variables.len() - 1)
    }

    pub fn variable_ids(&self) -> impl Iterator<Item = VariableId> + use<> {
        (0..self.variables.len()).map(VariableId)
    }

    pub fn function_ids(&self) -> impl Iterator<Item = FunctionId> + use<> {
        (0..self.functions.len()).map(FunctionId)
    }

    pub fn size_of(&self, id: VariableId) -> usize {
        self.types.size(&self[id].ty)
    }

    pub fn name(&self, id: VariableId, place: Place) -> Expr {
        Expr::new(Op::Variable(id), [], self[id].ty.clone(), place)
    }

    /// Calls `visit` with each full expression of a function.
    pub fn each_expression<'a>(&'a self, function: FunctionId, visit: &mut dyn FnMut(&'a Expr)) {
        if let Some(body) = &self[function].body {
            body.walk(&mut |statement| statement.expressions().into_iter().for_each(&mut *visit));
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Builtin {
    EmptyNodeset,
    NetworkNodes,
    Neighbors,
    /// These four change the set that is their last operand.
    AddNode,
    RemoveNode,
    GetFirst,
    GetNext,
    /// These three are for a set that is not stored anywhere.
    With,
    Without,
    First,
    Member,
    CountNodes,
    NodeId,
    NodeWithId,
    HopCount,
    NodeX,
    NodeY,
    Printf(Format),
    Snprintf(Format),
    Exit,
    Sleep,
    Math(&'static str),
}

impl Builtin {
    pub fn changes_set(&self) -> bool {
        matches!(self, Self::AddNode | Self::RemoveNode | Self::GetFirst | Self::GetNext)
    }
}

/// The operands are named in brackets.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// Also a null node or pointer, and with the type `void` no value at all.
    Integer(i128),
    Float(f32),
    /// An array, without its last zero.
    Text(Vec<u8>),
    Variable(VariableId),
    /// Its address.
    Function(FunctionId),
    /// (node)
    At(VariableId),
    /// (record)
    Field(usize),
    /// (array, index)
    Element,
    Dereference,
    Address,
    /// From an array to the address of its first element.
    Decay,
    Convert {
        is_written: bool,
    },
    Unary(Unary),
    /// A pointer comes first.
    Binary(Binary),
    And,
    Or,
    Conditional,
    Comma,
    /// (target, value)
    Assign,
    /// (target, value), computed in the type `within`.
    Update {
        operator: Binary,
        within: Type,
        is_postfix: bool,
    },
    /// Sets a local variable to zero, at its declaration.
    Clear(VariableId),
    /// (function, arguments...)
    Call,
    Builtin(Builtin),
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub op: Op,
    pub operands: Vec<Expr>,
    pub ty: Type,
    pub place: Place,
}

impl Expr {
    pub fn new(op: Op, operands: impl Into<Vec<Expr>>, ty: Type, place: Place) -> Self {
        Self { op, operands: operands.into(), ty, place }
    }

    pub fn integer(number: i128, ty: Type, place: Place) -> Self {
        Self::new(Op::Integer(number), [], ty, place)
    }

    pub fn assign(self, value: Self) -> Self {
        let (ty, place) = (self.ty.clone(), self.place);
        Self::new(Op::Assign, [self, value], ty, place)
    }

    /// Applies `op`, with this as its one operand.
    pub fn wrap(self, op: Op, ty: Type) -> Self {
        let place = self.place;
        Self::new(op, [self], ty, place)
    }

    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        visit(self);
        self.operands.iter().for_each(|operand| operand.walk(visit));
    }

    pub fn any(&self, test: &dyn Fn(&Expr) -> bool) -> bool {
        test(self) || self.operands.iter().any(|operand| operand.any(test))
    }

    /// Whether both were written alike.
    pub fn is_like(&self, other: &Self) -> bool {
        self.op == other.op
            && self.operands.len() == other.operands.len()
            && self.operands.iter().zip(&other.operands).all(|(one, other)| one.is_like(other))
    }

    /// What it is a field or an element of, or else itself.
    pub fn whole(&self) -> &Self {
        if matches!(self.op, Op::Field(_) | Op::Element) { self.operands[0].whole() } else { self }
    }

    pub fn is_lvalue(&self) -> bool {
        matches!(self.whole().op, Op::Variable(_) | Op::At(_) | Op::Dereference | Op::Text(_))
    }

    pub fn variable(&self) -> Option<VariableId> {
        if let Op::Variable(id) = self.op { Some(id) } else { None }
    }

    /// The function that it calls by name.
    pub fn callee(&self) -> Option<FunctionId> {
        match (&self.op, self.operands.first().map(|it| &it.op)) {
            (Op::Call, Some(Op::Function(id))) => Some(*id),
            _ => None,
        }
    }

    /// Its value, if it is made of numbers alone.
    pub fn constant(&self) -> Option<Value> {
        let operand = |index: usize| self.operands[index].constant();
        Some(match self.op {
            Op::Integer(number) => Value::Integer(number),
            Op::Float(number) => Value::Float(number),
            Op::Convert { .. } => operand(0)?.convert(&self.ty),
            Op::Unary(operator) => operand(0)?.unary(operator, &self.ty),
            Op::Binary(operator) if self.operands[0].ty.is_arithmetic() => {
                operand(0)?.binary(operator, operand(1)?, &self.ty).ok()?
            }
            Op::And => (operand(0)?.is_true() && operand(1)?.is_true()).into(),
            Op::Or => (operand(0)?.is_true() || operand(1)?.is_true()).into(),
            Op::Conditional => operand(if operand(0)?.is_true() { 1 } else { 2 })?,
            _ => return None,
        })
    }
}

#[derive(Debug)]
pub struct Cfor {
    pub place: Place,
    pub iterator: VariableId,
    pub nodes: Expr,
    pub tolerated_percent: u8,
    pub body: Statement,
}

#[derive(Debug)]
pub enum Statement {
    Expr(Expr),
    Block(Vec<Statement>),
    If(Expr, Box<Statement>, Box<Statement>),
    /// A do-while loop does not test first.
    Loop {
        condition: Expr,
        step: Option<Expr>,
        body: Box<Statement>,
        tests_first: bool,
    },
    Switch {
        value: Expr,
        cases: Vec<(i128, Label)>,
        default: Option<Label>,
        body: Box<Statement>,
    },
    Cfor(Box<Cfor>),
    Label(Label),
    Goto(Label),
    Break(Place),
    Continue,
    Return(Option<Expr>),
}

impl Statement {
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Statement)) {
        visit(self);
        match self {
            Self::Block(statements) => statements.iter().for_each(|it| it.walk(visit)),
            Self::If(_, then, otherwise) => [then, otherwise].into_iter().for_each(|it| it.walk(visit)),
            Self::Loop { body, .. } | Self::Switch { body, .. } => body.walk(visit),
            Self::Cfor(cfor) => cfor.body.walk(visit),
            _ => {}
        }
    }

    /// Its own, without those of the statements in it.
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Expr(it) | Self::If(it, ..) | Self::Switch { value: it, .. } | Self::Return(Some(it)) => vec![it],
            Self::Loop { condition, step, .. } => [condition].into_iter().chain(step).collect(),
            Self::Cfor(cfor) => vec![&cfor.nodes],
            _ => Vec::new(),
        }
    }
}
