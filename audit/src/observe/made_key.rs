//! `--via return:FUNCTION`: finds what a call returned or filled in, by comparing memory before and after it.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use memchr::memmem;
use sysemu_core::{PAGE_BYTES, Processor, VirtAddr};
use sysemu_guest::{Cpu, Frame, little_endian};
use sysemu_ir::Reg;
use sysemu_linux::{AddressSpace, Process, Vmi};
use sysemu_replay::TaggedPlace;

/// This many unchanged bytes in a row end a buffer. Fewer may have got their old value by chance.
const GAP: u64 = 8;
/// Anything shorter is a length or a status, and not a key.
const MIN_KEY_BYTES: usize = 8;
const MAX_KEY_BYTES: u64 = 64 << 10;
/// How many pointers are followed: from an argument to a `Vec`, and from there to its bytes.
const MAX_DEPTH: u32 = 2;
/// Larger mappings are reserves, of which only the start is compared.
const MAX_MAPPING_PAGES: usize = 1 << 16;
/// How far a called function's frames are taken to reach below the stack pointer.
const DEAD_STACK_BYTES: u64 = 1 << 20;

/// A process as a call began.
pub struct CallEntry {
    pub stack: Vec<Frame>,
    process: Process,
    arguments: Vec<u64>,
    /// Its writable pages that were present, by address.
    pages: BTreeMap<u64, Vec<u8>>,
}

/// What a call made, and every place that holds it.
#[derive(Default)]
pub struct MadeKey {
    pub values: Vec<Vec<u8>>,
    pub places: Vec<TaggedPlace>,
}

impl CallEntry {
    pub fn capture(guest: Vmi, process: &Process, cpu: Cpu, stack: Vec<Frame>) -> Self {
        let arguments = cpu.convention().possible_arguments(cpu).iter().map(|word| word.value).collect();
        Self { stack, process: process.clone(), arguments, pages: writable_pages(guest, process) }
    }

    /// The key, now that the call has returned. It is the first of these that exists: what changed behind the result
    /// and the arguments; other changes that look random; a result that is too large for a status.
    pub fn key(&self, guest: Vmi, processor: &Processor) -> MadeKey {
        let (cpu, Some(space)) = (Cpu::of(processor), guest.address_space(&self.process)) else {
            return MadeKey::default();
        };
        let (result, stack_pointer) = (cpu.convention().result(cpu), cpu.stack_top());
        let word_bytes = cpu.convention().word_bytes();
        let dead_stack = stack_pointer.saturating_sub(DEAD_STACK_BYTES)..stack_pointer;
        let changes =
            Changes { before: &self.pages, after: writable_pages(guest, &self.process), dead_stack, space, word_bytes };

        let mut buffers: Vec<_> =
            [result].iter().chain(&self.arguments).flat_map(|&at| changes.behind(at, 0)).collect();
        if buffers.is_empty() {
            buffers = changes.random_looking();
        }
        let mut values: Vec<_> = buffers.into_iter().map(|buffer| changes.bytes(changes.completed(buffer))).collect();
        let is_number = |word: u64| word >> 16 != 0 && space.translate(VirtAddr(word)).is_none();
        if values.is_empty() && is_number(result) {
            // A result of two words goes on in the second register.
            let [first, second] = [0, 1].map(|index| cpu.convention().result_registers()[index]);
            let bytes = [first, second].map(|it| cpu.register(it).value.to_le_bytes()[..word_bytes].to_vec()).concat();
            let is_key = |part: &&[u8]| is_number(little_endian(part)) && variety(part) > MIN_KEY_BYTES / 2 + 1;
            let is_wide = is_key(&&bytes[..MIN_KEY_BYTES]);
            if !is_wide || word_bytes < MIN_KEY_BYTES {
                let has_second = is_wide && is_number(cpu.register(second).value);
                let places =
                    [first, second].into_iter().take(1 + usize::from(has_second)).filter_map(|it| place_of(it, cpu));
                return MadeKey { values: has_second.then_some(bytes).into_iter().collect(), places: places.collect() };
            }
            values = bytes.chunks(MIN_KEY_BYTES).filter(is_key).map(Into::into).collect();
        }
        values.sort();
        values.dedup();
        MadeKey { places: values.iter().flat_map(|value| places_of(value, &changes, processor)).collect(), values }
    }
}

fn writable_pages(guest: Vmi, process: &Process) -> BTreeMap<u64, Vec<u8>> {
    let Some(space) = guest.address_space(process) else { return BTreeMap::new() };
    let mappings = guest.mappings(process).into_iter().filter(|mapping| mapping.permissions.contains('w'));
    let read = |address| {
        space.translate(VirtAddr(address))?;
        let mut page = vec![0; PAGE_BYTES];
        space.read(VirtAddr(address), &mut page).map(|()| (address, page))
    };
    mappings
        .flat_map(|mapping| mapping.addresses.step_by(PAGE_BYTES).take(MAX_MAPPING_PAGES))
        .filter_map(read)
        .collect()
}

