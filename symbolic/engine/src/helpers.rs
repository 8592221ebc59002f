//! What x86's helpers do to formulas. They are written in Rust and not as IR, so their accesses are all that shows.

use sysemu_core::{Event, Helper, HelperTags, MemoryAccess};
use sysemu_guest::Cpu;
use sysemu_ir::{FlagsOp, Reg, Width};
use sysemu_solver::Expr;
use sysemu_x86::fpu_registers::YMM;
use sysemu_x86::registers::{FLAGS, RAX, RCX, RDI, RSI};

use crate::formulas::{Bytes, Registers};
use crate::path::{Gap, Path};
use crate::scalar;

/// Where `xsave` puts the low and the high halves of the vector registers.
const SAVED_VECTORS: [u64; 2] = [160, 576];
/// The exceptions that push an error code (Intel SDM volume 3, 6.13).
const WITH_ERROR_CODE: [u8; 7] = [8, 10, 11, 12, 13, 14, 17];
static VECTORS: [[Reg; 2]; 16] = YMM;

/// The registers that steer a helper, and those that are its data.
pub fn registers_read(helper: &Helper) -> (&'static [Reg], &'static [Reg]) {
    match (helper.name, helper.tags) {
        ("MOVE" | "COMPARE", _) => (&[RSI, RDI, RCX], &[]),
        ("STORE" | "SCAN", _) => (&[RDI, RCX], &[RAX]),
        ("LOAD", _) => (&[RSI], &[]),
        ("xsave", _) => (&[], VECTORS.as_flattened()),
        (_, HelperTags::Mix { reads, .. }) => (&[], reads),
        _ => (&[], &[]),
    }
}

/// Follows a helper that has made `accesses`.
pub fn follow(
    helper: &Helper,
    arguments: [u64; 4],
    accesses: &[MemoryAccess],
    (path, memory, registers): (&mut Path, &mut Bytes, &mut Registers),
) {
    let (writes, reads): (Vec<_>, Vec<_>) = accesses.iter().filter(|it| !it.port).partition(|it| it.write);
    let read: Vec<_> = reads.iter().flat_map(|access| memory.read(access)).collect();
    writes.iter().for_each(|access| memory.clear(access));
    let written = || writes.iter().flat_map(|it| (it.physical.0..).take(it.bytes.len()));
    let element = [Width::W8, Width::W16, Width::W32, Width::W64][arguments[0] as usize % 4];
    let accumulator = || registers.operand(RAX).resize(element.bits());
    // Where a byte of a vector register is, counted from the start of a save area.
    let offset = |access: &MemoryAccess| access.address.0.wrapping_sub(arguments[0]);
    let saved =
        (0..).zip(YMM).flat_map(|(index, halves)| (0..2).map(move |it| (SAVED_VECTORS[it] + 16 * index, halves[it])));
    match helper.name {
        "MOVE" => written().zip(read).for_each(|(address, byte)| memory.set(address, byte)),
        "STORE" => {
            let bytes: Vec<_> = accumulator().parts(8).collect();
            written().zip(bytes.iter().cycle()).for_each(|(address, byte)| memory.set(address, byte.clone()));
        }
        "COMPARE" | "SCAN" => {
            let mut elements = read.chunks_exact(element.bytes()).map(|bytes| Expr::from_parts(bytes.iter().cloned()));
            let first = (helper.name == "SCAN").then(accumulator);
            let pairs = std::iter::from_fn(|| Some((first.clone().or_else(|| elements.next())?, elements.next()?)));
            if let Some((a, b)) = pairs.inspect(|(a, b)| _ = path.branch(&a.equal(b))).fold(None, |_, pair| Some(pair))
            {
                registers.set(FLAGS, scalar::flags(FlagsOp::Sub, element, &a, &b, &Expr::truth(false)).resize(16));
            }
        }
        "xsave" => {
            for (start, register) in saved.filter(|it| !registers.operand(it.1).is_constant()) {
                for (at, byte) in (start..).zip(registers.operand(register).parts(8)) {
                    let access = writes.iter().find(|it| at.wrapping_sub(offset(it)) < it.bytes.len() as u64);
                    access.into_iter().for_each(|it| memory.set(it.physical.0 + at - offset(it), byte.clone()));
                }
            }
        }
        "xrstor" => {
            let offsets: Vec<_> = reads.iter().flat_map(|it| (offset(it)..).take(it.bytes.len())).collect();
            for (start, register) in saved {
                let bytes = offsets.iter().position(|&it| it == start).and_then(|index| read.get(index..index + 16));
                registers.set(register, bytes.map_or(Expr::truth(false), |it| Expr::from_parts(it.iter().cloned())));
            }
        }
        name => {
            let operands = registers_read(helper).1.iter().map(|&register| registers.operand(register));
            operands.chain(read).for_each(|value| _ = path.concretise(&value, Gap::Opaque(name)));
        }
    }
    let overwritten = match helper.tags {
        HelperTags::Clean { writes } | HelperTags::Mix { writes, .. } => writes,
        HelperTags::Moves if helper.name == "LOAD" => &[RSI, RAX],
        HelperTags::Moves => registers_read(helper).0,
    };
    overwritten.iter().for_each(|&register| drop(registers.take(register)));
}

/// The stack pointer of the code that a 64-bit handler has just interrupted.
pub fn interrupted_stack(cpu: Cpu, event: Event<'_>) -> Option<u64> {
    let has_code = matches!(event, Event::Exception(fault) if WITH_ERROR_CODE.contains(&fault.vector));
    cpu.read(cpu.stack_top().wrapping_add(if has_code { 32 } else { 24 }), 8)
}
