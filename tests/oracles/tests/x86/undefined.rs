//! What the manuals leave open: undefined flags, approximations and model-specific bytes.

use iced_x86::{CpuidFeature, Instruction, MemorySize, Mnemonic as M, OpKind, Register, RflagsBits as Bits};

use crate::state::{
    BREAKPOINT, Case, DATA, Fpu, INVALID_OPCODE, Outcome, PAGE_FAULT, PROTECTION_FAULT, READ_ONLY, STACK_FAULT, State,
    XSAVE_SIZE, is_xsave_area,
};

const RFLAGS: [(u32, u64); 6] =
    [(Bits::CF, 1), (Bits::PF, 4), (Bits::AF, 0x10), (Bits::ZF, 0x40), (Bits::SF, 0x80), (Bits::OF, 0x800)];
const CONDITION_CODES: [(u32, u64); 4] = [(Bits::C0, 0x100), (Bits::C1, 0x200), (Bits::C2, 0x400), (Bits::C3, 0x4000)];
const SIMD_EXCEPTION: u8 = 19;
const UNDERFLOW_FLAG: u16 = 0x10;
const RESUME_FLAG: u64 = 1 << 16;

/// The oracle's outcome, with our own value wherever the manuals allow both.
pub fn excuse(case: &Case, oracle: &Outcome, ours: &Outcome) -> Outcome {
    let instruction = case.instructions().next().unwrap();
    if may_or_may_not_fault(&instruction, case, oracle, ours) {
        return ours.clone();
    }
    let mut expected = oracle.clone();
    let (exception, state) = (&mut expected.exception, &mut expected.state);
    exception.error_code = exception.error_code.or(ours.exception.error_code);
    if exception.vector == ours.exception.vector {
        exception.address = exception.address.or(ours.exception.address);
    }
    let completed = exception.vector == BREAKPOINT;
    let undefined = if completed { undefined_flags(&instruction, &case.state) } else { 0 };
    let mask = |table: &[(u32, u64)]| table.iter().filter(|row| undefined & row.0 != 0).map(|row| row.1).sum::<u64>();
    state.rflags ^= (state.rflags ^ ours.state.rflags) & (mask(&RFLAGS) | RESUME_FLAG);
    state.fpu.status ^= (state.fpu.status ^ ours.state.fpu.status) & mask(&CONDITION_CODES) as u16;
    // With 32-bit addresses, upper halves may be cleared even if no iteration completes.
    if instruction.is_string_instruction() && ours.state.gpr == case.state.gpr {
        for register in [Register::RCX, Register::RSI, Register::RDI] {
            if state.gpr(register) == ours.state.gpr(register) & 0xffff_ffff {
                *state.gpr_mut(register) = ours.state.gpr(register);
            }
        }
    }
    if completed {
        excuse_results(&instruction, &case.state, state, &ours.state);
    } else if exception.vector == ours.exception.vector {
        excuse_fault(&instruction, case, &mut expected, ours);
    }
    expected
}

fn may_or_may_not_fault(instruction: &Instruction, case: &Case, oracle: &Outcome, ours: &Outcome) -> bool {
    let faulted = |outcome: &Outcome| matches!(outcome.exception.vector, STACK_FAULT | PROTECTION_FAULT | PAGE_FAULT);
    // Bytes that the mask leaves out may still be checked.
    let masked_store = matches!(instruction.mnemonic(), M::Maskmovq | M::Maskmovdqu | M::Vmaskmovdqu);
    // An unmasked x87 exception cancels the store, before or after its address is checked.
    let cancelled_store = oracle.state.fpu.status & !case.state.fpu.status & 0x80 != 0;
    // Intel's SHA instructions need an aligned operand. AMD's do not.
    let misaligned_sha = instruction.cpuid_features().contains(&CpuidFeature::SHA)
        && case.state.address(instruction, 1).is_some_and(|address| address % 16 != 0);
    // Either the conversion's exception or the store's may come first.
    let converting_store = instruction.mnemonic() == M::Vcvtps2ph && ours.exception.vector == SIMD_EXCEPTION;
    // Intel checks that all of the area can be read before it looks at a bad header. AMD does not.
    let bad_header = matches!(instruction.mnemonic(), M::Xrstor | M::Xrstor64)
        && (ours.exception.vector, oracle.exception.vector) == (PROTECTION_FAULT, PAGE_FAULT)
        && case.state.address(instruction, 0).is_some_and(|address| address % 64 == 0);
    (masked_store || converting_store) && faulted(oracle)
        || bad_header
        || cancelled_store && faulted(ours)
        || misaligned_sha && ours.exception.vector == PROTECTION_FAULT
}

