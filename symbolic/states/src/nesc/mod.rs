//! A module of a nesC program, such as a TinyOS application, as its binary still shows it.
//!
//! nesC names each function `Module__Interface__function`, and inlines most. DWARF keeps the names.

mod layout;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Result, ensure};
use sysemu_avr::map;
use sysemu_symbolic::{Flow, Function, Lifter};
use sysemu_symbols::{Binary, SourceFrame};

use self::layout::Layout;
pub use self::layout::is_table_jump;

const SEPARATOR: &str = "__";
/// A larger variable is a buffer or a table. Other modules get pointers to those, so nothing is known of them.
const LARGEST_SCALAR: u64 = 4;
/// Each has a bit in a state.
const MAX_HANDLERS: usize = 64;

/// An event, a command or a task, which other modules call.
pub struct Handler {
    pub name: String,
    /// One for each copy of it.
    pub entries: BTreeSet<u64>,
}

/// Sets of handlers have a bit for each.
pub struct Module {
    /// What its names begin with. It is empty if several modules are taken as one.
    pub prefix: String,
    pub handlers: Vec<Handler>,
    /// Its instructions, with what has been inlined into them.
    pub code: BTreeSet<u64>,
    /// Those that are its own statements.
    pub statements: BTreeSet<u64>,
    /// Those that a jump leads to.
    pub joins: BTreeSet<u64>,
    /// Those that are part of a call to another module, with the index of its name in `callees`.
    pub calls: BTreeMap<u64, u64>,
    pub callees: Vec<String>,
    /// The handlers that each instruction lets come: it starts their operation or their timer, or posts their task.
    pub starts: BTreeMap<u64, u64>,
    /// The handlers that can come at any time, and those that come once for each start.
    pub unprompted: u64,
    pub once: u64,
    /// The timers that may be over once they have fired. One handler can stand for several, so they may also not be.
    pub one_shot: u64,
    pub tasks: u64,
    pub scalars: Vec<Range<u16>>,
    /// The address of each larger variable.
    pub buffers: Vec<u16>,
}

pub fn is_nesc(binary: &Binary) -> bool {
    binary.symbols().iter().any(|symbol| symbol.name.starts_with("SchedulerBasicP__"))
}

/// An instance of a generic module has a number after its name.
fn split(name: &str) -> Option<(&str, &str)> {
    let (module, rest) = name.split_once(SEPARATOR).filter(|(module, _)| !module.is_empty())?;
    let member = rest.split_once(SEPARATOR).filter(|(it, _)| it.parse::<u32>().is_ok()).map(|(_, member)| member);
    Some(member.map_or((module, rest), |member| (&name[..name.len() - member.len() - SEPARATOR.len()], member)))
}

/// How a call lets a handler come.
#[derive(Clone, Copy)]
enum Start {
    /// It begins an operation, or posts a task.
    Once,
    OneShot,
    Periodic,
}

/// Whether `call` lets `handler` come. These are the names of TinyOS's TEP 3.
fn start_of(call: &str, handler: &str) -> Option<Start> {
    let of = |suffix| call.strip_prefix(handler.strip_suffix(suffix)?);
    match of("fired") {
        Some(name) if name.starts_with("startOneShot") => Some(Start::OneShot),
        Some(name) if name.starts_with("startPeriodic") => Some(Start::Periodic),
        _ => (of("Done") == Some("") || of("runTask") == Some("postTask")).then_some(Start::Once),
    }
}

/// The modules that a pattern fits. Without a pattern, they are those that the boot is signalled to.
fn choose<'a>(frames: impl Iterator<Item = &'a SourceFrame>, patterns: &[glob::Pattern]) -> BTreeSet<&'a str> {
    let fits = |name: &str| patterns.iter().any(|pattern| pattern.matches(name));
    let chosen = |frame: &'a SourceFrame| {
        let ((module, member), file) = (split(&frame.function)?, frame.file.as_deref().unwrap_or_default());
        let is_named = [&frame.function, module, file, file.rsplit('/').next()?].into_iter().any(fits);
        (is_named || patterns.is_empty() && member == "Boot__booted" && module != "RealMainP").then_some(module)
    };
    frames.filter_map(chosen).collect()
}

