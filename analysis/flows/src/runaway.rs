//! Notices when taint has spread into a guest's bookkeeping, and finds where that began.
//!
//! Size alone does not tell: a file encrypted with a tainted key is large, and rightly tainted. Taint that has run
//! away is scattered, because it travels in pointers and counters.

use std::ops::Range;

use sysemu_core::{Access, Control, Interest, MemoryAccess, Probe, State, Step, VirtAddr};
use sysemu_replay::{Point, ReplayError, Replayer};

use crate::forms::{Secrets, carve};
use crate::history::{SiteQueries, contents, last_writes};
use crate::report::{Form, Runaway};
use crate::scanner::clusters_in;
use sysemu_guest::{Guest, Site};

/// A derived range shorter than this is a scrap.
const SCRAP_BYTES: usize = 64;
/// Taint has run away once there are this many more scraps than tainted bytes have entered.
const SCRAPS_ALLOWED: u64 = 1_000;
/// How many instructions before the first tainted pointer's store are searched for its load.
const WINDOW: u64 = 20_000;
/// A smaller number is not taken for a pointer, even if something is mapped there.
const LOWEST_POINTER: u64 = 0x1_0000;
/// A pointer this near another is taken to be derived from it.
const FIELD_REACH: u64 = 4096;
/// A store this near the stack pointer only saves a register.
const STACK_REACH: u64 = 4096;

/// Judges the machine at the end of `span`, where `replayer` stands.
pub(crate) fn runaway(
    replayer: &mut Replayer,
    guest: &Guest,
    secrets: &Secrets,
    span: Range<Point>,
) -> Result<Option<Runaway>, ReplayError> {
    let mut scraps = Vec::new();
    for (index, processor) in replayer.machine().processors().into_iter().enumerate() {
        let memory = &processor.state.memory;
        let clusters = clusters_in(memory, 0..memory.bytes().len());
        for cluster in clusters.iter().filter(|cluster| cluster.bytes.len() < 4 * SCRAP_BYTES) {
            let pieces = carve(cluster, secrets)
                .into_iter()
                .filter(|it| it.form == Form::Derived && it.range.len() < SCRAP_BYTES);
            scraps.extend(pieces.map(|piece| (index, cluster.address + piece.range.start as u64)));
        }
    }
    let allowed = SCRAPS_ALLOWED * replayer.machine().processors().len() as u64;
    if scraps.len() as u64 <= allowed.saturating_add(replayer.tainted_input_bytes()) {
        return Ok(None);
    }
    let origin = match first_tainted_pointer(replayer, span.clone())? {
        Some(found) => Some(found),
        None => {
            replayer.seek(span.end)?;
            let writes = last_writes(replayer, span, contents(replayer, scraps))?;
            let oldest = writes.into_values().map(|write| write.site).min_by_key(|site| site.counts.ticks);
            oldest.map(|site| (site, "wrote the oldest of the scraps that are now scattered through memory"))
        }
    };
    let Some((site, cause)) = origin else { return Ok(None) };
    let mut queries = SiteQueries::default();
    queries.ask(site, None);
    queries.visit(replayer, guest)?;
    let began = site.instant(replayer.recording());
    Ok(Some(Runaway { began, address: site.pc, stack: queries.stack(site), cause: cause.to_owned() }))
}

/// The instruction that tainted the first pointer to be stored in a data structure, and what it did.
fn first_tainted_pointer(
    replayer: &mut Replayer,
    span: Range<Point>,
) -> Result<Option<(Site, &'static str)>, ReplayError> {
    replayer.seek(span.start)?;
    let start = replayer.position();
    let mut store = PointerStore(None);
    replayer.run_to(span.end, Some(&mut store))?;
    let Some((site, pointer)) = store.0 else { return Ok(None) };
    let count = site.counts.instructions.saturating_sub(WINDOW);
    let is_after_start = count > start.instructions(site.processor);
    replayer.seek(if is_after_start { Point::Instruction { processor: site.processor, count } } else { span.start })?;
    let mut load = PointerLoad { processor: site.processor, pointer, last: None };
    replayer.run_to(site.point(), Some(&mut load))?;
    Ok(Some(match load.last {
        Some(load) => (load, "loaded a pointer through a tainted address, and so tainted all that it leads to"),
        None => (site, "stored a pointer that had been computed from tainted data"),
    }))
}

/// Stops at the first store of a tainted pointer outside the stack.
struct PointerStore(Option<(Site, u64)>);

impl Probe for PointerStore {
    fn interest(&self, _: usize) -> Interest {
        Interest { tagged_memory: true, ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let stack = state.registers().get(step.architecture.layout().stack_pointer);
        // A pointer into a table has only its low bytes tainted, and leads nowhere else.
        let is_candidate = |it: &&MemoryAccess| {
            it.write && it.tags.get(2).is_some_and(|&tag| tag != 0) && it.address.0.abs_diff(stack) > STACK_REACH
        };
        let is_mapped = |&word: &u64| {
            let walk =
                step.architecture.walk(state.registers(), &state.memory, VirtAddr(word), Access::Read, step.privilege);
            word >= LOWEST_POINTER && walk.is_ok()
        };
        self.0 = step
            .accesses
            .iter()
            .filter(is_candidate)
            .filter_map(word)
            .find(is_mapped)
            .map(|word| (Site::of(step), word));
        if self.0.is_some() { Control::Stop } else { Control::Continue }
    }
}

/// Notes the last instruction that read `pointer`, or one near it, from clean memory into a tainted register.
struct PointerLoad {
    processor: usize,
    pointer: u64,
    last: Option<Site>,
}

impl Probe for PointerLoad {
    fn interest(&self, index: usize) -> Interest {
        Interest { every_instruction: index == self.processor, ..Interest::default() }
    }

    fn after(&mut self, step: &Step<'_>, state: &mut State) -> Control {
        let registers = state.registers();
        let is_held_tainted = |loaded: u64| {
            step.architecture.layout().registers.iter().any(|register| {
                registers.bytes()[register.bytes.clone()] == loaded.to_le_bytes()
                    && registers.tags()[register.bytes.clone()].iter().any(|&tag| tag != 0)
            })
        };
        let mut loaded = step.accesses.iter().filter(|it| !it.write && !it.touches_tags()).filter_map(word);
        if loaded.any(|loaded| loaded.abs_diff(self.pointer) <= FIELD_REACH && is_held_tainted(loaded)) {
            self.last = Some(Site::of(step));
        }
        Control::Continue
    }
}

fn word(access: &MemoryAccess) -> Option<u64> {
    access.bytes.as_slice().try_into().ok().map(u64::from_le_bytes)
}
