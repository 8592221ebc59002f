//! Lets accesses near one another share a TLB lookup, as the pushes of a prologue or the fields of a struct can.

use std::ops::Range;

use sysemu_core::{Home, PAGE_BYTES};
use sysemu_ir::{Address, BinaryOp, Block, Op, Reg, Space, Value, Width};

use super::abi::STACK_SPANS;

/// A wider range would straddle two pages too often.
const MAX_SPAN: i64 = 160;
const MAX_STACK_SPAN: i64 = STACK_SPANS[STACK_SPANS.len() - 1] as i64;

/// How an access is translated.
#[derive(Clone, Debug, Default)]
pub enum Lookup {
    /// It is not an access to memory.
    #[default]
    None,
    Own(OwnLookup),
    Shared(Value),
}

#[derive(Clone, Debug)]
pub struct OwnLookup {
    /// The bytes to check, from the access's own address.
    pub span: Range<i64>,
    pub write: bool,
    pub is_stack: bool,
    /// The value under which later accesses find the result.
    pub result: Option<Value>,
    /// Whether it checks more than its own access needs.
    pub is_speculative: bool,
    /// Whether only one of those later accesses writes.
    pub writes_later: bool,
}

impl Lookup {
    /// Its result, if several accesses use that.
    pub fn addend(&self) -> Option<Value> {
        match self {
            Self::None => None,
            Self::Own(own) => own.result,
            &Self::Shared(addend) => Some(addend),
        }
    }

    /// Whether the code for its `op` may leave the block. An access that shares a lookup cannot miss.
    #[inline]
    pub fn may_leave(&self, op: Op) -> bool {
        op.may_leave() && !matches!(self, Self::Shared(_))
            || matches!(op, Op::Load { space: Space::UntaggedMemory, .. } | Op::CheckKey { .. })
    }
}

impl OwnLookup {
    /// Its result, which is the next of `results` if it had none.
    fn share(&mut self, results: &mut usize) -> Value {
        *results += usize::from(self.result.is_none());
        *self.result.get_or_insert(Value::of_op(*results - 1))
    }
}

/// An access with a lookup of its own.
struct Leader {
    index: usize,
    root: Value,
    offset: i64,
    is_stack: bool,
}

/// Chooses a lookup for each operation. Shared results are numbered on from the block's own values.
pub fn plan_lookups(block: &Block, stack_pointer: Option<Reg>, home: Home) -> Vec<Lookup> {
    let mut lookups = vec![Lookup::None; block.ops.len()];
    let mut leaders: Vec<Leader> = Vec::new();
    let (mut results, mut last_exit) = (block.ops.len(), 0);
    // A guess about one of these roots has just failed, most likely because its object lies in two pages.
    let mut failed: Vec<Value> = Vec::new();
    for (index, &op) in block.ops.iter().enumerate() {
        let (width, address, write) = match op {
            Op::Load { space: Space::Port, .. } | Op::Store { space: Space::Port, .. } => continue,
            Op::Load { width, address, space } => (width, address, space == Space::MemoryForUpdate),
            Op::Store { width, address, .. } => (width, address, true),
            // The word lies in the page of that byte.
            Op::CheckKey { address, .. } => (Width::W8, address, false),
            Op::Call { .. } => {
                leaders.clear();
                continue;
            }
            Op::ExitIf { .. } => {
                last_exit = index;
                continue;
            }
            _ => continue,
        };
        let ((root, offset), len) = (root_of(block, address), width.bytes() as i64);
        let is_stack = is_stack_pointer(block, root, stack_pointer);
        if home.fallback == Some(home.variant) && block.instruction_at(index) == block.instructions[0] {
            failed.push(root);
        }
        let may_speculate = home.fallback.is_some() && !failed.contains(&root);
        let shared = leaders.iter().rev().filter(|leader| leader.root == root).find_map(|leader| {
            let Lookup::Own(own) = &mut lookups[leader.index] else { return None };
            let start = offset.checked_sub(leader.offset).filter(|start| start.unsigned_abs() < PAGE_BYTES as u64)?;
            let (joined, adds_write) = (own.span.start.min(start)..own.span.end.max(start + len), write && !own.write);
            let is_update =
                joined == own.span && !adds_write && block.instruction_at(leader.index) == block.instruction_at(index);
            let page = |offset: i64| leader.offset.wrapping_add(offset) >> PAGE_BYTES.ilog2();
            let fits = match root {
                Value::ZERO => page(joined.start) == page(joined.end - 1),
                _ => joined.end - joined.start <= if is_stack { MAX_STACK_SPAN } else { MAX_SPAN },
            };
            // Past an exit, the write may be one that is never made, to a page that allows none.
            let may_write = !adds_write || is_stack || last_exit < leader.index;
            (fits && may_write && (is_update || may_speculate)).then(|| {
                (own.span, own.write) = (joined, own.write || write);
                own.is_speculative |= !is_update;
                own.writes_later |= adds_write;
                own.share(&mut results)
            })
        });
        lookups[index] = shared.map(Lookup::Shared).unwrap_or_else(|| {
            // Only the latest lookup for the stack is kept.
            leaders.retain(|leader| !(is_stack && leader.is_stack));
            leaders.push(Leader { index, root, offset, is_stack });
            Lookup::Own(OwnLookup {
                span: 0..len,
                write,
                is_stack,
                result: None,
                is_speculative: false,
                writes_later: false,
            })
        });
    }
    lookups
}

pub fn is_stack_pointer(block: &Block, value: Value, stack_pointer: Option<Reg>) -> bool {
    stack_pointer.is_some_and(|reg| block.definition(value) == Some(Op::Get(reg)))
}

/// The address as a value plus a constant.
pub fn root_of(block: &Block, address: Address) -> (Value, i64) {
    let (mut root, mut offset) = (address.base, i64::from(address.offset));
    loop {
        if let Some(constant) = block.constant(root) {
            return (Value::ZERO, offset.wrapping_add(constant as i64));
        }
        match block.definition(root) {
            Some(Op::Binary { op: BinaryOp::Add, width: Width::W64, a, b }) if let Some(step) = block.constant(b) => {
                (root, offset) = (a, offset.wrapping_add(step as i64));
            }
            _ => return (root, offset),
        }
    }
}
