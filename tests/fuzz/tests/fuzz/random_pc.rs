//! A PC that runs random instructions, and reads and writes its devices at random.

use fastrand::Rng;
use iced_x86::code_asm::*;
use iced_x86::{Decoder, DecoderOptions};
use sysemu_core::Machine;
use sysemu_fuzz::edgy;
use sysemu_images::{BootOptions, Kernel, StaticElf};
use sysemu_pc::{Pc, PcConfig};

const MEMORY: u64 = 4 << 20;
const CODE: u64 = 1 << 20;
const DATA: u64 = 2 << 20;
/// After a fault or an interrupt, the guest goes on at one of so many snippets of this size.
const SNIPPETS: usize = 32;
const SNIPPET_BYTES: usize = 128;
const HANDLER: u64 = CODE + (SNIPPETS * SNIPPET_BYTES) as u64;
const START: u64 = HANDLER + SNIPPET_BYTES as u64;
const GATES: u64 = START + SNIPPET_BYTES as u64;

const PORTS: [u32; 14] = [0x20, 0xa0, 0x40, 0x42, 0x60, 0x70, 0x3c0, 0x3d4, 0x3f8, 0x3fc, 0x520, 0x600, 0xcf8, 0xcfc];
/// The APICs, the screen, the end of RAM and the start of the PCI window.
const ADDRESSES: [u64; 5] = [0xfee0_0000, 0xfec0_0000, 0xb_8000, MEMORY - 0x200, 0xc000_0000];

pub fn machine(random: &mut Rng) -> Box<dyn Machine> {
    let mut bytes: Vec<u8> = (0..SNIPPETS).flat_map(|_| assembled(|code| snippet(code, random))).collect();
    bytes.extend(assembled(handler));
    bytes.extend(assembled(start));
    let gate = [HANDLER & 0xffff | 0x10 << 16 | 0x8e << 40 | HANDLER >> 16 << 48, 0];
    bytes.extend(gate.repeat(256).iter().flat_map(|word| word.to_le_bytes()));
    let file = StaticElf { address: CODE, bytes, zeros: 0, entry: START, symbols: Vec::new() }.write();
    let kernel = Kernel::parse(file).unwrap();
    let image = kernel.boot_image(&BootOptions { memory_size: MEMORY, initrd: None, command_line: "", seed: 0 });
    let mut pc = Pc::new(&PcConfig { memory_bytes: MEMORY, swap_bytes: 1 << 20, ..PcConfig::default() }).unwrap();
    pc.boot(&image.unwrap()).unwrap();
    Box::new(pc)
}

/// Code that does not depend on its address, padded with `nop`.
fn assembled(write: impl FnOnce(&mut CodeAssembler) -> Result<(), IcedError>) -> Vec<u8> {
    let mut code = CodeAssembler::new(64).unwrap();
    write(&mut code).unwrap();
    let mut bytes = code.assemble(CODE).unwrap();
    bytes.resize(SNIPPET_BYTES, 0x90);
    bytes
}

fn start(code: &mut CodeAssembler) -> Result<(), IcedError> {
    const SSE_AND_XSAVE: i32 = 0x4_0600;
    code.mov(word_ptr(DATA), 0xfff)?;
    code.mov(qword_ptr(DATA + 2), GATES as i32)?;
    code.lidt(ptr(DATA))?;
    code.mov(rax, cr4)?;
    code.or(eax, SSE_AND_XSAVE)?;
    code.mov(cr4, rax)?;
    code.mov(eax, 7)?;
    code.xor(ecx, ecx)?;
    code.xor(edx, edx)?;
    code.xsetbv()?;
    code.mov(eax, HANDLER as u32)?;
    code.jmp(rax)
}

fn handler(code: &mut CodeAssembler) -> Result<(), IcedError> {
    code.mov(esp, DATA as u32 - 0x1000)?;
    code.add(dword_ptr(DATA - 8), SNIPPET_BYTES as u32)?;
    code.mov(r15d, dword_ptr(DATA - 8))?;
    code.and(r15d, ((SNIPPETS - 1) * SNIPPET_BYTES) as u32)?;
    code.add(r15d, CODE as u32)?;
    code.jmp(r15)
}

fn snippet(code: &mut CodeAssembler, random: &mut Rng) -> Result<(), IcedError> {
    for _ in 0..6 {
        let address = ADDRESSES[random.usize(..ADDRESSES.len())] + 16 * random.u64(..64);
        match random.u8(..16) {
            0..4 => {
                code.mov(edx, PORTS[random.usize(..PORTS.len())] + random.u32(..2))?;
                code.mov(eax, edgy(random) as u32)?;
                // `in` or `out`, of a byte or of four.
                code.db(&[random.u8(0xec..=0xef)])?;
            }
            4 | 5 => {
                code.mov(ebx, address as u32)?;
                code.xchg(dword_ptr(rbx), eax)?;
            }
            6..9 => {
                let value = [address, DATA + random.u64(..0x2000), CODE + random.u64(..0x1000), edgy(random)];
                code.mov([rax, rcx, rdx, rbx, rbp, rsi, rdi][random.usize(..7)], value[random.usize(..4)])?;
            }
            9 => code.sti()?,
            _ => code.db(&instruction(random))?,
        }
    }
    Ok(())
}

/// Random bytes that decode.
fn instruction(random: &mut Rng) -> Vec<u8> {
    const STARTS: [&[u8]; 9] =
        [b"", b"", b"\x48", b"\xf3", b"\x0f", b"\x66\x0f", b"\x66\x0f\x38", b"\xc5", b"\xc4\xe2"];
    loop {
        let start = STARTS[random.usize(..STARTS.len())];
        let bytes = [start, &random.u128(..).to_le_bytes()].concat();
        let decoded = Decoder::new(64, &bytes, DecoderOptions::AMD).decode();
        if !decoded.is_invalid() {
            // A long string of accesses to a device would take up all the time.
            const SHORTEN_RCX: [u8; 3] = [0x83, 0xe1, 0x1f];
            let before = if decoded.is_string_instruction() { &SHORTEN_RCX[..] } else { &[] };
            return [before, &bytes[..decoded.len()]].concat();
        }
    }
}
