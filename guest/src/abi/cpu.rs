//! A processor as its running code sees it.

use iced_x86::{Decoder, DecoderOptions, Instruction};
use sysemu_avr::map;
use sysemu_core::{Access, Architecture, Fault, PhysAddr, Privilege, Processor, State, Step, VirtAddr, Walk};
use sysemu_ir::{Kind, Reg};

/// The AVR's flag that enables interrupts.
const AVR_INTERRUPTS: u8 = 0x80;
/// That of x86.
const X86_INTERRUPTS: u64 = 0x200;

/// An instruction set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Isa {
    #[default]
    X86,
    Avr,
}

impl Isa {
    pub fn of(architecture: &dyn Architecture) -> Self {
        Self::with_stack_pointer(architecture.layout().stack_pointer)
    }

    #[inline]
    fn with_stack_pointer(register: Reg) -> Self {
        if register == sysemu_avr::registers::SP { Self::Avr } else { Self::X86 }
    }

    /// The code address that the bytes of a saved return address stand for.
    pub fn return_target(self, saved: u64) -> u64 {
        if self == Self::Avr { 2 * u64::from((saved as u16).swap_bytes()) } else { saved }
    }

    /// A virtual address of data, as a programmer knows it.
    pub fn pointer_to(self, address: u64) -> u64 {
        if self == Self::Avr { map::data_address(VirtAddr(address)).into() } else { address }
    }

    /// The same, as an ELF file has it.
    pub fn to_elf(self, address: u64) -> u64 {
        self.pointer_to(address) + if self == Self::Avr { map::ELF_DATA } else { 0 }
    }

    /// The virtual address that a pointer, or an ELF file's data address, leads to.
    pub fn dereference(self, pointer: u64) -> u64 {
        if self == Self::Avr { map::data(pointer as u16).0 } else { pointer }
    }

    /// The lowest virtual address of data that is not a device's.
    pub fn data_start(self) -> u64 {
        if self == Self::Avr { self.dereference(map::SRAM_ADDRESSES.start.into()) } else { 0 }
    }

    /// What an instruction does to the call stack. An AVR leaves a handler as it does a function.
    pub fn effect_on_stack(self, kind: Kind) -> Kind {
        if self == Self::Avr && kind == Kind::SystemReturn { Kind::Return } else { kind }
    }

    /// Whether one instruction may take several steps at one address, as a `rep` string does.
    pub fn repeats_in_place(self) -> bool {
        self == Self::X86
    }
}

/// An access that a processor has refused.
#[derive(Clone, Copy, Debug)]
pub struct MemoryFault {
    /// `None` if it is no possible address.
    pub address: Option<u64>,
    pub is_write: bool,
    /// Whether the page was there, and only its protection was in the way.
    pub was_present: bool,
}

impl MemoryFault {
    /// That which an x86 exception stands for, if any.
    pub fn of(Fault { vector, code, address }: Fault) -> Option<Self> {
        const STACK_FAULT: u8 = 12;
        const GENERAL_PROTECTION: u8 = 13;
        const PAGE_FAULT: u8 = 14;
        match vector {
            PAGE_FAULT => Some(Self { address: Some(address), is_write: code & 2 != 0, was_present: code & 1 != 0 }),
            STACK_FAULT | GENERAL_PROTECTION => Some(Self { address: None, is_write: false, was_present: false }),
            _ => None,
        }
    }
}

/// A value of at most eight bytes, and a tag for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Word {
    pub value: u64,
    pub tags: u64,
    pub bytes: usize,
}

/// A processor at one moment.
#[derive(Clone, Copy)]
pub struct Cpu<'a> {
    pub architecture: &'a dyn Architecture,
    pub state: &'a State,
}

impl<'a> Cpu<'a> {
    pub fn of(processor: &'a Processor) -> Self {
        Self { architecture: &**processor.architecture(), state: &processor.state }
    }

    /// That which a probe is shown.
    #[inline]
    pub fn at(step: &Step<'a>, state: &'a State) -> Self {
        Self { architecture: step.architecture, state }
    }

    #[inline]
    pub fn isa(self) -> Isa {
        Isa::with_stack_pointer(self.state.stack_pointer())
    }

    #[inline]
    pub fn pc(self) -> u64 {
        self.state.pc()
    }

    pub fn privilege(self) -> Privilege {
        self.architecture.mode(self.state.registers()).privilege
    }

