//! Compiled code that has seen one kind of tags must still give the interpreter's, whichever kind comes next.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use proptest::prelude::*;
use proptest::test_runner::TestRng;
use sysemu_core::{Pass, Subject, Tagged};
use sysemu_ir::{BinaryOp, Builder, Op, Value, VectorOp, Width, Width::*};
use sysemu_taint::{Policy, TaintPass};

use crate::bench::{Bench, Build, DATA, INPUTS, Inputs};
use crate::catalogue::cases;
use crate::properties::{clean_inputs, edgy_byte, generator};

/// Counts the checks that its pass makes, and the tags that it takes from a value alone.
struct Counting(TaintPass, Arc<[AtomicUsize; 2]>);

impl Pass for Counting {
    fn rewrite(&self, subject: Subject<'_>, out: &mut Builder, values: &mut Vec<Value>) {
        let start = out.block().ops.len();
        self.0.rewrite(subject, out, values);
        for &op in &out.block().ops[start..] {
            match op {
                Op::FallBackIf(_) => _ = self.1[0].fetch_add(1, Relaxed),
                Op::Vector { op: VectorOp::AndNot, b, .. } if out.block().literal(b).is_some() => {
                    self.1[1].fetch_add(1, Relaxed);
                }
                _ => {}
            }
        }
    }
}

fn pick<T: Copy>(random: &mut TestRng, all: &[T]) -> T {
    all[random.next_u32() as usize % all.len()]
}

fn saturated(value: u128, labels: u8) -> Tagged {
    Tagged { value, tags: u128::from_le_bytes(value.to_le_bytes().map(|byte| if byte == 0 { 0 } else { labels })) }
}

/// Teaches the compiled code a kind of tags for each input, and then runs it on inputs that are just like or unlike those.
fn compare(random: &mut TestRng, labels: &[u8], width: Width, build: Build, counts: &Arc<[AtomicUsize; 2]>) {
    let default = Policy::default();
    let policy = pick(random, &[default, default, default, Policy { pointer: true, ..default }, Policy::TIMING]);
    let mut bench = Bench::compiling_after(1, Arc::new(Counting(TaintPass::new(policy, &[]), counts.clone())), build);
    let (usual, kept) = (INPUTS.map(|_| pick(random, labels)), pick(random, &[width, W64]));
    for run in 0..sysemu_fuzz::quick_or_long(40, 400) {
        let mut inputs = clean_inputs(random);
        for (input, labels) in inputs.iter_mut().zip(usual) {
            let value =
                if run < 3 || pick(random, &[true, true, false]) { random.next_u64().into() } else { input.value };
            *input = Tagged { value: value & kept.wide_mask(), ..saturated(value & width.wide_mask(), labels) };
        }
        let (odd, shift) = (&mut inputs[pick(random, &[0, 1, 2])], pick(random, &[0, 0, 8, 24, 32, 56]));
        match pick(random, &[0, 1, 2, 3]) {
            0 if run >= 3 => odd.tags ^= pick(random, &[1, 2, 3]) << shift,
            1 if run >= 3 => odd.value = odd.value & !(0xff << shift) | u128::from(edgy_byte(random)) << shift,
            _ => {}
        }
        // A run may end in any round of an unrolled loop.
        bench.repeat(&inputs, pick(random, &[8, 8, 12, 9, 10, 11]));
    }
}

#[test]
fn every_operation_gives_the_same_tags() {
    let (mut random, counts) = (generator(), Arc::default());
    for case in cases() {
        let width = pick(&mut random, &[W32, W64]);
        compare(&mut random, &[0, 0, 0, 0, 1], width, case.build, &counts);
    }
    assert_eq!(counts[0].load(Relaxed) > cases().len(), sysemu_jit::is_supported(), "{counts:?}");
}

/// A few operations on the inputs and on each other's results. The last goes through memory, and replaces an input.
fn random_round(random: &mut TestRng, usual: Width) -> Build {
    use BinaryOp::*;
    let steps: Vec<_> = (0..1 + random.next_u32() % 6)
        .map(|_| {
            let op =
                pick(random, &[Add, Add, Sub, Xor, Xor, Or, And, Mul, Shl, Shr, Sar, RotateRight, MulHighUnsigned]);
            let width = pick(random, &[usual, usual, usual, usual, W8, W16, W32, W64, W64]);
            let any = random.next_u64();
            let constant = pick(random, &[any, any >> 18, any >> 18, u64::MAX, !0xf, 0xff00, 8, 16, 7, 13, 31]);
            (op, width, random.next_u32() as usize, random.next_u32() as usize, constant)
        })
        .collect();
    let (replaced, is_stored) = (pick(random, &INPUTS[..3]), random.next_u32().is_multiple_of(3));
    Arc::new(move |ir: &mut Builder, Inputs { x, y, z, .. }| {
        let address = ir.constant(DATA);
        let mut values = vec![x, y, z, if is_stored { ir.load(usual, address) } else { x }];
        for &(op, width, a, b, constant) in &steps {
            let operands = [&values[..], &[ir.constant(constant), ir.zero_extend(W32, y)]].concat();
            values.push(ir.binary(op, width, values[a % values.len()], operands[b % operands.len()]));
        }
        let result = values[values.len() - 1];
        if is_stored {
            ir.store(usual, address, result);
        }
        ir.put(replaced, result);
        values[values.len() / 2]
    })
}

#[test]
fn loops_of_arithmetic_give_the_same_tags() {
    let (mut random, counts, loops) = (generator(), Arc::default(), sysemu_fuzz::quick_or_long(600, 20_000));
    for _ in 0..loops {
        let width = pick(&mut random, &[W32, W64]);
        let build = random_round(&mut random, width);
        compare(&mut random, &[0, 1, 1, 1, 1, 3], width, build, &counts);
    }
    assert_eq!(counts.iter().all(|count| count.load(Relaxed) > loops), sysemu_jit::is_supported(), "{counts:?}");
}

#[test]
fn a_saturated_offset_still_marks_a_pointer_and_a_clean_upper_half_stays_clean() {
    let indexing: Build = Arc::new(|ir, Inputs { x, y, .. }| {
        let offset = ir.xor(W32, x, y);
        ir.add_imm(W64, offset, 0x7f12_3456_7801)
    });
    let widening: Build = Arc::new(|ir, Inputs { x, y, z, .. }| {
        let (narrow, wide) = (ir.xor(W32, x, y), ir.rotate_right_imm(W64, z, 3));
        ir.put(INPUTS[1], narrow);
        ir.put(INPUTS[2], x);
        wide
    });
    let mut random = generator();
    for build in [indexing, widening] {
        (0..20).for_each(|_| compare(&mut random, &[1], W32, build.clone(), &Arc::default()));
    }
}
