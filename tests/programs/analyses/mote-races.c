/* Shares variables with a timer's handler, with and without care. */
#include <avr/interrupt.h>
#include <util/atomic.h>

volatile uint16_t careless, careful, handlers_own, mains_own, constant = 3;
volatile uint8_t flag;
ISR(TIMER2_OVF_vect) { flag = 1, careless++, careful++, handlers_own += constant; }

int main(void)
{
    careful = 1;
    TCCR2 = _BV(CS22);
    TIMSK = _BV(TOIE2);
    sei();
    for (;;) {
        mains_own = careless + constant;
        ATOMIC_BLOCK(ATOMIC_RESTORESTATE) { careful--; }
        if (flag)
            flag = 0;
    }
}
