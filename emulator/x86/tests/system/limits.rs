//! What the CPU does with code that it cannot or must not run.

use sysemu_core::{Halt, Limit, PhysAddr, Stop};
use sysemu_fuzz::fuzz;
use sysemu_x86::{CpuLevel, registers, setup};

use crate::board::{Board, Engine, LOAD_ADDRESS};

const HLT: u8 = 0xf4;

#[test]
fn an_instruction_above_the_level_faults() {
    let popcnt = [0xf3, 0x0f, 0xb8, 0xc1, HLT];
    let ends = CpuLevel::ALL.map(|level| Board::new(level, &popcnt).run(Engine::Interpreter));
    // With an empty IDT, the fault becomes a reset.
    assert_eq!(ends, [Halt::Reset, Halt::Asleep, Halt::Asleep].map(Stop::Halt));
}

#[test]
fn lzcnt_is_bsr_where_cpuid_denies_it() {
    let mov_ecx_16_lzcnt = [0xb9, 16, 0, 0, 0, 0xf3, 0x0f, 0xbd, 0xc1, HLT];
    let results = CpuLevel::ALL.map(|level| {
        let mut board = Board::new(level, &mov_ecx_16_lzcnt);
        board.run(Engine::Interpreter);
        board.processor.state.registers().get(registers::RAX)
    });
    assert_eq!(results, [4, 4, 27]);
}

/// Random bytes in ring 0 reach every system instruction with nonsense operands.
#[test]
fn random_code_never_panics_and_is_all_implemented() {
    let mut board = Board::new(CpuLevel::V3, &[]);
    let start = board.processor.save();
    fuzz(4_000, |random| {
        let mut code: Vec<u8> = (0..32).map(|_| random.u8(..)).collect();
        if random.bool() {
            code[0] = 0x0f;
        }
        board.processor.restore(std::slice::from_ref(&start)).unwrap();
        board.processor.state.memory.write(PhysAddr(LOAD_ADDRESS), &code).unwrap();
        let file = board.processor.state.registers_mut();
        setup::enable_floating_point(file, true);
        for register in registers::GENERAL {
            file.set(register, random.u64(..) >> random.u32(32..64));
        }
        let stop = board.processor.run(&mut board.devices, Limit::ticks(20), None);
        if let Stop::Halt(Halt::Unsupported { what, .. }) = stop {
            assert!(!what.contains("instruction"), "{what} in {code:02x?}");
        }
        board.processor.state.counts.instructions > 0
    });
}
