/* The AT45DB041, driven by toggling pins in the two ways that drivers have. */
#include <avr/io.h>

enum { CONTINUOUS_READ = 0xe8, WRITE_THROUGH = 0x82, COMPARE = 0x60, STATUS = 0xd7 };

#define FLASH_SELECT() (PORTA &= ~_BV(PA3))
#define FLASH_DESELECT() (PORTA |= _BV(PA3))

#ifdef UNROLLED
/* The bit is read on the instruction after the clock's edge. */
static uint8_t __attribute__((noinline)) shift(uint8_t out)
{
    uint8_t in = 0, low = PORTD & ~(_BV(PD3) | _BV(PD5));
    __asm__ volatile(".irp bit, 7,6,5,4,3,2,1,0\n"
                     "out 0x12, %2\n sbrc %1, \\bit\n sbi 0x12, 3\n sbi 0x12, 5\n sbic 0x10, 2\n ori %0, 1 << \\bit\n"
                     ".endr"
                     : "+&d"(in)
                     : "r"(out), "r"(low));
    return in;
}
#else
static uint8_t __attribute__((noinline)) shift(uint8_t out)
{
    uint8_t in = 0;
    for (uint8_t i = 0; i < 8; i++, out <<= 1) {
        PORTD &= ~_BV(PD5);
        if (out & 0x80)
            PORTD |= _BV(PD3);
        else
            PORTD &= ~_BV(PD3);
        PORTD |= _BV(PD5);
        in <<= 1;
        if (PIND & _BV(PD2))
            in |= 1;
    }
    return in;
}
#endif

static void flash_start(void)
{
    FLASH_DESELECT();
    DDRA |= _BV(PA3);
    DDRD |= _BV(PD3) | _BV(PD5);
}

static void flash_command(uint8_t opcode, uint16_t page)
{
    FLASH_SELECT();
    shift(opcode), shift(page >> 7), shift(page << 1), shift(0);
}

/* The ready bit rises on INT2's pin with no clock. Returns whether the last comparison found a difference. */
static uint8_t flash_wait(void)
{
    FLASH_DESELECT(), FLASH_SELECT();
    shift(STATUS);
    PORTD &= ~_BV(PD5);
    EICRA = _BV(ISC21) | _BV(ISC20), EIFR = _BV(INTF2);
    loop_until_bit_is_set(EIFR, INTF2);
    uint8_t status = shift(0);
    FLASH_DESELECT();
    return status & 0x40;
}
