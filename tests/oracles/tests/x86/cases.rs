//! Single-instruction cases: a random instruction, and a state in which it does something worth checking.

use fastrand::Rng;
use iced_x86::{Code, Instruction, InstructionInfoFactory, MemorySize, Mnemonic, OpAccess, Register, UsedMemory};

use crate::state::{Case, DATA, ENTRY, GS_BASE, State, UNMAPPED, XSAVE_SIZE, is_xsave_area};
use crate::{operands, values};

/// The cases for one form. They are the same in every test and under every filter.
pub fn of(form: Code, count: usize) -> Vec<Case> {
    let mut rng = sysemu_oracles::rng(form as u64);
    let mut factory = InstructionInfoFactory::new();
    (0..count).map(|_| case(&mut rng, &mut factory, form, None)).collect()
}

/// A case for each of `addresses`, with one of its operands in memory there.
pub fn at(form: Code, addresses: impl Iterator<Item = u64>) -> Vec<Case> {
    let mut rng = sysemu_oracles::rng(form as u64);
    let mut factory = InstructionInfoFactory::new();
    addresses.map(|address| case(&mut rng, &mut factory, form, Some(address))).collect()
}

fn case(rng: &mut Rng, factory: &mut InstructionInfoFactory, form: Code, place: Option<u64>) -> Case {
    // RAX and RDX choose what `xsave` saves, so they cannot also be set to point at the area.
    let points_with_mask = |it: &Instruction| {
        let is_mask = |register: Register| matches!(register.full_register(), Register::RAX | Register::RDX);
        is_xsave_area(it.memory_size()) && is_mask(it.memory_base())
    };
    let can_be_placed = |it: &Instruction| it.memory_base().is_gpr() || it.is_string_instruction();
    let candidates =
        std::iter::repeat_with(|| operands::instruction(rng, form)).filter(|(it, _)| !points_with_mask(it));
    // Some forms never have such an operand.
    let is_good = |(tries, (it, _)): &(usize, (Instruction, _))| place.is_none() || can_be_placed(it) || *tries > 20;
    let (_, (instruction, code)) = candidates.enumerate().find(is_good).unwrap();
    let info = factory.info(&instruction);
    let mmx = info.used_registers().iter().any(|used| used.register().is_mm());
    let mut state = values::state(rng, form.op_code().memory_size(), mmx);
    prepare_registers(rng, &instruction, &mut state);
    // Which of two bad operands faults first is up to the processor, so only one may be bad.
    let awkward = rng.usize(..info.used_memory().len().max(1));
    for (index, access) in info.used_memory().iter().enumerate() {
        let size = if instruction.is_string_instruction() { instruction.memory_size() } else { access.memory_size() };
        let anywhere = index == awkward && access.vsib_size() == 0;
        let bytes = if is_xsave_area(size) { XSAVE_SIZE } else { size.size() as u64 };
        let wanted = match place.filter(|_| index == awkward) {
            Some(place) => place,
            None if anywhere => values::address(rng, bytes),
            None => DATA + rng.u64(3000..5000),
        };
        let address = point_at_memory(rng, access, wanted, &mut state);
        if access.access() != OpAccess::Write {
            let contents = contents(rng, &instruction, size, &state);
            state.write(address, &contents);
        }
    }
    Case { code, state }
}

fn prepare_registers(rng: &mut Rng, instruction: &Instruction, state: &mut State) {
    if instruction.has_repe_prefix() || instruction.has_repne_prefix() {
        *state.gpr_mut(Register::RCX) = [rng.u64(..3), rng.u64(..40), rng.u64(..1200)][rng.usize(..3)];
    }
    if instruction.is_call_near_indirect() || instruction.is_jmp_near_indirect() {
        state.gpr.fill_with(|| branch_target(rng));
    }
    if is_xsave_area(instruction.memory_size()) {
        // The host may have more components than these three.
        (*state.gpr_mut(Register::RAX), *state.gpr_mut(Register::RDX)) = (rng.u64(..8), 0);
    }
    if instruction.is_vsib() {
        // The lanes stay near the base, so that it decides whether any faults.
        let bits = if instruction.is_vsib32() { 32 } else { 64 };
        let mut indices =
            || (0..128 / bits).map(|lane| (rng.i128(-60..60) as u128) << (128 - bits) >> (lane * bits)).sum();
        let index = instruction.memory_index().number();
        (state.fpu.xmm[index], state.ymm_high[index]) = (indices(), indices());
    }
    match instruction.mnemonic() {
        // A random upper half would nearly always overflow.
        Mnemonic::Div | Mnemonic::Idiv if rng.bool() => {
            *state.gpr_mut(Register::RDX) = [0, 0, u64::MAX][rng.usize(..3)];
        }
        Mnemonic::Bt | Mnemonic::Btc | Mnemonic::Btr | Mnemonic::Bts if instruction.op1_register().is_gpr() => {
            *state.gpr_mut(instruction.op1_register()) = rng.i64(-3000..3000) as u64;
        }
        _ => {}
    }
}

