/* Shares variables with a timer's handler while single interrupts are masked. With UNMASK, another handler undoes that. */
#include <avr/interrupt.h>

volatile uint16_t set_up, masked, wrongly_masked, after_masking;
ISR(TIMER2_OVF_vect) { masked += set_up, wrongly_masked++, after_masking++; }

ISR(TIMER0_OVF_vect)
{
#ifdef UNMASK
    TIMSK |= _BV(TOIE2);
#endif
}

int main(void)
{
    volatile uint8_t *volatile mask = &TIMSK;
    sei();
    set_up = 3;
    TCCR0 = _BV(CS01), TCCR2 = _BV(CS22);
    for (;;) {
        *mask = _BV(TOIE0);
        masked--;
        TIMSK = _BV(TOIE2);
        wrongly_masked--;
        TIMSK = _BV(TOIE0) | _BV(TOIE2);
        after_masking--;
    }
}
