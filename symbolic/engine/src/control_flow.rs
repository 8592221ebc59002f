//! A function's control-flow graph, from its bytes.

use std::collections::BTreeSet;
use std::ops::Range;

use sysemu_ir::{Kind, Op};
use sysemu_symbols::{Binary, Symbol, SymbolKind, demangle};

use crate::lift::{Instruction, Lifter};

/// How a block ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Flow {
    /// To these addresses, which may be in other functions.
    Jump(Vec<u64>),
    /// To a fixed address or a computed one, and then on to the next block.
    Call(Option<u64>),
    ComputedJump,
    Return,
}

pub struct BasicBlock {
    pub addresses: Range<u64>,
    /// The address of its last instruction.
    pub last: u64,
    pub flow: Flow,
    /// Whether it has only no-ops, which align what follows.
    pub is_padding: bool,
}

pub struct Function {
    pub name: String,
    pub addresses: Range<u64>,
    /// In order.
    pub blocks: Vec<BasicBlock>,
}

impl Function {
    /// Each function of `binary` that `is_wanted`, once, and in order. `bias` is added to the file's addresses.
    pub fn all(binary: &Binary, bias: u64, lifter: &Lifter, is_wanted: impl Fn(&Symbol) -> bool) -> Vec<Self> {
        let mut symbols: Vec<_> = binary.symbols().iter().filter(|it| it.kind == SymbolKind::Function).collect();
        symbols.retain(|it| it.size > 0 && is_wanted(it));
        symbols.dedup_by(|later, first| later.address < first.range().end);
        let read = |symbol: Symbol| {
            let code = binary.code_at(symbol.address)?;
            let (start, size) = (symbol.address.checked_add(bias)?, symbol.size.min(code.len() as u64));
            Some(Self::read(demangle(symbol.name).into(), start..start.checked_add(size)?, code, lifter))
        };
        symbols.into_iter().filter_map(read).collect()
    }

    fn read(name: String, addresses: Range<u64>, code: &[u8], lifter: &Lifter) -> Self {
        let (mut instructions, mut pc) = (Vec::new(), addresses.start);
        while let Some(it) = addresses.contains(&pc).then(|| lifter.lift(pc, &code[(pc - addresses.start) as usize..]))
        {
            let Some(instruction) = it.filter(|it| it.end > pc) else { break };
            let is_no_op = matches!(instruction.block.ops[..], [Op::ExitIf { .. }]) && instruction.target.is_none();
            instructions.push((pc..instruction.end, flow(pc, &instruction), is_no_op));
            pc = instruction.end;
        }
        let targets =
            instructions.iter().filter_map(|it| if let Some(Flow::Jump(to)) = &it.1 { Some(to) } else { None });
        let targets: BTreeSet<u64> = targets.flatten().copied().collect();
        let (mut blocks, mut is_open) = (Vec::<BasicBlock>::new(), false);
        for (place, flow, is_no_op) in instructions {
            let joins =
                |it: &mut BasicBlock| is_open && !targets.contains(&place.start) && (is_no_op || !it.is_padding);
            let before = blocks.pop_if(joins);
            is_open = flow.is_none();
            blocks.push(BasicBlock {
                addresses: before.as_ref().map_or(place.start, |it| it.addresses.start)..place.end,
                last: place.start,
                flow: flow.unwrap_or(Flow::Jump(vec![place.end])),
                is_padding: is_no_op && before.is_none_or(|it| it.is_padding),
            });
        }
        Self { name, addresses, blocks }
    }

    /// The index of the block that starts at `address`.
    pub fn block_at(&self, address: u64) -> Option<usize> {
        self.blocks.binary_search_by_key(&address, |block| block.addresses.start).ok()
    }
}

/// `None` if the instruction does not end its block.
fn flow(pc: u64, instruction: &Instruction) -> Option<Flow> {
    let Instruction { kind, end, target, may_continue, .. } = *instruction;
    match (kind, target) {
        (Kind::Call, _) => Some(Flow::Call(target)),
        (Kind::Return | Kind::SystemReturn, _) => Some(Flow::Return),
        (Kind::SystemCall, _) => None,
        // A string instruction repeats in place, and an AVR reserves stack by a jump to the next address.
        (_, Some(target)) if target == end || target == pc && may_continue => None,
        (_, Some(target)) => Some(Flow::Jump([target].into_iter().chain(may_continue.then_some(end)).collect())),
        (_, None) => (!may_continue).then_some(Flow::ComputedJump),
    }
}
