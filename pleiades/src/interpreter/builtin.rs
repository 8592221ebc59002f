//! The built-in functions. A node is its mote's index plus one.

use super::{Interpreter, Run, Stop};
use crate::error::Place;
use crate::program::{Builtin, Expr, Type, Value};

impl Interpreter<'_> {
    pub(super) fn members(&self, set: &Value) -> Vec<usize> {
        let Value::Bytes(bytes) = set else { return Vec::new() };
        (1..=self.network.motes.len()).filter(|node| bytes[(node - 1) / 8] >> ((node - 1) % 8) & 1 == 1).collect()
    }

    fn nodeset(&self, members: impl IntoIterator<Item = usize>, cursor: u8) -> Value {
        let mut bytes = vec![0; self.network.set_bytes()];
        members.into_iter().filter(|&node| node > 0).for_each(|node| bytes[(node - 1) / 8] |= 1 << ((node - 1) % 8));
        bytes.push(cursor);
        Value::Bytes(bytes)
    }

    pub(super) fn builtin(&mut self, builtin: &Builtin, operands: &[Expr], place: Place) -> Run<Value> {
        let (by_value, changed) = operands.split_at(operands.len() - usize::from(builtin.changes_set()));
        let mut values = by_value.iter().map(|it| self.evaluate(it)).collect::<Run<Vec<_>>>()?;
        let changed = changed.first().map(|set| self.address(set)).transpose()?;
        values.extend(changed.map(|address| self.load(address, &Type::Nodeset, place)).transpose()?);

        let motes = &self.network.motes;
        let number = |index: usize| values[index].integer() as usize;
        let mote = |index: usize| number(index).checked_sub(1).filter(|&mote| mote < motes.len());
        let (mut members, cursor) = match values.last() {
            Some(set @ Value::Bytes(bytes)) => (self.members(set), bytes[bytes.len() - 1]),
            _ => (Vec::new(), 0),
        };
        let integer = |number: usize| Value::Integer(number as i128);
        let (result, set) = match builtin {
            Builtin::AddNode | Builtin::With | Builtin::RemoveNode | Builtin::Without => {
                members.retain(|&node| node != number(0));
                members
                    .extend(mote(0).filter(|_| matches!(builtin, Builtin::AddNode | Builtin::With)).map(|it| it + 1));
                let set = self.nodeset(members, cursor);
                (set.clone(), set)
            }
            Builtin::GetFirst | Builtin::First | Builtin::GetNext => {
                let after = if *builtin == Builtin::GetNext { cursor.into() } else { 0 };
                let next = members.iter().copied().find(|&node| node > after);
                (integer(next.unwrap_or(0)), self.nodeset(members, next.unwrap_or(motes.len()) as u8))
            }
            Builtin::EmptyNodeset => return Ok(self.nodeset([], 0)),
            Builtin::NetworkNodes => return Ok(self.nodeset(1..=motes.len(), 0)),
            Builtin::Neighbors => {
                return Ok(self.nodeset(mote(0).iter().flat_map(|&it| &motes[it].neighbors).map(|it| it + 1), 0));
            }
            Builtin::Member => return Ok(members.contains(&number(0)).into()),
            Builtin::CountNodes => return Ok(integer(members.len())),
            Builtin::NodeId => return Ok(Value::Integer(mote(0).map_or(-1, |it| motes[it].id.into()))),
            Builtin::NodeWithId => {
                return Ok(integer(motes.iter().position(|it| usize::from(it.id) == number(0)).map_or(0, |it| it + 1)));
            }
            Builtin::HopCount => {
                return Ok(Value::Integer(mote(0).zip(mote(1)).map_or(-1, |(a, b)| self.network.hops[a][b].into())));
            }
            Builtin::NodeX | Builtin::NodeY => {
                let axis = usize::from(*builtin == Builtin::NodeY);
                return Ok(Value::Integer(mote(0).map_or(0, |it| motes[it].position[axis].into())));
            }
            Builtin::Printf(format) => {
                let text = self.format(format, &values, place)?;
                self.output.extend(&text);
                let diverges = self.expected.is_some_and(|expected| !expected.starts_with(&self.output));
                return if diverges { Err(Stop::Diverged) } else { Ok(integer(text.len())) };
            }
            Builtin::Snprintf(format) => {
                let text = self.format(format, &values[2..], place)?;
                if let Some(room) = number(1).checked_sub(1) {
                    let kept = [&text[..room.min(text.len())], &[0]].concat();
                    self.memory.bytes(number(0), kept.len(), place)?.copy_from_slice(&kept);
                }
                return Ok(integer(text.len()));
            }
            Builtin::Exit => return Err(Stop::Exit),
            Builtin::Sleep => {
                let period = number(0) as u32;
                let left = self.milliseconds.checked_rem(period).map_or(0, |past| period - past);
                self.milliseconds = self.milliseconds.wrapping_add(left);
                return Ok(integer(0));
            }
            Builtin::Math(name) => {
                return Ok(Value::Float(math(name, values[0].float(), values[values.len() - 1].float())));
            }
        };
        changed.map_or(Ok(()), |address| self.store(address, &Type::Nodeset, set, place))?;
        Ok(result)
    }
}

fn math(name: &str, x: f32, y: f32) -> f32 {
    match name {
        "sqrt" => x.sqrt(),
        "fabs" => x.abs(),
        "floor" => x.floor(),
        "ceil" => x.ceil(),
        "round" => x.round(),
        "sin" => x.sin(),
        "cos" => x.cos(),
        "tan" => x.tan(),
        "exp" => x.exp(),
        "log" => x.ln(),
        "pow" => x.powf(y),
        "atan2" => x.atan2(y),
        _ => x % y,
    }
}