pub fn operand_bytes(size: MemorySize) -> u64 {
    if is_xsave_area(size) { XSAVE_SIZE } else { size.size() as u64 }
}

/// Lanes before the one that faults are loaded, and leave the mask. Each later one is loaded or not, as its mask then
/// says, and what is not a lane may have been cleared.
fn excuse_gather(instruction: &Instruction, before: &State, expected: &mut State, ours: &State) {
    let (target, mask) = (instruction.op0_register(), instruction.op2_register().number());
    let lane = instruction.memory_size().size();
    let count =
        (target.size() / lane).min(instruction.memory_index().size() / if instruction.is_vsib32() { 4 } else { 8 });
    let bytes =
        |state: &State, number: usize| [state.fpu.xmm[number], state.ymm_high[number]].map(u128::to_le_bytes).concat();
    let lanes = |state: &State| {
        let (values, masks) = (bytes(state, target.number()), bytes(state, mask));
        (0..count)
            .map(|at| (values[at * lane..][..lane].to_vec(), masks[at * lane + lane - 1] >= 0x80))
            .collect::<Vec<_>>()
    };
    let (old, theirs, mine) = (lanes(before), lanes(expected), lanes(ours));
    let faulting = theirs.iter().position(|(_, is_pending)| *is_pending).unwrap_or(count);
    if mine[..faulting] == theirs[..faulting] && mine[faulting..] == old[faulting..] {
        for number in [target.number(), mask] {
            (expected.fpu.xmm[number], expected.ymm_high[number]) = (ours.fpu.xmm[number], ours.ymm_high[number]);
        }
    }
}

fn excuse_fault(instruction: &Instruction, case: &Case, expected: &mut Outcome, ours: &Outcome) {
    let (exception, state) = (&mut expected.exception, &mut expected.state);
    // Linux hides whether a kernel address is mapped.
    if exception.address.is_some_and(|address| address >> 63 != 0) {
        exception.error_code = ours.exception.error_code;
    }
    if instruction.is_vsib() && exception.vector != INVALID_OPCODE {
        excuse_gather(instruction, &case.state, state, &ours.state);
    }
    // An operand that is accessed piecewise may fault at any piece, and some may have been stored by then. A whole
    // vector is one piece.
    let bytes = operand_bytes(instruction.memory_size());
    let is_whole_vector = instruction.memory_size().is_packed()
        || matches!(instruction.memory_size(), MemorySize::UInt256 | MemorySize::Int256);
    let is_whole_vector =
        is_whole_vector && !format!("{:?}", instruction.mnemonic()).to_lowercase().contains("maskmov");
    if bytes > 8 && !is_whole_vector || matches!(instruction.mnemonic(), M::Enter | M::Cmpxchg8b) {
        if exception.address.map(|address| address >> 12) == ours.exception.address.map(|address| address >> 12) {
            exception.address = ours.exception.address;
        }
        // Of two pages that both fault, either may be named.
        if let (Some(theirs), Some(mine)) = (exception.address, ours.exception.address)
            && theirs.min(mine) >= READ_ONLY
            && theirs.abs_diff(mine) < bytes
        {
            *exception = ours.exception;
        }
        state.memory.clone_from(&ours.state.memory);
    }
    // Intel restores the flags from before a repeated comparison; AMD keeps the last iteration's.
    if instruction.is_string_instruction() && state.gpr != case.state.gpr {
        state.rflags = ours.state.rflags;
    }
    // Intel reports the conversion's exceptions even if the store then faults. AMD does not.
    if instruction.mnemonic() == M::Vcvtps2ph && state.fpu.mxcsr == case.state.fpu.mxcsr {
        state.fpu.mxcsr = ours.state.fpu.mxcsr;
    }
    // An MMX instruction that faults may already have switched the x87 unit over.
    if (0..instruction.op_count()).any(|operand| instruction.op_register(operand).is_mm()) {
        let Fpu { status, valid, st, .. } = case.state.fpu;
        (state.fpu.status, state.fpu.valid, state.fpu.st) = (status, valid, st);
    }
    // Intel pushes the return address before it refuses a target that is not canonical. AMD does not.
    if instruction.is_call_near_indirect() && exception.vector == PROTECTION_FAULT {
        let slot = case.state.gpr(Register::RSP).wrapping_sub(8).wrapping_sub(DATA) as usize;
        let pushed = state.memory.get_mut(slot..slot.wrapping_add(8));
        if let Some(pushed) = pushed.filter(|bytes| **bytes == instruction.next_ip().to_le_bytes()) {
            pushed.copy_from_slice(&ours.state.memory[slot..][..8]);
        }
    }
    // A known difference: our branch to a non-canonical address completes, and the fetch there faults.
    if exception.vector == PROTECTION_FAULT && ours.state.rip.wrapping_add(1 << 47) >> 48 != 0 {
        *state = ours.state.clone();
    }
}