    pub fn takes_interrupts(self) -> bool {
        match self.isa() {
            Isa::Avr => sysemu_avr::registers::sreg(self.state.registers()) & AVR_INTERRUPTS != 0,
            Isa::X86 => sysemu_x86::setup::rflags(self.state.registers()) & X86_INTERRUPTS != 0,
        }
    }

    /// The virtual address of the lowest byte of the stack that is in use.
    #[inline]
    pub fn stack_top(self) -> u64 {
        let (register, isa) = (self.state.stack_pointer(), self.isa());
        isa.dereference(self.state.registers().get(register)) + u64::from(isa == Isa::Avr)
    }

    #[inline(always)]
    pub fn register(self, register: Reg) -> Word {
        let tagged = self.state.registers().get_tagged(register);
        Word { value: tagged.value as u64, tags: tagged.tags as u64, bytes: register.width.bytes() }
    }

    /// Where a virtual address leads, whatever the page's protection.
    #[inline(always)]
    pub fn physical(self, address: u64) -> Option<PhysAddr> {
        let cached = self.state.cached_translation(VirtAddr(address), Privilege::User, false);
        cached.or_else(|| self.physical_with_care(address))
    }

    #[inline(never)]
    fn physical_with_care(self, address: u64) -> Option<PhysAddr> {
        self.state.cached_translation(VirtAddr(address), Privilege::Supervisor, false).or_else(|| {
            let walk = |privilege| self.walk(address, Access::Read, privilege);
            walk(self.privilege()).or_else(|| walk(Privilege::Supervisor)).map(|walk| walk.physical)
        })
    }

    /// Where in memory an address leads, if user code may read it or, with `write`, write it.
    #[inline]
    pub fn user_physical(self, address: u64, write: bool) -> Option<PhysAddr> {
        self.state.cached_translation(VirtAddr(address), Privilege::User, write).or_else(|| {
            let walk = self.walk(address, if write { Access::Write } else { Access::Read }, Privilege::User)?;
            self.state.memory.range(walk.physical, 1).map(|_| walk.physical)
        })
    }

    /// The size of the page at `address`, if user code may write it.
    pub fn writable_page_bytes(self, address: u64) -> Option<u64> {
        self.user_physical(address, true)?;
        Some(1 << self.walk(address, Access::Write, Privilege::User)?.entries.last()?.span_bits)
    }

    fn walk(self, address: u64, access: Access, privilege: Privilege) -> Option<Walk> {
        self.architecture.walk(self.state.registers(), &self.state.memory, VirtAddr(address), access, privilege).ok()
    }

    /// The x86 instruction of this `length` at `pc`.
    pub fn x86_instruction(self, pc: u64, length: u8) -> Instruction {
        let bytes = Vec::from_iter((0..length.into()).map_while(|at| Some(self.read(pc.wrapping_add(at), 1)? as u8)));
        Decoder::new(8 * self.convention().word_bytes() as u32, &bytes, DecoderOptions::NONE).decode()
    }

    /// Up to eight bytes of memory, as a little-endian number.
    #[inline(always)]
    pub fn read(self, address: u64, length: usize) -> Option<u64> {
        self.read_word(address, length).map(|word| word.value)
    }

    /// The same, with their tags.
    #[inline(always)]
    pub fn read_word(self, address: u64, length: usize) -> Option<Word> {
        let (memory, size) = (&self.state.memory, size_of::<u64>());
        if (1..=size).contains(&length) && size <= VirtAddr(address).left_in_page() {
            let start = self.physical(address)?;
            let cut = |bytes: &[u8]| Some(u64::from_le_bytes(*bytes.as_array()?) & u64::MAX >> (8 * (size - length)));
            let (value, tags) = (cut(memory.read(start, size)?)?, cut(memory.read_tags(start, size)?)?);
            return Some(Word { value, tags, bytes: length });
        }
        self.read_in_parts(address, length)
    }

    #[inline(never)]
    fn read_in_parts(self, address: u64, length: usize) -> Option<Word> {
        let (mut value, mut tags, mut done) = ([0; 8], [0; 8], 0);
        while done < length {
            let at = VirtAddr(address) + done as u64;
            let part = self.state.memory.range(self.physical(at.0)?, at.left_in_page().min(length - done))?;
            let place = done..done + part.len();
            done = place.end;
            value.get_mut(place.clone())?.copy_from_slice(&self.state.memory.bytes()[part.clone()]);
            tags[place].copy_from_slice(&self.state.memory.tags()[part]);
        }
        Some(Word { value: u64::from_le_bytes(value), tags: u64::from_le_bytes(tags), bytes: length })
    }
}

/// The first eight of `bytes` as a number.
#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}
