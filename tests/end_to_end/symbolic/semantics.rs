//! Every operation of the IR means the same as a formula, to Z3, and in the interpreter.
//!
//! A block of random operations is made into formulas under one input. They are then evaluated under others, beside the
//! interpreter, so a simplification that only fits the first input shows.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use sysemu_core::{
    Access, Addressing, Architecture, Context, Fault, Halt, Layout, LiftError, Limit, Memory, Mode, NamedRegister,
    NoDevices, PhysAddr, Poll, Privilege, Processor, Registers, VirtAddr, Walk,
};
use sysemu_fuzz::quick_or_long;
use sysemu_ir::Width::{W8, W16, W32, W64, W128};
use sysemu_ir::{
    BinaryOp, Block, Builder, Cond, FlagsOp, Kind, Lifted, Next, Op, Reg, Shift, Space, UnaryOp, Value, VectorOp,
    Width, standard,
};
use sysemu_solver::{Answer, Program, Z3};
use sysemu_symbolic::{Abort, Expr, Host, Lifter, Model, Path, execute};

const PC: Reg = Reg::new(0x200, W64);
const SCALARS: [Reg; 3] = [Reg::new(0, W64), Reg::new(8, W64), Reg::new(16, W64)];
const VECTORS: [Reg; 2] = [Reg::new(32, W128), Reg::new(48, W128)];
const RESULT: Reg = Reg::new(64, W64);
const WIDE_RESULT: Reg = Reg::new(80, W128);
const WIDTHS: [Width; 4] = [W8, W16, W32, W64];

/// Builds one operation from three scalars and two vectors.
type Recipe = Box<dyn Fn(&mut Builder, [Value; 3], [Value; 2], &mut Rng) -> Value + Send + Sync>;

fn plain(op: impl Fn([Value; 3], [Value; 2]) -> Op + Send + Sync + 'static) -> Recipe {
    Box::new(move |ir, scalars, vectors, _| ir.append(&Block::default(), op(scalars, vectors)))
}

/// Each operation at each of its widths, but those that have an effect or stay concrete.
fn catalogue() -> Vec<Recipe> {
    let mut all = Vec::new();
    for width in WIDTHS {
        all.extend(UnaryOp::ALL.map(|op| plain(move |[a, ..], _| Op::Unary { op, width, a })));
        all.extend(BinaryOp::ALL.map(|op| plain(move |[a, b, _], _| Op::Binary { op, width, a, b })));
        for op in [FlagsOp::Add, FlagsOp::Sub] {
            all.push(plain(move |[a, b, carry], _| Op::Flags { op, width, a, b, carry }));
            all.push(plain(move |[a, b, _], _| Op::Flags { op, width, a, b, carry: Value::ZERO }));
        }
        for index in 0..(16 / width.bytes()) as u8 {
            all.push(plain(move |_, [vector, _]| Op::ExtractLane { lane: width, index, vector }));
            all.push(plain(move |[part, ..], [vector, _]| Op::InsertLane { lane: width, index, vector, part }));
        }
        all.extend(
            (0..=8 - width.bytes() as u8)
                .map(|at| plain(move |[base, part, _], _| Op::Insert { width, at, base, part })),
        );
        all.extend(
            Cond::ALL.map(|cond| -> Recipe { Box::new(move |ir, [a, b, _], _, _| ir.compare(cond, width, a, b)) }),
        );
    }
    all.extend(Cond::ALL.map(|cond| plain(move |[flags, ..], _| Op::Test { cond, flags })));
    for op in VectorOp::ALL {
        all.extend(op.lanes().iter().map(|&lane| plain(move |_, [a, b]| Op::Vector { op, lane, a, b })));
    }
    for op in Shift::ALL {
        all.extend(
            op.lanes()
                .iter()
                .map(|&lane| plain(move |[count, ..], [vector, _]| Op::VectorShift { op, lane, vector, count })),
        );
    }
    all.extend([W8, W32, W64].map(|lane| plain(move |_, [vector, _]| Op::SignMask { lane, vector })));
    all.push(plain(|[condition, then, otherwise], _| Op::Select { vector: false, condition, then, otherwise }));
    all.push(plain(|[condition, ..], [then, otherwise]| Op::Select { vector: true, condition, then, otherwise }));
    all.push(plain(|[low, high, _], _| Op::Pair { low, high }));
    all.push(plain(|_, [vector, _]| Op::AnyBit(vector)));
    all.push(Box::new(|ir, _, [a, b], rng| {
        let pattern = [(); 16].map(|()| if rng.u8(..8) == 0 { sysemu_ir::ZERO_BYTE } else { rng.u8(..32) });
        ir.append(
            &Block { literals: vec![u128::from_le_bytes(pattern)], ..Block::default() },
            Op::Permute { a, b, pattern: 0 },
        )
    }));
    all.extend((0..64).map(|mode| -> Recipe {
        Box::new(move |ir, _, [a, b], _| {
            let control = ir.constant(mode << 1);
            let (index, flags) = ir.apply_with_status(&standard::TEXT_INDEX, &[a, b, control]);
            ir.insert(W16, 4, index, flags)
        })
    }));
    all
}

