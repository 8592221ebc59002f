/* Passes the same instructions again and again with no branch between, while two timers interrupt it and each other. */
#include <avr/interrupt.h>

static volatile uint8_t work;

__attribute__((noinline)) static void leaf(void) { work++; }

__attribute__((noinline)) static void descend(uint8_t depth)
{
    if (depth)
        descend(depth - 1);
    work--;
}

ISR(TIMER1_COMPA_vect, ISR_NOBLOCK) { leaf(), descend(1), OCR1A = 3000 + work; }
ISR(TIMER3_COMPA_vect) { descend(2), OCR3A = 4001; }

int main(void)
{
    OCR1A = OCR3A = 2000;
    TCCR1B = TCCR3B = _BV(WGM12) | _BV(CS10);
    TIMSK = _BV(OCIE1A), ETIMSK = _BV(OCIE3A);
    sei();
    for (;;)
        leaf(), leaf(), descend(3);
}
