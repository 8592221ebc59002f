//! A firmware as it is when it first waits, after a boot on the real machine.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sysemu_avr::map;
use sysemu_core::{Control, Event, Interest, Nanos, Probe, Registers, State, Step, Stop, VirtAddr};
use sysemu_guest::Cpu;
use sysemu_ir::Space;
use sysemu_micaz::Network;
use sysemu_replay::Recorder;
use sysemu_session::{MoteOptions, Motes, RunOptions, power_on_motes};
use sysemu_symbolic::{Instruction, InstructionCache, Lifter, data_address};
use sysemu_symbols::{Binary, SymbolKind};

use crate::devices::{self, INTERRUPTS, Operation, SPDR, interrupts_in};
use crate::nesc::{Module, is_nesc, is_table_jump};

const SLEEP: [u8; 2] = [0x88, 0x95];
/// In nanoseconds: a byte at 300 baud.
const LONGEST_OPERATION: u64 = 40_000_000;
const BOOT_LIMIT: Duration = Duration::from_secs(5);

pub struct Firmware {
    pub binary: Binary,
    pub lifter: Lifter,
    pub flash: Vec<u8>,
    /// The data space: registers, I/O registers and SRAM.
    pub data: Vec<u8>,
    pub registers: Registers,
    /// The operations that the boot has left under way.
    pub pending: u8,
    /// Whether it waits with `sleep`, and not in a loop.
    pub sleeps: bool,
    /// The component of a nesC program, with those of its handlers that the boot lets come.
    pub module: Option<Module>,
    pub enabled: u64,
    /// For each word of flash, whose code it is.
    owners: Vec<Owner>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// The compiler's routines, which work for their callers.
    Runtime,
    Component,
    Other,
}

pub enum Byte {
    Flash(u8),
    Cell(u16),
}

/// One way in which an event begins. An event's number is that of its interrupt vector, or of a module's handler.
#[derive(Clone, Copy)]
pub struct Trigger {
    pub event: u8,
    pub entry: u64,
}

impl Firmware {
    pub fn boot(file: &Path, component: &[String]) -> Result<Self> {
        let motes = Motes::load(&MoteOptions { firmware: Some(file.into()), ..MoteOptions::default() })?;
        let elf = motes.programs().remove(0).context("a state machine needs the firmware's ELF file, for its names")?;
        let binary = Binary::parse(elf)?;
        let parse = |text: &String| {
            glob::Pattern::new(text).with_context(|| format!("{text} is not a pattern such as 'Radio*'"))
        };
        let patterns: Vec<_> = component.iter().map(parse).collect::<Result<_>>()?;
        let lifter = Lifter::of(power_on_motes(&motes, &RunOptions::default())?.machine().processors()[0]);
        let module = is_nesc(&binary).then(|| Module::find(&binary, &lifter, &patterns)).transpose()?;
        let owners = owners(&binary, &patterns, module.as_ref())?;
        let code = binary.code_at(0).unwrap_or_default();
        let has_sleep = sleep_addresses(code).next().is_some();
        for sleeps in [true, false].into_iter().filter(|&sleeps| has_sleep || !sleeps) {
            // A boot can take millions of instructions. Only its end is watched closely, for the operations that it starts.
            let entries = module.iter().flat_map(|it| &it.handlers).flat_map(|handler| &handler.entries);
            let watched = entries.chain(module.iter().flat_map(|it| it.starts.keys())).copied();
            let only = sleeps.then(|| sleep_addresses(code).chain(watched).collect());
            let enabled = module.as_ref().map_or(0, |module| module.unprompted);
            let mut probe = Boot { sleeps, only, pending: 0, module: module.as_ref(), enabled };
            let Some(first) = probe.run(&motes, Nanos(0))? else { continue };
            let close = Nanos(first.machine().now().0.saturating_sub(LONGEST_OPERATION));
            let second = if probe.only.take().is_some() && module.is_none() { probe.run(&motes, close)? } else { None };
            let recorder = second.unwrap_or(first);
            let chip = &Network::of(recorder.machine()).context("firmware needs a mote")?.motes[0].chip;
            return Ok(Self {
                flash: flash(&chip.processor.state).into(),
                data: (0..map::SRAM_ADDRESSES.end).map(|address| chip.peek(address).value).collect(),
                registers: chip.processor.state.registers().clone(),
                pending: probe.pending | devices::unserved(|address| chip.peek(address).value),
                enabled: probe.enabled,
                lifter,
                binary,
                module,
                sleeps,
                owners,
            });
        }
        bail!(
            "the firmware enables no interrupts in its first {BOOT_LIMIT:?}, so it has no events; try `sysemu explore`"
        )
    }

