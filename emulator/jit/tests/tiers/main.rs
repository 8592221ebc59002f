//! The JIT against the interpreter, on random IR with branches, faults, devices, and writes to code and page tables.

mod long_program;
mod random_cpu;
mod switcher;
mod union_pass;

use std::sync::Arc;

use random_cpu::{CODE_BYTES, MEMORY_BYTES, POINTER, RandomCpu, Rng};
use switcher::{FormChecker, Switcher, WRONG_FORMS};
use sysemu_core::{Limit, NoDevices, PhysAddr, Probe, Processor, Stop};
use sysemu_jit::Settings;
use union_pass::{ASSUMPTIONS, UnionPass};

fn seeds() -> std::ops::Range<u64> {
    0..sysemu_fuzz::quick_or_long(60, 3000)
}

fn processor(seed: u64, tagged: bool, memory_bytes: usize) -> Processor {
    let mut processor = Processor::new(0, Arc::new(RandomCpu::new(seed)), memory_bytes).unwrap();
    let mut rng = Rng(seed);
    let bytes: Vec<u8> = (0..MEMORY_BYTES).map(|_| rng.next() as u8).collect();
    processor.state.memory.write(PhysAddr(0), &bytes).unwrap();
    processor.state.registers_mut().set(POINTER, 0x3ff0);
    if tagged {
        processor.set_pass(Some(Arc::new(UnionPass {
            makes_tags: seed % 7 < 3,
            checks_keys: seed % 7 < 2,
            ..UnionPass::default()
        })));
        for _ in 0..=seed % 40 {
            let tags = [(); 48].map(|()| 1 << rng.below(8));
            processor.state.memory.write_tags(PhysAddr(CODE_BYTES + rng.below(0x3000)), &tags).unwrap();
        }
    }
    processor
}

fn compare(seed: u64, reference: Processor, subject: Processor) {
    compare_probed(seed, (reference, None), (subject, None));
}

/// Runs both in uneven strides. The reference takes one instruction at a time, and keeps no translation.
fn compare_probed(
    seed: u64,
    (mut reference, mut reference_probe): (Processor, Option<&mut dyn Probe>),
    (mut subject, mut probe): (Processor, Option<&mut dyn Probe>),
) {
    let mut rng = Rng(seed);
    for _ in 0..40 {
        let (start, pc) = (subject.state.counts.ticks, rng.below(CODE_BYTES / 4) * 4);
        for processor in [&mut reference, &mut subject] {
            let register = processor.architecture().layout().pc;
            processor.state.registers_mut().set(register, pc);
            if seed % 2 == 1 && pc % 8 == 0 {
                processor.state.registers_mut().tags_mut().fill(0);
            }
        }
        let end = start + 1 + rng.below(400);
        assert_eq!(subject.run(&mut NoDevices, Limit::ticks(end), probe.as_deref_mut()), Stop::Limit);
        while reference.state.counts.ticks < end {
            reference.state.flush_tlb();
            let limit = Limit::instructions(reference.state.counts.instructions + 1);
            reference.run(&mut NoDevices, limit, reference_probe.as_deref_mut());
        }
        let (expected, actual) = (&reference.state, &subject.state);
        let place = format!("seed {seed}, from {pc:#x} at tick {start} to tick {end}");
        assert_eq!(actual.counts, expected.counts, "{place}");
        for register in &subject.architecture().layout().registers {
            let [actual, expected] = [actual, expected].map(|state| {
                (&state.registers().bytes()[register.bytes.clone()], &state.registers().tags()[register.bytes.clone()])
            });
            assert_eq!(actual, expected, "{}: {place}", register.name);
        }
        assert!(actual.memory.bytes()[..MEMORY_BYTES] == expected.memory.bytes()[..MEMORY_BYTES], "memory: {place}");
        assert!(actual.memory.tags()[..MEMORY_BYTES] == expected.memory.tags()[..MEMORY_BYTES], "tags: {place}");
        assert!(actual.log() == expected.log(), "log: {place}");
    }
}

fn compiled(mut processor: Processor, threshold: u32, in_background: bool) -> Processor {
    let installed = sysemu_jit::install(&mut processor, Settings { threshold, in_background, capacity: 0 });
    assert_eq!(installed, cfg!(all(target_arch = "x86_64", not(feature = "interpreter-only"))));
    processor
}

#[test]
fn interpreted_blocks_equal_single_instructions() {
    for seed in seeds().step_by(3) {
        compare(seed, processor(seed, true, MEMORY_BYTES), processor(seed, true, MEMORY_BYTES));
    }
}

