//! From the syntax tree to a [`Program`]: names, types, and the rules of C and of Pleiades.

mod builtin;
mod conversion;
mod declaration;
mod expression;
mod initializer;
mod postfix;
mod statement;
mod types;

use std::collections::{BTreeMap, BTreeSet};

use lang_c::ast::ExternalDeclaration;

use self::statement::Body;
use crate::error::{Checked, Mistake, Place, refuse};
use crate::network::Network;
use crate::program::{Expr, FunctionId, Op, Program, Storage, Type, Variable, VariableId};
use crate::syntax::{Sources, Syntax};

/// In milliseconds.
const DEFAULT_FAILURE_TIMEOUT: u32 = 3000;
const MAX_FAILURE_TIMEOUT: i128 = 3_600_000;

#[derive(Clone)]
enum Symbol {
    Variable(VariableId),
    Function(FunctionId),
    Constant(i128),
    Type { ty: Type, is_sensor: bool },
}

#[derive(Default)]
struct Scope {
    symbols: BTreeMap<String, (Symbol, Place)>,
    tags: BTreeMap<String, Type>,
}

struct Checker<'a> {
    sources: &'a Sources,
    syntax: &'a Syntax,
    program: Program,
    scopes: Vec<Scope>,
    /// The function that is being checked.
    body: Option<Body>,
    /// The names of all functions that have a definition.
    defined: BTreeSet<&'a str>,
    /// Global variables that have only been declared `extern` so far.
    undefined: BTreeSet<VariableId>,
    clock: Option<VariableId>,
    /// Within `sizeof`, a node-local variable needs no node.
    is_unevaluated: bool,
}

pub fn check(syntax: &Syntax, sources: &Sources, network: &Network) -> Checked<Program> {
    let definitions = syntax.unit.0.iter().filter_map(|item| match &item.node {
        ExternalDeclaration::FunctionDefinition(it) => types::name_of(&it.node.declarator),
        _ => None,
    });
    let mut checker = Checker {
        sources,
        syntax,
        program: Program::default(),
        scopes: vec![Scope::default()],
        body: None,
        defined: definitions.map(|name| name.node.name.as_str()).collect(),
        undefined: BTreeSet::new(),
        clock: None,
        is_unevaluated: false,
    };
    checker.program.types.set_bytes = network.set_bytes();
    for item in &syntax.unit.0 {
        match &item.node {
            ExternalDeclaration::Declaration(it) => drop(checker.declaration(it)?),
            ExternalDeclaration::StaticAssert(it) => checker.static_assert(it)?,
            ExternalDeclaration::FunctionDefinition(it) => checker.function(it)?,
        }
    }
    checker.check_definitions()?;
    checker.program.failure_timeout = checker.failure_timeout()?;
    Ok(checker.program)
}

impl Checker<'_> {
    fn find(&self, name: &str) -> Option<&Symbol> {
        self.scopes.iter().rev().find_map(|scope| scope.symbols.get(name)).map(|(symbol, _)| symbol)
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the file's scope stays")
    }

    /// What the user has declared by this name in the innermost scope. The names of built-in headers may be reused.
    fn redeclared(&self, name: &str) -> Option<&Symbol> {
        let (symbol, place) = self.scopes.last()?.symbols.get(name)?;
        (!self.sources.is_in_library(*place)).then_some(symbol)
    }

    fn declare(&mut self, name: &str, symbol: Symbol, place: Place) -> Checked<()> {
        if self.redeclared(name).is_some() {
            if self.sources.is_in_library(place) {
                let (_, own) = self.scope().symbols[name];
                refuse!(own, "{} declares `{name}` as well; include it first", self.sources.line(place).0);
            }
            refuse!(place, "`{name}` is already declared");
        }
        self.scope().symbols.insert(name.into(), (symbol, place));
        Ok(())
    }

    fn in_scope<T>(&mut self, check: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        self.scopes.push(Scope::default());
        let result = check(self);
        self.scopes.pop();
        result
    }

    fn undeclared(&self, name: &str, place: Place) -> Mistake {
        let declared = self.scopes.iter().flat_map(|scope| scope.symbols.keys()).map(String::as_str);
        let hint = match sysemu_text::closest(name, declared.chain(builtin::names())) {
            _ if self.defined.contains(name) => "; declare it before this use".into(),
            _ if matches!(name, "malloc" | "calloc" | "realloc" | "free") => {
                "; there is no heap, so use an array".into()
            }
            _ if matches!(name, "NULL" | "TRUE" | "FALSE") => "; add #include \"pleiades.h\"".into(),
            Some(other) if other == name => "; a built-in function can only be called".into(),
            Some(other) => format!("; did you mean `{other}`?"),
            None => String::new(),
        };
        place.mistake(format!("`{name}` is not declared{hint}"))
    }

    fn show(&self, ty: &Type) -> String {
        self.program.types.show(ty)
    }

    /// A new local variable that the program does not name.
    fn temporary(&mut self, name: &str, ty: Type, place: Place) -> Checked<VariableId> {
        let Some(body) = &self.body else {
            refuse!(place, "this is not a constant, so it can stand only in a function")
        };
        Ok(self.program.add(Variable::new(name, ty, place, Storage::Local(body.function))))
    }

    fn check_definitions(&self) -> Checked<()> {
        let mut first = None;
        let mut check = |full: &Expr| {
            full.walk(&mut |expr| {
                let name = match expr.op {
                    Op::Function(id) if self.program[id].body.is_none() => &self.program[id].name,
                    Op::Variable(id) | Op::At(id) if self.undefined.contains(&id) => &self.program[id].name,
                    _ => return,
                };
                let cause = format!("`{name}` is never defined; a program is one file, so #include its definition");
                first.get_or_insert(expr.place.mistake(cause));
            });
        };
        self.program.variables.iter().flat_map(|it| &it.initial).for_each(&mut check);
        self.program.function_ids().for_each(|id| self.program.each_expression(id, &mut check));
        first.map_or(Ok(()), Err)
    }

    fn failure_timeout(&mut self) -> Checked<u32> {
        let Some(&Symbol::Variable(id)) = self.find("failure_timeout") else { return Ok(DEFAULT_FAILURE_TIMEOUT) };
        let variable = &self.program[id];
        let value =
            variable.initial.first().filter(|_| variable.ty.is_integer()).and_then(|it| it.operands[1].constant());
        match value.map(|it| it.integer()) {
            Some(milliseconds @ 1..=MAX_FAILURE_TIMEOUT) => Ok(milliseconds as u32),
            _ => refuse!(
                variable.place,
                "`failure_timeout` needs an initial value of 1 to {MAX_FAILURE_TIMEOUT} milliseconds; above 32767, make it a long"
            ),
        }
    }
}
