//! The AT45DB041 serial flash, bit by bit: the MicaZ's firmware toggles its pins.

use serde::{Deserialize, Serialize};
use sysemu_atmega128::{Byte, NEVER};
use sysemu_core::{Memory, PhysAddr, Revision};

use crate::clock::{MICROSECOND, MILLISECOND};
use crate::event::{Cell, MoteEventKind, note_move};

const PAGE_BYTES: usize = 264;
const PAGES: usize = 2048;
const BLOCK_PAGES: usize = 8;
/// The size of the external flash.
pub const FLASH_BYTES: usize = PAGES * PAGE_BYTES;
/// The status register's code for 4 Mbit.
const DENSITY: u8 = 0x1c;

/// Where the chip is, and when.
pub struct Surroundings<'a> {
    pub now: u64,
    pub array: &'a mut Memory,
    pub events: &'a mut Vec<(u64, MoteEventKind)>,
    pub revision: Revision,
}

/// A buffer is named by its index.
#[derive(Clone, Copy)]
enum Command {
    Status,
    /// Within a page, or on through the whole array.
    Read {
        continuous: bool,
    },
    ReadBuffer(usize),
    WriteBuffer(usize),
    /// Writes the buffer, then erases and programs the page.
    WriteThrough(usize),
    Program {
        buffer: usize,
        erase: bool,
    },
    Erase {
        pages: usize,
    },
    Transfer(usize),
    Compare(usize),
    Rewrite(usize),
}

