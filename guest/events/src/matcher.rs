//! The probe that recognises what a selector describes.

use std::ops::Range;
use std::sync::Arc;

use sysemu_core::{Control, Event, Interest, MemoryAccess, Privilege, Probe, State, Step, Watch};
use sysemu_guest::{Guest, PlaceError, PlaceName};
use sysemu_ir::Kind;
use sysemu_linux::{Kernel, ProcessChoice};
use sysemu_replay::Replayer;

use crate::error::EventError;
use crate::program_symbol::{ProgramSymbol, Wanted, span, system_call_number};
use crate::selector::{Accesses, Selector, What};

/// An instruction that a selector matched. One that faults matches when it runs again and completes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hit {
    /// The processor's instruction count before it.
    pub time: u64,
    /// Its address.
    pub pc: u64,
    /// The address of the instruction that follows it: the target of a call, a return or a branch.
    pub target: u64,
    /// The access that matched, if the selector is about accesses.
    pub access: Option<MemoryAccess>,
}

/// A selector, with its names resolved.
enum Rule {
    Instructions,
    Blocks,
    Kind(Kind),
    SystemCall(u64),
    Code(Vec<Range<u64>>),
    Watch { ranges: Vec<Range<u64>>, physical: bool, kind: Accesses },
    ProgramCode(ProgramSymbol),
    ProgramWatch(ProgramSymbol, Accesses),
    TaintWrites(u8),
}

/// Recognises the instructions that a [`Selector`] describes.
pub struct Matcher {
    processor: usize,
    rule: Rule,
    scope: Option<(Arc<Kernel>, ProcessChoice)>,
}

impl Matcher {
    /// Resolves `selector` for one processor. `replayer` may be at any moment.
    pub fn new(selector: Selector, guest: &Guest, replayer: &Replayer, processor: usize) -> Result<Self, EventError> {
        let state = &replayer.machine().processors()[processor].state;
        let kernel = || if let Guest::Linux(kernel) = guest { Ok(kernel) } else { Err(PlaceError::NoProcesses) };
        let mut process = selector.process;
        let rule = match selector.what {
            What::Instructions => Rule::Instructions,
            What::Blocks => Rule::Blocks,
            What::Calls => Rule::Kind(Kind::Call),
            What::Returns => Rule::Kind(Kind::Return),
            What::SystemCalls(None) => Rule::Kind(Kind::SystemCall),
            What::SystemCalls(Some(name)) => {
                let number = kernel().ok().and_then(|kernel| kernel.system_call_number(state.memory.bytes(), &name));
                Rule::SystemCall(number.ok_or(EventError::NoSystemCall(name))?)
            }
            What::Address(address) => Rule::Code(vec![span(address, 1)]),
            What::Function(name) => named(guest, processor, state, Wanted::Function(name), None)?,
            What::Accesses { place, length, kind } => {
                process = place.pid.map(ProcessChoice::Pid).or(process);
                match place.name {
                    PlaceName::Symbol(name) => {
                        named(guest, processor, state, Wanted::Variable { name, length }, Some(kind))?
                    }
                    PlaceName::Address(start) if process.is_some() => {
                        Rule::Watch { ranges: vec![span(start, length.unwrap_or(1))], physical: false, kind }
                    }
                    PlaceName::Address(_) => {
                        let parts = guest.locate(replayer.machine(), processor, &place, length, 1)?;
                        let ranges = parts.iter().map(|part| part.start as u64..part.end as u64).collect();
                        Rule::Watch { ranges, physical: true, kind }
                    }
                }
            }
            What::VirtualAccesses { address, length, kind } => {
                let start = replayer.machine().processors()[processor].architecture().data_address(address);
                Rule::Watch { ranges: vec![span(start.0, length)], physical: false, kind }
            }
            What::TaintWrites(_) if !replayer.replay().taint_rules().tracks() => return Err(EventError::NoTaint),
            What::TaintWrites(None) => Rule::TaintWrites(u8::MAX),
            What::TaintWrites(Some(name)) => {
                let labels = replayer.replay().labels()?;
                let known = labels.names(u8::MAX);
                Rule::TaintWrites(labels.tag_of(&name).ok_or(EventError::NoLabel { name, known })?)
            }
        };
        Ok(Self { processor, rule, scope: scope(guest, process)? })
    }

