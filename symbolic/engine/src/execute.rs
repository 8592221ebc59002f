//! Runs one instruction's IR on formulas.

use sysemu_core::{Helper, PAGE_BYTES};
use sysemu_ir::{Address, Block, Op, Reg, Space, Value, Width};
use sysemu_solver::{Expr, Program};

use crate::path::{Gap, Path};
use crate::{opaque, scalar, vector};

/// A load that can reach up to so many places is a lookup in a table, and no decision.
const TABLE_BITS: u32 = 10;
/// An address that can be moved this far will probably fault.
const FAR: u64 = 1 << 24;

/// Why an instruction was not completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abort {
    Fault,
    /// The host cannot do what it asks, or has done the rest by itself.
    Unfinished,
}

/// The registers and the memory that an instruction runs on. Values have the width of their register or access.
pub trait Host {
    fn path(&mut self) -> &mut Path;

    fn get(&mut self, register: Reg) -> Expr;

    fn put(&mut self, register: Reg, value: Expr);

    fn load(&mut self, space: Space, address: u64, width: Width) -> Result<Expr, Abort>;

    /// What a load from memory would give, if it would succeed and have no effect.
    fn peek(&mut self, address: u64, width: Width) -> Option<Expr>;

    fn store(&mut self, space: Space, address: u64, value: Expr) -> Result<(), Abort>;

    fn call(&mut self, _helper: &'static Helper, _arguments: [u64; 4]) -> Result<u64, Abort> {
        Err(Abort::Unfinished)
    }

    /// Is shown each address that depends on the input before it is used, and may narrow it.
    fn resolve(&mut self, address: Expr) -> Result<Expr, Abort> {
        Ok(address)
    }

    /// The processor's ticks.
    fn now(&self) -> u64 {
        0
    }
}

/// Runs `block` to an exit, and returns where that leads. Operations on tags have no place in it.
pub fn execute(block: &Block, host: &mut dyn Host) -> Result<Expr, Abort> {
    let mut evaluation = Evaluation { block, values: Vec::with_capacity(block.ops.len()), status: Expr::truth(false) };
    for &op in &block.ops {
        let result = match op {
            Op::ExitIf { condition, target, .. } if evaluation.holds(condition, host) => {
                return Ok(evaluation.get(target));
            }
            Op::FaultIf { condition, .. } if evaluation.holds(condition, host) => return Err(Abort::Fault),
            Op::ExitIf { .. } | Op::FaultIf { .. } | Op::StepIf(_) | Op::LoadedTags(_) => Expr::truth(false),
            _ => evaluation.effect(op, host)?,
        };
        evaluation.values.push(result.resize(if op.yields_vector() { 128 } else { 64 }));
    }
    Err(Abort::Unfinished)
}

struct Evaluation<'a> {
    block: &'a Block,
    values: Vec<Expr>,
    /// Of the last function.
    status: Expr,
}

