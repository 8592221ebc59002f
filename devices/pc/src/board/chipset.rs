//! The wiring: which device has which ports, addresses and interrupt line.

use std::iter::repeat;

use sysemu_core::{Bus, BusAccess, Channel, Halt, Memory, Revision, Schedule, State, Tagged, Target, Turn};
use sysemu_x86::{link, turns};

use super::config::PcConfig;
use super::interrupts::{CLOCK_IRQ, IDE_IRQ, Interrupts, KEYBOARD_IRQ, SERIAL_IRQ, TIMER_IRQ};
use super::scheduler::Scheduler;
use crate::apic::{IO_APIC_ADDRESS, LocalApic, Startup};
use crate::clock::earliest;
use crate::display::{Picture, TEXT_MEMORY, Transcript, Vga};
use crate::dma::Dma;
use crate::fifo::{TaggedByte, tagged};
use crate::keyboard::Controller;
use crate::legacy::{IDE_DATA_PORT, Ide, Pit, Rtc, Uart};
use crate::medium::Medium;
use crate::outbox::Outbox;
use crate::pci::{Nvme, Pci};
use crate::power::Power;
use crate::transfer::{TRANSFER_PORTS, Transfer};

const PCI_ADDRESS_PORT: u64 = 0xcf8;
const TASK_PRIORITY_REGISTER: u64 = 0x80;
const NOTHING_THERE: u8 = 0xff;

pub(super) fn picture(vga: &Vga, ram: &Memory) -> Picture {
    vga.picture(&ram.bytes()[TEXT_MEMORY.start as usize..TEXT_MEMORY.end as usize])
}

pub(super) struct Chipset {
    pub interrupts: Interrupts,
    pub scheduler: Scheduler,
    /// From this tick on, the run returns to the board when CPUs could run in parallel. It is no part of the state.
    pub seeks_parallel_from: Option<u64>,
    /// Whether the run stops at that very tick.
    pub seeks_promptly: bool,
    /// How often the scheduler has been asked, which it is at each entry to the kernel and each return. No guest sees it.
    pub polls: u64,
    pub pit: Pit,
    pub rtc: Rtc,
    pub keyboard: Controller,
    pub serial: Uart,
    pub ide: Option<Ide>,
    pub vga: Vga,
    pub transfer: Transfer,
    pub pci: Pci,
    pub power: Power,
    /// The contents of the drives.
    pub medium: Memory,
    pub outbox: Outbox,
    pub transcript: Transcript,
    revision: Revision,
    deadline: u64,
}

impl Chipset {
    pub fn new(config: &PcConfig, revision: Revision, medium: Memory, ram: &Memory) -> Self {
        let nvme = Some(config.namespaces()).filter(|namespaces| !namespaces.is_empty()).map(Nvme::new);
        let vga = Vga::new();
        let mut chipset = Chipset {
            interrupts: Interrupts::new(config.cpus),
            scheduler: Scheduler::new(config.cpus, config.seed),
            seeks_parallel_from: None,
            seeks_promptly: false,
            polls: 0,
            pit: Pit::new(),
            rtc: Rtc::new(config.date),
            keyboard: Controller::new(),
            serial: Uart::default(),
            transcript: Transcript::new(&picture(&vga, ram)),
            ide: (config.has_ide && config.disk_bytes > 0).then(Ide::default),
            vga,
            transfer: Transfer::default(),
            pci: Pci::new(nvme),
            power: Power::default(),
            medium,
            outbox: Outbox::default(),
            revision,
            deadline: 0,
        };
        chipset.settle();
        chipset
    }

