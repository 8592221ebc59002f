//! Positions in memory: where a search found a tainted byte, and where a tainted offset leads.

use std::sync::Arc;

use sysemu_core::Tagged;
use sysemu_ir::{Builder, UnaryOp, Value, VectorOp, Width::*};
use sysemu_taint::Policy;

use crate::bench::{Bench, DATA, Inputs, STACK_POINTER};

const POINTER: u128 = 0x5555_1234_56f0;
const EVERY_BYTE: u128 = u128::MAX / 0xff;

fn run(inputs: &[Tagged], build: impl Fn(&mut Builder, Inputs) -> Value + Send + Sync + 'static) -> Tagged {
    Bench::new(Policy::default(), &[], Arc::new(build)).with_data(b"ABCDEFGH").run(inputs)
}

/// Where `needle` or a zero is in `haystack`, as `strchr` finds it.
fn search(needle: Tagged, haystack: Tagged) -> Tagged {
    let none = Tagged::default();
    run(&[none, none, none, needle, haystack], |b, it| {
        let zero = b.literal(0);
        let [found, end] = [it.u, zero].map(|wanted| b.vector(VectorOp::Equal, W8, wanted, it.v));
        let either = b.vector(VectorOp::Or, W8, found, end);
        let mask = b.sign_mask(W8, either);
        b.unary(UnaryOp::TrailingZeros, W32, mask)
    })
}

#[test]
fn a_tainted_needle_gives_a_tainted_position_and_a_tainted_haystack_does_not() {
    let text = u128::from_le_bytes(*b"ABCDEFGHIJKLMN\0P");
    for (letter, position) in [(b'A', 0), (b'K', 10), (0, 14)] {
        let needle = EVERY_BYTE * u128::from(letter);
        let found = search(Tagged { value: needle, tags: EVERY_BYTE * 4 }, Tagged { value: text, tags: 0 });
        assert_eq!(found, Tagged { value: position, tags: 4 });
        let found = search(Tagged { value: needle, tags: 0 }, Tagged { value: text, tags: EVERY_BYTE * 4 });
        assert_eq!(found, Tagged { value: position, tags: 0 });
    }
}

fn stored_sum(x: Tagged, y: Tagged, depth: u64) -> u128 {
    stored(x, y, depth, |b, it| b.add(W64, it.x, it.y))
}

/// The tags that a result leaves in memory, with the stack pointer `depth` below that place.
fn stored(x: Tagged, y: Tagged, depth: u64, compute: fn(&mut Builder, Inputs) -> Value) -> u128 {
    let store = move |b: &mut Builder, it: Inputs| {
        let (place, top) = (b.constant(DATA), b.constant(DATA.wrapping_sub(depth)));
        let result = compute(b, it);
        b.store(W64, place, result);
        let stored = b.load(W64, place);
        b.put(STACK_POINTER, top);
        stored
    };
    let mut bench = Bench::new(Policy::default(), &[], Arc::new(store));
    // The first run only sets the stack pointer.
    bench.run(&[]);
    bench.run(&[x, y]).tags
}

#[test]
fn a_pointer_moved_by_a_tainted_length_is_clean_in_a_data_structure_but_not_on_the_stack() {
    let length = Tagged { value: 0x120, tags: 0x0202 };
    for pointer in [POINTER, 0x7f12_3456_7000, 0x1e5_72a0].map(|value| Tagged { value, tags: 0 }) {
        assert_eq!(stored_sum(pointer, length, 1 << 30), 0);
        assert_eq!(stored_sum(pointer, length, 64) & 0xff, 2);
    }
}

#[test]
fn other_sums_and_copies_keep_their_tags_in_memory() {
    let (byte, far) = (Tagged { value: 0x41, tags: 2 }, 1 << 30);
    assert_eq!(stored_sum(Tagged::clean(1000u64), byte, far), 0x0202);
    assert_eq!(stored_sum(Tagged::clean(0x6a09_e667_f3bc_c908u64), byte, far), 0x0202_0202_0202_0202);
    assert_eq!(stored_sum(Tagged { value: POINTER, tags: 0x0202_0202_0202 }, byte, far), 0x0202_0202_0202);
    assert_eq!(stored(Tagged { value: POINTER, tags: 2 }, byte, far, |_, it| it.x), 2);
}

#[test]
fn the_distance_between_a_moved_pointer_and_its_start_is_tainted() {
    let distance = run(&[Tagged { value: POINTER, tags: 0 }, Tagged { value: 33, tags: 8 }], |b, it| {
        let found = b.add(W64, it.x, it.y);
        b.sub(W64, found, it.x)
    });
    assert_eq!(distance, Tagged { value: 33, tags: 8 });
}
