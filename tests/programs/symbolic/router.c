/* A nesC module that computes much on its input. RouterP scans its neighbours in a task, which has millions of paths,
   goes through eight phases in a `switch`, and drops its parent after five quiet ticks. */
#include <avr/interrupt.h>
#include <avr/sleep.h>

#define INLINE static inline __attribute__((always_inline))
#define NEIGHBOURS 16

volatile uint8_t SchedulerBasicP__next, SchedulerBasicP__posted, RadioP__byte;
uint8_t RouterP__phase, RouterP__has_parent, RouterP__quiet, RouterP__best, RouterP__costs[NEIGHBOURS];

__attribute__((noinline)) uint8_t LinkP__Link__cost(uint8_t neighbour) { return TCNT1L ^ neighbour; }

INLINE uint8_t RouterP__Link__cost(uint8_t neighbour) { return LinkP__Link__cost(neighbour); }

INLINE void RouterP__Timer__startPeriodic(void) { TCCR1B = _BV(CS10), TIMSK = _BV(TOIE1); }

INLINE void RouterP__choose__postTask(void) { SchedulerBasicP__posted = 1; }

INLINE void RouterP__Boot__booted(void) { RouterP__Timer__startPeriodic(); }

__attribute__((noinline)) void RouterP__choose__runTask(void)
{
    uint8_t least = 200;
    for (uint8_t i = 0; i < NEIGHBOURS; i++) {
        uint8_t link = RouterP__Link__cost(i);
        if (link < 100 && RouterP__costs[i] && link + RouterP__costs[i] < least)
            least = link + RouterP__costs[i], RouterP__best = i;
    }
    if (least < 200)
        RouterP__has_parent = 1, RouterP__quiet = 0;
}

__attribute__((noinline)) void RouterP__Timer__fired(void)
{
    if (RouterP__has_parent && ++RouterP__quiet > 4)
        RouterP__has_parent = 0;
#ifdef PHASES
    switch (RouterP__phase) {
    case 0: RouterP__phase = 3, PORTA = 1; break;
    case 1: RouterP__phase = 6, PORTB = 1; break;
    case 2: RouterP__phase = 7, PORTC = 1; break;
    case 3: RouterP__phase = 5, PORTD = 1; break;
    case 4: RouterP__phase = 0, PORTA = 2; break;
    case 5: RouterP__phase = 1, PORTB = 2; break;
    case 6: RouterP__phase = 2, PORTC = 2; break;
    case 7: RouterP__phase = 4, PORTD = 2; break;
    case 8: RouterP__phase = 8, PORTE = 2; break;
    }
#endif
}

__attribute__((noinline)) void RouterP__Receive__receive(uint8_t byte)
{
    RouterP__costs[byte % NEIGHBOURS] = byte / NEIGHBOURS;
    RouterP__choose__postTask();
}

ISR(TIMER1_OVF_vect) { SchedulerBasicP__next = 1; }
ISR(USART0_RX_vect) { RadioP__byte = UDR0, SchedulerBasicP__next = 2; }

INLINE void RealMainP__Scheduler__taskLoop(void)
{
    for (;;) {
        sleep_mode();
        uint8_t event = SchedulerBasicP__next;
        SchedulerBasicP__next = 0;
        if (event == 1)
            RouterP__Timer__fired();
        else if (event == 2)
            RouterP__Receive__receive(RadioP__byte);
        if (SchedulerBasicP__posted)
            SchedulerBasicP__posted = 0, RouterP__choose__runTask();
    }
}

int main(void)
{
    UBRR0L = 7, UCSR0B = _BV(RXEN0) | _BV(RXCIE0);
    RouterP__Boot__booted();
    sei();
    RealMainP__Scheduler__taskLoop();
}
