//! One call of a declassified function, from its entry to its return.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sysemu_core::{Access, MemoryAccess, PhysAddr, Privilege, State, Step, VirtAddr};

use super::addresses::Addresses;
use super::scratch::Caller;
use crate::forms::{Cluster, Clusters, Secrets, carve};
use crate::report::Form;

/// How far below the stack pointer a function may keep data: x86-64's red zone, and one push.
const RED_ZONE: u64 = 128 + 16;
/// How far above the stack pointer the frames of its callers are taken to reach.
const CALLERS_FRAMES_BYTES: u64 = 1 << 20;
/// So many bytes of a function's input are kept, to tell copies of them from results.
const MAX_INPUT_BYTES: usize = 1 << 16;
/// A shorter part of the input may turn up in a result by chance.
const MIN_COPY_BYTES: usize = 4;

#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    /// Its index among the declassified functions.
    pub function: usize,
    processor: usize,
    in_user_mode: bool,
    /// The stack pointer on entry, and where that lies in memory, which tells address spaces apart.
    stack: (u64, Option<PhysAddr>),
    /// How many handlers have interrupted it and not yet returned.
    pub interruptions: u32,
    touched: Addresses,
    /// The tainted bytes that it read before it wrote them, by virtual address.
    input: BTreeMap<u64, u8>,
    /// The tainted registers that it was given.
    arguments: Vec<Vec<u8>>,
    /// What it wrote outside its own stack.
    output: Addresses,
    /// The virtual addresses in that which it has read since it last wrote them, callers' frames aside.
    read_back: BTreeSet<u64>,
    /// The values of all its argument registers.
    pointers: Vec<u64>,
}

impl Call {
    /// Begins at the function's first instruction.
    pub fn enter(function: usize, step: &Step<'_>, state: &State) -> Self {
        let pointer = stack_pointer(step, state);
        let arguments =
            step.architecture.layout().arguments.iter().map(|&reg| (reg, state.registers().get_tagged(reg)));
        let tainted = arguments.filter(|(_, argument)| argument.tags != 0);
        Self {
            function,
            processor: step.processor,
            in_user_mode: step.privilege == Privilege::User,
            stack: (pointer, physical(step, state, pointer)),
            interruptions: 0,
            touched: Addresses::default(),
            input: BTreeMap::new(),
            arguments: tainted
                .map(|(reg, argument)| argument.value.to_le_bytes()[..reg.width.bytes()].to_vec())
                .collect(),
            output: Addresses::default(),
            read_back: BTreeSet::new(),
            pointers: step.architecture.layout().arguments.iter().map(|&reg| state.registers().get(reg)).collect(),
        }
    }

    /// Whether `step` runs in the call's address space and mode.
    pub fn is_beside(&self, step: &Step<'_>, state: &State) -> bool {
        (step.processor, step.privilege == Privilege::User) == (self.processor, self.in_user_mode)
            && physical(step, state, self.stack.0) == self.stack.1
    }

    /// Whether the stack is as it was on entry, so that a return leaves the function.
    pub fn is_at_entry_level(&self, step: &Step<'_>, state: &State) -> bool {
        stack_pointer(step, state) == self.stack.0 && self.is_beside(step, state)
    }

    /// Takes note of what an instruction of the call has read and written.
    pub fn observe(&mut self, step: &Step<'_>, state: &State) {
        let own_stack = stack_pointer(step, state).saturating_sub(RED_ZONE)..=self.stack.0;
        for MemoryAccess { address, physical, write, bytes, tags, .. } in
            step.accesses.iter().filter(|access| !access.port)
        {
            for (offset, &byte) in (0..).zip(bytes).filter(|&(offset, _)| tags[offset as usize] != 0) {
                let (address, physical) = ((*address + offset).0, *physical + offset);
                if self.touched.insert(physical) && !write && self.input.len() < MAX_INPUT_BYTES {
                    self.input.insert(address, byte);
                }
                if *write && !own_stack.contains(&address) {
                    self.output.insert(physical);
                    self.read_back.remove(&address);
                } else if !write && self.output.contains(physical) && self.may_be_scratch(address) {
                    self.read_back.insert(address);
                }
            }
        }
    }

    /// Only a 64-bit process's pointers are known. It reaches a caller's frame only through one that it was given.
    fn may_be_scratch(&self, address: u64) -> bool {
        self.in_user_mode && self.stack.0 >> 32 != 0 && address.wrapping_sub(self.stack.0) > CALLERS_FRAMES_BYTES
    }

    fn set_scratch_aside(&mut self, step: &Step<'_>, state: &State) {
        let translate = |address| physical(step, state, address);
        let result = step.architecture.layout().results.first().map(|&reg| state.registers().get(reg));
        let roots: Vec<_> = self.pointers.iter().copied().chain(result).collect();
        let addresses: Vec<_> = self.read_back.iter().copied().collect();
        let scratch = Caller { memory: &state.memory, translate: &translate }.out_of_reach(&addresses, &roots);
        scratch.into_iter().filter_map(translate).for_each(|address| self.output.remove(address));
    }

    /// Cleans what the call hands to its caller, except for copies of what it was given.
    pub fn leave(mut self, step: &Step<'_>, state: &mut State) {
        if !self.read_back.is_empty() {
            self.set_scratch_aside(step, state);
        }
        let input: Vec<_> = self.input.into_iter().collect();
        let runs = input.chunk_by(|a, b| a.0 + 1 == b.0).map(|run| run.iter().map(|&(_, byte)| byte).collect());
        let given = Secrets::new(&[], &runs.chain(self.arguments).collect::<Vec<_>>());

        let mut written = Clusters::default();
        for address in self.output.iter() {
            if let Some((&[byte], &[tag @ 1..=u8::MAX])) =
                state.memory.read(address, 1).zip(state.memory.read_tags(address, 1))
            {
                written.add(address.0, byte, tag);
            }
        }
        for cluster in written.finish() {
            for offset in results(&cluster, &given) {
                state.memory.write_tags(PhysAddr(cluster.address + offset as u64), &[0]);
            }
        }
        for reg in &step.architecture.layout().results {
            let place = usize::from(reg.offset)..usize::from(reg.offset) + reg.width.bytes();
            let (bytes, tags) =
                (state.registers().bytes()[place.clone()].to_vec(), state.registers().tags()[place.clone()].to_vec());
            for offset in results(&Cluster { address: 0, bytes, tags }, &given) {
                state.registers_mut().tags_mut()[place.start + offset] = 0;
            }
        }
    }
}

/// The offsets of the tainted bytes in `cluster` that are no copy of anything `given`.
fn results(cluster: &Cluster, given: &Secrets) -> Vec<usize> {
    let mut pieces = carve(cluster, given);
    pieces.retain(|piece| {
        piece.form == Form::Derived || piece.form == Form::Fragment && piece.range.len() < MIN_COPY_BYTES
    });
    pieces.into_iter().flat_map(|piece| piece.range).filter(|&offset| cluster.tags[offset] != 0).collect()
}

fn stack_pointer(step: &Step<'_>, state: &State) -> u64 {
    step.architecture.data_address(state.registers().get(step.architecture.layout().stack_pointer)).0
}

fn physical(step: &Step<'_>, state: &State, address: u64) -> Option<PhysAddr> {
    let walk =
        step.architecture.walk(state.registers(), &state.memory, VirtAddr(address), Access::Read, step.privilege);
    walk.ok().map(|walk| walk.physical)
}