/// A CPU whose one instruction is some random operations, and then the one that its code names.
struct Subject {
    layout: Layout,
    catalogue: Vec<Recipe>,
}

impl Addressing for Subject {
    fn walk(&self, _: &Registers, _: &Memory, address: VirtAddr, _: Access, _: Privilege) -> Result<Walk, Fault> {
        Ok(Walk::fixed(PhysAddr(address.0)))
    }
}

impl Architecture for Subject {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn mode(&self, _: &Registers) -> Mode {
        Mode::default()
    }

    fn lift(&self, ir: &mut Builder, _: Mode, pc: u64, code: &[u8]) -> Result<Lifted, LiftError> {
        let case = u64::from_le_bytes(*code.first_chunk().unwrap()) as usize;
        let (mut rng, count) = (Rng::with_seed(case as u64), self.catalogue.len());
        let (mut scalars, mut vectors) = (SCALARS.map(|it| ir.get(it)), VECTORS.map(|it| ir.get(it)));
        // The first round has each operation alone.
        let others: Vec<_> = (0..(case / count).min(5)).map(|_| rng.usize(..count)).collect();
        for index in others.into_iter().chain([case % count]) {
            let mut operands = scalars;
            if case >= count {
                rng.shuffle(&mut operands);
                rng.shuffle(&mut vectors);
                operands[rng.usize(..3)] = if rng.bool() { ir.constant(number(&mut rng)) } else { scalars[0] };
            }
            let value = self.catalogue[index](ir, operands, vectors, &mut rng);
            if ir.block().is_vector(value) {
                ir.put(WIDE_RESULT, value);
                vectors[0] = value;
            } else {
                ir.put(RESULT, value);
                scalars = [value, scalars[0], scalars[1]];
            }
        }
        Ok(Lifted { length: 8, ticks: 1, kind: Kind::Plain, next: Next::JumpAndPoll(ir.constant(pc)) })
    }

    fn poll(&self, _: &mut Context<'_>) -> Result<Poll, Halt> {
        Ok(Poll::Run)
    }

    fn enter_exception(&self, _: &mut Context<'_>, _: Fault) -> Result<u16, Halt> {
        unreachable!("nothing faults")
    }
}

/// Often at an edge, a mask, or with equal bytes.
fn number(rng: &mut Rng) -> u64 {
    match rng.u8(..6) {
        0 => rng.u64(..70),
        1 => (1_u64 << rng.u32(..64)).wrapping_sub(rng.u64(..2)),
        2 => (u64::MAX >> rng.u32(..64)) << rng.u32(..64),
        3 => u64::from_le_bytes([(); 8].map(|()| [0, 1, 0x7f, 0x80, 0xff, b'a', b'b', b'c'][rng.usize(..8)])),
        4 => u64::from_le_bytes([(); 8].map(|()| rng.u8(b'a'..b'd'))),
        _ => rng.u64(..),
    }
}

