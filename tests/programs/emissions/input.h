/* Each of these programs works through so many bytes from the serial line, and then halts. Bytes that come while
   it is busy are lost. */
#include <avr/interrupt.h>
#include <avr/io.h>
#include <stdint.h>

enum { INPUT_BYTES = 600 };

static uint8_t next(void)
{
    static uint16_t taken;
    if (taken++ == INPUT_BYTES) {
        MCUCR = _BV(SE);
        __asm__ volatile("cli\n sleep");
    }
    UCSR0A = _BV(U2X0), UCSR0B = _BV(RXEN0);
    loop_until_bit_is_set(UCSR0A, RXC0);
    return UDR0;
}