/// The masked count and the operand width of a shift or rotation.
fn shift(instruction: &Instruction, before: &State) -> Option<(u64, u64)> {
    use M::{Rcl, Rcr, Rol, Ror, Sal, Sar, Shl, Shld, Shr, Shrd};
    if !matches!(instruction.mnemonic(), Rcl | Rcr | Rol | Ror | Sal | Sar | Shl | Shld | Shr | Shrd) {
        return None;
    }
    let width = instruction.op_code().memory_size().size() as u64 * 8;
    let count = instruction.try_immediate(instruction.op_count() - 1).unwrap_or(before.gpr(Register::CL));
    Some((count % width.max(32), width))
}

fn undefined_flags(instruction: &Instruction, before: &State) -> u32 {
    let undefined = instruction.rflags_undefined();
    match (shift(instruction, before), instruction.mnemonic()) {
        (Some((0, _)), _) => 0,
        (Some((1, _)), _) => undefined & !Bits::OF,
        (Some((count, width)), M::Shld | M::Shrd) if count > width => u32::MAX,
        (Some((count, width)), M::Shl | M::Sal | M::Shr) if count >= width => undefined | Bits::CF | Bits::OF,
        (Some(_), _) => undefined | Bits::OF,
        // C1 tells which way an approximation was rounded.
        (None, mnemonic) if is_transcendental(mnemonic) => undefined | Bits::C1,
        (None, _) => undefined,
    }
}

fn is_transcendental(mnemonic: M) -> bool {
    matches!(mnemonic, M::Fsin | M::Fcos | M::Fsincos | M::Fptan | M::Fpatan | M::F2xm1 | M::Fyl2x | M::Fyl2xp1)
}

fn excuse_results(instruction: &Instruction, before: &State, expected: &mut State, ours: &State) {
    let address = before.address(instruction, 0).filter(|_| instruction.op0_kind() == OpKind::Memory);
    let mut excuse_bytes = |range: std::ops::Range<u64>| {
        let offsets = range.filter_map(|byte| Some(address?.wrapping_add(byte).wrapping_sub(DATA) as usize));
        offsets.filter(|&offset| offset < ours.memory.len()).for_each(|at| expected.memory[at] = ours.memory[at]);
    };
    match instruction.mnemonic() {
        // The last instruction's opcode and pointers, and MXCSR_MASK, differ between models.
        M::Fxsave | M::Fxsave64 | M::Xsave | M::Xsave64 => [6..24, 28..32].into_iter().for_each(excuse_bytes),
        M::Fnstenv | M::Fnsave if instruction.op_code().operand_size() == 16 => excuse_bytes(6..14),
        M::Fnstenv | M::Fnsave => excuse_bytes(12..26),
        M::Shld | M::Shrd if shift(instruction, before).is_some_and(|(count, width)| count > width) => {
            excuse_bytes(0..2);
            expected.gpr = ours.gpr;
        }
        M::Rcpps | M::Rcpss | M::Rsqrtps | M::Rsqrtss | M::Vrcpps | M::Vrcpss | M::Vrsqrtps | M::Vrsqrtss => {
            let number = instruction.op0_register().number();
            excuse_estimates(&mut expected.fpu.xmm[number], ours.fpu.xmm[number]);
            excuse_estimates(&mut expected.ymm_high[number], ours.ymm_high[number]);
        }
        M::Dpps | M::Vdpps | M::Dppd | M::Vdppd => {
            let number = instruction.op0_register().number();
            let bits = if matches!(instruction.mnemonic(), M::Dpps | M::Vdpps) { 32 } else { 64 };
            excuse_choice_of_nan(&mut expected.fpu.xmm[number], ours.fpu.xmm[number], bits);
            excuse_choice_of_nan(&mut expected.ymm_high[number], ours.ymm_high[number], bits);
        }
        // How far one step of an incomplete reduction goes is up to the processor.
        M::Fprem | M::Fprem1 if expected.fpu.status & ours.fpu.status & 0x400 != 0 => {
            (expected.fpu.st[0], expected.fpu.status) = (ours.fpu.st[0], ours.fpu.status);
        }
        mnemonic if is_transcendental(mnemonic) => excuse_transcendental(mnemonic, before, expected, ours),
        _ => {}
    }
}

