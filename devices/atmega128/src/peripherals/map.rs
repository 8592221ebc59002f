//! The datasheet's "Register Summary", by data address. The core has RAMPZ, SP and SREG.

use crate::pins::Port;
use crate::serial::usart;
use crate::timer::{self, Word};

pub const SPSR: u16 = 0x2e;
/// Its place among the inert registers.
pub const XDIV: usize = 1;

#[derive(Clone, Copy)]
pub enum Register {
    Pin(Port),
    Ddr(Port),
    Port(Port),
    Timer(usize, timer::Register),
    /// TIFR and ETIFR.
    TimerFlags(usize),
    /// TIMSK and ETIMSK.
    TimerMask(usize),
    Assr,
    Sfior,
    Usart(usize, usart::Register),
    Spcr,
    Spsr,
    Spdr,
    Twbr,
    Twsr,
    Twar,
    Twdr,
    Twcr,
    /// ADCL and ADCH.
    Adc(usize),
    Adcsra,
    Admux,
    Acsr,
    Eecr,
    Eedr,
    /// EEARL and EEARH.
    Eear(usize),
    /// EICRA and EICRB.
    Eicr(usize),
    Eimsk,
    Eifr,
    Wdtcr,
    Mcucr,
    Mcucsr,
    Spmcsr,
    Inert(usize),
}

impl Register {
    #[inline]
    pub fn at(address: u16) -> Option<Self> {
        static TABLE: [Option<Register>; 0x100] = {
            let (mut table, mut address) = ([None; _], 0);
            while address < table.len() {
                table[address] = Register::look_up(address as u16);
                address += 1;
            }
            table
        };
        *TABLE.get(usize::from(address))?
    }

    /// The half of a 16-bit register that is at `address`.
    const fn half(address: u16, timer: usize, word: Word) -> Self {
        use timer::Register::{High, Low};
        Self::Timer(timer, if address.is_multiple_of(2) { Low(word) } else { High(word) })
    }

    /// The first, second or third register of a port.
    const fn of_port(port: Port, index: u16) -> Self {
        [Self::Pin(port), Self::Ddr(port), Self::Port(port)][index as usize]
    }

    const fn look_up(address: u16) -> Option<Self> {
        use timer::Register::{Compare, Control, ControlA, ControlB, ControlC, Count};
        use usart::Register as U;
        Some(match address {
            0x20 => Self::Pin(Port::F),
            0x21..=0x23 => Self::of_port(Port::E, address - 0x21),
            0x24 => Self::Adc(0),
            0x25 => Self::Adc(1),
            0x26 => Self::Adcsra,
            0x27 => Self::Admux,
            0x28 => Self::Acsr,
            0x29 => Self::Usart(0, U::BaudLow),
            0x2a => Self::Usart(0, U::ControlB),
            0x2b => Self::Usart(0, U::StatusA),
            0x2c => Self::Usart(0, U::Data),
            0x2d => Self::Spcr,
            SPSR => Self::Spsr,
            0x2f => Self::Spdr,
            0x30..=0x32 => Self::of_port(Port::D, address - 0x30),
            0x33..=0x35 => Self::of_port(Port::C, address - 0x33),
            0x36..=0x38 => Self::of_port(Port::B, address - 0x36),
            0x39..=0x3b => Self::of_port(Port::A, address - 0x39),
            0x3c => Self::Eecr,
            0x3d => Self::Eedr,
            0x3e => Self::Eear(0),
            0x3f => Self::Eear(1),
            0x40 => Self::Sfior,
            0x41 => Self::Wdtcr,
            0x42 => Self::Inert(0),
            0x43 => Self::Timer(2, Compare),
            0x44 => Self::Timer(2, Count),
            0x45 => Self::Timer(2, Control),
            0x46 | 0x47 => Self::half(address, 1, Word::Capture),
            0x48 | 0x49 => Self::half(address, 1, Word::Compare(1)),
            0x4a | 0x4b => Self::half(address, 1, Word::Compare(0)),
            0x4c | 0x4d => Self::half(address, 1, Word::Count),
            0x4e => Self::Timer(1, ControlB),
            0x4f => Self::Timer(1, ControlA),
            0x50 => Self::Assr,
            0x51 => Self::Timer(0, Compare),
            0x52 => Self::Timer(0, Count),
            0x53 => Self::Timer(0, Control),
            0x54 => Self::Mcucsr,
            0x55 => Self::Mcucr,
            0x56 => Self::TimerFlags(0),
            0x57 => Self::TimerMask(0),
            0x58 => Self::Eifr,
            0x59 => Self::Eimsk,
            0x5a => Self::Eicr(1),
            0x5c => Self::Inert(XDIV),
            0x61 | 0x62 => Self::of_port(Port::F, address - 0x60),
            0x63..=0x65 => Self::of_port(Port::G, address - 0x63),
            0x68 => Self::Spmcsr,
            0x6a => Self::Eicr(0),
            0x6c => Self::Inert(2),
            0x6d => Self::Inert(3),
            0x6f => Self::Inert(4),
            0x70 => Self::Twbr,
            0x71 => Self::Twsr,
            0x72 => Self::Twar,
            0x73 => Self::Twdr,
            0x74 => Self::Twcr,
            0x78 | 0x79 => Self::half(address, 1, Word::Compare(2)),
            0x7a => Self::Timer(1, ControlC),
            0x7c => Self::TimerFlags(1),
            0x7d => Self::TimerMask(1),
            0x80 | 0x81 => Self::half(address, 3, Word::Capture),
            0x82 | 0x83 => Self::half(address, 3, Word::Compare(2)),
            0x84 | 0x85 => Self::half(address, 3, Word::Compare(1)),
            0x86 | 0x87 => Self::half(address, 3, Word::Compare(0)),
            0x88 | 0x89 => Self::half(address, 3, Word::Count),
            0x8a => Self::Timer(3, ControlB),
            0x8b => Self::Timer(3, ControlA),
            0x8c => Self::Timer(3, ControlC),
            0x90 => Self::Usart(0, U::BaudHigh),
            0x95 => Self::Usart(0, U::ControlC),
            0x98 => Self::Usart(1, U::BaudHigh),
            0x99 => Self::Usart(1, U::BaudLow),
            0x9a => Self::Usart(1, U::ControlB),
            0x9b => Self::Usart(1, U::StatusA),
            0x9c => Self::Usart(1, U::Data),
            0x9d => Self::Usart(1, U::ControlC),
            _ => return None,
        })
    }
}
