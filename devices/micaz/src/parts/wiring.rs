//! Which pin of the ATmega128 goes where.

use sysemu_atmega128::{Pin, Port};

/// Red, green and yellow. Each is lit while its pin is driven low.
pub const LEDS: [Pin; 3] = [Port::A.pin(2), Port::A.pin(1), Port::A.pin(0)];

pub const RADIO_VREN: Pin = Port::A.pin(5);
pub const RADIO_RSTN: Pin = Port::A.pin(6);
pub const RADIO_CSN: Pin = Port::B.pin(0);
pub const RADIO_FIFO: Pin = Port::B.pin(7);
pub const RADIO_FIFOP: Pin = Port::E.pin(6);
pub const RADIO_SFD: Pin = Port::D.pin(4);
pub const RADIO_CCA: Pin = Port::D.pin(6);

pub const FLASH_CS: Pin = Port::A.pin(3);
pub const FLASH_CLOCK: Pin = Port::D.pin(5);
pub const FLASH_IN: Pin = Port::D.pin(3);
pub const FLASH_OUT: Pin = Port::D.pin(2);

pub const SERIAL_ID: Pin = Port::A.pin(4);

/// Each of these powers a sensor while it is driven high: INT1, and PW0 to PW5.
pub const SENSOR_POWER: [Pin; 7] =
    [Port::E.pin(5), Port::C.pin(0), Port::C.pin(1), Port::C.pin(2), Port::C.pin(3), Port::C.pin(4), Port::C.pin(5)];

/// What the board calls the pins that it uses.
pub const PIN_NAMES: [(Pin, &str); 15] = [
    (LEDS[0], "red_led_n"),
    (LEDS[1], "green_led_n"),
    (LEDS[2], "yellow_led_n"),
    (RADIO_VREN, "radio_vren"),
    (RADIO_RSTN, "radio_rstn"),
    (RADIO_CSN, "radio_csn"),
    (RADIO_FIFO, "radio_fifo"),
    (RADIO_FIFOP, "radio_fifop"),
    (RADIO_SFD, "radio_sfd"),
    (RADIO_CCA, "radio_cca"),
    (FLASH_CS, "flash_cs"),
    (FLASH_CLOCK, "flash_clock"),
    (FLASH_IN, "flash_in"),
    (FLASH_OUT, "flash_out"),
    (SERIAL_ID, "serial_id"),
];
