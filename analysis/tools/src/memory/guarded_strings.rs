//! The C library's string functions are called too often to show the probe each call. Once one has been seen, its own
//! instructions are trusted wherever they run, and its first asks the [model](super::strings) from compiled code. Only a
//! call that the model doubts is shown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{LazyLock, PoisonError, RwLock};

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use sysemu_core::{Helper, HelperTags, Step, Subject};
use sysemu_guest::Cpu;
use sysemu_guest::tracker::{Code, Module};
use sysemu_ir::Builder;
use sysemu_x86::{CpuLevel, X86};

use super::copiers::can_be_guarded;
use super::shadow::Shadow;
use super::strings::{Call, FUNCTIONS, is_variant};

/// More bytes than this between two instructions are another function, and not padding.
const MAX_PADDING: u64 = 64;
const MAX_BYTES: u64 = 16 << 10;

/// Takes the index of a function.
static GUARD: Helper = Helper {
    name: "string_guard",
    run: |context, [function, ..]| {
        // Registers and page tables are the same at every level.
        static CPU: LazyLock<X86> = LazyLock::new(|| X86::new(CpuLevel::default()));
        static SHADOW: LazyLock<Shadow> = LazyLock::new(Shadow::of_cached_pages);
        let ((_, character_bytes, model), cpu) =
            (FUNCTIONS[function as usize], Cpu { architecture: &*CPU, state: context.state });
        if model(&Call { shadow: &SHADOW, cpu, character_bytes }).is_err() {
            context.run_alone()?;
        }
        Ok(0)
    },
    tags: HelperTags::Clean { writes: &[] },
    uses_floats: false,
};

struct Function {
    entry: Code,
    /// In [`FUNCTIONS`]. Code that is only known as what another jumps to has none.
    index: Option<usize>,
    bytes: Vec<u8>,
}

/// By the address of each first instruction.
#[derive(Default)]
pub(super) struct GuardedStrings {
    functions: RwLock<BTreeMap<u64, Function>>,
}

impl GuardedStrings {
    /// Adds the function that `step` enters, if it is a library's and runs no other code than that of such functions, as
    /// `strncmp` may run `strcmp`. Returns whether it has.
    pub fn add(&self, step: &Step<'_>, entry: Code, module: &Module, index: usize) -> bool {
        let binary = module.binary.as_ref().filter(|_| can_be_guarded(step) && module.has_shared_allocator());
        let read = |address: u64, index| {
            let code = binary?.code_at(address.wrapping_sub(module.bias))?;
            let (length, exits) = leaf_extent(code)?;
            Some((Function { entry: Code { address, ..entry }, index, bytes: code[..length].to_vec() }, exits))
        };
        let Some((function, exits)) = read(step.pc, Some(index)) else { return false };
        let targets = exits.into_iter().map(|it| Code { address: step.pc.wrapping_add(it), ..entry });
        let is_named = |code: &Code| module.symbol_at(code.address).is_some_and(|symbol| is_variant(symbol.name));
        let unknown = targets.filter(|&it| !self.holds(it)).map(|it| read(it.address, None).filter(|_| is_named(&it)));
        let others = unknown.map(|it| it.filter(|(_, exits)| exits.is_empty()));
        let Some(others) = others.collect::<Option<Vec<_>>>() else { return false };

        let mut functions = self.functions.write().unwrap_or_else(PoisonError::into_inner);
        functions.extend(others.into_iter().map(|(other, _)| (other.entry.address, other)));
        let own = step.pc..step.pc.saturating_add(function.bytes.len() as u64);
        functions.retain(|start, it| it.index.is_some() || !own.contains(start));
        functions.insert(step.pc, function).is_none()
    }

    /// The function that begins at `pc`, and its index.
    pub fn at(&self, pc: u64) -> Option<(Code, usize)> {
        self.with_function(pc, |function, offset| Some((function.entry, function.index.filter(|_| offset == 0)?)))
    }

    /// Whether an instruction is one of theirs.
    pub fn holds(&self, code: Code) -> bool {
        self.with_function(code.address, |function, _| (function.entry.module == code.module).then_some(())).is_some()
    }

    /// Returns whether the instruction is one of theirs. Another process may have other code at the same address.
    pub fn emit_guard(&self, subject: Subject<'_>, ir: &mut Builder) -> bool {
        let guard = |function: &Function, offset: usize| {
            function.bytes[offset..].starts_with(subject.code).then(|| {
                if let (0, Some(index)) = (offset, function.index) {
                    let index = ir.constant(index as u64);
                    ir.call(&GUARD, &[index]);
                }
            })
        };
        self.with_function(subject.pc, guard).is_some()
    }

    fn with_function<T>(&self, pc: u64, ask: impl FnOnce(&Function, usize) -> Option<T>) -> Option<T> {
        let functions = self.functions.read().unwrap_or_else(PoisonError::into_inner);
        let (&start, function) = functions.range(..=pc).next_back()?;
        ask(function, Some((pc - start) as usize).filter(|&offset| offset < function.bytes.len())?)
    }
}

/// The length of the function that `code` begins with, and the offsets of the far places that it jumps to. It must call
/// nothing, be in one piece, and never jump to its start.
fn leaf_extent(code: &[u8]) -> Option<(usize, Vec<u64>)> {
    let (mut open, mut seen, mut exits) = (vec![0], BTreeSet::new(), Vec::new());
    while let Some(at) = open.pop() {
        if at >= MAX_BYTES {
            exits.push(at);
            continue;
        }
        let instruction = Decoder::with_ip(64, code.get(at as usize..)?, at, DecoderOptions::NONE).decode();
        let (next, target) = (instruction.next_ip(), Some(instruction.near_branch_target()).filter(|&it| it != 0));
        if seen.insert((at, next)) {
            match instruction.flow_control() {
                FlowControl::Next => open.push(next),
                FlowControl::ConditionalBranch => open.extend([next, target?]),
                FlowControl::UnconditionalBranch => open.push(target?),
                FlowControl::Return => {}
                _ => return None,
            }
        }
    }
    let end = seen.into_iter().try_fold(0, |end, (at, next)| (at <= end + MAX_PADDING).then_some(next.max(end)));
    end.filter(|&end| end < MAX_BYTES).map(|end| (end as usize, exits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_function_that_calls_nothing_and_is_in_one_piece_has_an_extent() {
        let [nop, ret, skip_one_if_zero] = [&[0x90][..], &[0xc3], &[0x74, 1]];
        assert_eq!(leaf_extent(&[nop, skip_one_if_zero, ret, nop, ret, nop, ret].concat()), Some((6, vec![])));
        let (call, to_start, to_earlier, indirect) = ([0xe8, 0, 0, 0, 0], [0xeb, 0xfd], [0x74, 0xf0], [0xff, 0xe0]);
        assert_eq!(leaf_extent(&[nop, &to_earlier, ret].concat()), Some((4, vec![-13i64 as u64])));
        let second_piece = [&[0xeb, 100][..], &[0xcc; 100]].concat();
        for leaving in [&call[..], &to_start, &indirect, &second_piece] {
            assert_eq!(leaf_extent(&[nop, leaving, ret].concat()), None, "{leaving:x?}");
        }
        assert_eq!(leaf_extent(nop), None);
    }
}
