/* A timer hands out up to three tokens, and the main loop spends them. With ATOMIC, no tick comes while it does.
   With SUMS, each tick also tests sixteen samples, which has more paths than are worth running. */
#include <avr/interrupt.h>
#include <avr/sleep.h>

volatile uint8_t tokens, highs;

ISR(TIMER1_OVF_vect) {
    if (tokens < 3) tokens++;
#ifdef SUMS
    highs = 0;
    for (uint8_t i = 0; i < 16; i++)
        if (PINF > 100) highs++;
#endif
}

int main(void) {
    TCCR1B = _BV(CS11), TIMSK = _BV(TOIE1);
    sei();
    for (;;) {
        sleep_mode();
#ifdef ATOMIC
        cli();
#endif
        if (tokens >= 2) tokens -= 2, PORTA = 1;
        sei();
    }
}
