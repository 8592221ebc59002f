/* Restarts in the way that a letter on the serial line says, or powers the light sensor. */
#include "check.h"
#include <avr/wdt.h>

int main(void)
{
    wdt_disable();
    TIMSK = 0, UBRR0L = 7, UCSR0B = _BV(RXEN0);
    for (;;) {
        loop_until_bit_is_set(UCSR0A, RXC0);
        char letter = UDR0;
        if (letter == 'w')
            wdt_enable(WDTO_15MS);
        if (letter == 'n')
            ((void (*volatile)(void))0)();
        if (letter == 'i')
            TCCR2 = _BV(CS20), TIMSK = _BV(TOIE2), SREG |= _BV(SREG_I);
        DDRE = PORTE = letter == 'p' ? _BV(PE5) : 0;
    }
}
