//! A thread's x87 and vector registers.

use sysemu_core::{Registers, VirtAddr};
use sysemu_ir::Reg;
use sysemu_x86::fpu_registers as fpu;

use crate::guest::Vmi;
use crate::process::Thread;
use crate::raw::Object;

/// Where `xsave` says which parts it has saved. The others are as at reset.
const SAVED_PARTS: usize = 512;
const POINTERS: [(usize, Reg); 2] =
    [(FpuImage::INSTRUCTION, fpu::X87_INSTRUCTION), (FpuImage::OPERAND, fpu::X87_OPERAND)];

/// Those registers, laid out as `xsave` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FpuImage(pub [u8; Self::BYTES]);

impl FpuImage {
    pub const CONTROL: usize = 0;
    pub const STATUS: usize = 2;
    pub const TAGS: usize = 4;
    pub const OPCODE: usize = 6;
    pub const INSTRUCTION: usize = 8;
    pub const OPERAND: usize = 16;
    pub const MXCSR: usize = 24;
    /// These three start arrays of 16 bytes each.
    pub const ST: usize = 32;
    pub const XMM: usize = 160;
    pub const YMM_HIGH: usize = 576;
    pub const BYTES: usize = 832;

    /// The processor's own.
    pub fn of(registers: &Registers) -> Self {
        let (mut image, get) = (Self([0; Self::BYTES]), |register| registers.get(register));
        image.set(Self::CONTROL, 2, get(fpu::X87_CONTROL).into());
        image.set(Self::STATUS, 2, fpu::status_word(get).into());
        image.set(Self::TAGS, 1, fpu::abridged_tag_word(get).into());
        plain_registers().for_each(|(offset, it)| image.set(offset, it.width.bytes(), registers.get_wide(it)));
        image
    }

    /// Makes them the processor's.
    pub fn install(&self, registers: &mut Registers) {
        let [control, status, tags] = [Self::CONTROL, Self::STATUS, Self::TAGS].map(|at| self.get(at, 2) as u16);
        fpu::from_words(control, status, tags as u8).into_iter().for_each(|(it, value)| registers.set(it, value));
        plain_registers().for_each(|(offset, it)| registers.set_wide(it, self.get(offset, it.width.bytes())));
    }

    pub fn get(&self, offset: usize, bytes: usize) -> u128 {
        self.0[offset..][..bytes].iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte))
    }

    pub fn set(&mut self, offset: usize, bytes: usize, value: u128) {
        self.0[offset..][..bytes].copy_from_slice(&value.to_le_bytes()[..bytes]);
    }
}

/// Each register that is stored as it is, with its offset.
fn plain_registers() -> impl Iterator<Item = (usize, Reg)> {
    let array = |start: usize| (start..).step_by(16);
    let [low, high] = [0, 1].map(|half| fpu::YMM.map(|halves| halves[half]));
    let scalars = [(FpuImage::OPCODE, fpu::X87_OPCODE), (FpuImage::MXCSR, fpu::MXCSR)].into_iter().chain(POINTERS);
    let vectors = array(FpuImage::XMM).zip(low).chain(array(FpuImage::YMM_HIGH).zip(high));
    scalars.chain(array(FpuImage::ST).zip(fpu::ST)).chain(vectors)
}

impl Vmi<'_> {
    /// A thread's registers: the processor's if it holds them, and else those that the kernel saved.
    pub fn fpu_image(&self, thread: &Thread) -> Option<FpuImage> {
        let owner =
            |Vmi { space, .. }| space.memory.word(space.per_cpu(space.symbols.address("fpu_fpregs_owner_ctx")?));
        let record = fpu_record(self.space.object("task_struct", thread.task)?);
        if let Some(cpu) = self.running(thread)
            && (cpu.is_in_user_mode() || owner(cpu) == Some(record?.address))
        {
            return Some(FpuImage::of(cpu.registers));
        }
        // Before Linux 5.16 the area lies in the record itself.
        let area = record?.field("fpstate->regs").or_else(|| record?.field("state"))?;
        let mut image = FpuImage([0; FpuImage::BYTES]);
        let saved_bytes =
            ["fpu_kernel_cfg", "fpu_kernel_xstate_size"].into_iter().find_map(|it| self.space.global_word(it));
        let length = (saved_bytes? as u32 as usize).min(FpuImage::BYTES);
        self.space.memory.read(VirtAddr(area.address), &mut image.0[..length])?;
        let saved = if length > SAVED_PARTS { image.0[SAVED_PARTS] } else { 0b11 };
        let parts =
            [FpuImage::ST..FpuImage::XMM, FpuImage::XMM..FpuImage::XMM + 256, FpuImage::YMM_HIGH..FpuImage::BYTES];
        (0..).zip(parts).filter(|(bit, _)| saved >> bit & 1 == 0).for_each(|(_, part)| image.0[part].fill(0));
        if saved & 1 == 0 {
            image.0[..FpuImage::MXCSR].fill(0);
            image.set(FpuImage::CONTROL, 2, 0x37f);
        }
        Some(image)
    }
}

/// The `struct fpu`, which follows the task since Linux 6.16.
pub(crate) fn fpu_record(task: Object) -> Option<Object> {
    task.field("thread.fpu").or_else(|| task.space.object("fpu", task.address.wrapping_add(task.size()?)))
}
