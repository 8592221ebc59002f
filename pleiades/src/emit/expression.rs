//! Expressions as C. Implicit conversions are left to avr-gcc, which makes the same.

use super::Emitter;
use super::names::Names;
use crate::partition::{Effects, Nodecut, Reference};
use crate::program::{Binary, Builtin, Expr, Op, Type, Unary};

/// How tightly an operator binds. [`Binary::syntax`] has those in between.
const COMMA: u8 = 1;
const ASSIGNMENT: u8 = 2;
const CONDITIONAL: u8 = 3;
const PREFIX: u8 = 14;
const POSTFIX: u8 = 15;

pub fn quoted(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'\n' => "\\n".into(),
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", bytes.iter().map(escape).collect::<String>())
}

/// Spells the expressions of a plain function, or of one instruction of a nodecut.
pub struct Speller<'a> {
    pub emitter: &'a Emitter<'a>,
    pub instruction: Option<(&'a Nodecut, &'a Effects)>,
}

impl Speller<'_> {
    pub fn full(&self, expr: &Expr) -> String {
        self.operand(expr, COMMA)
    }

    pub fn argument(&self, expr: &Expr) -> String {
        self.operand(expr, ASSIGNMENT)
    }

    pub fn negated(&self, expr: &Expr) -> String {
        let opposite = |operator| self.full(&Expr { op: Op::Binary(operator), ..expr.clone() });
        match expr.op {
            Op::Unary(Unary::Not) => self.full(&expr.operands[0]),
            Op::Binary(Binary::Equal) => opposite(Binary::Unequal),
            Op::Binary(Binary::Unequal) => opposite(Binary::Equal),
            _ => format!("!{}", self.operand(expr, PREFIX)),
        }
    }

    fn operand(&self, expr: &Expr, least: u8) -> String {
        let (text, precedence) = self.spell(expr);
        if precedence < least { format!("({text})") } else { text }
    }

    fn spell(&self, expr: &Expr) -> (String, u8) {
        let (Emitter { program, names, .. }, operands) = (self.emitter, &expr.operands);
        let operand = |index: usize, least| self.operand(&operands[index], least);
        let infix = |sign: &str, precedence| {
            (format!("{} {sign} {}", operand(0, precedence), operand(1, precedence + 1)), precedence)
        };
        let assignment =
            |sign: &str| (format!("{} {sign}= {}", operand(0, PREFIX), operand(1, ASSIGNMENT)), ASSIGNMENT);
        // Parentheses keep `- -x` from becoming `--x`.
        let prefix = |sign: &str| (format!("{sign}{}", operand(0, if sign == "-" { POSTFIX } else { PREFIX })), PREFIX);
        match &expr.op {
            Op::Integer(number) => self.integer(*number, &expr.ty),
            Op::Float(number) => (format!("{number:?}f"), POSTFIX),
            Op::Text(text) => (quoted(text), POSTFIX),
            Op::Variable(id) => (names.variables[id.0].clone(), POSTFIX),
            Op::Function(id) => (names.functions[id.0].clone(), POSTFIX),
            Op::At(variable) => {
                let found = self.instruction.zip(operands[0].variable());
                let ((nodecut, effects), node) = found.expect("`@` stands in a nodecut, before a variable");
                let reference = Reference { variable: *variable, node };
                let access = if effects.references[&reference].writes { "PL_PUT" } else { "PL_GET" };
                let (name, number) = (&names.variables[variable.0], nodecut.references.range(..reference).count());
                (format!("{access}({name}, {number} /* {} */)", names.variables[node.0]), POSTFIX)
            }
            Op::Field(index) => {
                let field = Names::field(&program.types, &operands[0].ty, *index);
                match &operands[0] {
                    Expr { op: Op::Dereference, operands, .. } => {
                        (format!("{}->{field}", self.operand(&operands[0], POSTFIX)), POSTFIX)
                    }
                    record => (format!("{}.{field}", self.operand(record, POSTFIX)), POSTFIX),
                }
            }
            Op::Element => (format!("{}[{}]", operand(0, POSTFIX), operand(1, COMMA)), POSTFIX),
            Op::Dereference => prefix("*"),
            Op::Address => prefix("&"),
            Op::Convert { is_written } if *is_written || !expr.ty.is_arithmetic() => {
                prefix(&format!("({})", names.declare(&expr.ty, "")))
            }
            Op::Decay | Op::Convert { .. } => self.spell(&operands[0]),
            Op::Unary(Unary::Negate) => prefix("-"),
            Op::Unary(Unary::Complement) => prefix("~"),
            Op::Unary(Unary::Not) => prefix("!"),
            Op::Binary(operator) => infix(operator.syntax().0, operator.syntax().1),
            Op::And => infix("&&", 5),
            Op::Or => infix("||", 4),
            Op::Conditional => {
                let [condition, then, otherwise] = [0, 1, 2].map(|index| operand(index, CONDITIONAL + 1));
                (format!("{condition} ? {then} : {otherwise}"), CONDITIONAL)
            }
            Op::Comma => (self.list(operands).join(", "), COMMA),
            Op::Assign => assignment(""),
            Op::Update { operator, is_postfix: true, .. } => {
                (format!("{}{}", operand(0, POSTFIX), if *operator == Binary::Add { "++" } else { "--" }), POSTFIX)
            }
            Op::Update { operator, .. } => assignment(operator.syntax().0),
            Op::Clear(id) if program[*id].ty.is_scalar() => (format!("{} = 0", names.variables[id.0]), ASSIGNMENT),
            Op::Clear(id) => (format!("PL_CLEAR({})", names.variables[id.0]), POSTFIX),
            Op::Call => (format!("{}({})", operand(0, POSTFIX), self.list(&operands[1..]).join(", ")), POSTFIX),
            Op::Builtin(builtin) => (self.builtin(builtin, operands), POSTFIX),
        }
    }

    fn list(&self, all: &[Expr]) -> Vec<String> {
        all.iter().map(|it| self.argument(it)).collect()
    }

    fn integer(&self, number: i128, ty: &Type) -> (String, u8) {
        let suffix = match *ty {
            Type::Integer { bytes: bytes @ 2.., is_signed } => {
                format!("{}{}", if is_signed { "" } else { "U" }, "L".repeat(usize::from(bytes / 4)))
            }
            Type::Void | Type::Pointer(_) => {
                return (format!("({}){number}", self.emitter.names.declare(ty, "")), PREFIX);
            }
            _ => String::new(),
        };
        // The digits of the most negative number would have a wider type.
        if number < 0 {
            (format!("({}{suffix} - 1)", number + 1), POSTFIX)
        } else {
            (format!("{number}{suffix}"), POSTFIX)
        }
    }

    fn builtin(&self, builtin: &Builtin, operands: &[Expr]) -> String {
        let mut arguments = self.list(operands);
        if let (true, Some(last), Some(set)) = (builtin.changes_set(), arguments.last_mut(), operands.last()) {
            *last = format!("&{}", self.operand(set, PREFIX));
        }
        let name = match builtin {
            Builtin::EmptyNodeset => return "PL_EMPTY_NODESET".into(),
            Builtin::NetworkNodes => "get_network_nodes",
            Builtin::Neighbors => "get_neighbors",
            Builtin::AddNode => "add_node",
            Builtin::RemoveNode => "remove_node",
            Builtin::GetFirst => "get_first",
            Builtin::GetNext => "get_next",
            Builtin::With => "with",
            Builtin::Without => "without",
            Builtin::First => "first",
            Builtin::Member => "member",
            Builtin::CountNodes => "count_nodes",
            Builtin::NodeId => "node_id",
            Builtin::NodeWithId => "node_with_id",
            Builtin::HopCount => "hop_count",
            Builtin::NodeX => "node_x",
            Builtin::NodeY => "node_y",
            Builtin::Printf(format) | Builtin::Snprintf(format) => {
                let (name, position) = if let Builtin::Printf(_) = builtin { ("printf", 0) } else { ("snprintf", 2) };
                arguments.insert(position, format!("PL_TEXT({})", quoted(&format.text())));
                name
            }
            Builtin::Exit => "exit",
            Builtin::Sleep => unreachable!("a wait ends its nodecut"),
            Builtin::Math(name) => name,
        };
        format!("pl_{name}({})", arguments.join(", "))
    }
}