    /// The ways in which these events begin.
    pub fn triggers(&self, events: u64) -> Vec<Trigger> {
        let Some(module) = &self.module else {
            return interrupts_in(events)
                .map(|it| Trigger { event: it.vector, entry: 4 * u64::from(it.vector) })
                .collect();
        };
        let chosen = (0..).zip(&module.handlers).filter(|(event, _)| events >> event & 1 != 0);
        chosen.flat_map(|(event, handler)| handler.entries.iter().map(move |&entry| Trigger { event, entry })).collect()
    }

    pub fn event_name(&self, event: u8) -> &str {
        match &self.module {
            Some(module) => &module.handlers[usize::from(event)].name,
            None => INTERRUPTS.iter().find(|it| it.vector == event).map_or("reset", |it| it.name),
        }
    }

    /// The events that end an operation.
    pub fn endings(&self) -> u64 {
        let interrupts = || INTERRUPTS.iter().filter(|it| it.ends.is_some()).fold(0, |all, it| all | 1 << it.vector);
        self.module.as_ref().map_or_else(interrupts, |module| module.once)
    }

    /// The name of a module's call with this number, or else of the function at this address.
    pub fn callee(&self, call: u64) -> Option<String> {
        match &self.module {
            Some(module) => module.callees.get(call as usize).cloned(),
            None => self.binary.frames(call).pop().map(|frame| frame.function),
        }
    }

    pub fn instruction(&self, cache: &mut InstructionCache, pc: u64) -> Option<Arc<Instruction>> {
        cache.get(&self.lifter, pc, || self.flash.get(pc as usize..))
    }

    /// What an access of one byte reaches: a byte of flash, or else a cell of the data space.
    pub fn byte_at(&self, space: Space, address: u64) -> Byte {
        match self.flash.get(address as usize) {
            _ if space == Space::Port => Byte::Cell(address as u16),
            Some(&byte) => Byte::Flash(byte),
            None => Byte::Cell(map::data_address(VirtAddr(address))),
        }
    }

    pub fn opcode(&self, pc: u64) -> u16 {
        self.flash.get(pc as usize..).and_then(<[u8]>::first_chunk).map_or(0, |&word| u16::from_le_bytes(word))
    }

    /// Whether the code at `pc` is the compiler's jump through the table of a `switch`.
    pub fn is_table_jump(&self, pc: u64) -> bool {
        self.owner(pc) == Owner::Runtime && is_table_jump(&self.binary, pc)
    }

    /// Whether one of the component's functions begins at `pc`.
    pub fn is_component_entry(&self, pc: u64) -> bool {
        self.owner(pc) == Owner::Component && self.binary.symbols().containing(pc).is_some_and(|it| it.address == pc)
    }

    pub fn owner(&self, pc: u64) -> Owner {
        self.owners.get(pc as usize / 2).copied().unwrap_or(Owner::Runtime)
    }
}

pub fn flash(state: &State) -> &[u8] {
    &state.memory.bytes()[..map::FLASH_BYTES as usize]
}

pub fn sleep_addresses(flash: &[u8]) -> impl Iterator<Item = u64> {
    (0..flash.len() as u64).step_by(2).filter(|&pc| is_sleep(flash, pc))
}

pub fn is_sleep(flash: &[u8], pc: u64) -> bool {
    flash.get(pc as usize..).is_some_and(|code| code.starts_with(&SLEEP))
}

