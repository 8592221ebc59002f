//! Names in the generated C. They are the user's own wherever those are free, so that gdb knows them.

use std::collections::BTreeSet;

use crate::partition::Calls;
use crate::program::{Program, Storage, Type, Types};

/// The loader, the assembler, or code that avr-gcc generates gives these a meaning.
const RESERVED: &str = "main mote_id TOS_NODE_ID lo8 hi8 hh8 hlo8 hhi8 pm gs memcpy memset memmove memcmp abort exit \
                        sqrt fabs floor ceil round sin cos tan exp log pow atan2 fmod";

pub struct Names {
    pub variables: Vec<String>,
    pub functions: Vec<String>,
    records: Vec<String>,
}

/// Reserves `wanted`, or else that with a number.
fn claim(taken: &mut BTreeSet<String>, wanted: &str) -> String {
    let is_ours = ["pl_", "PL_", "__"].iter().any(|prefix| wanted.starts_with(prefix));
    let base = if is_ours { format!("user_{wanted}") } else { wanted.into() };
    let (mut name, mut number) = (base.clone(), 1);
    while !taken.insert(name.clone()) {
        number += 1;
        name = format!("{base}_{number}");
    }
    name
}

impl Names {
    pub fn of(program: &Program, calls: &Calls) -> Self {
        let mut taken: BTreeSet<_> = RESERVED.split(' ').map(String::from).collect();
        let functions = program.function_ids().map(|id| match calls.plain.contains(&id) {
            true => claim(&mut taken, &program[id].name),
            false => String::new(),
        });
        let functions = functions.collect();
        let mut variables = vec![String::new(); program.variables.len()];
        for id in program.variable_ids().filter(|&id| !calls.is_on_stack(program, id)) {
            variables[id.0] = claim(&mut taken, &program[id].name);
        }
        for &function in &calls.plain {
            let mut taken = taken.clone();
            for id in program.variable_ids().filter(|&id| program[id].storage == Storage::Local(function)) {
                variables[id.0] = claim(&mut taken, &program[id].name);
            }
        }
        let mut tags = BTreeSet::new();
        let records = program.types.records.iter().map(|record| {
            let tag = claim(&mut tags, record.tag.as_deref().unwrap_or("unnamed"));
            format!("{} {tag}", if record.is_union { "union" } else { "struct" })
        });
        Self { variables, functions, records: records.collect() }
    }

    pub fn declare(&self, ty: &Type, name: &str) -> String {
        Types::declare(ty, name, &|ty| match ty {
            Type::Record(index) => self.records[*index].clone(),
            Type::Node => "pl_node".into(),
            _ => "pl_nodeset".into(),
        })
    }

    pub fn field(types: &Types, record: &Type, index: usize) -> String {
        match &types.fields(record)[index].name {
            Some(name) if name.starts_with("PL_") => format!("pl_field_{name}"),
            Some(name) => name.clone(),
            None => format!("pl_field_{index}"),
        }
    }
}
