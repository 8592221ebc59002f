//! The core as the engine sees it.

use sysemu_core::{
    Access, Addressing, Architecture, Bus, BusAccess, Context, Fault, Halt, Layout, LiftError, Memory, Mode, PhysAddr,
    Poll, Privilege, Registers, Tagged, Target, Trap, VirtAddr, Walk,
};
use sysemu_ir::{Builder, Lifted, Width};

use crate::registers::{self, PC, PENDING, PROGRAM_BASE, RAMPZ, SP, SREG_ADDRESS, UNINTERRUPTIBLE};
use crate::status::INTERRUPTS;
use crate::{lift, link, map, pin_flow};

const INTERRUPT_CYCLES: u16 = 4;

pub struct Avr {
    layout: Layout,
}

impl Default for Avr {
    fn default() -> Self {
        Self { layout: registers::layout() }
    }
}

impl Avr {
    /// What a reset does to the core. R0 to R31 keep their values.
    pub fn reset(registers: &mut Registers, address: u32) {
        for (register, value) in [(PC, address.into()), (SP, 0), (RAMPZ, 0)] {
            registers.set_tagged(register, Tagged::clean(value));
        }
        registers::set_sreg(registers, 0);
    }
}

impl Addressing for Avr {
    fn walk(&self, _: &Registers, _: &Memory, address: VirtAddr, access: Access, _: Privilege) -> Result<Walk, Fault> {
        Ok(Walk::fixed(if access == Access::Fetch {
            PhysAddr(address.0 % u64::from(map::FLASH_BYTES))
        } else if address.page_start() == map::data(map::SRAM_ADDRESSES.start) {
            map::SRAM + address.page_offset() as u64
        } else {
            PhysAddr(address.0)
        }))
    }

    fn data_address(&self, pointer: u64) -> VirtAddr {
        crate::map::data(pointer as u16)
    }

    fn read_device(&self, registers: &Registers, bus: &mut dyn Bus, access: BusAccess<'_>) -> Tagged {
        let BusAccess { target: Target::Memory(start), width, now, memory } = access else { return bus.read(access) };
        (0..width.bytes() as u64).fold(Tagged::clean(0), |all, index| {
            let port = port_of(start + index);
            let byte = u16::try_from(port).ok().and_then(|address| registers::read_mapped(registers, address));
            let access = BusAccess { target: Target::Port(port), width: Width::W8, now, memory };
            let byte = byte.unwrap_or_else(|| bus.read(access));
            Tagged { value: all.value | byte.value << (8 * index), tags: all.tags | byte.tags << (8 * index) }
        })
    }

    fn write_device(&self, registers: &mut Registers, bus: &mut dyn Bus, access: BusAccess<'_>, mut data: Tagged) {
        if access.target == Target::Port(link::SHIFTING_PORT) {
            data.tags = data.tags & 0xff | u128::from(pin_flow::guard_tag(registers, access.memory)) << 8;
        }
        let BusAccess { target: Target::Memory(start), width, now, memory } = access else {
            return bus.write(access, data);
        };
        for index in 0..width.bytes() as u64 {
            let address = port_of(start + index) as u16;
            let byte = Tagged { value: data.value >> (8 * index) & 0xff, tags: data.tags >> (8 * index) & 0xff };
            if address == SREG_ADDRESS && byte.value >= 0x80 && registers.get(INTERRUPTS) == 0 {
                // Only the two-cycle stores come this way.
                registers.set(UNINTERRUPTIBLE, now + 2);
            }
            if registers::write_mapped(registers, address, byte).is_none() {
                bus.write(BusAccess { target: Target::Port(address.into()), width: Width::W8, now, memory }, byte);
            }
        }
    }
}

impl Architecture for Avr {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn mode(&self, _: &Registers) -> Mode {
        Mode::default()
    }

    fn lift(&self, builder: &mut Builder, _: Mode, pc: u64, code: &[u8]) -> Result<Lifted, LiftError> {
        lift::instruction(builder, pc as u32 % map::FLASH_BYTES, code)
    }

    fn poll(&self, context: &mut Context<'_>) -> Result<Poll, Halt> {
        let (status, pending) = (context.bus.status(), context.bus.interrupt_pending());
        let (now, registers) = (context.state.counts.ticks, context.registers_mut());
        registers.set(PENDING, pending.into());
        registers.set(PROGRAM_BASE, if status & link::READS_FUSES == 0 { 0 } else { map::FUSES });
        if status & link::HALTED_FOR_GOOD != 0 {
            Err(Halt::Asleep)
        } else if status & link::HALTED != 0 {
            Ok(Poll::Sleep)
        } else if status & link::RESET != 0 {
            enter(context)
        } else if !pending || registers.get(INTERRUPTS) == 0 {
            Ok(Poll::Run)
        } else if registers.get(UNINTERRUPTIBLE) == now {
            Ok(Poll::RunOne)
        } else {
            enter(context)
        }
    }

    fn enter_exception(&self, _: &mut Context<'_>, _: Fault) -> Result<u16, Halt> {
        unreachable!("the AVR has no exceptions")
    }
}

/// The port behind an address past the end of memory.
fn port_of(address: PhysAddr) -> u64 {
    if address.0 >= map::FUSES { link::FUSES + address.0 % 4 } else { map::data_address(VirtAddr(address.0)).into() }
}

/// Reads a port unseen by probes, since polls happen at arbitrary times.
fn read_link(context: &mut Context<'_>, port: u64) -> u64 {
    let (now, memory) = (context.state.counts.ticks, &mut context.state.memory);
    context.bus.read(BusAccess { target: Target::Port(port), width: Width::W32, now, memory }).value as u64
}

/// Takes the pending interrupt or reset.
fn enter(context: &mut Context<'_>) -> Result<Poll, Halt> {
    let table = read_link(context, link::VECTOR_TABLE) as u32;
    let vector = context.bus.acknowledge_interrupt(context.state.counts.ticks);
    if vector == 0 {
        Avr::reset(context.registers_mut(), table);
        return Ok(Poll::Entered { vector, ticks: 1 });
    }
    let (pc, sp) = (context.registers().get(PC), context.registers().get(SP) as u16);
    let pushed = Tagged::clean(((pc / 2) as u16).swap_bytes().into());
    if let Err(Trap::Halt(halt)) = context.store(map::data(sp.wrapping_sub(1)), Width::W16, pushed) {
        return Err(*halt);
    }
    let registers = context.registers_mut();
    registers.set(SP, sp.wrapping_sub(2).into());
    registers.set_tagged(INTERRUPTS, Tagged::clean(0));
    registers.set(PC, u64::from(table) + 4 * u64::from(vector));
    Ok(Poll::Entered { vector, ticks: INTERRUPT_CYCLES })
}
