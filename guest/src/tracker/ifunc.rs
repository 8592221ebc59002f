//! Finds the code of an indirect function whose resolver ran before the tracker started, or has yet to run.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use sysemu_symbols::Binary;

/// How much of a resolver without a size is read.
const RESOLVER_BYTES: u64 = 512;

/// Where the function of `resolver` may begin in a process, of whose memory `read` gives a word.
///
/// The loader keeps its choice for calls from the same file. For any other, such as one through `dlsym`, it is one of
/// the functions that the resolver names.
pub(super) fn targets(binary: &Binary, bias: u64, resolver: u64, read: &dyn Fn(u64) -> Option<u64>) -> Vec<u64> {
    let is_function = |target: &u64| {
        let in_file = target.wrapping_sub(bias);
        in_file != resolver && binary.code_at(in_file).is_some()
    };
    let slots = binary.resolved_slots(resolver).into_iter();
    let chosen: Vec<_> = slots.filter_map(|slot| read(slot.wrapping_add(bias))).filter(is_function).collect();
    if !chosen.is_empty() {
        return chosen;
    }
    let size = binary.symbols().containing(resolver).map_or(RESOLVER_BYTES, |symbol| symbol.range().end - resolver);
    let code = binary.code_at(resolver).unwrap_or_default();
    let code = &code[..code.len().min(size as usize)];
    let bits = u32::from(binary.address_bytes()) * 8;
    let instructions = Decoder::with_ip(bits, code, resolver.wrapping_add(bias), DecoderOptions::NONE);
    named_addresses(instructions.into_iter(), read).into_iter().filter(is_function).collect()
}

/// The addresses that `instructions` put into registers.
fn named_addresses(instructions: impl Iterator<Item = Instruction>, read: &dyn Fn(u64) -> Option<u64>) -> Vec<u64> {
    let (mut named, mut follows_call, mut table) = (Vec::new(), false, None);
    for instruction in instructions {
        let is_immediate = matches!(instruction.op1_kind(), OpKind::Immediate32 | OpKind::Immediate32to64);
        let address = match (instruction.memory_base(), instruction.memory_index()) {
            _ if instruction.op1_kind() != OpKind::Memory => None,
            (Register::RIP | Register::None, Register::None) => Some(instruction.memory_displacement64()),
            (_, Register::None) => table.map(|it: u32| it.wrapping_add(instruction.memory_displacement32()).into()),
            _ => None,
        };
        match instruction.mnemonic() {
            // i386 code finds its offset table by a call that fetches the program counter, and an addition.
            Mnemonic::Add if follows_call && is_immediate && table.is_none() => {
                table = Some(instruction.ip32().wrapping_add(instruction.immediate32()));
            }
            Mnemonic::Lea => named.extend(address),
            Mnemonic::Mov if is_immediate => named.push(instruction.immediate32().into()),
            Mnemonic::Cmp | Mnemonic::Test => {}
            _ => named.extend(address.and_then(read)),
        }
        follows_call = instruction.flow_control() == FlowControl::Call;
    }
    named
}
