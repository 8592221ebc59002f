//! The tag of each flag after each instruction, against what the host CPU shows that flag to depend on.
//!
//! Each old flag has a label of its own, and all other data has a seventh. Over all the cases of a mnemonic, a flag
//! must get exactly the labels of what is seen to change it.

use std::collections::BTreeMap;

use iced_x86::{Instruction, Mnemonic, RflagsBits};
use sysemu_ir::flags;
use sysemu_oracles::rounds;
use sysemu_taint::Policy;
use sysemu_x86::CpuLevel;

use crate::host::Host;
use crate::state::{BREAKPOINT, Case, State};
use crate::subject::{Engine, Subject};
use crate::{UNSLICED, cases, forms_of, tags, undefined};

/// In the order of [`flags::EACH`]: each name, and its bit in RFLAGS.
const FLAGS: [(&str, u64); 6] = [("OF", 0x800), ("CF", 1), ("PF", 4), ("AF", 0x10), ("ZF", 0x40), ("SF", 0x80)];
const STATUS: u64 = 0x8d5;
const DATA_LABEL: u8 = 1 << FLAGS.len();

/// For each flag, a set of labels.
type Labels = [u8; FLAGS.len()];

#[derive(Default)]
struct Evidence {
    /// What each flag was seen to depend on, and what it was tagged with.
    causes: Labels,
    tags: Labels,
    /// The flags that the first case left, when they began all clear and all set.
    first: Option<[u64; 2]>,
    /// Whether a change that the data makes may go without its label.
    is_cut: bool,
}

struct Bench {
    host: Host,
    plain: Subject,
    tracked: Subject,
}

impl Bench {
    /// The flags after `case` from each of `starts`, if it completes. They are the host's, unless they are undefined.
    fn flags_after(&mut self, case: &Case, starts: &[u64]) -> Option<Vec<u64>> {
        let starting_with = |status: &u64| {
            let state = State { rflags: case.state.rflags & !STATUS | status, ..case.state.clone() };
            Case { code: case.code.clone(), state }
        };
        let cases: Vec<_> = starts.iter().map(starting_with).collect();
        let judge = |(case, theirs)| {
            let outcome = undefined::excuse(case, &theirs, &self.plain.run(case, UNSLICED).unwrap());
            (outcome.exception.vector == BREAKPOINT).then_some(outcome.state.rflags & STATUS)
        };
        cases.iter().zip(self.host.run(&cases)).map(judge).collect()
    }

    fn tags_after(&mut self, case: &Case) -> Labels {
        let mut data = self.tracked.data_of(case);
        let place = data.place("flags").unwrap();
        data.tags.fill(DATA_LABEL);
        place.clone().zip(0..).for_each(|(at, index)| data.tags[at] = 1 << index);
        self.tracked.run_with(case, &data, UNSLICED).1.tags[place].try_into().unwrap()
    }

    /// Adds what `case` shows. Gives a flag that lacks the label of an old flag that changes it.
    fn examine(&mut self, case: &Case, evidence: &mut Evidence) -> Option<usize> {
        let own = case.state.rflags & STATUS;
        let starts: Vec<_> = [0, STATUS, own].into_iter().chain(FLAGS.map(|(_, bit)| own ^ bit)).collect();
        let (ends, tags) = (self.flags_after(case, &starts)?, self.tags_after(case));
        let first = *evidence.first.get_or_insert([ends[0], ends[1]]);
        let mut lacking = None;
        for (index, (_, bit)) in FLAGS.into_iter().enumerate() {
            let changers = (0..FLAGS.len()).filter(|old| (ends[3 + old] ^ ends[2]) & bit != 0);
            let from_flags: u8 = changers.map(|old| 1 << old).sum();
            let from_data = (first[0] ^ ends[0] | first[1] ^ ends[1]) & bit != 0;
            evidence.causes[index] |= from_flags | if from_data { DATA_LABEL } else { 0 };
            evidence.tags[index] |= tags[index];
            lacking = lacking.or((from_flags & !tags[index] != 0).then_some(index));
        }
        lacking
    }
}

fn concerns_flags(instruction: &Instruction) -> bool {
    let status = RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::CF | RflagsBits::PF;
    (instruction.rflags_read() | instruction.rflags_modified()) & status != 0
}

fn names(labels: u8) -> String {
    let all = FLAGS.map(|(name, _)| name).into_iter().chain(["data"]).enumerate();
    format!("{:?}", all.filter(|(index, _)| labels >> index & 1 == 1).map(|(_, name)| name).collect::<Vec<_>>())
}

#[test]
fn each_flag_has_the_labels_of_what_changes_it_and_no_others() {
    assert_eq!(FLAGS.len(), flags::EACH.len());
    let subject = || Subject::new(CpuLevel::default(), Engine::Interpreter);
    let mut bench = Bench { host: Host::start().unwrap(), plain: subject(), tracked: subject().tracking(Policy::NONE) };
    let (mut all, mut failures) = (BTreeMap::<Mnemonic, Evidence>::new(), Vec::new());
    let forms: Vec<_> = forms_of(&mut bench.plain, true).into_iter().filter(|&form| bench.host.has(form)).collect();
    for &form in &forms {
        let mut cases = cases::of(form, 1);
        if concerns_flags(&cases[0].instructions().next().unwrap()) {
            // A sum that is zero, or overflows, is rare, so each mnemonic gets many cases however few its forms are.
            let siblings = forms.iter().filter(|other| other.mnemonic() == form.mnemonic()).count();
            cases = cases::of(form, rounds(200).div_ceil(siblings));
        }
        let evidence = all.entry(form.mnemonic()).or_default();
        evidence.is_cut = tags::has_cut(form);
        if let Some(index) = cases.iter().filter_map(|case| bench.examine(case, evidence)).last() {
            failures.push(format!("{form:?}: {} lacks the label of an old flag", FLAGS[index].0));
        }
    }
    for (mnemonic, Evidence { causes, tags, is_cut, .. }) in &all {
        for ((name, _), (&causes, &tags)) in FLAGS.into_iter().zip(causes.iter().zip(tags)) {
            // These clear AF unless their count is 0, and the condition of a select is a cut.
            let is_selected =
                name == "AF" && matches!(mnemonic, Mnemonic::Shr | Mnemonic::Sar | Mnemonic::Shld | Mnemonic::Shrd);
            if tags != causes && !((*is_cut || is_selected) && tags | DATA_LABEL == causes) {
                failures.push(format!("{mnemonic:?}: {name} depends on {}, and has {}", names(causes), names(tags)));
            }
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    assert!(all.values().any(|evidence| evidence.first.is_some()));
}
