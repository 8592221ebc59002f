//! Every operation of the IR, in every form.

use std::sync::Arc;

use sysemu_core::{Helper, HelperTags, VirtAddr};
use sysemu_ir::{
    BinaryOp, Builder, Cond, FlagsOp, FloatOp, Function, Reg, Shift, TagRule, UnaryOp, Value, VectorOp, Width,
    Width::*, ZERO_BYTE,
};

use crate::bench::{Build, DATA, INPUTS, Inputs, SCALAR_RESULT};

const SCALAR_WIDTHS: [Width; 4] = [W8, W16, W32, W64];
const FLOAT_STATUS: Reg = Reg::new(0x800, W8);
const MASKS: [u64; 4] = [0xff, 0xff00_0f00_ff00_0f00, 0x8000_0001_8000_0181, u64::MAX - 1];

static MIXING: Function = Function {
    name: "mixing",
    eval: |args| ((args[0] ^ args[1].rotate_left(77)).swap_bytes().wrapping_mul(args[2] | 1), 0),
    result: W128,
    tags: TagRule::Mix,
};
static NARROWING: Function =
    Function { name: "narrowing", eval: |args| (args[0] % 65_521, 0), result: W16, tags: TagRule::Mix };
static LANE_WISE: Function = Function {
    name: "lane_wise",
    eval: |args| (VectorOp::MaxUnsigned.eval(W32, args[0], (args[1] % 65_521) * (u128::MAX / W32.wide_mask())), 0),
    result: W128,
    tags: TagRule::Lanes(W32),
};
static MIXING_HELPER: Helper = Helper {
    name: "mixing",
    run: |context, args| {
        let mixed = context.registers().get(INPUTS[1]).swap_bytes().wrapping_mul(args[0]);
        context.registers_mut().set(SCALAR_RESULT, mixed);
        Ok(mixed.rotate_left(20))
    },
    tags: HelperTags::Mix { reads: &[INPUTS[1]], writes: &[SCALAR_RESULT] },
    uses_floats: false,
};
static COPYING_HELPER: Helper = Helper {
    name: "copying",
    run: |context, _| context.copy(VirtAddr(DATA + 32), VirtAddr(DATA), 16).map(|()| 0),
    tags: HelperTags::Moves,
    uses_floats: false,
};

pub struct Case {
    pub name: String,
    /// Whether it only moves whole bytes about.
    pub moves: bool,
    pub build: Build,
}

#[derive(Default)]
struct Catalogue(Vec<Case>);

pub fn cases() -> Vec<Case> {
    let mut catalogue = Catalogue::default();
    for width in SCALAR_WIDTHS {
        catalogue.scalars(width);
        catalogue.flags(width);
        catalogue.lanes(width);
    }
    catalogue.vectors();
    catalogue.floats();
    catalogue.memory();
    catalogue.calls();
    catalogue.0
}

impl Catalogue {
    fn add(
        &mut self,
        name: String,
        moves: bool,
        build: impl Fn(&mut Builder, Inputs) -> Value + Send + Sync + 'static,
    ) {
        self.0.push(Case { name, moves, build: Arc::new(build) });
    }

    fn scalars(&mut self, width: Width) {
        for op in UnaryOp::ALL {
            let moves = matches!(op, UnaryOp::ZeroExtend | UnaryOp::ByteSwap);
            self.add(format!("{op:?} {width:?}"), moves, move |b, it| b.unary(op, width, it.x));
        }
        for op in BinaryOp::ALL {
            self.add(format!("{op:?} {width:?}"), false, move |b, it| b.binary(op, width, it.x, it.y));
            let shifts = matches!(op, BinaryOp::Shl | BinaryOp::Shr | BinaryOp::RotateRight);
            for number in [3, 8, 13, 24, 31, 40, 63].into_iter().chain(MASKS) {
                self.add(format!("{op:?} {width:?} by {number:#x}"), shifts && number % 8 == 0, move |b, it| {
                    let number = b.constant(number);
                    b.binary(op, width, it.x, number)
                });
            }
            self.add(format!("{op:?} {width:?} of a constant"), false, move |b, it| {
                let number = b.constant(MASKS[2]);
                b.binary(op, width, number, it.y)
            });
        }
        for at in 0..=(8 - width.bytes() as u8) {
            self.add(format!("Insert {width:?} at {at}"), true, move |b, it| b.insert(width, at, it.x, it.y));
        }
    }