impl Module {
    pub fn find(binary: &Binary, lifter: &Lifter, patterns: &[glob::Pattern]) -> Result<Self> {
        ensure!(
            binary
                .function("RealMainP__Scheduler__taskLoop")
                .is_some_and(|it| !it.inlined.is_empty() || !it.entries.is_empty()),
            "nesC inlines a module's functions, and only DWARF keeps their names; build with CFLAGS=-gdwarf-2"
        );
        ensure!(
            binary.symbols().iter().all(|it| it.name != "__prologue_saves__"),
            "functions that share their prologue cannot be told apart; build without -mcall-prologues"
        );
        let functions = Function::all(binary, 0, lifter, |_| true);
        let addresses = functions.iter().flat_map(|function| layout::instructions(binary, &function.addresses));
        let frames: BTreeMap<u64, Vec<SourceFrame>> = addresses.map(|(pc, _)| (pc, binary.frames(pc))).collect();
        let modules = choose(frames.values().flatten(), patterns);
        ensure!(!modules.is_empty(), "no nesC module with code matches; name one with --component, such as BlinkC");
        let own = |name: &'_ str| split(name).is_some_and(|(module, _)| modules.contains(module));
        let short = |name: &str| {
            let member = split(name).filter(|_| modules.len() == 1).map_or(name, |(_, member)| member);
            member.replace(SEPARATOR, ".")
        };

        // For each instruction, the module's functions that it lies in, the innermost first.
        let inside = |frames: &'_ [SourceFrame]| {
            Vec::from_iter(frames.iter().map(|it| it.function.clone()).filter(|it| own(it)))
        };
        let within: BTreeMap<u64, Vec<String>> =
            frames.iter().map(|(&pc, frames)| (pc, inside(frames))).filter(|(_, names)| !names.is_empty()).collect();
        let Layout { code, entries } = Layout::of(binary, &functions, &within);
        let entries = Vec::from_iter(entries);
        ensure!(
            !entries.is_empty(),
            "nothing calls that module once the mote has booted; name another with --component"
        );
        ensure!(
            entries.len() <= MAX_HANDLERS,
            "those modules have more than {MAX_HANDLERS} events; narrow --component"
        );

        let (mut starts, mut kinds) = (BTreeMap::<u64, u64>::new(), [0; 3]);
        for (bit, (handler, _)) in entries.iter().enumerate().map(|(index, entry)| (1 << index, entry)) {
            for (&pc, names) in &within {
                if let Some(start) = names.iter().find_map(|call| start_of(call, handler)) {
                    *starts.entry(pc).or_default() |= bit;
                    kinds[start as usize] |= bit;
                }
            }
        }
        let [once, one_shot, periodic] = kinds;
        let statements: BTreeSet<u64> = within.keys().copied().filter(|pc| own(&frames[pc][0].function)).collect();
        let is_command = |name: &&String| split(name).is_some_and(|(_, member)| member.contains(SEPARATOR));
        let called = |(&pc, names): (&u64, &Vec<String>)| {
            let is_wiring = names.len() > 1 || !entries.iter().any(|(handler, _)| *handler == names[0]);
            Some((pc, short(names.first().filter(is_command).filter(|_| is_wiring)?)))
        };
        let calls: Vec<(u64, String)> = within.iter().filter_map(called).collect();
        let callees = Vec::from_iter(BTreeSet::from_iter(calls.iter().map(|(_, name)| name.clone())));
        let jumps = functions.iter().flat_map(|it| &it.blocks).filter(|block| code.contains(&block.last));
        let joins = jumps.filter_map(|it| if let Flow::Jump(targets) = &it.flow { targets.first() } else { None });
        let tasks = entries.iter().enumerate().filter(|(_, (name, _))| name.ends_with("runTask"));
        let variables =
            binary.symbols().iter().filter(|it| (map::ELF_DATA..map::ELF_EEPROM).contains(&it.address) && own(it.name));
        let cells = variables.map(|it| (it.address - map::ELF_DATA) as u16..(it.range().end - map::ELF_DATA) as u16);
        let (scalars, buffers): (Vec<_>, Vec<_>) = cells.partition(|cells| cells.len() as u64 <= LARGEST_SCALAR);
        Ok(Self {
            prefix: modules
                .first()
                .filter(|_| modules.len() == 1)
                .map_or(String::new(), |it| format!("{it}{SEPARATOR}")),
            calls: calls.iter().map(|(pc, name)| (*pc, callees.partition_point(|it| it < name) as u64)).collect(),
            callees,
            joins: joins.copied().filter(|it| code.contains(it)).collect(),
            tasks: tasks.fold(0, |all, (index, _)| all | 1 << index),
            unprompted: (0..entries.len()).fold(0, |all, index| all | 1 << index) & !(once | one_shot | periodic),
            one_shot: one_shot & !periodic,
            handlers: entries.into_iter().map(|(name, entries)| Handler { name: short(&name), entries }).collect(),
            buffers: buffers.into_iter().map(|cells| cells.start).collect(),
            code,
            statements,
            starts,
            once,
            scalars,
        })
    }

    /// The bytes of its scalars.
    pub fn cells(&self) -> impl Iterator<Item = u16> {
        self.scalars.iter().cloned().flatten()
    }

    pub fn owns(&self, cell: u16) -> bool {
        self.scalars.iter().any(|cells| cells.contains(&cell))
    }

    /// The number of the handler that begins at `pc`.
    pub fn handler_at(&self, pc: u64) -> Option<u8> {
        self.handlers.iter().position(|handler| handler.entries.contains(&pc)).map(|index| index as u8)
    }

    /// The handlers that can come once this one has begun.
    pub fn after_entry(&self, enabled: u64, handler: u8) -> u64 {
        enabled & !(self.once & 1 << handler)
    }
}
