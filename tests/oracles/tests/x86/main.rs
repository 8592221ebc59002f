//! Every x86-64 user-mode instruction form, against the host CPU and Unicorn, and the JIT against the interpreter.

mod cases;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod flag_tags;
mod forms;
mod host;
mod operands;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod page_edges;
mod programs;
mod report;
mod state;
mod subject;
mod tags;
mod undefined;
mod unicorn;
mod values;

use iced_x86::{Code, EncodingKind, Mnemonic};
use sysemu_oracles::{rng, rounds};
use sysemu_x86::CpuLevel;

use forms::{Family, Features};
use host::Host;
use report::Failures;
use state::{BREAKPOINT, Case, INVALID_OPCODE, Outcome};
use subject::{Engine, Subject};
use unicorn::Unicorn;

const UNSLICED: u64 = u64::MAX;

/// The forms that `subject` claims through CPUID, or with `claimed` false, denies.
fn forms_of(subject: &mut Subject, claimed: bool) -> Vec<Code> {
    let features = Features::read(|case| subject.run(&case, UNSLICED).unwrap());
    forms::all().filter(|&form| features.has(form) == claimed).collect()
}

/// Runs a case, and notes a failure if it ends in no exception or `judge` finds a better outcome.
fn check(
    subject: &mut Subject,
    failures: &mut Failures,
    case: &Case,
    oracle: &str,
    judge: impl FnOnce(&Outcome) -> Outcome,
) {
    let group = || format!("{:?}", case.instructions().next().unwrap().mnemonic());
    match subject.run(case, UNSLICED) {
        Err(stop) => failures.add(&group(), case, || format!("  {:02x?}: {stop}\n", case.code)),
        Ok(ours) => {
            let expected = judge(&ours);
            if expected != ours {
                failures.add(&group(), case, || report::describe(case, oracle, &expected, &ours, &subject.ir(case)));
            }
        }
    }
}

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod host_cpu {
    use super::*;

    fn agrees_on(family: Family, cases_each: usize) {
        let (mut subject, mut host) = (Subject::new(CpuLevel::default(), Engine::Interpreter), Host::start().unwrap());
        let mut failures = Failures::default();
        for form in forms_of(&mut subject, true) {
            if forms::family(form) == family && host.has(form) {
                let cases = cases::of(form, rounds(cases_each));
                for (case, theirs) in cases.iter().zip(host.run(&cases)) {
                    check(&mut subject, &mut failures, case, "host", |ours| undefined::excuse(case, &theirs, ours));
                }
            }
        }
        failures.assert_none();
    }

    #[test]
    fn agrees_on_integer_forms() {
        agrees_on(Family::Integer, 60);
    }

    #[test]
    fn agrees_on_x87_forms() {
        agrees_on(Family::X87, 200);
    }

    #[test]
    fn agrees_on_vector_forms() {
        agrees_on(Family::Vector, 40);
    }
}

/// Unicorn has faults of its own, above all in floating point, so the host CPU settles each disagreement.
#[test]
fn unicorn_agrees_unless_the_host_overrules_it() {
    let (mut subject, mut host) = (Subject::new(CpuLevel::default(), Engine::Interpreter), Host::start());
    let (mut unicorn, mut failures) = (Unicorn::new().unwrap(), Failures::default());
    let (mut total, mut overruled) = (0, 0);
    for form in forms_of(&mut subject, true) {
        let decidable = host.as_ref().is_some_and(|host| host.has(form)) || forms::family(form) == Family::Integer;
        if form.encoding() != EncodingKind::Legacy || form.is_privileged() || !decidable {
            continue;
        }
        for case in cases::of(form, rounds(8)).into_iter().filter(Unicorn::can_run) {
            let theirs = unicorn.run(&case).unwrap();
            total += 1;
            check(&mut subject, &mut failures, &case, "unicorn", |ours| {
                let expected = undefined::excuse(&case, &theirs, ours);
                let mut host_sides_with_us = || match &mut host {
                    Some(host) => undefined::excuse(&case, &host.run(std::slice::from_ref(&case))[0], ours) == *ours,
                    // Unicorn's state after a fault is not exact.
                    None => ours.exception.vector != BREAKPOINT,
                };
                let overrule = expected != *ours && host_sides_with_us();
                overruled += usize::from(overrule);
                if overrule { ours.clone() } else { expected }
            });
        }
    }
    failures.assert_none();
    println!("the host overruled Unicorn in {overruled} of {total} cases");
    assert!(
        total < 5000 || overruled * 3 < total,
        "Unicorn is seldom right ({overruled} of {total}): is it set up well?"
    );
}

#[test]
fn forms_that_cpuid_denies_are_invalid() {
    let mut failures = Failures::default();
    for level in CpuLevel::ALL {
        let mut subject = Subject::new(level, Engine::Interpreter);
        // Without their extensions, these two encodings mean `bsr` and `bsf`.
        let has_old_meaning = |form: &Code| matches!(form.mnemonic(), Mnemonic::Lzcnt | Mnemonic::Tzcnt);
        for form in forms_of(&mut subject, false).into_iter().filter(|form| !has_old_meaning(form)) {
            for case in cases::of(form, 2) {
                let exception = state::Exception { vector: INVALID_OPCODE, error_code: Some(0), address: None };
                let untouched = Outcome { exception, state: case.state.clone() };
                check(&mut subject, &mut failures, &case, level.name(), |ours| {
                    undefined::excuse(&case, &untouched, ours)
                });
            }
        }
    }
    failures.assert_none();
}

#[test]
fn jit_equals_interpreter_on_each_form() {
    let [mut interpreter, mut jit] =
        [Engine::Interpreter, Engine::Jit(0)].map(|it| Subject::new(CpuLevel::default(), it));
    let mut failures = Failures::default();
    for form in forms_of(&mut interpreter, true) {
        for case in cases::of(form, rounds(16)) {
            let expected = interpreter.run(&case, UNSLICED).unwrap_or_else(|stop| panic!("{form:?}: {stop}"));
            check(&mut jit, &mut failures, &case, "interpreter", |_| expected);
        }
    }
    failures.assert_none();
}

/// The reference takes one instruction at a time, so the block optimiser is checked as well.
#[test]
fn engines_agree_on_random_programs() {
    let subject = |engine| Subject::new(CpuLevel::default(), engine);
    let mut reference = subject(Engine::Interpreter);
    let mut engines =
        [("interpreter", Engine::Interpreter), ("cold jit", Engine::Jit(0)), ("warm jit", Engine::Jit(5))]
            .map(|(name, engine)| (name, subject(engine)));
    let mut generator = programs::Generator::new(forms_of(&mut reference, true).into_iter());
    let (mut rng, mut failures) = (rng(1), Failures::default());
    for _ in 0..rounds(600) {
        let case = generator.program(&mut rng);
        let expected = reference.run(&case, 1).unwrap();
        for (name, subject) in &mut engines {
            let ours = subject.run(&case, if rng.bool() { UNSLICED } else { rng.u64(20..500) }).unwrap();
            let counts = [reference.counts(), subject.counts()];
            if ours != expected || counts[0] != counts[1] {
                let details = format!("  {counts:?}\n{}", subject.ir(&case));
                failures.add(name, &case, || report::describe(&case, "stepped", &expected, &ours, &details));
            }
        }
    }
    failures.assert_none();
}