    /// Carries each device's interrupt line to the controllers, and finds the next deadline.
    pub fn settle(&mut self) {
        let serial = self.serial.irq() && (self.revision >= Revision::Two || self.serial.is_connected());
        let isa = [(KEYBOARD_IRQ, self.keyboard.irq()), (SERIAL_IRQ, serial), (CLOCK_IRQ, self.rtc.irq())];
        for (irq, high) in
            isa.into_iter().chain(self.ide.as_ref().map(|ide| (IDE_IRQ, ide.irq()))).chain(self.pci.lines())
        {
            self.interrupts.set_line(irq, high);
        }
        let devices = [self.pit.deadline(), self.rtc.deadline(), self.keyboard.deadline(), self.serial.deadline()];
        let deadlines = devices.into_iter().chain(self.interrupts.apics.local.iter().map(LocalApic::deadline));
        self.deadline = earliest(deadlines).unwrap_or(u64::MAX);
    }

    pub fn input(&mut self, channel: Channel, values: &[u8], tag: u8, ram: &mut Memory, now: u64) {
        let bytes = || tagged(values, repeat(tag));
        let dma = &mut Dma { ram, medium: &mut self.medium, outbox: &mut self.outbox, now };
        match (channel, &mut self.pci.nvme) {
            (Channel::Keyboard, _) => self.keyboard.press(bytes(), now),
            (Channel::Serial, _) => self.serial.receive(bytes(), now),
            (Channel::Transfer, _) => self.transfer.incoming.extend(bytes()),
            (Channel::Filesystem, _) => self.pci.file_system.receive(values, tag, dma),
            (Channel::Network, _) => self.pci.network.receive(&bytes(), dma),
            (Channel::Disk, Some(nvme)) => {
                nvme.receive(&bytes(), dma);
                self.ide.iter_mut().for_each(|ide| ide.retry(&mut nvme.medium, dma));
            }
            (Channel::Schedule, _) if let Some(schedule) = Schedule::from_bytes(values) => {
                self.scheduler.input(schedule, self.interrupts.cpu, now);
            }
            _ => {}
        }
        self.settle();
    }

    /// Whether `cpu` would do nothing but run its user code.
    pub fn is_in_user_code(&self, cpu: usize, state: &State) -> bool {
        let registers = state.registers_of(cpu);
        turns::is_in_plain_user_code(registers)
            && self.interrupts.apics.startups[cpu] == Startup::Running
            && self.scheduler.can_run(cpu, state, &self.interrupts)
            && !turns::is_interrupted(registers, self.interrupts.pending(cpu))
    }

    fn could_run_in_parallel(&self, state: &State) -> bool {
        let mut others = (0..state.cpu_count()).filter(|&cpu| cpu != state.cpu());
        self.is_in_user_code(state.cpu(), state)
            && !self.scheduler.follows_order()
            && !turns::is_in_shadow(state.registers(), state.counts.ticks)
            && others.any(|cpu| self.scheduler.can_run(cpu, state, &self.interrupts))
    }

