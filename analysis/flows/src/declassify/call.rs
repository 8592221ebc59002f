//! One call of a declassified function, from its entry to its return.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sysemu_core::{MemoryAccess, PhysAddr, Privilege, State, Step};
use sysemu_guest::Cpu;

use super::addresses::Addresses;
use super::scratch::Caller;
use crate::forms::{Cluster, Clusters, Secrets, carve};
use crate::report::Form;

/// What one instruction may put below the stack pointer and its red zone.
const PUSH_BYTES: u64 = 16;
/// How far above the stack pointer the frames of its callers are taken to reach.
const CALLERS_FRAMES_BYTES: u64 = 1 << 20;
/// So many bytes of a function's input are kept, to tell copies of them from results.
const MAX_INPUT_BYTES: usize = 1 << 16;
/// A shorter part of the input may turn up in a result by chance.
const MIN_COPY_BYTES: usize = 4;

#[derive(Serialize, Deserialize)]
pub(super) struct CallEffects {
    in_user_mode: bool,
    /// The stack's top on entry, and where that lies in memory, which tells address spaces apart.
    stack: (u64, Option<PhysAddr>),
    /// How many handlers have interrupted it and not yet returned.
    pub interruptions: u32,
    touched: Addresses,
    /// The tainted bytes that it read before it wrote them, by virtual address.
    input: BTreeMap<u64, u8>,
    /// The tainted words that it was given.
    arguments: Vec<Vec<u8>>,
    /// What it wrote outside its own stack.
    output: Addresses,
    /// The virtual addresses in that which it has read since it last wrote them, callers' frames aside.
    read_back: BTreeSet<u64>,
    /// The values of all that may be its arguments.
    pointers: Vec<u64>,
}

impl CallEffects {
    /// Begins at the function's first instruction.
    pub fn enter(cpu: Cpu) -> Self {
        let arguments = cpu.convention().possible_arguments(cpu);
        let tainted = arguments.iter().filter(|word| word.tags != 0);
        Self {
            in_user_mode: cpu.privilege() == Privilege::User,
            stack: (cpu.stack_top(), cpu.physical(cpu.stack_top())),
            interruptions: 0,
            touched: Addresses::default(),
            input: BTreeMap::new(),
            arguments: tainted.map(|word| word.value.to_le_bytes()[..word.bytes].to_vec()).collect(),
            output: Addresses::default(),
            read_back: BTreeSet::new(),
            pointers: arguments.iter().map(|word| word.value).collect(),
        }
    }

    /// Whether code of this privilege runs in the call's address space and mode.
    pub fn is_beside(&self, privilege: Privilege, cpu: Cpu) -> bool {
        (privilege == Privilege::User) == self.in_user_mode && cpu.physical(self.stack.0) == self.stack.1
    }

    /// Takes note of what an instruction of the call has read and written.
    pub fn observe(&mut self, step: &Step<'_>, cpu: Cpu) {
        let own_stack = cpu.stack_top().saturating_sub(cpu.convention().red_zone_bytes() + PUSH_BYTES)..=self.stack.0;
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

    /// Only a process's pointers are known. It reaches a caller's frame only through one that it was given.
    fn may_be_scratch(&self, address: u64) -> bool {
        self.in_user_mode && address.wrapping_sub(self.stack.0) > CALLERS_FRAMES_BYTES
    }

    fn set_scratch_aside(&mut self, cpu: Cpu) {
        let roots: Vec<_> = self.pointers.iter().copied().chain([cpu.convention().result(cpu)]).collect();
        let addresses: Vec<_> = self.read_back.iter().copied().collect();
        let scratch = Caller(cpu).out_of_reach(&addresses, &roots);
        scratch.into_iter().filter_map(|address| cpu.physical(address)).for_each(|address| self.output.remove(address));
    }

    /// Cleans what the call hands to its caller, except for copies of what it was given.
    pub fn leave(mut self, step: &Step<'_>, state: &mut State) {
        if !self.read_back.is_empty() {
            self.set_scratch_aside(Cpu::at(step, state));
        }
        let input: Vec<_> = self.input.into_iter().collect();
        let runs = input.chunk_by(|a, b| a.0 + 1 == b.0).map(|run| run.iter().map(|&(_, byte)| byte).collect());
        let given = Secrets::new(&[], &runs.chain(self.arguments).collect::<Vec<_>>()).literal();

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
        for reg in Cpu::at(step, state).convention().result_registers() {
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