impl Command {
    fn of(opcode: u8) -> Option<Self> {
        Some(match opcode {
            0xd7 | 0x57 => Self::Status,
            0xe8 | 0x68 => Self::Read { continuous: true },
            0xd2 | 0x52 => Self::Read { continuous: false },
            0xd4 | 0x54 | 0xd6 | 0x56 => Self::ReadBuffer((opcode & 2 != 0).into()),
            0x84 | 0x87 => Self::WriteBuffer((opcode == 0x87).into()),
            0x82 | 0x85 => Self::WriteThrough((opcode == 0x85).into()),
            0x83 | 0x86 => Self::Program { buffer: (opcode == 0x86).into(), erase: true },
            0x88 | 0x89 => Self::Program { buffer: (opcode == 0x89).into(), erase: false },
            0x81 => Self::Erase { pages: 1 },
            0x50 => Self::Erase { pages: BLOCK_PAGES },
            0x53 | 0x55 => Self::Transfer((opcode == 0x55).into()),
            0x60 | 0x61 => Self::Compare((opcode == 0x61).into()),
            0x58 | 0x59 => Self::Rewrite((opcode == 0x59).into()),
            _ => return None,
        })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct At45db {
    /// Two pages, in rows that serde can handle.
    buffers: [[[Byte; 24]; 11]; 2],
    selected: bool,
    clock: bool,
    /// Rising edges since the chip was selected.
    bits: u32,
    /// The opcode and the address.
    header: [u8; 4],
    /// The data input, as it was at the last rising edge, with the tag that it has now.
    input: Byte,
    incoming: Byte,
    /// The byte on the output, and which of its bits.
    outgoing: Byte,
    outgoing_bit: Option<u8>,
    /// When the operation under way ends, and whether it programs.
    busy: Option<(u64, bool)>,
    differs: bool,
}

impl At45db {
    fn command(&self) -> Option<Command> {
        Command::of(self.header[0]).filter(|_| self.bits >= 8)
    }

    /// The page and the byte in it.
    fn address(&self) -> (usize, usize) {
        let address = u32::from_be_bytes(self.header) as usize;
        ((address >> 9) % PAGES, address % 512)
    }

    fn buffer(&mut self, index: usize) -> &mut [Byte] {
        self.buffers[index].as_flattened_mut()
    }

    /// Follows the pins. Data goes in on the clock's rising edge, and out on its falling edge.
    pub fn set_pins(&mut self, selected: bool, [clock, data]: [bool; 2], around: Surroundings) {
        let edge = std::mem::replace(&mut self.clock, clock) != clock;
        if std::mem::replace(&mut self.selected, selected) != selected {
            if !selected && self.bits >= 32 && self.busy.is_none() {
                self.execute(around);
            }
            (self.bits, self.outgoing_bit) = (0, None);
            (self.input, self.incoming, self.outgoing) = Default::default();
        } else if selected && edge && clock {
            self.shift_in(data, around);
        } else if selected && edge {
            self.shift_out(around);
        }
    }

    /// Gives its tag to the level of the data input.
    pub fn tag_input(&mut self, tag: u8) {
        self.input.tag = if self.selected { tag } else { 0 };
    }

    /// Adds a tag to the byte that is coming in.
    pub fn tag_incoming(&mut self, tag: u8) {
        self.incoming.tag |= if self.selected { tag } else { 0 };
    }

    fn shift_in(&mut self, level: bool, Surroundings { now, events, .. }: Surroundings) {
        self.input.value = level.into();
        let data = self.input;
        let earlier_tag = if self.bits.is_multiple_of(8) { 0 } else { self.incoming.tag };
        self.incoming = Byte { value: self.incoming.value << 1 | data.value, tag: earlier_tag | data.tag };
        self.bits = self.bits.wrapping_add(1);
        let (count, byte) = (self.bits as usize / 8, self.incoming);
        match (count, self.command()) {
            _ if !self.bits.is_multiple_of(8) => {}
            (1..=4, _) => self.header[count - 1] = byte.value,
            (5.., Some(Command::WriteBuffer(buffer) | Command::WriteThrough(buffer))) => {
                let offset = (self.address().1 + count - 5) % PAGE_BYTES;
                self.buffer(buffer)[offset] = byte;
                note_move(events, now, byte, Cell::FlashPins, Cell::FlashBuffer(buffer, offset));
            }
            _ => {}
        }
    }

    fn shift_out(&mut self, Surroundings { now, array, events, revision }: Surroundings) {
        // The reads for "inactive clock polarity" have bit 7 clear, and answer a clock later than those for SPI.
        let bits = self.bits.saturating_sub((self.header[0] < 0x80 && revision >= Revision::Two).into());
        let ((page, offset), count) = (self.address(), bits as usize / 8);
        let from;
        (self.outgoing, from) = match (self.command(), count) {
            (Some(Command::Status), 1..) => (Byte::default(), Cell::FlashPins),
            (Some(Command::ReadBuffer(buffer)), 5..) => {
                let offset = (offset + count - 5) % PAGE_BYTES;
                (self.buffer(buffer)[offset], Cell::FlashBuffer(buffer, offset))
            }
            (Some(Command::Read { continuous }), 8..) if self.busy.is_none() => {
                let offset = (offset + count - 8) % if continuous { FLASH_BYTES } else { PAGE_BYTES };
                let index = (page * PAGE_BYTES + offset) % FLASH_BYTES;
                (Byte { value: array.bytes()[index], tag: array.tags()[index] }, Cell::Flash(index))
            }
            _ => return,
        };
        note_move(events, now, self.outgoing, from, Cell::FlashPins);
        self.outgoing_bit = Some(7 - (bits % 8) as u8);
    }

    /// The output as 0 or 1, if it is driven. The ready bit changes without a clock.
    pub fn output(&self) -> Option<Byte> {
        let bit = self.outgoing_bit? % 8;
        let status = u8::from(self.busy.is_none()) << 7 | u8::from(self.differs) << 6 | DENSITY;
        let byte = if matches!(self.command(), Some(Command::Status)) { status.into() } else { self.outgoing };
        Some(Byte { value: byte.value >> bit & 1, ..byte })
    }

    /// Starts the command, as the chip is deselected. The times are the datasheet's maxima.
    fn execute(&mut self, Surroundings { now, array, events, .. }: Surroundings) {
        let Some(command) = self.command() else { return };
        let page = self.address().0;
        let range = page * PAGE_BYTES..(page + 1) * PAGE_BYTES;
        let pairs = array.bytes()[range.clone()].iter().zip(&array.tags()[range.clone()]);
        let stored: Vec<Byte> = pairs.map(|(&value, &tag)| Byte { value, tag }).collect();
        let mut program = |bytes: &[Byte], old: &[Byte]| {
            let (values, tags): (Vec<u8>, Vec<u8>) =
                bytes.iter().zip(old).map(|(new, old)| (new.value & old.value, new.tag | old.tag)).unzip();
            array.write_tagged(PhysAddr(range.start as u64), &values, &tags);
        };
        for (offset, &old) in stored.iter().enumerate() {
            let cell = Cell::Flash(range.start + offset);
            match command {
                Command::Program { buffer, .. } | Command::WriteThrough(buffer) => {
                    note_move(events, now, self.buffer(buffer)[offset], Cell::FlashBuffer(buffer, offset), cell);
                }
                Command::Transfer(buffer) | Command::Rewrite(buffer) => {
                    note_move(events, now, old, cell, Cell::FlashBuffer(buffer, offset));
                }
                _ => {}
            }
        }
        let time = match command {
            Command::Program { buffer, erase: true } | Command::WriteThrough(buffer) => {
                program(self.buffer(buffer), &[0xff.into(); PAGE_BYTES]);
                20 * MILLISECOND
            }
            Command::Program { buffer, erase: false } => {
                program(self.buffer(buffer), &stored);
                14 * MILLISECOND
            }
            Command::Erase { pages } => {
                array.write(PhysAddr((page / pages * pages * PAGE_BYTES) as u64), &vec![0xff; pages * PAGE_BYTES]);
                if pages == 1 { 8 * MILLISECOND } else { 12 * MILLISECOND }
            }
            Command::Transfer(buffer) | Command::Rewrite(buffer) => {
                self.buffer(buffer).copy_from_slice(&stored);
                if matches!(command, Command::Rewrite(_)) { 20 * MILLISECOND } else { 250 * MICROSECOND }
            }
            Command::Compare(buffer) => {
                self.differs = self.buffer(buffer).iter().zip(&stored).any(|(a, b)| a.value != b.value);
                250 * MICROSECOND
            }
            Command::Status | Command::Read { .. } | Command::ReadBuffer(_) | Command::WriteBuffer(_) => return,
        };
        self.busy = Some((now + time, time > MILLISECOND));
    }

    pub fn deadline(&self) -> u64 {
        self.busy.map_or(NEVER, |(ends, _)| ends)
    }

    pub fn advance(&mut self, now: u64) {
        self.busy.take_if(|&mut (ends, _)| ends <= now);
    }

    /// In nanoamperes.
    pub fn current(&self) -> u32 {
        match self.busy {
            Some((_, true)) => 15_000_000,
            None if self.bits == 0 => 2000,
            _ => 4_000_000,
        }
    }

    /// Whatever can hold tags, by name.
    pub fn data(&mut self) -> [(&'static str, Vec<&mut Byte>); 3] {
        let [first, second] = self.buffers.each_mut().map(|buffer| buffer.as_flattened_mut().iter_mut().collect());
        [
            ("at45db buffer 1", first),
            ("at45db buffer 2", second),
            ("at45db shift registers", vec![&mut self.input, &mut self.incoming, &mut self.outgoing]),
        ]
    }
}