    /// The IDE channel with its disk, if the PC has one.
    fn ide<'a>(&'a mut self, ram: &'a mut Memory, now: u64) -> Option<(&'a mut Ide, &'a mut Medium, Dma<'a>)> {
        let dma = Dma { ram, medium: &mut self.medium, outbox: &mut self.outbox, now };
        Some((self.ide.as_mut()?, &mut self.pci.nvme.as_mut()?.medium, dma))
    }

    fn read_port(&mut self, port: u16, now: u64) -> TaggedByte {
        TaggedByte::clean(match port {
            0x20 | 0x21 | 0xa0 | 0xa1 | 0x4d0 | 0x4d1 => self.interrupts.pic.read(port),
            0x40..=0x43 | 0x61 => self.pit.read(port, now),
            0x60 | 0x64 => {
                let byte = self.keyboard.read(port);
                self.interrupts.set_line(KEYBOARD_IRQ, self.keyboard.irq());
                self.keyboard.refill(now);
                return byte;
            }
            0x70 | 0x71 => self.rtc.read(port, now),
            0x92 | 0x600..=0x60b | 0xcf9 => self.power.read(port, now),
            0x1f1..=0x1f7 | 0x3f6 if let Some(ide) = &mut self.ide => ide.read(port),
            0x3c0..=0x3df => self.vga.read(port, now),
            0x3f8..=0x3ff => return self.serial.read(port & 7, now),
            0xcfc..=0xcff => self.pci.read_config(port),
            _ if TRANSFER_PORTS.contains(&port) => return self.transfer.read(port),
            _ => NOTHING_THERE,
        })
    }

    fn write_port(&mut self, port: u16, byte: TaggedByte, ram: &mut Memory, now: u64) {
        let value = byte.value;
        match port {
            0x20 | 0x21 | 0xa0 | 0xa1 | 0x4d0 | 0x4d1 => self.interrupts.pic.write(port, value),
            0x40..=0x43 | 0x61 => self.pit.write(port, value, now),
            0x60 | 0x64 => {
                self.keyboard.write(port, value, now);
                if self.keyboard.reset_requested() {
                    self.power.halt = Some(Halt::Reset);
                }
            }
            0x70 | 0x71 => self.rtc.write(port, value, now),
            0x92 | 0xf4 | 0x600..=0x60b | 0xcf9 => self.power.write(port, value),
            0x1f1..=0x1f7 | 0x3f6 => {
                self.ide(ram, now).into_iter().for_each(|(ide, disk, mut dma)| ide.write(port, value, disk, &mut dma));
            }
            0x3c0..=0x3df => {
                let picture_is_finished = self.vga.write(port, value);
                if picture_is_finished {
                    self.transcript.observe(&picture(&self.vga, ram));
                }
            }
            0x3f8..=0x3ff => {
                if let Some(sent) = self.serial.write(port & 7, byte, now) {
                    self.outbox.append(Channel::Serial, sent, now);
                }
            }
            0xcfc..=0xcff => self.pci.write_config(port, value),
            _ if TRANSFER_PORTS.contains(&port) => Transfer::write(port, byte, &mut self.outbox, now),
            _ => {}
        }
    }

    fn read_memory(&mut self, address: u64, now: u64) -> u32 {
        match (self.interrupts.local_apic().register_at(address), address & !0xfff) {
            (Some(offset), _) => self.interrupts.read_local_apic(offset, now),
            (_, IO_APIC_ADDRESS) => self.interrupts.io_apic.read(address & 0xfff),
            _ => self.pci.read_memory(address),
        }
    }

    fn write_memory(&mut self, address: u64, value: u32, ram: &mut Memory, now: u64) {
        let interrupts = &mut self.interrupts;
        match (interrupts.local_apic().register_at(address), address & !0xfff) {
            (Some(offset), _) => interrupts.write_local_apic(offset, value, now),
            (_, IO_APIC_ADDRESS) => interrupts.io_apic.write(address & 0xfff, value, &mut interrupts.apics),
            _ => {
                let dma = &mut Dma { ram, medium: &mut self.medium, outbox: &mut self.outbox, now };
                self.pci.write_memory(address, value, dma);
            }
        }
    }
}

/// Ports are accessed a byte at a time, and memory four bytes at a time.
impl Bus for Chipset {
    fn read(&mut self, BusAccess { target, width, now, memory }: BusAccess<'_>) -> Tagged {
        let (size, mut data) = (width.bytes() as u64, Tagged::default());
        self.outbox.note_access();
        match target {
            Target::Port(PCI_ADDRESS_PORT) if size == 4 => data.value = self.pci.config_address.into(),
            Target::Port(link::TASK_PRIORITY) => {
                data.value = (self.interrupts.read_local_apic(TASK_PRIORITY_REGISTER, now) >> 4).into();
            }
            Target::Port(port) => (0..size).for_each(|index| {
                let byte = match self.ide(memory, now).filter(|_| port == u64::from(IDE_DATA_PORT)) {
                    Some((ide, disk, dma)) => ide.read_data(disk, &dma),
                    None => self.read_port(port.wrapping_add(index) as u16, now),
                };
                data.value |= u128::from(byte.value) << (8 * index);
                data.tags |= u128::from(byte.tag) << (8 * index);
            }),
            Target::Memory(address) => (0..size).step_by(4).for_each(|index| {
                data.value |= u128::from(self.read_memory((address + index).0, now)) << (8 * index);
            }),
        }
        // Whole files come through the transfer device, which has neither an interrupt nor a deadline.
        if !matches!(target, Target::Port(port) if TRANSFER_PORTS.contains(&(port as u16))) {
            self.settle();
        }
        Tagged { value: data.value & u128::from(width.mask()), ..data }
    }

