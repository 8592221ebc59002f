//! The CPU as helpers and interrupt entry see it.

use sysemu_core::{Bus, BusAccess, Context, Privilege, Tagged, Target, Trap, VirtAddr};
use sysemu_ir::{Reg, Width, flags};

use crate::bits::{cr0, dr7, efer, rflags};
use crate::breakpoints::{self, Trigger};
use crate::link::APIC_ENABLED;
use crate::mode;
use crate::registers::{self as reg, SegmentRegister};
use crate::segment::Segment;
use crate::setup;

/// Declares a [`Helper`](sysemu_core::Helper) that works on a [`Cpu`], whose accessors move or clear tags.
macro_rules! helper {
    ($visibility:vis $name:ident, $run:expr) => {
        $crate::cpu::helper!($visibility $name, uses_floats: true, $run);
    };
    ($visibility:vis $name:ident, uses_floats: $uses_floats:literal, $run:expr) => {
        $visibility static $name: sysemu_core::Helper = sysemu_core::Helper {
            name: stringify!($name),
            run: |context, args| {
                let run: fn(&mut $crate::cpu::Cpu, [u64; 4]) -> Result<u64, sysemu_core::Trap> = $run;
                run(&mut $crate::cpu::Cpu { context }, args)
            },
            tags: sysemu_core::HelperTags::Moves,
            uses_floats: $uses_floats,
        };
    };
}
pub(crate) use helper;

/// A scalar, with a tag for each byte.
#[derive(Clone, Copy)]
pub(crate) struct Word {
    pub value: u64,
    pub tags: u64,
}

impl Word {
    pub fn clean(value: u64) -> Self {
        Self { value, tags: 0 }
    }
}

impl From<Tagged> for Word {
    fn from(Tagged { value, tags }: Tagged) -> Self {
        Self { value: value as u64, tags: tags as u64 }
    }
}

impl From<Word> for Tagged {
    fn from(Word { value, tags }: Word) -> Self {
        Self { value: value.into(), tags: tags.into() }
    }
}

/// The privilege that paging sees in ring `level`.
pub(crate) fn privilege_of(level: u8) -> Privilege {
    if level == 3 { Privilege::User } else { Privilege::Supervisor }
}

pub(crate) struct Cpu<'a, 'b> {
    pub context: &'a mut Context<'b>,
}

impl Cpu<'_, '_> {
    #[inline]
    pub fn get(&self, register: Reg) -> u64 {
        self.context.registers().get(register)
    }

    /// Sets a register to a clean value.
    #[inline]
    pub fn set(&mut self, register: Reg, value: u64) {
        self.set_tagged(register, Word::clean(value));
    }

    #[inline]
    pub fn get_tagged(&self, register: Reg) -> Word {
        Word { value: self.get(register), tags: self.get(register.tags()) }
    }

    #[inline]
    pub fn set_tagged(&mut self, register: Reg, word: Word) {
        self.context.registers_mut().set_tagged(register, word.into());
    }

    #[inline]
    pub fn segment(&self, register: SegmentRegister) -> Segment {
        mode::read_segment(&|field| self.get(field), register)
    }

    #[inline]
    pub fn set_segment(&mut self, register: SegmentRegister, segment: Segment) {
        for (field, value) in register.fields(segment) {
            self.set(field, value);
        }
    }

    pub fn cpl(&self) -> u8 {
        self.get(reg::CPL) as u8
    }

    pub fn iopl(&self) -> u8 {
        ((self.get(reg::SYSTEM_FLAGS) & rflags::IOPL) >> rflags::IOPL.trailing_zeros()) as u8
    }

    pub fn long_mode(&self) -> bool {
        self.get(reg::EFER) & efer::LMA != 0
    }

    pub fn is_64_bit(&self) -> bool {
        mode::is_64_bit(&|register| self.get(register))
    }

    pub fn virtual_8086(&self) -> bool {
        self.get(reg::SYSTEM_FLAGS) & rflags::VM != 0
    }

    /// Whether selectors name descriptors.
    pub fn uses_descriptors(&self) -> bool {
        self.get(reg::CR0) & cr0::PE != 0 && !self.virtual_8086()
    }

