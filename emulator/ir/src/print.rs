//! The textual form of a block.

use std::fmt::{self, Display, Formatter};

use crate::block::Block;
use crate::op::Op;
use crate::value::{REGISTER_TAG_DISTANCE, Reg};

impl Display for Reg {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let file = if self.holds_tags() { "tags" } else { "reg" };
        write!(f, "{file}{}[{:#x}]", self.width.bits(), usize::from(self.offset) % REGISTER_TAG_DISTANCE)
    }
}

impl Display for Block {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut instructions = self.instructions.iter().peekable();
        for (index, &op) in self.ops.iter().enumerate() {
            while let Some(instruction) = instructions.next_if(|next| usize::from(next.first_op) <= index) {
                writeln!(f, "{:#x}:", instruction.address)?;
            }
            let result = if op.has_result() { format!("v{index} = ") } else { String::new() };
            let mut operands = Vec::new();
            op.for_each_operand(|operand| {
                operands.push(self.constant(operand).map_or(format!("v{}", operand.slot()), |n| format!("{n:#x}")));
            });
            writeln!(f, "  {}", format!("{result}{} {}", self.mnemonic(op), operands.join(", ")).trim_end())?;
        }
        Ok(())
    }
}

impl Block {
    fn mnemonic(&self, op: Op) -> String {
        let literal = |index: u16| self.literals[usize::from(index)];
        match op {
            Op::Get(reg) => format!("Get {reg}"),
            Op::Put(reg, _) => format!("Put {reg}"),
            Op::Now => "Now".into(),
            Op::Unary { op, width, .. } => format!("{op:?}.{}", width.bits()),
            Op::Binary { op, width, .. } => format!("{op:?}.{}", width.bits()),
            Op::Insert { width, at, .. } => format!("Insert.{}[{at}]", width.bits()),
            Op::Flags { op, width, .. } => format!("Flags.{op:?}.{}", width.bits()),
            Op::Test { cond, .. } => format!("Test.{cond:?}"),
            Op::Select { .. } => "Select".into(),
            Op::Literal(index) => format!("Literal {:#x}", literal(index)),
            Op::Vector { op, lane, .. } => format!("Vector.{op:?}.{}", lane.bits()),
            Op::VectorShift { op, lane, .. } => format!("Vector.Shift{op:?}.{}", lane.bits()),
            Op::Permute { pattern, .. } => format!("Permute{:?}", literal(pattern).to_le_bytes()),
            Op::Pair { .. } => "Pair".into(),
            Op::ExtractLane { lane, index, .. } => format!("ExtractLane.{}[{index}]", lane.bits()),
            Op::InsertLane { lane, index, .. } => format!("InsertLane.{}[{index}]", lane.bits()),
            Op::SignMask { lane, .. } => format!("SignMask.{}", lane.bits()),
            Op::AnyBit(_) => "AnyBit".into(),
            Op::Apply { function, .. } => format!("Apply {}", self.functions[usize::from(function)].name),
            Op::Float { op, .. } => {
                format!("Float.{:?}[{}].{}x{}", op.kind, op.option, op.format.bits(), op.lane_count())
            }
            Op::Status(_) => "Status".into(),
            Op::Load { width, space, address } => format!("Load.{} {space:?}{:+}", width.bits(), address.offset),
            Op::LoadedTags(_) => "LoadedTags".into(),
            Op::Store { width, space, address, .. } => format!("Store.{} {space:?}{:+}", width.bits(), address.offset),
            Op::FillTags { address, tag, .. } => format!("FillTags {tag:#x}{:+}", address.offset),
            Op::CheckKey { address, .. } => format!("CheckKey{:+}", address.offset),
            Op::Log { .. } => "Log".into(),
            Op::Call { routine, .. } => format!("Call {}", self.routines[usize::from(routine)].name()),
            Op::FaultIf { vector, .. } => format!("FaultIf #{vector}"),
            Op::StepIf(_) => "StepIf".into(),
            Op::FallBackIf(_) => "FallBackIf".into(),
            Op::Observe { site, .. } => format!("Observe {site:#x}"),
            Op::ExitIf { exit, .. } if self.exits[usize::from(exit)].poll => "ExitIf.Poll".into(),
            Op::ExitIf { .. } => "ExitIf".into(),
        }
    }
}
