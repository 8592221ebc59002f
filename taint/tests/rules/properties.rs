//! What must hold of every operation.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use sysemu_core::Tagged;
use sysemu_taint::Policy;

use crate::bench::{Bench, INPUTS};
use crate::catalogue::cases;

const ZERO_OUTPUT: Policy = Policy { zero_output: true, ..Policy::NONE };

fn rounds() -> usize {
    sysemu_fuzz::quick_or_long(6, 200)
}

pub fn generator() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::ChaCha)
}

/// A byte that is often at an edge, so that carries, saturation and equality all occur.
pub fn edgy_byte(random: &mut TestRng) -> u8 {
    let any = random.next_u32() as u8;
    [0, 0, 0xff, 0xff, 0x7f, 0x80, any % 64, any, any][random.next_u32() as usize % 9]
}

pub fn clean_inputs(random: &mut TestRng) -> [Tagged; 5] {
    INPUTS.map(|reg| {
        let bytes = u128::from_le_bytes(std::array::from_fn(|_| edgy_byte(random)));
        // Small numbers make useful shift counts and divisors.
        let value = if random.next_u32().is_multiple_of(4) { bytes % 70 } else { bytes & reg.width.wide_mask() };
        Tagged { value, tags: 0 }
    })
}

fn bytes(tagged: Tagged) -> impl Iterator<Item = (u8, u8)> {
    tagged.value.to_le_bytes().into_iter().zip(tagged.tags.to_le_bytes())
}

#[test]
fn a_tainted_input_byte_never_changes_a_clean_output_byte() {
    let mut random = generator();
    let input_bytes =
        INPUTS.iter().enumerate().flat_map(|(input, reg)| (0..reg.width.bytes()).map(move |at| (input, at * 8)));
    for case in cases() {
        for policy in [Policy::NONE, ZERO_OUTPUT] {
            let mut bench = Bench::new(policy, &[], case.build.clone());
            for (input, shift) in (0..rounds()).flat_map(|_| input_bytes.clone()) {
                let label = 1 << (random.next_u32() % 8);
                let mut first = clean_inputs(&mut random);
                first[input].tags = u128::from(label) << shift;
                let mut second = first;
                second[input].value ^= u128::from(edgy_byte(&mut random).max(1)) << shift;
                let (one, other) = (bench.run(&first), bench.run(&second));
                for ((value, tag), (changed, _)) in bytes(one).zip(bytes(other)) {
                    let excused = value == changed || policy.zero_output && value == 0;
                    assert!(
                        tag == label || tag == 0 && excused,
                        "{} under {policy}: {first:x?} gave {one:x?}, and {second:x?} {other:x?}",
                        case.name
                    );
                }
            }
        }
    }
}

#[test]
fn clean_inputs_give_clean_outputs() {
    let mut random = generator();
    for case in cases() {
        let mut bench = Bench::new(Policy { pointer: true, ..Policy::NONE }, &[], case.build);
        for _ in 0..rounds() {
            assert_eq!(bench.run(&clean_inputs(&mut random)).tags, 0, "{}", case.name);
        }
    }
}

#[test]
fn moves_and_shuffles_tag_exactly_the_bytes_moved() {
    let mut random = generator();
    for case in cases().into_iter().filter(|case| case.moves) {
        for policy in [Policy::NONE, Policy::default()] {
            let mut bench = Bench::new(policy, &[], case.build.clone());
            for _ in 0..rounds() {
                // Moving the tags as if they were data shows where they must end up.
                let (data, tags) = (clean_inputs(&mut random), clean_inputs(&mut random));
                let tagged: Vec<_> =
                    data.iter().zip(tags).map(|(data, tags)| Tagged { tags: tags.value, ..*data }).collect();
                assert_eq!(bench.run(&tagged).tags, bench.run(&tags).value, "{} under {policy}", case.name);
            }
        }
    }
}