    pub fn rflags(&self) -> Word {
        let registers = self.context.registers();
        Word { value: setup::rflags(registers), tags: setup::rflags_tags(registers).into() }
    }

    /// Loads the status flags, and the system flags in `mask`.
    pub fn set_rflags(&mut self, image: Word, mask: u64) {
        self.set_tagged(
            reg::TAGGED_FLAGS,
            Word { value: setup::pack_flags(image.value), tags: flags::tags_by_flag((image.tags as u16).swap_bytes()) },
        );
        // Every return from a fault sets RF. Without breakpoints it has no effect, so it need not cost a mode.
        let idle = if self.get(reg::DR7) & dr7::ENABLES == 0 { rflags::RF } else { 0 };
        let system = self.get(reg::SYSTEM_FLAGS) & !mask | image.value & mask;
        self.set(reg::SYSTEM_FLAGS, system & rflags::SYSTEM & !idle);
    }

    pub fn clear_system_flags(&mut self, mask: u64) {
        self.set(reg::SYSTEM_FLAGS, self.get(reg::SYSTEM_FLAGS) & !mask);
    }

    /// The system flags that this ring may change.
    pub fn writable_flags(&self) -> u64 {
        let anyone = rflags::TF | rflags::DF | rflags::NT | rflags::AC | rflags::ID;
        anyone | if self.cpl() <= self.iopl() { rflags::IF } else { 0 } | if self.cpl() == 0 { rflags::IOPL } else { 0 }
    }

    /// Reads at a linear address, as ring `level`.
    #[inline]
    pub fn read(&mut self, address: u64, width: Width, level: u8) -> Result<Word, Trap> {
        self.begin_access(Trigger::Read, address, width, level)?;
        self.context.load(VirtAddr(address), width).map(Word::from)
    }

    /// Writes at a linear address, as ring `level`.
    #[inline]
    pub fn write(&mut self, address: u64, width: Width, word: Word, level: u8) -> Result<(), Trap> {
        self.begin_access(Trigger::Write, address, width, level)?;
        self.context.store(VirtAddr(address), width, word.into())
    }

    #[inline]
    fn begin_access(&mut self, trigger: Trigger, address: u64, width: Width, level: u8) -> Result<(), Trap> {
        self.context.privilege = privilege_of(level);
        if self.context.privilege == Privilege::Supervisor {
            self.context.exclude_other_cpus()?;
        }
        self.watch(trigger, address, width.bytes() as u64);
        Ok(())
    }

    /// Reads a descriptor table or a TSS, which any ring does as the supervisor.
    pub fn read_system(&mut self, address: u64, width: Width) -> Result<u64, Trap> {
        Ok(self.read(address, width, 0)?.value)
    }

    pub fn write_system(&mut self, address: u64, width: Width, value: u64) -> Result<(), Trap> {
        self.write(address, width, Word::clean(value), 0)
    }

    /// Notes the breakpoints that an access sets off.
    #[inline]
    pub fn watch(&mut self, trigger: Trigger, address: u64, length: u64) {
        if self.get(reg::DR7) & dr7::ENABLES != 0 {
            let hits = breakpoints::hits(|register| self.get(register), trigger, address, length);
            self.set(reg::DEBUG_HITS, self.get(reg::DEBUG_HITS) | hits);
        }
    }

    /// Whether there is a local APIC and it is on.
    pub fn has_apic(&self) -> bool {
        self.get(reg::APIC_BASE) & APIC_ENABLED != 0
    }

    /// The bus, and an access to one of the ports in [`link`](crate::link).
    pub fn link(&mut self, port: u64) -> Result<(&mut dyn Bus, BusAccess<'_>), Trap> {
        self.context.run_alone()?;
        let (target, state) = (Target::Port(port), &mut *self.context.state);
        let access = BusAccess { target, width: Width::W64, now: state.counts.ticks, memory: &mut state.memory };
        Ok((self.context.bus, access))
    }
}

helper!(pub(crate) WATCH, |cpu, [address, length, writes, _]| {
    cpu.watch(if writes != 0 { Trigger::Write } else { Trigger::Read }, address, length);
    Ok(0)
});