impl Evaluation<'_> {
    fn get(&self, value: Value) -> Expr {
        self.block.constant(value).map_or_else(|| self.values[value.slot()].clone(), |it| Expr::constant(64, it))
    }

    fn wide(&self, value: Value) -> Expr {
        self.get(value).resize(128)
    }

    fn holds(&self, condition: Value, host: &mut dyn Host) -> bool {
        host.path().branch(&self.get(condition).is_nonzero())
    }

    fn address(&self, address: Address, host: &mut dyn Host) -> Result<Expr, Abort> {
        let address = self.get(address.base).add(&Expr::constant(64, i64::from(address.offset) as u64));
        if address.is_free() { host.resolve(address) } else { Ok(address) }
    }

    fn effect(&mut self, op: Op, host: &mut dyn Host) -> Result<Expr, Abort> {
        let nothing = Expr::truth(false);
        Ok(match op {
            Op::Get(register) => host.get(register),
            Op::Put(register, value) => {
                let value = host.path().bounded(self.get(value).resize(register.width.bits()));
                host.put(register, value);
                nothing
            }
            Op::Now => Expr::constant(64, host.now()),
            Op::Load { width, space, address } => {
                let address = self.address(address, host)?;
                load(&address, space, width, host)?
            }
            Op::Store { width, space, address, value, .. } => {
                let address = pin_address(&self.address(address, host)?, host.path());
                let value = host.path().bounded(self.get(value).resize(width.bits()));
                host.store(space, address, value).map(|()| nothing)?
            }
            Op::Call { routine, args } => {
                let arguments = args.map(|argument| host.path().pin(&self.get(argument)));
                Expr::constant(64, host.call(Helper::of(self.block.routines[usize::from(routine)]), arguments)?)
            }
            Op::Float { op, args, .. } => {
                let arguments = args.map(|it| host.path().concretise(&self.get(it), Gap::Opaque("floating point")));
                Expr::constant(128, op.eval(arguments, &mut 0))
            }
            Op::Apply { function, result, args } => {
                let (function, arguments) = (self.block.functions[usize::from(function)], args.map(|it| self.get(it)));
                let has_formula = arguments.iter().any(|it| !it.is_constant());
                let formula = has_formula.then(|| opaque::apply(function.name, &arguments)).flatten();
                let (value, status) = formula.unwrap_or_else(|| {
                    let numbers = arguments.map(|it| host.path().concretise(&it, Gap::Opaque(function.name)));
                    let (value, status) = (function.eval)(&numbers);
                    (Expr::constant(128, value), Expr::constant(64, status))
                });
                self.status = status;
                value.resize(result.bits())
            }
            _ => self.pure(op),
        })
    }

    fn pure(&self, op: Op) -> Expr {
        let literal = |index: u16| self.block.literals[usize::from(index)];
        let mut is_constant = true;
        op.for_each_operand(|it| is_constant &= it.op_index().is_none_or(|index| self.values[index].is_constant()));
        let number = |value| self.get(value).low();
        match op {
            // Most operations of a run are concrete.
            Op::Binary { op, width, a, b } if is_constant => Expr::constant(64, op.eval(width, number(a), number(b))),
            Op::Flags { op, width, a, b, carry } if is_constant => {
                Expr::constant(64, op.eval(width, number(a), number(b), number(carry)))
            }
            Op::Unary { op, width, a } => scalar::unary(op, width, &self.get(a)),
            Op::Binary { op, width, a, b } => scalar::binary(op, width, &self.get(a), &self.get(b)),
            Op::Insert { width, at, base, part } => {
                scalar::insert(&self.get(base), 8 * u32::from(at), self.get(part).resize(width.bits()))
            }
            Op::Flags { op, width, a, b, carry } => {
                scalar::flags(op, width, &self.get(a), &self.get(b), &self.get(carry))
            }
            Op::Test { cond, flags } => scalar::test(cond, &self.get(flags)),
            Op::Select { vector, condition, then, otherwise } => {
                let [then, otherwise] = [then, otherwise].map(|it| self.get(it).resize(if vector { 128 } else { 64 }));
                self.get(condition).is_nonzero().select(&then, &otherwise)
            }
            Op::Literal(index) => Expr::constant(128, literal(index)),
            Op::Vector { op, lane, a, b } => vector::binary(op, lane, &self.wide(a), &self.wide(b)),
            Op::VectorShift { op, lane, vector, count } => {
                vector::shift(op, lane, &self.wide(vector), &self.get(count))
            }
            Op::Permute { a, b, pattern } => vector::permute(&self.wide(a), &self.wide(b), literal(pattern)),
            Op::Pair { low, high } => self.get(high).resize(64).concat(&self.get(low).resize(64)),
            Op::ExtractLane { lane, index, vector } => {
                self.wide(vector).extract(u32::from(index) * lane.bits(), lane.bits())
            }
            Op::InsertLane { lane, index, vector, part } => {
                scalar::insert(&self.wide(vector), u32::from(index) * lane.bits(), self.get(part).resize(lane.bits()))
            }
            Op::SignMask { lane, vector } => Expr::from_parts(self.wide(vector).parts(lane.bits()).map(|it| it.sign())),
            Op::AnyBit(vector) => self.wide(vector).is_nonzero(),
            Op::Status(_) => self.status.clone(),
            _ => unreachable!("{op:?} has an effect"),
        }
    }
}

