/* A door that opens on "o" and closes on "c", or by itself after 20 ticks. Handlers only post tasks. Two other
   components share its events: a blinker, and a level that nothing but a counter depends on. */
#include <avr/interrupt.h>
#include <avr/sleep.h>

static void (*volatile posted)(void);
static volatile uint8_t key;
uint8_t is_open, open_ticks, blinks, is_high;
uint16_t highs;

__attribute__((noinline)) void door_key(void) {
    if (!is_open && key == 'o') is_open = 1, PORTA = 1;
    else if (is_open && key == 'c') is_open = open_ticks = 0, PORTA = 0;
}

__attribute__((noinline)) void door_tick(void) {
    if (is_open && ++open_ticks == 20) is_open = open_ticks = 0, PORTA = 0;
}

__attribute__((noinline)) void blink(void) {
    if (++blinks == 3) blinks = 0, PORTC ^= 1;
}

__attribute__((noinline)) void level_tick(void) {
    if (is_high) highs++;
    is_high = PINF > 100;
}

static void tick(void) { door_tick(), blink(), level_tick(); }

ISR(USART0_RX_vect) { key = UDR0, posted = door_key; }
ISR(TIMER1_OVF_vect) { posted = tick; }

int main(void) {
    UBRR0L = 7, UCSR0B = _BV(RXEN0) | _BV(RXCIE0);
    TCCR1B = _BV(CS11), TIMSK = _BV(TOIE1);
    sei();
    for (;;) {
        void (*task)(void) = posted;
        if (task) posted = 0, task();
#ifndef BUSY_LOOP
        else sleep_mode();
#endif
    }
}