/// Each word of the register file is the variable of its offset.
struct Formulas<'a> {
    model: &'a Model,
    path: Path,
    results: Vec<(Reg, Expr)>,
}

impl Host for Formulas<'_> {
    fn path(&mut self) -> &mut Path {
        &mut self.path
    }

    fn get(&mut self, register: Reg) -> Expr {
        let words = (0..register.width.bytes() as u64).step_by(8);
        Expr::from_parts(words.map(|at| Expr::variable(u64::from(register.offset) + at, 64, self.model)))
    }

    fn put(&mut self, register: Reg, value: Expr) {
        self.results.retain(|(other, _)| *other != register);
        self.results.push((register, value));
    }

    fn load(&mut self, _: Space, _: u64, _: Width) -> Result<Expr, Abort> {
        Err(Abort::Fault)
    }

    fn peek(&mut self, _: u64, _: Width) -> Option<Expr> {
        None
    }

    fn store(&mut self, _: Space, _: u64, _: Expr) -> Result<(), Abort> {
        Err(Abort::Fault)
    }
}

fn processor() -> (Processor, usize) {
    let registers = SCALARS.into_iter().chain(VECTORS).chain([RESULT, WIDE_RESULT, PC]);
    let layout = Layout {
        pc: PC,
        stack_pointer: SCALARS[0],
        flags: None,
        arguments: Vec::new(),
        results: Vec::new(),
        hot: Vec::new(),
        registers: registers.map(|it| NamedRegister::new(format!("r{}", it.offset), it)).collect(),
        lookahead: 0,
        one_tick_each: true,
        general_bytes: 0,
        runs_long: true,
        data_page: None,
    };
    let subject = Subject { layout, catalogue: catalogue() };
    let count = subject.catalogue.len();
    (Processor::new(0, Arc::new(subject), 4096).unwrap(), count)
}

#[test]
fn formulas_agree_with_the_interpreter_and_with_z3() {
    let ((mut processor, count), mut z3, mut rng) = (processor(), Z3::start().unwrap(), Rng::with_seed(1));
    let lifter = Lifter::of(&processor);
    for case in 0..(count * quick_or_long(12, 400)) as u64 {
        let mut input = || -> Model {
            let repeated = number(&mut rng);
            (0..64).step_by(8).map(|at| (at, if rng.u8(..4) == 0 { repeated } else { number(&mut rng) })).collect()
        };
        let (first, block) = (input(), lifter.lift(0, &case.to_le_bytes()).unwrap().block);
        let mut formulas = Formulas { model: &first, path: Path::default(), results: Vec::new() };
        execute(&block, &mut formulas).unwrap();
        assert!(formulas.path.gaps.is_empty() && formulas.path.decisions.is_empty(), "{block}");
        processor.state.memory.write(PhysAddr(0), &case.to_le_bytes());
        let mut program = Program::new(formulas.results.iter().map(|(_, formula)| formula));
        for round in 0..16 {
            let model = if round == 0 { first.clone() } else { input() };
            model
                .iter()
                .for_each(|(&at, &value)| processor.state.registers_mut().set(Reg::new(at as usize, W64), value));
            let instructions = processor.state.counts.instructions + 1;
            processor.run(&mut NoDevices, Limit { ticks: u64::MAX / 4, instructions }, None);
            program.load(&model);
            for ((register, formula), value) in formulas.results.iter().zip(program.run()) {
                let (expected, (least, most)) = (processor.state.registers().get_wide(*register), formula.bounds());
                assert_eq!(value, expected, "case {case}, with {model:x?}:\n{block}\n{formula:?}");
                assert!((least..=most).contains(&value) && (round > 0 || formula.value() == value), "case {case}");
                if round == 1 && case < count as u64 && formula.is_free() {
                    let inputs: Vec<_> =
                        model.iter().map(|(&at, &value)| Expr::variable(at, 64, &model).is(value)).collect();
                    let query = Program::new(inputs.iter().chain([&formula.is(expected).not()]));
                    assert_eq!(z3.check(&query, Duration::from_secs(60)), Some(Answer::Unsatisfiable), "{block}");
                }
            }
        }
    }
}