#[test]
fn a_walk_that_sets_a_mark_takes_effect_after_its_instruction() {
    // With these, a page table lies in the code that accesses memory through it, or is read by an instruction that marks it.
    for seed in [76, 787] {
        let make = || processor(seed, false, MEMORY_BYTES);
        compare(seed, make(), make());
        (0..2).for_each(|threshold| compare(seed, make(), compiled(make(), threshold, false)));
    }
}

#[test]
fn plain_code_equals_the_interpreter() {
    for seed in seeds() {
        let make = || processor(seed, false, MEMORY_BYTES);
        compare(seed, make(), compiled(make(), seed as u32 % 3, false));
    }
}

#[test]
fn tracked_code_equals_the_interpreter() {
    for seed in seeds() {
        let make = || processor(seed, true, MEMORY_BYTES);
        compare(seed, make(), compiled(make(), seed as u32 % 3, false));
    }
}

#[test]
fn code_that_speculates_equals_the_interpreter() {
    for seed in seeds() {
        let [reference, subject] = [false, true].map(|speculates| {
            let mut processor = processor(seed, true, MEMORY_BYTES);
            processor.set_pass(Some(Arc::new(UnionPass { makes_tags: true, speculates, ..UnionPass::default() })));
            processor
        });
        compare(seed, reference, compiled(subject, 1, seed % 3 == 0));
    }
    let [all, in_later_rounds] = ASSUMPTIONS.get();
    assert_eq!(all > 1_000 && in_later_rounds > 100, sysemu_jit::is_supported(), "{all}, {in_later_rounds}");
}

#[test]
fn the_untagged_form_equals_the_usual_one() {
    for seed in seeds() {
        let [usual, untagged] = [false, true].map(|has_untagged_form| {
            let mut processor = processor(seed, true, MEMORY_BYTES);
            processor.set_pass(Some(Arc::new(UnionPass {
                makes_tags: true,
                has_untagged_form,
                ..UnionPass::default()
            })));
            processor
        });
        compare(seed, usual, compiled(untagged, seed as u32 % 3, false));
    }
}

#[test]
fn an_intercepted_instruction_equals_one_that_is_shown_and_what_follows_has_the_chosen_form() {
    let mut interceptions = 0;
    for seed in seeds() {
        let [reference, subject] = [false, seed % 4 < 2].map(|has_untagged_form| {
            let mut processor = processor(seed, true, MEMORY_BYTES);
            processor.set_pass(Some(Arc::new(FormChecker(UnionPass {
                makes_tags: true,
                has_untagged_form,
                ..UnionPass::default()
            }))));
            processor
        });
        let [mut shown, mut intercepting] = [true, false].map(|refuses| Switcher { refuses, ..Switcher::default() });
        let subject = compiled(subject, seed as u32 % 3, false);
        compare_probed(seed, (reference, Some(&mut shown)), (subject, Some(&mut intercepting)));
        assert!(intercepting.seen == shown.seen, "seed {seed}");
        assert_eq!(WRONG_FORMS.get(), 0, "seed {seed}");
        interceptions += intercepting.interceptions;
    }
    assert!(interceptions > 10_000, "{interceptions}");
}

#[test]
fn code_that_arrives_from_another_thread_equals_the_interpreter() {
    for seed in seeds() {
        let make = || processor(seed, seed % 4 < 2, MEMORY_BYTES);
        compare(seed, make(), compiled(make(), seed as u32 % 3, true));
    }
}

#[test]
fn tags_beyond_the_reach_of_an_offset_are_found() {
    for seed in 30..34 {
        let make = || processor(seed, true, 3 << 30);
        compare(seed, make(), compiled(make(), 0, false));
    }
}

#[test]
fn a_full_code_space_starts_afresh() {
    fill_the_code_space(false);
    fill_the_code_space(true);
}

fn fill_the_code_space(in_background: bool) {
    let (mut reference, mut subject) =
        (processor(2, true, MEMORY_BYTES), compiled(processor(2, true, MEMORY_BYTES), 0, in_background));
    // Each start makes new blocks: several times what the smallest code space holds.
    for pc in (0..CODE_BYTES).step_by(2) {
        for processor in [&mut reference, &mut subject] {
            let (register, end) = (processor.architecture().layout().pc, processor.state.counts.ticks + 70);
            processor.state.registers_mut().set(register, pc);
            processor.run(&mut NoDevices, Limit::ticks(end), None);
        }
        assert_eq!(subject.save(), reference.save(), "from {pc:#x}");
    }
}
