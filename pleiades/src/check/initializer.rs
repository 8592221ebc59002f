//! Initialisers, as assignments to the parts of a variable.

use lang_c::ast::{Designator, Initializer, InitializerListItem};
use lang_c::span::Node;

use super::Checker;
use crate::error::{Checked, Place, refuse};
use crate::program::{Builtin, Expr, Op, Storage, Type, VariableId};

/// An array or a record, and the index of its part that comes next.
type Position = (Expr, usize);

impl Checker<'_> {
    /// This also gives an array its length, if it has none.
    pub(super) fn initialize(&mut self, id: VariableId, initializer: &Initializer, place: Place) -> Checked<Vec<Expr>> {
        let (target, mut assignments) = (self.program.name(id, place), Vec::new());
        if !matches!(target.ty, Type::Array(_, None)) {
            self.object_size(&target.ty, self.program[id].place)?;
        }
        let length = match initializer {
            Initializer::List(items) => self.fill_from_list(target, items, &mut assignments)?,
            Initializer::Expression(value) => {
                let value = self.expression(value)?;
                self.fill(target, value, &mut assignments)?
            }
        };
        if let Type::Array(_, unknown @ None) = &mut self.program[id].ty {
            if length == 0 {
                refuse!(place, "an array cannot have 0 elements");
            }
            *unknown = Some(length);
        }
        Ok(assignments)
    }

    pub(super) fn set_initial(&mut self, id: VariableId, mut assignments: Vec<Expr>) -> Checked<()> {
        assignments.retain(|it| it.operands[1].op != Op::Builtin(Builtin::EmptyNodeset));
        if let Some(value) = assignments.iter().map(|it| &it.operands[1]).find(|it| !self.is_link_time_constant(it)) {
            refuse!(value.place, "this is not a constant; assign it in a function");
        }
        self.program[id].initial = assignments;
        Ok(())
    }

    fn is_link_time_constant(&self, value: &Expr) -> bool {
        match value.op {
            Op::Function(_) => true,
            Op::Address | Op::Decay => self.has_fixed_address(&value.operands[0]),
            Op::Convert { .. } | Op::Binary(_) if value.ty.pointee().is_some() => {
                value.operands.iter().all(|it| self.is_link_time_constant(it))
            }
            _ => value.constant().is_some(),
        }
    }

    fn has_fixed_address(&self, object: &Expr) -> bool {
        match object.op {
            Op::Text(_) => true,
            Op::Variable(id) => self.program[id].storage == Storage::Static,
            Op::Field(_) | Op::Element => {
                self.has_fixed_address(&object.operands[0])
                    && object.operands[1..].iter().all(|it| it.constant().is_some())
            }
            _ => false,
        }
    }

    /// Returns how many elements it gave, if the target is an array.
    fn fill(&mut self, target: Expr, value: Expr, assignments: &mut Vec<Expr>) -> Checked<usize> {
        if let (Op::Text(text), Type::Array(element, length)) = (&value.op, &target.ty)
            && is_text_for(&value, &target.ty)
        {
            if length.is_some_and(|length| text.len() > length) {
                refuse!(value.place, "this text is too long for {}", self.show(&target.ty));
            }
            for (index, &byte) in text.iter().enumerate() {
                let byte = self.assignable(Expr::integer(byte.into(), Type::INT, value.place), element)?;
                assignments.push(self.part(&(target.clone(), index)).assign(byte));
            }
            return Ok(text.len() + 1);
        }
        // `{0}` suits every type.
        if target.ty != Type::Nodeset || value.op != Op::Integer(0) {
            let value = self.decayed(value).and_then(|value| self.assignable(value, &target.ty))?;
            assignments.push(target.assign(value));
        }
        Ok(0)
    }

    fn fill_from_list(
        &mut self,
        target: Expr,
        items: &[Node<InitializerListItem>],
        assignments: &mut Vec<Expr>,
    ) -> Checked<usize> {
        let (mut path, mut length) = (vec![(target.clone(), 0)], 0);
        for item in items {
            let place = Place::of(item);
            let value = match &item.node.initializer.node {
                Initializer::Expression(value) => Some(self.expression(value)?),
                Initializer::List(_) => None,
            };
            let is_whole = !is_aggregate(&target.ty) || value.as_ref().is_some_and(|it| is_text_for(it, &target.ty));
            if is_whole && item.node.designation.is_empty() {
                return match value {
                    Some(value) if items.len() == 1 => self.fill(target, value, assignments),
                    _ => refuse!(place, "{} takes one value", self.show(&target.ty)),
                };
            }
            if item.node.designation.is_empty() {
                while path.last().is_some_and(|(whole, index)| *index >= self.part_count(&whole.ty)) {
                    path.pop();
                    path.last_mut().into_iter().for_each(|position| self.advance(position));
                }
            } else {
                path = self.designated(&target, &item.node.designation)?;
            }
            let Some(position) = path.last() else {
                refuse!(place, "there are too many values for {}", self.show(&target.ty))
            };
            let mut part = self.part(position);
            length = length.max(path[0].1 + 1);
            if let Some(value) = value {
                // Inner braces may be left out.
                while is_aggregate(&part.ty) && part.ty != value.ty && !is_text_for(&value, &part.ty) {
                    path.push((part, 0));
                    part = self.part(&path[path.len() - 1]);
                }
                self.fill(part, value, assignments)?;
            } else if let Initializer::List(items) = &item.node.initializer.node {
                self.fill_from_list(part, items, assignments)?;
            }
            path.last_mut().into_iter().for_each(|position| self.advance(position));
        }
        Ok(length)
    }

    fn designated(&mut self, target: &Expr, designators: &[Node<Designator>]) -> Checked<Vec<Position>> {
        let (mut path, mut whole) = (Vec::new(), target.clone());
        for designator in designators {
            let place = Place::of(designator);
            let indexes = match (&designator.node, &whole.ty) {
                (Designator::Member(name), _) => self.field_path(&whole.ty, name)?,
                (Designator::Index(index), Type::Array(_, length)) => {
                    let index = usize::try_from(self.integer_constant(index)?).ok();
                    let index = index.filter(|&index| index < length.unwrap_or(i16::MAX as usize));
                    vec![index.ok_or_else(|| place.mistake("this index is outside the array"))?]
                }
                _ => refuse!(place, "this designator is not supported for {}", self.show(&whole.ty)),
            };
            for index in indexes {
                path.push((whole, index));
                whole = self.part(&path[path.len() - 1]);
            }
        }
        Ok(path)
    }

    fn part_count(&self, ty: &Type) -> usize {
        if let Type::Array(_, length) = ty { length.unwrap_or(usize::MAX) } else { self.program.types.fields(ty).len() }
    }

    fn advance(&self, (whole, index): &mut Position) {
        let is_union = matches!(whole.ty, Type::Record(record) if self.program.types.records[record].is_union);
        *index = if is_union { usize::MAX } else { *index + 1 };
    }

    fn part(&self, (whole, index): &Position) -> Expr {
        let Type::Array(element, _) = &whole.ty else { return self.field(whole.clone(), *index) };
        let index = Expr::integer(*index as i128, Type::INT, whole.place);
        Expr::new(Op::Element, [whole.clone(), index], (**element).clone(), whole.place)
    }
}

fn is_aggregate(ty: &Type) -> bool {
    matches!(ty, Type::Array(..) | Type::Record(_))
}

fn is_text_for(value: &Expr, ty: &Type) -> bool {
    matches!((&value.op, ty), (Op::Text(_), Type::Array(element, _)) if matches!(**element, Type::Integer { bytes: 1, .. }))
}