/// Sets the base register so that the access goes to `address`, if it has one. Returns where the access goes.
fn point_at_memory(rng: &mut Rng, access: &UsedMemory, address: u64, state: &mut State) -> u64 {
    let segment = if access.segment() == Register::GS { GS_BASE } else { 0 };
    if !access.base().is_gpr() {
        return access.displacement().wrapping_add(segment);
    }
    let index = match access.index() {
        Register::AL => state.gpr(Register::AL) & 0xff,
        index if index.is_gpr() => state.gpr(index).wrapping_mul(access.scale().into()),
        _ => 0,
    };
    let base = address.wrapping_sub(index).wrapping_sub(access.displacement()).wrapping_sub(segment);
    *state.gpr_mut(access.base()) = if access.base().is_gpr32() { base ^ rng.u64(..) << 32 } else { base };
    address
}

fn branch_target(rng: &mut Rng) -> u64 {
    // Intel and AMD differ on where a non-canonical target faults, so there is none.
    if rng.u8(..8) == 0 { UNMAPPED } else { ENTRY + rng.u64(16..1000) }
}

/// What a memory operand holds.
fn contents(rng: &mut Rng, instruction: &Instruction, size: MemorySize, state: &State) -> Vec<u8> {
    let pair = |high, low, size| [low, high].map(|r| state.gpr(r).to_le_bytes()[..size].to_vec()).concat();
    match instruction.mnemonic() {
        Mnemonic::Ret | Mnemonic::Call | Mnemonic::Jmp => branch_target(rng).to_le_bytes().to_vec(),
        // The host runner cannot run with TF, NT or AC set, nor clear ID.
        Mnemonic::Popf | Mnemonic::Popfq => (rng.u64(..) & !0x24_4100).to_le_bytes().to_vec(),
        Mnemonic::Cmpxchg | Mnemonic::Scasb | Mnemonic::Scasw | Mnemonic::Scasd | Mnemonic::Scasq if rng.bool() => {
            state.gpr(Register::RAX).to_le_bytes()[..size.size()].repeat(rng.usize(1..8))
        }
        Mnemonic::Cmpxchg8b | Mnemonic::Cmpxchg16b if rng.bool() => pair(Register::RDX, Register::RAX, size.size() / 2),
        Mnemonic::Cmpsb | Mnemonic::Cmpsw | Mnemonic::Cmpsd | Mnemonic::Cmpsq
            if instruction.is_string_instruction() && rng.bool() =>
        {
            vec![0x80; rng.usize(..40)]
        }
        Mnemonic::Ldmxcsr | Mnemonic::Vldmxcsr => {
            // Bit 17 is reserved only on Intel.
            (u32::from(rng.u16(..)) | u32::from(rng.u8(..8) == 0) << 20).to_le_bytes().to_vec()
        }
        Mnemonic::Fxrstor | Mnemonic::Fxrstor64 => values::state(rng, size, false).fpu.to_fxsave().to_vec(),
        Mnemonic::Xrstor | Mnemonic::Xrstor64 => xsave_image(rng, size),
        _ => (0..size.size().div_ceil(16)).flat_map(|_| values::vector(rng, size).to_le_bytes()).collect(),
    }
}

/// An image with some components present, and now and then a reserved bit set in its header.
fn xsave_image(rng: &mut Rng, size: MemorySize) -> Vec<u8> {
    const HEADER: usize = 512;
    let mut image = values::state(rng, size, false).fpu.to_fxsave().to_vec();
    image.resize(HEADER + 64, 0);
    image[HEADER] = rng.u8(..8);
    if rng.u8(..6) == 0 {
        image[HEADER + rng.usize(5..32)] = 1;
    }
    image.resize_with(XSAVE_SIZE as usize, || rng.u8(..));
    image
}
