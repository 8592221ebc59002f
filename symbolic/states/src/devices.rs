//! What the ATmega128's peripherals can do next. Names and addresses are the datasheet's.

/// A split-phase operation: a write starts it, and an interrupt reports its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Conversion,
    Transmit0,
    Transmit1,
    Spi,
    Twi,
}

impl Operation {
    pub fn bit(self) -> u8 {
        1 << self as u8
    }
}

pub struct Interrupt {
    pub vector: u8,
    pub name: &'static str,
    /// Each of these registers must have one of these bits set.
    pub needs: &'static [(u16, u8)],
    /// Without one, it can come at any time.
    pub ends: Option<Operation>,
}

pub const ADCL: u16 = 0x24;
pub const ADCH: u16 = 0x25;
pub const ADCSRA: u16 = 0x26;
pub const ADMUX: u16 = 0x27;
pub const MCUCR: u16 = 0x55;
const ACSR: u16 = 0x28;
const UCSR0B: u16 = 0x2a;
const UCSR0A: u16 = 0x2b;
const UDR0: u16 = 0x2c;
const SPCR: u16 = 0x2d;
const SPSR: u16 = 0x2e;
pub const SPDR: u16 = 0x2f;
const EECR: u16 = 0x3c;
const TIMSK: u16 = 0x57;
const EIMSK: u16 = 0x59;
const SPMCSR: u16 = 0x68;
const TWCR: u16 = 0x74;
const ETIMSK: u16 = 0x7d;
const UCSR1B: u16 = 0x9a;
const UCSR1A: u16 = 0x9b;
const UDR1: u16 = 0x9c;

pub const ADEN: u8 = 0x80;
pub const ADSC: u8 = 0x40;
pub const ADFR: u8 = 0x20;
pub const ADIF: u8 = 0x10;
pub const ADIE: u8 = 0x08;

/// The clock select bits of each timer.
const CLOCK: [(u16, u8); 4] = [(0x53, 7), (0x4e, 7), (0x45, 7), (0x8a, 7)];

const fn any_time(vector: u8, name: &'static str, needs: &'static [(u16, u8)]) -> Interrupt {
    Interrupt { vector, name, needs, ends: None }
}

const fn after(operation: Operation, vector: u8, name: &'static str, needs: &'static [(u16, u8)]) -> Interrupt {
    Interrupt { vector, name, needs, ends: Some(operation) }
}

pub static INTERRUPTS: [Interrupt; 34] = [
    any_time(1, "INT0_vect", &[(EIMSK, 0x01)]),
    any_time(2, "INT1_vect", &[(EIMSK, 0x02)]),
    any_time(3, "INT2_vect", &[(EIMSK, 0x04)]),
    any_time(4, "INT3_vect", &[(EIMSK, 0x08)]),
    any_time(5, "INT4_vect", &[(EIMSK, 0x10)]),
    any_time(6, "INT5_vect", &[(EIMSK, 0x20)]),
    any_time(7, "INT6_vect", &[(EIMSK, 0x40)]),
    any_time(8, "INT7_vect", &[(EIMSK, 0x80)]),
    any_time(9, "TIMER2_COMP_vect", &[(TIMSK, 0x80), CLOCK[2]]),
    any_time(10, "TIMER2_OVF_vect", &[(TIMSK, 0x40), CLOCK[2]]),
    any_time(11, "TIMER1_CAPT_vect", &[(TIMSK, 0x20)]),
    any_time(12, "TIMER1_COMPA_vect", &[(TIMSK, 0x10), CLOCK[1]]),
    any_time(13, "TIMER1_COMPB_vect", &[(TIMSK, 0x08), CLOCK[1]]),
    any_time(14, "TIMER1_OVF_vect", &[(TIMSK, 0x04), CLOCK[1]]),
    any_time(15, "TIMER0_COMP_vect", &[(TIMSK, 0x02), CLOCK[0]]),
    any_time(16, "TIMER0_OVF_vect", &[(TIMSK, 0x01), CLOCK[0]]),
    after(Operation::Spi, 17, "SPI_STC_vect", &[(SPCR, 0x80)]),
    any_time(18, "USART0_RX_vect", &[(UCSR0B, 0x80), (UCSR0B, 0x10)]),
    any_time(19, "USART0_UDRE_vect", &[(UCSR0B, 0x20)]),
    after(Operation::Transmit0, 20, "USART0_TX_vect", &[(UCSR0B, 0x40), (UCSR0B, 0x08)]),
    after(Operation::Conversion, 21, "ADC_vect", &[(ADCSRA, ADIE), (ADCSRA, ADEN)]),
    any_time(22, "EE_READY_vect", &[(EECR, 0x08)]),
    any_time(23, "ANALOG_COMP_vect", &[(ACSR, 0x08)]),
    any_time(24, "TIMER1_COMPC_vect", &[(ETIMSK, 0x01), CLOCK[1]]),
    any_time(25, "TIMER3_CAPT_vect", &[(ETIMSK, 0x20)]),
    any_time(26, "TIMER3_COMPA_vect", &[(ETIMSK, 0x10), CLOCK[3]]),
    any_time(27, "TIMER3_COMPB_vect", &[(ETIMSK, 0x08), CLOCK[3]]),
    any_time(28, "TIMER3_COMPC_vect", &[(ETIMSK, 0x02), CLOCK[3]]),
    any_time(29, "TIMER3_OVF_vect", &[(ETIMSK, 0x04), CLOCK[3]]),
    any_time(30, "USART1_RX_vect", &[(UCSR1B, 0x80), (UCSR1B, 0x10)]),
    any_time(31, "USART1_UDRE_vect", &[(UCSR1B, 0x20)]),
    after(Operation::Transmit1, 32, "USART1_TX_vect", &[(UCSR1B, 0x40), (UCSR1B, 0x08)]),
    after(Operation::Twi, 33, "TWI_vect", &[(TWCR, 0x01)]),
    any_time(34, "SPM_READY_vect", &[(SPMCSR, 0x80)]),
];