/// Every copy of `value`: the call may have left some in its frames, in a stream's buffer or in registers.
fn places_of(value: &[u8], changes: &Changes, processor: &Processor) -> Vec<TaggedPlace> {
    let state = &processor.state;
    let in_ram = memmem::find_iter(state.memory.bytes(), value).map(|at| at as u64..(at + value.len()) as u64);
    let mut places: Vec<_> = in_ram.chain(changes.across_pages(value)).map(TaggedPlace::Memory).collect();
    for register in &processor.architecture().layout().registers {
        let start = state.registers().bytes()[register.bytes.clone()].get(..MIN_KEY_BYTES);
        if start.is_some_and(|start| variety(start) > MIN_KEY_BYTES / 2 && memmem::find(value, start).is_some()) {
            places.push(TaggedPlace::Register(register.name.clone()));
        }
    }
    places
}

fn place_of(register: Reg, cpu: Cpu) -> Option<TaggedPlace> {
    let named = cpu.architecture.layout().registers.iter().find(|it| it.bytes.start == usize::from(register.offset))?;
    Some(TaggedPlace::Register(named.name.clone()))
}

fn variety(bytes: &[u8]) -> usize {
    bytes.iter().collect::<HashSet<_>>().len()
}

/// A process's memory before and after a call.
struct Changes<'a> {
    before: &'a BTreeMap<u64, Vec<u8>>,
    after: BTreeMap<u64, Vec<u8>>,
    dead_stack: Range<u64>,
    space: AddressSpace<'a>,
    word_bytes: usize,
}

impl Changes<'_> {
    fn byte(pages: &BTreeMap<u64, Vec<u8>>, address: u64) -> u8 {
        pages.get(&VirtAddr(address).page_start().0).map_or(0, |page| page[VirtAddr(address).page_offset()])
    }

    fn bytes(&self, addresses: Range<u64>) -> Vec<u8> {
        addresses.map(|address| Self::byte(&self.after, address)).collect()
    }

    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.space.read(VirtAddr(address), &mut bytes[..self.word_bytes]).map(|()| u64::from_le_bytes(bytes))
    }

    fn has_changed(&self, address: u64) -> bool {
        !self.dead_stack.contains(&address) && Self::byte(self.before, address) != Self::byte(&self.after, address)
    }

    /// Where the changes that begin at `start` end.
    fn end_of_run(&self, start: u64) -> u64 {
        // The size word before a block from malloc keeps the run out of the next block's header.
        let size = self
            .word(start.wrapping_sub(self.word_bytes as u64))
            .filter(|size| start.is_multiple_of(16) && size & 0xf == 1 && *size > 32);
        let limit = start
            .saturating_add(size.map_or(MAX_KEY_BYTES, |size| (size - 1 - self.word_bytes as u64).min(MAX_KEY_BYTES)));
        let mut end = start;
        while let Some(next) = (end..limit.min(end.saturating_add(GAP))).find(|&address| self.has_changed(address)) {
            end = next + 1;
        }
        end
    }

    /// The buffer that was filled in at `start`. If it holds pointers, it is a descriptor of the buffers behind them.
    fn behind(&self, start: u64, depth: u32) -> Vec<Range<u64>> {
        let run = start..self.end_of_run(start);
        let words = run.clone().step_by(self.word_bytes).filter_map(|address| self.word(address));
        let pointers: Vec<_> = words.filter(|&word| self.space.translate(VirtAddr(word)).is_some()).collect();
        match pointers[..] {
            [] if variety(&self.bytes(run.clone())) > MIN_KEY_BYTES / 2 => vec![run],
            [_, ..] if depth < MAX_DEPTH => {
                pointers.iter().flat_map(|&pointer| self.behind(pointer, depth + 1)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// A random key's first or last byte is one time in 256 what was there before. Such a key is a whole number of words.
    fn completed(&self, run: Range<u64>) -> Range<u64> {
        const WORD: u64 = 8;
        let missing = (run.end - run.start).wrapping_neg() % WORD;
        if missing > 2 || self.bytes(run.clone()).is_ascii() {
            return run;
        }
        let start = run.start - Some(run.start % WORD).filter(|&skipped| skipped <= missing).unwrap_or(0);
        start..start + (run.end - run.start) + missing
    }

    fn random_looking(&self) -> Vec<Range<u64>> {
        let (mut runs, mut next) = (Vec::new(), 0);
        for (&page, _) in self.after.iter().filter(|&(page, bytes)| self.before.get(page) != Some(bytes)) {
            for address in page..page + PAGE_BYTES as u64 {
                if address >= next && self.has_changed(address) {
                    next = self.end_of_run(address);
                    runs.extend(self.behind(address, MAX_DEPTH));
                }
            }
        }
        runs.retain(|run| variety(&self.bytes(run.clone())) > MIN_KEY_BYTES);
        runs
    }

    /// The physical parts of the copies of `value` that straddle two pages, which a search of RAM misses.
    fn across_pages(&self, value: &[u8]) -> Vec<Range<u64>> {
        let mut parts = Vec::new();
        let reach = value.len() as u64 - 1;
        for (&edge, _) in self.after.iter().filter(|&(page, bytes)| self.before.get(page) != Some(bytes)) {
            let from = edge.saturating_sub(reach);
            let Some(offset) = memmem::find(&self.bytes(from..edge + reach), value) else { continue };
            let copy: Vec<_> = (from + offset as u64..).take(value.len()).map(VirtAddr).collect();
            for part in copy.chunk_by(|a, b| a.page_number() == b.page_number()) {
                parts.extend(self.space.translate(part[0]).map(|start| start.0..start.0 + part.len() as u64));
            }
        }
        parts
    }
}