    fn flags(&mut self, width: Width) {
        for op in [FlagsOp::Add, FlagsOp::Sub] {
            let name = format!("Flags {op:?} {width:?}");
            self.add(name, false, move |b, it| b.flags_with_carry(op, width, it.x, it.y, it.z));
        }
        for cond in Cond::ALL {
            self.add(format!("compare {cond:?} {width:?}"), false, move |b, it| b.compare(cond, width, it.x, it.y));
        }
    }

    fn lanes(&mut self, lane: Width) {
        for index in 0..(16 / lane.bytes() as u8) {
            self.add(format!("ExtractLane {lane:?} {index}"), true, move |b, it| b.extract_lane(lane, index, it.u));
            self.add(format!("InsertLane {lane:?} {index}"), true, move |b, it| b.insert_lane(lane, index, it.u, it.x));
        }
        self.add(format!("keep_low {lane:?}"), true, move |b, it| b.keep_low(lane, it.u));
    }

    fn vectors(&mut self) {
        for op in VectorOp::ALL {
            for &lane in op.lanes() {
                self.add(format!("{op:?} {lane:?}"), false, move |b, it| b.vector(op, lane, it.u, it.v));
            }
        }
        for op in Shift::ALL {
            for &lane in op.lanes() {
                self.add(format!("{op:?} {lane:?}"), false, move |b, it| b.vector_shift(op, lane, it.u, it.x));
                for count in [1, 8, 15, 24, 64, 200] {
                    let moves = count % 8 == 0 && op != Shift::RightSigned;
                    self.add(format!("{op:?} {lane:?} by {count}"), moves, move |b, it| {
                        let count = b.constant(count);
                        b.vector_shift(op, lane, it.u, count)
                    });
                }
            }
        }
        let pattern = [31, 0, 0, ZERO_BYTE, 16, 5, 20, 15, 8, 8, 30, ZERO_BYTE, 1, 17, 2, 18];
        self.add("Permute".into(), true, move |b, it| b.permute(it.u, it.v, pattern));
        self.add("Lookup by a clean pattern".into(), true, move |b, it| {
            let pattern = b.literal(u128::from_le_bytes(pattern));
            b.vector(VectorOp::Lookup, W8, it.u, pattern)
        });
        self.add("Pair".into(), true, |b, it| b.pair(it.x, it.y));
        for cond in Cond::ALL {
            self.add(format!("Test {cond:?}"), false, move |b, it| b.test(cond, it.x));
        }
    }

    fn floats(&mut self) {
        for op in FloatOp::all().filter(|op| op.option < 2) {
            self.add(format!("{op:?}"), false, move |b, it| {
                let third = b.pair(it.y, it.z);
                b.float(op, [it.u, if op.takes_scalar() { it.x } else { it.v }, third], FLOAT_STATUS)
            });
        }
    }

    fn memory(&mut self) {
        for width in SCALAR_WIDTHS.into_iter().chain([W128]) {
            self.add(format!("Store and Load {width:?}"), true, move |b, it| {
                let (start, inside) = (b.constant(DATA), b.constant(DATA + 3));
                b.store(W128, start, it.u);
                b.store(width, inside, if width == W128 { it.v } else { it.x });
                b.load(W128, start)
            });
            self.add(format!("Load {width:?}"), true, move |b, it| {
                let start = b.constant(DATA);
                b.store(W128, start, it.u);
                b.load(width, start)
            });
        }
    }

    fn calls(&mut self) {
        self.add("Apply Mix".into(), false, |b, it| b.apply(&MIXING, &[it.u, it.x, it.v]));
        self.add("Apply Mix to a scalar".into(), false, |b, it| b.apply(&NARROWING, &[it.u]));
        self.add("Apply Lanes".into(), false, |b, it| b.apply(&LANE_WISE, &[it.u, it.x]));
        self.add("Call Mix, its result".into(), false, |b, it| b.call(&MIXING_HELPER, &[it.x]));
        self.add("Call Mix, its register".into(), false, |b, it| {
            b.call(&MIXING_HELPER, &[it.x]);
            b.get(SCALAR_RESULT)
        });
        self.add("Call Moves".into(), true, |b, it| {
            let (from, to) = (b.constant(DATA), b.constant(DATA + 32));
            b.store(W128, from, it.u);
            b.call(&COPYING_HELPER, &[]);
            b.load(W128, to)
        });
    }
}
