//! Specifiers and declarators.

use std::sync::Arc;

use lang_c::ast::{
    ArraySize, DeclarationSpecifier, Declarator, DeclaratorKind, DerivedDeclarator, Ellipsis, EnumType, Expression,
    Extension, FunctionDeclarator, Identifier, PointerQualifier, SpecifierQualifier, StorageClassSpecifier,
    StructDeclaration, StructKind, StructType, TypeName, TypeOf, TypeQualifier, TypeSpecifier,
};
use lang_c::span::Node;

use super::{Checker, Symbol};
use crate::error::{Checked, Place, refuse};
use crate::program::{Field, Record, Signature, Type};

/// avr-gcc's limit.
const MAX_OBJECT_BYTES: usize = 32767;
const HARMLESS_ATTRIBUTES: [&str; 8] =
    ["unused", "used", "packed", "noinline", "always_inline", "noreturn", "const", "pure"];

/// What a declaration says besides the type.
#[derive(Clone, Default)]
pub(super) struct Annotations<'n> {
    pub class: Option<StorageClassSpecifier>,
    pub is_const: bool,
    pub is_nodelocal: bool,
    pub is_loose: bool,
    pub is_unreliable: bool,
    pub is_sensor: bool,
    pub is_module: bool,
    pub default: Option<&'n Node<Expression>>,
}

impl<'n> Annotations<'n> {
    fn add(&mut self, extensions: &'n [Node<Extension>]) -> Checked<()> {
        for extension in extensions {
            let place = Place::of(extension);
            let Extension::Attribute(attribute) = &extension.node else {
                refuse!(place, "this extension is not supported")
            };
            match attribute.name.node.as_str() {
                "__nodelocal" => self.is_nodelocal = true,
                "__loose" => self.is_loose = true,
                "__unreliable" => self.is_unreliable = true,
                "__sensor" => self.is_sensor = true,
                "__module" => self.is_module = true,
                "__default" => self.default = attribute.arguments.first(),
                name if HARMLESS_ATTRIBUTES.contains(&name.trim_matches('_')) => {}
                name => refuse!(place, "the attribute `{name}` is not supported"),
            }
        }
        Ok(())
    }

    /// For what is neither a variable nor a typedef. Parameters may be loose.
    pub fn refuse_nodelocal(&self, place: Place, what: &str) -> Checked<()> {
        if self.is_nodelocal || self.is_sensor || self.default.is_some() {
            refuse!(place, "{what} cannot be nodelocal or a sensor, or have a default; only a variable can");
        }
        Ok(())
    }

    pub fn refuse_all(&self, place: Place, what: &str) -> Checked<()> {
        if self.is_loose || self.is_unreliable {
            refuse!(place, "{what} cannot be loose or unreliable; only a variable can");
        }
        self.refuse_nodelocal(place, what)
    }
}

pub(super) struct Parameter<'n> {
    pub name: Option<&'n Node<Identifier>>,
    pub ty: Type,
    pub annotations: Annotations<'n>,
}

pub(super) struct Declared<'n> {
    pub ty: Type,
    pub annotations: Annotations<'n>,
    /// Those of the function that is declared, if it is one.
    pub parameters: Vec<Parameter<'n>>,
}

pub(super) fn name_of(declarator: &Node<Declarator>) -> Option<&Node<Identifier>> {
    match &declarator.node.kind.node {
        DeclaratorKind::Abstract => None,
        DeclaratorKind::Identifier(name) => Some(name),
        DeclaratorKind::Declarator(inner) => name_of(inner),
    }
}

