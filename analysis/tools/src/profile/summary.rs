//! Adds up the counts of single instructions under names.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::counter::{Counter, Sample, SampleKey};
use super::report::{FunctionWork, LineWork, ProcessWork, Profile, Work};
use crate::scope::Stretch;
use sysemu_guest::tracker::{Code, Context, Modules, Node, ProcessId, Threads};

/// The innermost calls that a stack keeps, so that deep recursion stays affordable.
const MAX_CALLS: usize = 200;

/// A function and its module.
type Name = (Arc<str>, Option<Arc<str>>);

#[derive(Default)]
struct Totals {
    processes: BTreeMap<Context, Work>,
    functions: BTreeMap<Name, FunctionWork>,
    lines: BTreeMap<(Arc<str>, u32), Work>,
    stacks: BTreeMap<Vec<Arc<str>>, u64>,
}

/// What is known of one address.
struct Described {
    /// Innermost first. Empty without a symbol.
    functions: Vec<Name>,
    line: Option<(Arc<str>, u32)>,
    is_entry: bool,
}

struct Names<'a> {
    modules: &'a Modules,
    known: FxHashMap<Code, Described>,
}

impl Names<'_> {
    fn of(&mut self, code: Code) -> &Described {
        self.known.entry(code).or_insert_with(|| {
            let module = &self.modules[code.module];
            let (symbol, frames) = (module.symbol_at(code.address), module.describe(code.address));
            let line = frames[0].file.as_deref().map(Arc::from).zip(frames[0].line);
            let named = frames.iter().filter(|_| symbol.is_some() || line.is_some());
            let functions =
                named.map(|it| (it.function.as_str().into(), it.module.as_deref().map(Arc::from))).collect();
            let is_entry = symbol.is_some_and(|symbol| symbol.address.wrapping_add(module.bias) == code.address);
            Described { functions, line, is_entry }
        })
    }

    /// The functions at `code`. In a stripped file, a function is named for where it was entered.
    fn functions(&mut self, code: Code, entry: Option<u64>) -> Vec<Name> {
        let (modules, known) = (self.modules, &self.of(code).functions);
        if !known.is_empty() {
            return known.clone();
        }
        let module = &modules[code.module];
        let is_inside = |entry: &u64| match &module.binary {
            Some(binary) => binary.addresses().contains(&entry.wrapping_sub(module.bias)),
            None => true,
        };
        let name = match entry.filter(is_inside).filter(|&entry| module.symbol_at(entry).is_none()) {
            Some(entry) => module.describe(entry).swap_remove(0).function,
            None => format!("[{}]", module.name.as_deref().unwrap_or("unknown")),
        };
        vec![(name.into(), module.name.as_deref().map(Arc::from))]
    }
}

pub(super) fn summarise(stretch: Stretch, counters: &[Counter]) -> Profile {
    let mut totals = Totals::default();
    counters.iter().for_each(|counter| totals.add(counter));
    let Totals { processes, functions, lines, stacks } = totals;
    let mut total = Work::default();
    processes.values().for_each(|&work| total += work);
    let processes = processes.into_iter().map(|(context, work)| ProcessWork { context, work });
    let functions = functions.into_iter().map(|((function, module), work)| FunctionWork {
        function: function.to_string(),
        module: module.map(|module| module.to_string()),
        ..work
    });
    let lines = lines.into_iter().map(|((file, line), work)| LineWork { file: file.to_string(), line, work });
    Profile {
        stretch,
        total,
        processes: largest_first(processes, |it| it.work),
        functions: largest_first(functions, |it| it.work),
        lines: largest_first(lines, |it| it.work),
        paths: None,
        stacks,
        coverage: BTreeMap::new(),
    }
}

fn largest_first<T>(items: impl Iterator<Item = T>, work: impl Fn(&T) -> Work) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_by_key(|item| Reverse(work(item)));
    items
}

impl Totals {
    fn add(&mut self, Counter { tracker, samples, .. }: &Counter) {
        let threads = &tracker.threads;
        let mut names = Names { modules: &threads.modules, known: FxHashMap::default() };
        let mut leaves: FxHashMap<(ProcessId, Node, Vec<Name>), Work> = FxHashMap::default();
        for (&SampleKey { process, node, .. }, &Sample { code, work, runs }) in samples {
            let functions = names.functions(code, threads.call_tree.calls(node).next().map(|call| call.entry));
            let Described { line, is_entry, .. } = names.of(code);
            if let Some(line) = line {
                *self.lines.entry(line.clone()).or_default() += work;
            }
            if *is_entry {
                self.functions.entry(functions[functions.len() - 1].clone()).or_default().calls += runs;
            }
            *leaves.entry((process, node, functions)).or_default() += work;
        }
        for ((process, node, mut stack), work) in leaves {
            let calls: Vec<_> = threads.call_tree.calls(node).take(MAX_CALLS).collect();
            for (depth, call) in calls.iter().enumerate() {
                stack.extend(names.functions(call.site, calls.get(depth + 1).map(|outer| outer.entry)));
            }
            self.add_stack(threads, process, stack, work);
        }
    }

    fn add_stack(&mut self, threads: &Threads, process: ProcessId, mut stack: Vec<Name>, work: Work) {
        let context = threads.context(process);
        *self.processes.entry(context.clone()).or_default() += work;
        self.functions.entry(stack[0].clone()).or_default().work += work;
        let root = context.process.clone().or(context.mote.map(|id| format!("mote {id}"))).map(Arc::from);
        let outermost_first = root.into_iter().chain(stack.iter().rev().map(|(function, _)| function.clone()));
        *self.stacks.entry(outermost_first.collect()).or_default() += work.cycles;
        // Recursion counts once.
        stack.sort();
        stack.dedup();
        stack.into_iter().for_each(|name| self.functions.entry(name).or_default().inclusive += work);
    }
}