/// Which of several NaNs a dot product delivers is up to the processor.
fn excuse_choice_of_nan(expected: &mut u128, ours: u128, bits: usize) {
    let is_nan = |lane: u128| {
        if bits == 32 { f32::from_bits(lane as u32).is_nan() } else { f64::from_bits(lane as u64).is_nan() }
    };
    for shift in (0..128).step_by(bits) {
        if is_nan(*expected >> shift) && is_nan(ours >> shift) {
            *expected ^= (*expected ^ ours) & ((1 << bits) - 1) << shift;
        }
    }
}

/// Each estimate is within 1.5 × 2⁻¹² of the truth, so two are within 3 × 2⁻¹² of each other.
fn excuse_estimates(expected: &mut u128, ours: u128) {
    for shift in (0..128).step_by(32) {
        let [theirs, mine] = [*expected, ours].map(|vector| f32::from_bits((vector >> shift) as u32));
        // The reciprocal of about 2¹²⁶ may or may not be flushed to zero.
        let slack = if theirs == 0.0 || mine == 0.0 { f32::MIN_POSITIVE * 1.001 } else { 0.0 };
        let close = (theirs - mine).abs() <= theirs.abs() * (3.0 / 4096.0) + slack;
        if theirs.is_finite() && close && theirs.is_sign_negative() == mine.is_sign_negative() {
            *expected ^= (*expected ^ ours) & 0xffff_ffff << shift;
        }
    }
}

/// Results are within 1.5 units in the last place of the truth (Intel SDM volume 1, section 8.3.10).
fn excuse_transcendental(mnemonic: M, before: &State, expected: &mut State, ours: &State) {
    let magnitude = |value: u128| (value >> 64 & 0x7fff) << 63 | value & (u128::MAX >> 65);
    let (one, infinity) = (0x3fff << 63, 0x7fff << 63);
    let argument = magnitude(before.fpu.st[0]);
    let out_of_domain = match mnemonic {
        M::F2xm1 => argument > one && argument < infinity,
        // 1 − √2/2 is a little over a quarter.
        M::Fyl2xp1 => argument > 0x3ffd << 63 && argument <= infinity,
        _ => false,
    };
    if out_of_domain {
        expected.fpu = ours.fpu.clone();
    }
    // Whether an approximation at the bottom of the range underflows depends on its last bit.
    if ours.fpu.st.iter().take(2).any(|&value| magnitude(value) <= 1 << 63) {
        expected.fpu.status ^= (expected.fpu.status ^ ours.fpu.status) & UNDERFLOW_FLAG;
    }
    for (theirs, &mine) in expected.fpu.st.iter_mut().zip(&ours.fpu.st).take(2) {
        let finite = magnitude(*theirs).max(magnitude(mine)) < infinity;
        if finite && *theirs >> 79 == mine >> 79 && magnitude(*theirs).abs_diff(magnitude(mine)) <= 3 {
            *theirs = mine;
        }
    }
}
