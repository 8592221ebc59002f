/* Has the names that nesC gives, and is inlined as much. CountC sends on each tick, unless it is still sending.
   With FORGETS, it stays locked after a send that fails. With PAUSES, a timer of one shot then unlocks it. */
#include <avr/interrupt.h>
#include <avr/sleep.h>

#define INLINE static inline __attribute__((always_inline))

volatile uint8_t SchedulerBasicP__next, RadioP__error;
void *volatile RadioP__message;
uint8_t CountC__locked, CountC__packet[8];

__attribute__((noinline)) uint8_t RadioP__AMSend__send(void *message)
{
    if (RadioP__message)
        return 1;
    RadioP__message = message, UDR0 = TCNT1L;
    return 0;
}

INLINE uint8_t CountC__AMSend__send(void *message) { return RadioP__AMSend__send(message); }

INLINE void CountC__Timer__startPeriodic(void) { TCCR1B = _BV(CS11), TIMSK = _BV(TOIE1); }

INLINE void CountC__Boot__booted(void) { CountC__Timer__startPeriodic(); }

INLINE void CountC__Timer__fired(void)
{
    if (!CountC__locked && CountC__AMSend__send(CountC__packet) == 0)
        CountC__locked = 1;
}

#ifdef PAUSES
INLINE void CountC__Pause__startOneShot(void) { TCCR0 = _BV(CS02), TIMSK |= _BV(TOIE0); }

INLINE void CountC__Pause__fired(void) { CountC__locked = 0; }

ISR(TIMER0_OVF_vect) { TCCR0 = 0, SchedulerBasicP__next = 3; }
#endif

INLINE void CountC__AMSend__sendDone(void *message, uint8_t error)
{
#ifdef PAUSES
    if (error) {
        CountC__Pause__startOneShot();
        return;
    }
#endif
#ifdef FORGETS
    if (error)
        return;
#endif
    if (message == CountC__packet)
        CountC__locked = 0;
}

ISR(TIMER1_OVF_vect) { SchedulerBasicP__next = 1; }
ISR(USART0_TX_vect) { SchedulerBasicP__next = 2; }

INLINE void RealMainP__Scheduler__taskLoop(void)
{
    for (;;) {
        sleep_mode();
        uint8_t task = SchedulerBasicP__next;
        SchedulerBasicP__next = 0;
        if (task == 1) {
            CountC__Timer__fired();
        } else if (task == 2) {
            void *message = RadioP__message;
            RadioP__message = 0;
            CountC__AMSend__sendDone(message, RadioP__error);
        }
#ifdef PAUSES
        if (task == 3)
            CountC__Pause__fired();
#endif
    }
}

int main(void)
{
    UBRR0L = 7, UCSR0B = _BV(TXEN0) | _BV(TXCIE0);
    CountC__Boot__booted();
    sei();
    RealMainP__Scheduler__taskLoop();
}