    fn write(&mut self, BusAccess { target, width, now, memory }: BusAccess<'_>, data: Tagged) {
        let (size, value) = (width.bytes() as u64, data.low() & width.mask());
        self.outbox.note_access();
        match target {
            Target::Port(PCI_ADDRESS_PORT) if size == 4 => self.pci.config_address = value as u32,
            Target::Port(link::TASK_PRIORITY) => {
                self.interrupts.write_local_apic(TASK_PRIORITY_REGISTER, (value << 4) as u32, now);
            }
            Target::Port(link::APIC_BASE) => {
                let (page, id) = ((value & link::APIC_ENABLED != 0).then_some(value & !0xfff), self.interrupts.cpu);
                self.interrupts.local_apic().place(page, id as u8);
            }
            Target::Port(link::PAUSE) => return self.scheduler.pause(self.interrupts.cpu, now),
            Target::Port(port) => (0..size).for_each(|index| {
                let byte = TaggedByte { value: (value >> (8 * index)) as u8, tag: (data.tags >> (8 * index)) as u8 };
                match self.ide(memory, now).filter(|_| port == u64::from(IDE_DATA_PORT)) {
                    Some((ide, disk, mut dma)) => ide.write_data(byte, disk, &mut dma),
                    None => self.write_port(port.wrapping_add(index) as u16, byte, memory, now),
                }
            }),
            Target::Memory(address) => (0..size).step_by(4).for_each(|index| {
                self.write_memory((address + index).0, (value >> (8 * index)) as u32, memory, now);
            }),
        }
        self.settle();
    }

    fn read_row(&mut self, port: u64, size: usize, bytes: &mut [u8]) -> bool {
        let is_read = size <= 4 && self.transfer.read_row(port, bytes);
        if is_read {
            self.outbox.note_access();
        }
        is_read
    }

    fn advance(&mut self, now: u64, _: &mut Memory) -> u64 {
        self.scheduler.advance(now);
        if now >= self.deadline {
            if self.pit.advance(now) {
                self.interrupts.pulse(TIMER_IRQ);
            }
            self.rtc.advance(now);
            self.interrupts.apics.local.iter_mut().for_each(|apic| apic.advance(now));
            self.keyboard.advance(now);
            self.serial.advance(now);
            self.settle();
        }
        self.deadline
    }

    fn needs_board(&self) -> bool {
        self.outbox.urgent || self.power.halt.is_some()
    }

    fn has_scheduler(&self) -> bool {
        self.scheduler.is_needed()
    }

    fn schedule(&mut self, state: &mut State) -> Turn {
        let now = state.counts.ticks;
        self.polls += 1;
        if self.seeks_parallel_from.is_some_and(|from| from <= now) && self.could_run_in_parallel(state) {
            self.seeks_parallel_from = None;
            return Turn::ToBoard;
        }
        match (self.scheduler.decide(state, &mut self.interrupts), self.seeks_parallel_from) {
            (Turn::Until(end), Some(from)) if from > now && self.seeks_promptly => Turn::Until(end.min(from)),
            (turn, _) => turn,
        }
    }

    fn begin_turn(&mut self, state: &mut State) {
        self.interrupts.cpu = state.cpu();
        turns::resume(state);
    }

    fn interrupt_pending(&self) -> bool {
        self.interrupts.has_interrupt(self.interrupts.cpu) && !self.scheduler.follows_order()
    }

    fn acknowledge_interrupt(&mut self, _: u64) -> u8 {
        self.interrupts.acknowledge()
    }

    fn nonmaskable_interrupt(&mut self, accept: bool) -> bool {
        let is_pending = self.interrupts.local_apic().has_nmi() && !self.scheduler.follows_order();
        if accept {
            self.interrupts.local_apic().acknowledge_nmi();
        }
        is_pending
    }
}