/// The interrupts whose bits, counted by vector, are in `set`.
pub fn interrupts_in(set: u64) -> impl Iterator<Item = &'static Interrupt> {
    INTERRUPTS.iter().filter(move |it| set >> it.vector & 1 == 1)
}

/// The operations that are under way after a write. `has` says whether the value has a bit.
pub fn after_write(pending: u8, address: u16, has: &mut dyn FnMut(u8) -> bool) -> u8 {
    let (operation, is_pending) = match address {
        ADCSRA if has(ADEN) && has(ADSC) => (Operation::Conversion, true),
        ADCSRA if !has(ADEN) || has(ADIF) && !has(ADFR) => (Operation::Conversion, false),
        UDR0 => (Operation::Transmit0, true),
        UDR1 => (Operation::Transmit1, true),
        // Writing a one clears the flag of a transmission that was waited for.
        UCSR0A if has(0x40) => (Operation::Transmit0, false),
        UCSR1A if has(0x40) => (Operation::Transmit1, false),
        SPDR => (Operation::Spi, true),
        // A stop condition raises no interrupt.
        TWCR if has(0x80) => (Operation::Twi, !has(0x10) || has(0x20)),
        _ => return pending,
    };
    if is_pending { pending | operation.bit() } else { pending & !operation.bit() }
}

/// The operations whose flags say that they have ended, or for a conversion that it goes on.
pub fn unserved(read: impl Fn(u16) -> u8) -> u8 {
    let flags = [
        (Operation::Conversion, ADCSRA, ADSC | ADIF),
        (Operation::Transmit0, UCSR0A, 0x40),
        (Operation::Transmit1, UCSR1A, 0x40),
        (Operation::Spi, SPSR, 0x80),
        (Operation::Twi, TWCR, 0x80),
    ];
    flags.into_iter().filter(|&(_, register, bits)| read(register) & bits != 0).fold(0, |all, it| all | it.0.bit())
}

/// What a read of a register gives. Its other bits are those that were last written.
#[derive(Clone, Copy, Default)]
pub struct Bits {
    /// Flags that firmware waits for are set, and those that it waits out are clear: such an operation ends at once.
    pub ones: u8,
    pub zeros: u8,
    /// These come from outside.
    pub inputs: u8,
}

impl Bits {
    pub fn of(address: u16) -> Self {
        let (ones, zeros, inputs) = match (address, register_name(address)) {
            (UCSR0A | UCSR1A, _) => (0x60, 0x1c, 0x80),
            (SPSR, _) => (0x80, 0x40, 0),
            (TWCR, _) => (0x80, 0x10, 0),
            (EECR, _) => (0, 0x07, 0),
            (SPMCSR, _) => (0, 0x1f, 0),
            (ACSR, _) => (0, 0, 0x30),
            (ADCSRA, _) => (0, ADSC | ADIF, 0),
            (_, Some("ASSR")) => (0, 0x07, 0),
            (_, Some(name)) if FROM_OUTSIDE.iter().any(|prefix| name.starts_with(prefix)) => (0, 0, 0xff),
            _ => (0, 0, 0),
        };
        Self { ones, zeros, inputs }
    }

    pub fn stored(self) -> u8 {
        !(self.ones | self.zeros | self.inputs)
    }
}

const FROM_OUTSIDE: [&str; 11] = ["PIN", "UDR", "SPDR", "TCNT", "ICR", "TIFR", "ETIFR", "EIFR", "EEDR", "TWSR", "TWDR"];

/// From address 0x20 on. A dash is reserved.
const NAMES: &str = "PINF PINE DDRE PORTE ADC ADCH ADCSRA ADMUX ACSR UBRR0L UCSR0B UCSR0A UDR0 SPCR SPSR SPDR \
    PIND DDRD PORTD PINC DDRC PORTC PINB DDRB PORTB PINA DDRA PORTA EECR EEDR EEARL EEARH \
    SFIOR WDTCR OCDR OCR2 TCNT2 TCCR2 ICR1L ICR1H OCR1BL OCR1BH OCR1AL OCR1AH TCNT1L TCNT1H TCCR1B TCCR1A \
    ASSR OCR0 TCNT0 TCCR0 MCUCSR MCUCR TIFR TIMSK EIFR EIMSK EICRB RAMPZ XDIV SPL SPH SREG \
    - DDRF PORTF PING DDRG PORTG - - SPMCSR - EICRA - XMCRB XMCRA - OSCCAL \
    TWBR TWSR TWAR TWDR TWCR - - - OCR1CL OCR1CH TCCR1C - ETIFR ETIMSK - - \
    ICR3L ICR3H OCR3CL OCR3CH OCR3BL OCR3BH OCR3AL OCR3AH TCNT3L TCNT3H TCCR3B TCCR3A TCCR3C - - - \
    UBRR0H - - - - UCSR0C - - UBRR1H UBRR1L UCSR1B UCSR1A UDR1 UCSR1C";

pub fn register_name(address: u16) -> Option<&'static str> {
    static ALL: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| NAMES.split_whitespace().collect());
    ALL.get(usize::from(address.checked_sub(0x20)?)).copied().filter(|&name| name != "-")
}
