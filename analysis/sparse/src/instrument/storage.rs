//! The mote's routines that put the trace in the AT45DB041, by toggling its pins.

use super::assembler::{Assembler, CARRY, Label, ZERO};
use super::ram::Ram;
use crate::log::FLASH_PAGES;

/// Each is an I/O address and a bit. A pin's direction register lies just below its port.
const SELECT: (u8, u8) = (0x1b, 3);
const CLOCK: (u8, u8) = (0x12, 5);
const TO_FLASH: (u8, u8) = (0x12, 3);
const FROM_FLASH: (u8, u8) = (0x10, 2);

const READ_STATUS: u8 = 0xd7;
const PROGRAM_THROUGH_BUFFER: u8 = 0x82;

/// Each routine changes only r24 and SREG.
#[derive(Clone, Copy)]
pub struct Storage {
    /// Adds r24 to the trace.
    pub append: Label,
    /// Writes the page that is being filled, as far as it goes.
    pub write_page: Label,
}

/// With `postponement`, a page that fills puts the next snapshot off by so many interrupts.
pub fn emit(asm: &mut Assembler, ram: Ram, postponement: Option<u8>) -> Storage {
    let write_page = write_page(asm, ram);
    let append = asm.label_here();
    asm.saving(&[25, 26, 27], |asm| {
        asm.lds(26, ram.sums).lds(27, ram.sums + 1).ldi(25, 0).add(26, 24).adc(27, 25);
        asm.sts(ram.sums, 26).sts(ram.sums + 1, 27);
        asm.lds(25, ram.sums + 2)
            .add(25, 26)
            .sts(ram.sums + 2, 25)
            .lds(25, ram.sums + 3)
            .adc(25, 27)
            .sts(ram.sums + 3, 25);
        asm.lds(25, ram.used).ldi_pair(26, ram.records).add(26, 25).when(CARRY, true, |asm| asm.inc(27));
        asm.st_x_next(24).inc(25).sts(ram.used, 25).when(ZERO, true, |asm| {
            postponement.into_iter().for_each(|interrupts| _ = asm.ldi(24, interrupts).sts(ram.interrupts, 24));
            asm.rcall(write_page).lds(24, ram.page).lds(25, ram.page + 1).cpi(25, (FLASH_PAGES >> 8) as u8);
            asm.when(CARRY, true, |asm| asm.adiw(24, 1).sts(ram.page, 24).sts(ram.page + 1, 25))
        })
    });
    asm.ret();
    Storage { append, write_page }
}

fn write_page(asm: &mut Assembler, ram: Ram) -> Label {
    // Sends r24, top bit first, and changes r25. Interrupts are off, so nothing else changes the port meanwhile.
    let (send, port) = (asm.label_here(), CLOCK.0);
    asm.input(25, port).andi(25, !(1 << CLOCK.1 | 1 << TO_FLASH.1));
    for bit in (0..8).rev() {
        asm.output(port, 25).sbrc(24, bit).set_pin(TO_FLASH, true).set_pin(CLOCK, true);
    }
    asm.output(port, 25).ret();

    let write_page = asm.label_here();
    asm.lds(24, ram.page + 1).cpi(24, (FLASH_PAGES >> 8) as u8).when(CARRY, false, Assembler::ret);
    asm.saving(&[25, 26, 27], |asm| {
        // The firmware may have written the whole ports since the last time.
        asm.set_pin(SELECT, true).set_pin(CLOCK, false);
        for (port, bit) in [SELECT, CLOCK, TO_FLASH] {
            asm.set_pin((port - 1, bit), true);
        }
        // The first bit of the status says "ready", and changes without a clock.
        let busy = asm.set_pin(SELECT, false).ldi(24, READ_STATUS).rcall(send).label_here();
        asm.wdr().sbis(FROM_FLASH).rjmp(busy).set_pin(SELECT, true);

        asm.set_pin(SELECT, false).ldi(24, PROGRAM_THROUGH_BUFFER).rcall(send);
        // The address is the page number, then nine zero bits.
        asm.lds(26, ram.page).lds(24, ram.page + 1).add(26, 26).adc(24, 24).rcall(send);
        asm.mov(24, 26).rcall(send).ldi(24, 0).rcall(send);
        let byte = asm.ldi_pair(26, ram.records).label_here();
        asm.ld_x_next(24).rcall(send).cpi_pair(26, ram.page, 24).branch(ZERO, false, byte).set_pin(SELECT, true)
    });
    asm.ret();
    write_page
}

/// Goes to `cold` unless the RAM holds a trace of this firmware.
pub fn branch_if_cold(asm: &mut Assembler, ram: Ram, seed: u32, cold: Label) {
    for (address, byte) in (ram.signature..).zip(seed.to_le_bytes()) {
        asm.lds(24, address).cpi(24, byte).branch(ZERO, false, cold);
    }
}

/// Clears the trace's RAM, and signs it.
pub fn begin_trace(asm: &mut Assembler, ram: Ram, seed: u32) {
    let clear = asm.ldi_pair(26, ram.records).ldi(25, 0).label_here();
    asm.st_x_next(25).cpi_pair(26, ram.end, 24).branch(ZERO, false, clear);
    for (offset, byte) in (0..).zip(seed.to_le_bytes()) {
        asm.ldi(24, byte).sts(ram.signature + offset, 24).sts(ram.sums + offset, 24);
    }
}