fn pin_address(address: &Expr, path: &mut Path) -> u64 {
    if address.is_free() {
        let near = address.low() & !(FAR - 1);
        path.hint(address.sub(&address.like(near.wrapping_sub(FAR))).below(&address.like(3 * FAR)));
    }
    path.pin(address)
}

/// The few places that an address can name.
struct Candidates {
    /// What decides among them: the address, or better the few bits of input that it comes from.
    key: Expr,
    /// Each value of the key, in order, with the address then.
    places: Vec<(u64, u64)>,
}

fn candidates(address: &Expr) -> Option<Candidates> {
    let mut program = Program::new([address]);
    let variables: Vec<_> = program.variables().collect();
    let bits: u32 = variables.iter().map(|it| it.width).sum();
    if bits > TABLE_BITS || program.size() > 1 << TABLE_BITS {
        let (least, most) = address.bounds();
        let places = || (least as u64..=most as u64).map(|at| (at, at)).collect();
        return (most - least < 1 << TABLE_BITS).then(|| Candidates { key: address.clone(), places: places() });
    }
    let present = program.model();
    let key = Expr::from_parts(variables.iter().map(|it| Expr::variable(it.id, it.width, &present)));
    let place_for = |key: u64| {
        let mut rest = key;
        for variable in &variables {
            program.set(variable.id, rest);
            rest >>= variable.width;
        }
        program.run().next().map(|value| (key, value as u64))
    };
    Some(Candidates { key, places: (0..1 << bits).filter_map(place_for).collect() })
}

fn load(address: &Expr, space: Space, width: Width, host: &mut dyn Host) -> Result<Expr, Abort> {
    let Some(places) = (address.is_free() && space == Space::Memory).then(|| candidates(address)).flatten() else {
        let place = pin_address(address, host.path());
        return host.load(space, place, width);
    };
    let table = look_up(address, places, width, host);
    // A page that is not in RAM yet faults, and the next attempt finds the table there.
    let loaded = host.load(space, address.low(), width)?;
    Ok(table.filter(|table| table.value() == loaded.value()).unwrap_or_else(|| {
        host.path().pin(address);
        loaded
    }))
}

/// What a load from `address` gives, whichever of the candidates that is.
fn look_up(address: &Expr, Candidates { key, places }: Candidates, width: Width, host: &mut dyn Host) -> Option<Expr> {
    let mut entries: Vec<_> = places.into_iter().map(|(value, at)| (value, at, host.peek(at, width))).collect();
    if entries.iter().any(|(.., entry)| entry.is_none()) {
        // Which page it reads is then a decision, since one may fault.
        let bits = PAGE_BYTES.ilog2();
        let page = host.path().pin(&address.extract(bits, 64 - bits));
        entries.retain(|(_, at, _)| at >> bits == page);
    }
    let entries = entries.into_iter().map(|(value, _, entry)| Some((value, entry?)));
    let mut entries: Vec<_> = entries.collect::<Option<_>>()?;
    entries.dedup_by(|later, first| later.1 == first.1);
    (!entries.is_empty()).then(|| choose(&key, &entries))
}

/// Each entry holds from its value of the key up to that of the next.
fn choose(key: &Expr, entries: &[(u64, Expr)]) -> Expr {
    match entries.split_at(entries.len() / 2) {
        ([], only) => only[0].1.clone(),
        (low, high) => key.below(&key.like(high[0].0)).select(&choose(key, low), &choose(key, high)),
    }
}