impl Checker<'_> {
    pub(super) fn specifiers<'n>(
        &mut self,
        specifiers: &'n [Node<DeclarationSpecifier>],
        place: Place,
    ) -> Checked<(Type, Annotations<'n>)> {
        let (mut words, mut annotations) = (Vec::new(), Annotations::default());
        for specifier in specifiers {
            match &specifier.node {
                DeclarationSpecifier::StorageClass(class) => annotations.class = Some(class.node.clone()),
                DeclarationSpecifier::TypeSpecifier(word) => words.push(word),
                DeclarationSpecifier::TypeQualifier(it) => annotations.is_const |= is_const(it)?,
                DeclarationSpecifier::Function(_) => {}
                DeclarationSpecifier::Alignment(it) => refuse!(Place::of(it), "_Alignas is not supported"),
                DeclarationSpecifier::Extension(extensions) => annotations.add(extensions)?,
            }
        }
        if annotations.class == Some(StorageClassSpecifier::ThreadLocal) {
            refuse!(
                place,
                "_Thread_local is not supported; a variable that is declared in a cfor is private to an iteration"
            );
        }
        Ok((self.base_type(&words, &mut annotations, place)?, annotations))
    }

    fn qualified_type(&mut self, specifiers: &[Node<SpecifierQualifier>], place: Place) -> Checked<Type> {
        let (mut words, mut annotations) = (Vec::new(), Annotations::default());
        for specifier in specifiers {
            match &specifier.node {
                SpecifierQualifier::TypeSpecifier(word) => words.push(word),
                SpecifierQualifier::TypeQualifier(it) => annotations.is_const |= is_const(it)?,
                SpecifierQualifier::Extension(extensions) => annotations.add(extensions)?,
            }
        }
        let ty = self.base_type(&words, &mut annotations, place)?;
        annotations.refuse_all(place, "a member or a type")?;
        Ok(ty)
    }

    pub(super) fn type_name(&mut self, name: &Node<TypeName>) -> Checked<Type> {
        let base = self.qualified_type(&name.node.specifiers, Place::of(name))?;
        Ok(self.declarator(base, Annotations::default(), name.node.declarator.as_ref())?.ty)
    }

    fn base_type(
        &mut self,
        words: &[&Node<TypeSpecifier>],
        annotations: &mut Annotations,
        place: Place,
    ) -> Checked<Type> {
        use TypeSpecifier as Word;
        if let [only] = words {
            match &only.node {
                Word::Void => return Ok(Type::Void),
                Word::Bool => return Ok(Type::Bool),
                Word::Float | Word::Double => return Ok(Type::Float),
                Word::Struct(record) => return self.record(record),
                Word::Enum(enumeration) => return self.enumeration(enumeration),
                Word::TypeOf(of) => {
                    return match &of.node {
                        TypeOf::Expression(expression) => self.type_of(expression),
                        TypeOf::Type(name) => self.type_name(name),
                    };
                }
                Word::TypedefName(name) => {
                    let Some(Symbol::Type { ty, is_sensor }) = self.find(&name.node.name) else {
                        refuse!(Place::of(name), "the type `{}` is not supported", name.node.name)
                    };
                    annotations.is_sensor |= is_sensor;
                    return Ok(ty.clone());
                }
                _ => {}
            }
        }
        let count = |word: Word| words.iter().filter(|it| it.node == word).count();
        let [chars, shorts, ints, longs, doubles, signed, unsigned] =
            [Word::Char, Word::Short, Word::Int, Word::Long, Word::Double, Word::Signed, Word::Unsigned].map(count);
        let is_known = !words.is_empty() && chars + shorts + ints + longs + doubles + signed + unsigned == words.len();
        let bytes = match (chars, shorts, ints, longs, doubles) {
            (0, 0, 0, 1, 1) if words.len() == 2 => return Ok(Type::Float),
            _ if !is_known || signed + unsigned > 1 => 0,
            (1, 0, 0, 0, 0) => 1,
            (0, 0 | 1, 0 | 1, 0, 0) => 2,
            (0, 0, 0 | 1, 1 | 2, 0) => 4 * longs as u8,
            _ => 0,
        };
        if bytes == 0 {
            refuse!(place, "this type is not supported");
        }
        Ok(Type::Integer { bytes, is_signed: unsigned == 0 })
    }

    fn record(&mut self, node: &Node<StructType>) -> Checked<Type> {
        let (place, StructType { kind, identifier, declarations }) = (Place::of(node), &node.node);
        let (tag, is_union) = (identifier.as_ref().map(|it| it.node.name.clone()), kind.node == StructKind::Union);
        match tag.as_deref() {
            Some("__node") => return Ok(Type::Node),
            Some("__nodeset") => return Ok(Type::Nodeset),
            _ => {}
        }
        let searched = if declarations.is_some() { 1 } else { self.scopes.len() };
        let known = self.scopes.iter().rev().take(searched).find_map(|scope| scope.tags.get(tag.as_ref()?));
        let records = &self.program.types.records;
        let index = match known {
            Some(&Type::Record(index)) if records[index].is_union == is_union => index,
            Some(_) => refuse!(place, "`{}` is already the tag of another kind of type", tag.unwrap_or_default()),
            None => {
                let index = records.len();
                self.scope().tags.extend(tag.clone().map(|tag| (tag, Type::Record(index))));
                self.program.types.records.push(Record { tag, is_union, ..Record::default() });
                index
            }
        };
        let Some(declarations) = declarations else { return Ok(Type::Record(index)) };
        let (mut fields, mut size) = (Vec::<Field>::new(), 0);
        for (name, ty, place) in self.members(declarations)? {
            if name.is_some() && fields.iter().any(|field| field.name == name) {
                refuse!(place, "there is already a member `{}`", name.unwrap_or_default());
            }
            let offset = if is_union { 0 } else { size };
            size = size.max(offset + self.object_size(&ty, place)?);
            fields.push(Field { name, ty, offset });
        }
        let types = &mut self.program.types;
        if types.records[index].size.replace(size).is_some() {
            refuse!(place, "{} is already defined", types.show(&Type::Record(index)));
        }
        if fields.is_empty() {
            refuse!(place, "a structure or a union needs a member");
        }
        types.records[index].fields = fields;
        types.definition_order.push(index);
        self.object_size(&Type::Record(index), place).map(|_| Type::Record(index))
    }

    fn members(&mut self, declarations: &[Node<StructDeclaration>]) -> Checked<Vec<(Option<String>, Type, Place)>> {
        let mut members = Vec::new();
        for declaration in declarations {
            let field = match &declaration.node {
                StructDeclaration::Field(field) => &field.node,
                StructDeclaration::StaticAssert(assertion) => {
                    self.static_assert(assertion)?;
                    continue;
                }
            };
            let base = self.qualified_type(&field.specifiers, Place::of(declaration))?;
            let is_untagged = matches!(base, Type::Record(index) if self.program.types.records[index].tag.is_none());
            if field.declarators.is_empty() && is_untagged {
                members.push((None, base.clone(), Place::of(declaration)));
            }
            for member in &field.declarators {
                if member.node.bit_width.is_some() {
                    refuse!(Place::of(member), "bit-fields are not supported; use a uint8_t");
                }
                let declarator = member.node.declarator.as_ref();
                let declared = self.declarator(base.clone(), Annotations::default(), declarator)?;
                declared.annotations.refuse_all(Place::of(member), "a member")?;
                members.push((
                    declarator.and_then(name_of).map(|it| it.node.name.clone()),
                    declared.ty,
                    Place::of(member),
                ));
            }
        }
        Ok(members)
    }

    fn enumeration(&mut self, node: &Node<EnumType>) -> Checked<Type> {
        let mut next = 0;
        for enumerator in &node.node.enumerators {
            let (name, place) = (&enumerator.node.identifier.node.name, Place::of(enumerator));
            let value = enumerator.node.expression.as_ref().map_or(Ok(next), |it| self.integer_constant(it))?;
            if i16::try_from(value).is_err() {
                refuse!(place, "`{name}` is {value}, which does not fit an int of 16 bits; use #define");
            }
            self.declare(name, Symbol::Constant(value), place)?;
            next = value + 1;
        }
        Ok(Type::INT)
    }

    /// The size of a type that an object can have.
    pub(super) fn object_size(&self, ty: &Type, place: Place) -> Checked<usize> {
        match self.program.types.checked_size(ty) {
            None => refuse!(place, "the size of {} is not known", self.show(ty)),
            Some(size) if size > MAX_OBJECT_BYTES => {
                refuse!(place, "{} has {size} bytes, and a mote has 4096 bytes of RAM", self.show(ty))
            }
            Some(size) => Ok(size),
        }
    }

    pub(super) fn declarator<'n>(
        &mut self,
        ty: Type,
        annotations: Annotations<'n>,
        mut declarator: Option<&'n Node<Declarator>>,
    ) -> Checked<Declared<'n>> {
        let mut declared = Declared { ty, annotations, parameters: Vec::new() };
        while let Some(Node { node: Declarator { kind, derived, extensions }, .. }) = declarator {
            declared.annotations.add(extensions)?;
            let (pointers, suffixes): (Vec<_>, Vec<_>) =
                derived.iter().partition(|it| matches!(it.node, DerivedDeclarator::Pointer(_)));
            for part in pointers.into_iter().chain(suffixes.into_iter().rev()) {
                self.derive(&mut declared, part)?;
            }
            declarator = if let DeclaratorKind::Declarator(inner) = &kind.node { Some(inner) } else { None };
        }
        Ok(declared)
    }

    fn derive<'n>(&mut self, declared: &mut Declared<'n>, part: &'n Node<DerivedDeclarator>) -> Checked<()> {
        let place = Place::of(part);
        declared.parameters = match &part.node {
            DerivedDeclarator::Pointer(qualifiers) => {
                (declared.ty, declared.annotations.is_const) = (declared.ty.pointer(), false);
                for qualifier in qualifiers {
                    match &qualifier.node {
                        PointerQualifier::TypeQualifier(it) => declared.annotations.is_const |= is_const(it)?,
                        PointerQualifier::Extension(extensions) => declared.annotations.add(extensions)?,
                    }
                }
                return Ok(());
            }
            DerivedDeclarator::Array(array) => {
                let length = match &array.node.size {
                    ArraySize::Unknown | ArraySize::VariableUnknown => None,
                    ArraySize::VariableExpression(it) | ArraySize::StaticExpression(it) => Some(self.array_length(it)?),
                };
                self.object_size(&declared.ty, place)?;
                declared.ty = Type::Array(Arc::new(declared.ty.clone()), length);
                return Ok(());
            }
            DerivedDeclarator::Function(function) => self.in_scope(|checker| checker.parameters(function))?,
            DerivedDeclarator::KRFunction(names) if names.is_empty() => Vec::new(),
            DerivedDeclarator::KRFunction(_) => refuse!(place, "each parameter needs a type"),
            DerivedDeclarator::Block(_) => refuse!(place, "blocks are not supported"),
        };
        if matches!(declared.ty, Type::Array(..) | Type::Function(_)) {
            refuse!(place, "a function cannot return {}", self.show(&declared.ty));
        }
        let parameters = declared.parameters.iter().map(|it| it.ty.clone()).collect();
        declared.ty = Type::Function(Arc::new(Signature { result: declared.ty.clone(), parameters }));
        Ok(())
    }

    fn array_length(&mut self, length: &Node<Expression>) -> Checked<usize> {
        let value = self.value(length)?;
        match value.constant().filter(|_| value.ty.is_integer()).map(|it| it.integer()) {
            None => refuse!(value.place, "the length of an array must be a constant integer"),
            Some(count @ 1..=32767) => Ok(count as usize),
            Some(count) => refuse!(value.place, "an array cannot have {count} elements"),
        }
    }

    fn parameters<'n>(&mut self, function: &'n Node<FunctionDeclarator>) -> Checked<Vec<Parameter<'n>>> {
        if function.node.ellipsis == Ellipsis::Some {
            refuse!(
                Place::of(function),
                "functions with `...` are not supported; a macro can pass its arguments to printf"
            );
        }
        let mut parameters = Vec::new();
        for parameter in &function.node.parameters {
            let (place, declarator) = (Place::of(parameter), parameter.node.declarator.as_ref());
            let (base, annotations) = self.specifiers(&parameter.node.specifiers, place)?;
            let Declared { ty, mut annotations, .. } = self.declarator(base, annotations, declarator)?;
            annotations.refuse_nodelocal(place, "a parameter")?;
            let ty = match ty {
                Type::Void if function.node.parameters.len() == 1 && declarator.is_none() => break,
                Type::Void => refuse!(place, "a parameter cannot be void"),
                Type::Array(element, _) => {
                    annotations.is_const = false;
                    element.pointer()
                }
                Type::Function(_) => ty.pointer(),
                ty => ty,
            };
            parameters.push(Parameter { name: declarator.and_then(name_of), ty, annotations });
        }
        Ok(parameters)
    }
}

fn is_const(qualifier: &Node<TypeQualifier>) -> Checked<bool> {
    if qualifier.node == TypeQualifier::Atomic {
        refuse!(Place::of(qualifier), "_Atomic is not supported; a cfor locks its variables by itself");
    }
    Ok(qualifier.node == TypeQualifier::Const)
}
