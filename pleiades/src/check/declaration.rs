//! Declarations of variables, types and functions.

use std::sync::Arc;

use lang_c::ast::{
    Declaration, Expression, FunctionDefinition, Initializer, StaticAssert, StorageClassSpecifier as Class,
};
use lang_c::span::Node;

use super::statement::Body;
use super::types::{Annotations, Declared, name_of};
use super::{Checker, Symbol, builtin};
use crate::error::{Checked, Place, refuse};
use crate::program::{Device, Expr, Function, FunctionId, Op, Signature, Storage, Type, Variable, VariableId};

impl Checker<'_> {
    pub(super) fn static_assert(&mut self, assertion: &Node<StaticAssert>) -> Checked<()> {
        if self.integer_constant(&assertion.node.expression)? == 0 {
            refuse!(Place::of(assertion), "static assertion failed: {}", assertion.node.message.node.concat());
        }
        Ok(())
    }

    /// Returns what must run where the declaration stands.
    pub(super) fn declaration(&mut self, node: &Node<Declaration>) -> Checked<Vec<Expr>> {
        let (base, annotations) = self.specifiers(&node.node.specifiers, Place::of(node))?;
        let mut effects = Vec::new();
        for item in &node.node.declarators {
            let (declarator, initializer) = (&item.node.declarator, item.node.initializer.as_ref());
            let Some(name) = name_of(declarator) else { refuse!(Place::of(item), "this declares no name") };
            let (place, name) = (Place::of(name), name.node.name.as_str());
            let Declared { ty, annotations, .. } =
                self.declarator(base.clone(), annotations.clone(), Some(declarator))?;
            if annotations.is_module {
                refuse!(place, "`module` belongs before the definition of a function");
            }
            let is_typedef = annotations.class == Some(Class::Typedef);
            if initializer.is_some() && (is_typedef || matches!(ty, Type::Function(_))) {
                refuse!(place, "`{name}` is not a variable, so it cannot have a value");
            }
            if is_typedef {
                let is_sensor = annotations.is_sensor;
                Annotations { is_sensor: false, ..annotations }.refuse_all(place, "a type")?;
                if !matches!(self.redeclared(name), Some(Symbol::Type { ty: old, .. }) if *old == ty) {
                    self.declare(name, Symbol::Type { ty, is_sensor }, place)?;
                }
            } else if let Type::Function(signature) = ty {
                annotations.refuse_all(place, "a function")?;
                if self.defined.contains(name) || !builtin::names().any(|it| it == name) {
                    self.declare_function(name, signature, place, false)?;
                }
            } else {
                effects.extend(self.variable(name, ty, &annotations, initializer, place)?);
            }
        }
        Ok(effects)
    }

    fn variable(
        &mut self,
        name: &str,
        ty: Type,
        annotations: &Annotations,
        initializer: Option<&Node<Initializer>>,
        place: Place,
    ) -> Checked<Vec<Expr>> {
        let is_extern = annotations.class == Some(Class::Extern) && initializer.is_none();
        let is_automatic = self.body.is_some() && annotations.class != Some(Class::Static);
        let storage = match &self.body {
            Some(_) if is_extern => refuse!(place, "`extern` is supported only outside functions"),
            _ if annotations.is_nodelocal || annotations.is_sensor => Storage::Nodelocal,
            Some(body) if is_automatic => Storage::Local(body.function),
            _ => Storage::Static,
        };
        if storage == Storage::Nodelocal && is_automatic && initializer.is_some() && !annotations.is_sensor {
            refuse!(place, "a nodelocal variable gets its initial value once, at boot; make `{name}` static or global");
        }
        let id = self.declare_variable(Variable::new(name, ty, place, storage), is_extern, initializer.is_some())?;
        let variable = &mut self.program[id];
        variable.is_const |= annotations.is_const || name == "failure_timeout" && self.body.is_none();
        variable.is_unreliable |= annotations.is_unreliable;
        variable.is_loose |= annotations.is_loose || annotations.is_unreliable;
        let assignments = initializer.map(|it| self.initialize(id, &it.node, Place::of(it))).transpose()?;
        if !is_extern {
            self.object_size(&self.program[id].ty, place)?;
        }
        if let Some(default) = annotations.default {
            self.set_default(id, default)?;
        }
        if let Storage::Local(_) = storage {
            return Ok(self.local_initialization(id, assignments.unwrap_or_default(), place));
        }
        if let Some(assignments) = assignments {
            self.set_initial(id, assignments)?;
        }
        if annotations.is_sensor && !is_extern {
            self.connect_sensor(id)?;
        }
        Ok(Vec::new())
    }

    /// A global variable may be declared several times, and initialised once.
    fn declare_variable(&mut self, variable: Variable, is_extern: bool, has_value: bool) -> Checked<VariableId> {
        let (name, place) = (variable.name.clone(), variable.place);
        if let (Some(&Symbol::Variable(id)), None) = (self.redeclared(&name), &self.body) {
            let old = &mut self.program[id];
            let is_same = match (&old.ty, &variable.ty) {
                (Type::Array(a, m), Type::Array(b, n)) => a == b && (m == n || m.is_none() || n.is_none()),
                (old, new) => old == new,
            };
            if !is_same || old.storage != variable.storage || has_value && !old.initial.is_empty() {
                refuse!(place, "`{name}` is already declared, with another type or with a value");
            }
            if matches!(old.ty, Type::Array(_, None)) {
                old.ty = variable.ty;
            }
            self.undefined.retain(|&it| is_extern || it != id);
            return Ok(id);
        }
        let id = self.program.add(variable);
        self.undefined.extend(is_extern.then_some(id));
        self.declare(&name, Symbol::Variable(id), place).map(|()| id)
    }

    /// What the assignments leave out is zero.
    pub(super) fn local_initialization(&self, id: VariableId, mut assignments: Vec<Expr>, place: Place) -> Vec<Expr> {
        if assignments.first().is_none_or(|first| first.operands[0].variable().is_none()) {
            assignments.insert(0, Expr::new(Op::Clear(id), [], Type::Void, place));
        }
        assignments
    }

    fn set_default(&mut self, id: VariableId, value: &Node<Expression>) -> Checked<()> {
        let (place, variable) = (Place::of(value), &self.program[id]);
        if variable.storage != Storage::Nodelocal {
            refuse!(place, "only a nodelocal variable can have a default, and `{}` is central", variable.name);
        }
        let default = Variable::new(format!("{}_default", variable.name), variable.ty.clone(), place, Storage::Static);
        let default = self.program.add(default);
        let initializer = match &value.node {
            Expression::CompoundLiteral(literal) => Initializer::List(literal.node.initializer_list.clone()),
            _ => Initializer::Expression(Box::new(value.clone())),
        };
        let assignments = self.initialize(default, &initializer, place)?;
        self.program[id].default = Some(default);
        self.set_initial(default, assignments)
    }

    fn connect_sensor(&mut self, id: VariableId) -> Checked<()> {
        let sensor = &mut self.program[id];
        let channel = sensor.initial.pop().filter(|_| sensor.ty == Type::INT).and_then(|it| it.operands[1].constant());
        let Some(channel @ 0..=7) = channel.map(|it| it.integer()) else {
            refuse!(sensor.place, "a sensor names one channel of the ADC, as in `sensor {} = LIGHT;`", sensor.name)
        };
        let device = Variable {
            default: sensor.default,
            device: Some(Device::Adc(channel as u8)),
            ..Variable::new(sensor.name.clone(), Type::INT, sensor.place, Storage::Nodelocal)
        };
        self.program[id].sampled = Some(self.program.add(device));
        Ok(())
    }

    fn declare_function(
        &mut self,
        name: &str,
        signature: Arc<Signature>,
        place: Place,
        defines: bool,
    ) -> Checked<FunctionId> {
        let is_global = self.scopes.len() == 1;
        let known = match self.scopes[0].symbols.get(name) {
            Some(&(Symbol::Function(id), earlier)) => {
                let is_replaced =
                    self.sources.is_in_library(earlier) && (defines || self.program[id].signature != signature);
                (!is_replaced).then_some(id)
            }
            _ => None,
        };
        let id = known.unwrap_or(FunctionId(self.program.functions.len()));
        if known.is_none() {
            let function = Function { name: name.into(), place, signature, parameters: Vec::new(), body: None };
            self.program.functions.push(function);
            // A prototype in a block names the same function as a later definition.
            self.scopes[0].symbols.entry(name.into()).or_insert((Symbol::Function(id), place));
            if is_global && !matches!(self.find(name), Some(&Symbol::Function(it)) if it == id) {
                self.declare(name, Symbol::Function(id), place)?;
            }
        } else if self.program[id].signature != signature {
            let earlier = self.show(&Type::Function(self.program[id].signature.clone()));
            refuse!(place, "`{name}` was declared with another type, {earlier}");
        }
        if !is_global {
            self.scope().symbols.insert(name.into(), (Symbol::Function(id), place));
        }
        Ok(id)
    }

    pub(super) fn function(&mut self, node: &Node<FunctionDefinition>) -> Checked<()> {
        let FunctionDefinition { specifiers, declarator, statement, .. } = &node.node;
        let (base, annotations) = self.specifiers(specifiers, Place::of(node))?;
        let Declared { ty, annotations, parameters } = self.declarator(base, annotations, Some(declarator))?;
        let (Type::Function(signature), Some(name)) = (ty, name_of(declarator)) else {
            refuse!(Place::of(declarator), "only a function can have a body")
        };
        let (place, name) = (Place::of(name), name.node.name.as_str());
        annotations.refuse_all(place, "a function")?;
        if signature.result != Type::Void {
            self.object_size(&signature.result, place)?;
        }
        let id = self.declare_function(name, signature, place, true)?;
        if self.program[id].body.is_some() {
            refuse!(place, "`{name}` is already defined");
        }
        if annotations.is_module || name == "main" {
            if !parameters.is_empty() {
                refuse!(place, "`{name}` starts by itself, so it takes no parameters; write `{name}(void)`");
            }
            let modules = &mut self.program.modules;
            modules.insert(if name == "main" { 0 } else { modules.len() }, id);
        }
        self.body = Some(Body::new(id));
        let body = self.in_scope(|checker| {
            for parameter in parameters {
                let Some(name) = parameter.name else { refuse!(place, "each parameter of `{name}` needs a name") };
                let (place, name) = (Place::of(name), &name.node.name);
                checker.object_size(&parameter.ty, place)?;
                let variable = checker.program.add(Variable {
                    is_const: parameter.annotations.is_const,
                    is_loose: parameter.annotations.is_loose || parameter.annotations.is_unreliable,
                    ..Variable::new(name, parameter.ty, place, Storage::Local(id))
                });
                checker.declare(name, Symbol::Variable(variable), place)?;
                checker.program.functions[id.0].parameters.push(variable);
            }
            checker.function_body(statement)
        })?;
        let function = &mut self.program.functions[id.0];
        (function.body, function.place, self.body) = (Some(Arc::new(body)), place, None);
        Ok(())
    }
}