    /// The probe for a run from where `replayer` is now. It calls `on_hit` with the state after each instruction
    /// that matches.
    pub fn probe<'a, F: FnMut(Hit, &State) -> Control + 'a>(
        &'a mut self,
        replayer: &Replayer,
        on_hit: F,
    ) -> impl Probe + use<'a, F> {
        if let Rule::ProgramCode(symbol) | Rule::ProgramWatch(symbol, _) = &mut self.rule {
            symbol.start(&replayer.machine().processors()[self.processor].state);
        }
        Matching { matcher: self, on_hit }
    }

    /// The name that was asked for, if no program that has been seen so far has it.
    pub fn unknown_name(&self) -> Option<&str> {
        let (Rule::ProgramCode(symbol) | Rule::ProgramWatch(symbol, _)) = &self.rule else { return None };
        (!symbol.was_found()).then(|| symbol.wanted.name())
    }

    fn interest(&self) -> Interest {
        let own_code = self.scope.as_ref().map(|_| Privilege::User);
        let none = Interest::default();
        let watches = |ranges: &[Range<u64>], physical, &Accesses { reads, writes }: &Accesses| {
            ranges.iter().map(|range| Watch { range: range.clone(), physical, reads, writes }).collect()
        };
        let starts = |ranges: &[Range<u64>]| ranges.iter().map(|range| range.start).collect();
        let following = Interest { kinds: ProgramSymbol::KINDS.into(), ..Interest::default() };
        match &self.rule {
            Rule::Instructions | Rule::Blocks => Interest { every_instruction: true, privilege: own_code, ..none },
            Rule::Kind(kind) => Interest { kinds: vec![*kind], privilege: own_code, ..none },
            Rule::SystemCall(_) => Interest { kinds: vec![Kind::SystemCall], ..none },
            Rule::Code(ranges) => Interest { addresses: starts(ranges), ..none },
            Rule::Watch { ranges, physical, kind } => Interest { watches: watches(ranges, *physical, kind), ..none },
            Rule::ProgramCode(symbol) => Interest { addresses: starts(&symbol.ranges()), ..following },
            Rule::ProgramWatch(symbol, kind) => {
                Interest { watches: watches(&symbol.ranges(), false, kind), ..following }
            }
            Rule::TaintWrites(_) => Interest { tagged_memory: true, ..none },
        }
    }

    fn hit(&self, step: &Step<'_>, state: &State) -> Option<Hit> {
        let kind = if let Event::Instruction { kind, .. } = step.event { Some(kind) } else { None };
        let is_at = |ranges: &[Range<u64>]| kind.is_some() && ranges.iter().any(|range| range.start == step.pc);
        let mut accesses = step.accesses.iter().filter(|access| !access.port);
        let mut access = None;
        let mut note = |found| {
            access = found;
            access.is_some()
        };
        let matches = match &self.rule {
            Rule::Instructions => kind.is_some(),
            Rule::Blocks => kind.is_some() && state.counts.branches != step.counts.branches,
            Rule::Kind(wanted) => kind == Some(*wanted),
            Rule::SystemCall(number) => kind == Some(Kind::SystemCall) && system_call_number(step, state) == *number,
            Rule::Code(ranges) => is_at(ranges),
            Rule::ProgramCode(symbol) => is_at(&symbol.current_ranges(state)),
            Rule::Watch { ranges, physical, kind } => note(accesses.find(|it| touches(it, ranges, *physical, *kind))),
            Rule::ProgramWatch(symbol, kind) => {
                note(accesses.find(|access| touches(access, &symbol.current_ranges(state), false, *kind)))
            }
            Rule::TaintWrites(mask) => note(accesses.find(|it| it.write && it.tags.iter().any(|tag| tag & mask != 0))),
        };
        let in_scope = || self.scope.as_ref().is_none_or(|(kernel, process)| process.is_running(&kernel.guest(state)));
        (matches && in_scope()).then(|| Hit {
            time: step.counts.instructions,
            pc: step.pc,
            target: state.registers().get(step.architecture.layout().pc),
            access: access.cloned(),
        })
    }
}

fn scope(guest: &Guest, process: Option<ProcessChoice>) -> Result<Option<(Arc<Kernel>, ProcessChoice)>, PlaceError> {
    match (guest, process) {
        (_, None) => Ok(None),
        (Guest::Linux(kernel), Some(process)) => Ok(Some((Arc::clone(kernel), process))),
        (Guest::Bare(_), Some(_)) => Err(PlaceError::NoProcesses),
    }
}

/// The rule for a function, or for `accesses` to a variable.
fn named(
    guest: &Guest,
    processor: usize,
    state: &State,
    wanted: Wanted,
    accesses: Option<Accesses>,
) -> Result<Rule, EventError> {
    match guest {
        Guest::Linux(kernel) => {
            let symbol = ProgramSymbol::new(kernel, state, wanted);
            Ok(match accesses {
                Some(kind) => Rule::ProgramWatch(symbol, kind),
                None => Rule::ProgramCode(symbol),
            })
        }
        Guest::Bare(programs) => {
            let program = &programs[processor];
            let ranges = program.binary().map(|binary| wanted.find(binary)).filter(|ranges| !ranges.is_empty());
            let ranges = ranges.ok_or_else(|| EventError::NoSymbol(wanted.name().to_owned()))?;
            let Some(kind) = accesses else { return Ok(Rule::Code(ranges)) };
            let placed = |range: &Range<u64>| {
                let start = program.physical(state, range.start).ok_or(PlaceError::Unmapped(range.start))?.0;
                Ok::<_, PlaceError>(span(start, range.end - range.start))
            };
            Ok(Rule::Watch { ranges: ranges.iter().map(placed).collect::<Result<_, _>>()?, physical: true, kind })
        }
    }
}

fn touches(access: &MemoryAccess, ranges: &[Range<u64>], physical: bool, kind: Accesses) -> bool {
    let start = if physical { access.physical.0 } else { access.address.0 };
    let end = start.saturating_add(access.bytes.len() as u64);
    let is_of_kind = if access.write { kind.writes } else { kind.reads };
    is_of_kind && ranges.iter().any(|range| start < range.end && range.start < end)
}

struct Matching<'a, F> {
    matcher: &'a mut Matcher,
    on_hit: F,
}

impl<F: FnMut(Hit, &State) -> Control> Probe for Matching<'_, F> {
    fn interest(&self, index: usize) -> Interest {
        if index == self.matcher.processor { self.matcher.interest() } else { Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        if step.processor != self.matcher.processor {
            return Control::Continue;
        }
        let control = self.matcher.hit(step, state).map_or(Control::Continue, |hit| (self.on_hit)(hit, state));
        match &mut self.matcher.rule {
            Rule::ProgramCode(symbol) | Rule::ProgramWatch(symbol, _) => {
                if symbol.follow(step, state) {
                    control.max(Control::Reconsider)
                } else {
                    control
                }
            }
            _ => control,
        }
    }
}