/// Code is the component's if a pattern fits its function, one that it is inlined into, or its source file.
fn owners(binary: &Binary, patterns: &[glob::Pattern], module: Option<&Module>) -> Result<Vec<Owner>> {
    let fits = |name: &str| patterns.iter().any(|pattern| pattern.matches(name));
    let is_chosen = |pc: u64| {
        binary.frames(pc).iter().any(|frame| {
            let file = frame.file.as_deref().unwrap_or_default();
            fits(&frame.function) || fits(file) || file.rsplit('/').next().is_some_and(fits)
        })
    };
    let mut owners = vec![Owner::Runtime; map::FLASH_BYTES as usize / 2];
    let is_own = |name: &str| !name.starts_with("__") || name.starts_with("__vector_") || name.starts_with("__nesc");
    for symbol in binary.symbols().iter().filter(|it| it.kind == SymbolKind::Function && is_own(it.name)) {
        let vector = symbol.name.strip_prefix("__vector_").and_then(|number| number.parse().ok());
        let is_whole = patterns.is_empty() || INTERRUPTS.iter().any(|it| Some(it.vector) == vector && fits(it.name));
        let Range { start, end } = symbol.range();
        for pc in (start..end.min(map::FLASH_BYTES.into())).step_by(2) {
            let is_own = module.map_or_else(|| is_whole || is_chosen(pc), |module| module.statements.contains(&pc));
            owners[pc as usize / 2] = if is_own { Owner::Component } else { Owner::Other };
        }
    }
    ensure!(
        !binary.symbols().is_empty(),
        "the firmware has no symbols, and a state machine needs them; do not strip it"
    );
    ensure!(
        module.is_some() || owners.contains(&Owner::Component),
        "no function, interrupt or source file matches {}; inlined functions have names only with -gdwarf-2",
        patterns.iter().map(glob::Pattern::as_str).collect::<Vec<_>>().join(" or ")
    );
    Ok(owners)
}

/// Stops where the firmware first can take an event.
struct Boot<'a> {
    sleeps: bool,
    /// The instructions to watch, if not all.
    only: Option<BTreeSet<u64>>,
    pending: u8,
    module: Option<&'a Module>,
    enabled: u64,
}

impl Boot<'_> {
    /// The mote as it stands there, if it gets there. It is watched `from` then on.
    fn run(&mut self, motes: &Motes, from: Nanos) -> Result<Option<Recorder>> {
        let (mut recorder, mut stop) = (power_on_motes(motes, &RunOptions::default())?, Stop::Device);
        while recorder.run(from, None)? == Stop::Device {}
        while stop == Stop::Device {
            stop = recorder.run(BOOT_LIMIT.into(), Some(self))?;
        }
        Ok((stop == Stop::Probe).then_some(recorder))
    }
}

impl Probe for Boot<'_> {
    fn interest(&self, _: usize) -> Interest {
        Interest {
            every_instruction: self.only.is_none(),
            addresses: self.only.clone().unwrap_or_default(),
            interrupts: true,
            ..Interest::default()
        }
    }

    fn before(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let waits = (!self.sleeps || is_sleep(flash(state), step.pc)) && Cpu::at(step, state).takes_interrupts();
        if waits { Control::Stop } else { Control::Continue }
    }

    fn after(&mut self, step: &Step<'_>, _: &mut State) -> Control {
        if let Some(module) = self.module.filter(|_| matches!(step.event, Event::Instruction { .. })) {
            self.enabled = module.handler_at(step.pc).map_or(self.enabled, |it| module.after_entry(self.enabled, it));
            self.enabled |= module.starts.get(&step.pc).unwrap_or(&0);
        }
        if let Event::Interrupt(vector) = step.event {
            let ended = INTERRUPTS.iter().find(|it| it.vector == vector).and_then(|it| it.ends);
            self.pending &= !ended.map_or(0, Operation::bit);
        }
        for (address, access) in step.accesses.iter().filter_map(|it| Some((data_address(it)?, it))) {
            if access.write {
                self.pending = devices::after_write(self.pending, address, &mut |bit| access.bytes[0] & bit != 0);
            } else if address == SPDR {
                self.pending &= !Operation::Spi.bit();
            }
        }
        Control::Continue
    }
}
