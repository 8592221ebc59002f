#include "board.h"
#include <avr/eeprom.h>
#include <avr/interrupt.h>
#include <avr/sleep.h>

/* Timer0 wraps after 256 ticks, and must be read in between. */
enum { LONGEST_DOZE = 200 };

uint16_t mote_id = 0xffff;
uint8_t pl_boots;

static ticks_t clock;
static uint16_t random_state;

ISR(TIMER0_COMP_vect) { OCR0 = pl_now() + LONGEST_DOZE; }

ISR(TIMER1_COMPA_vect) { TCCR1B = 0; }

void pl_board_start(void)
{
    UBRR0L = 7; /* 57,600 baud */
    UCSR0B = _BV(TXEN0);
    ASSR = _BV(AS0);
    OCR0 = LONGEST_DOZE;
    TCCR0 = _BV(CS01) | _BV(CS00);
    TIMSK = _BV(OCIE0) | _BV(OCIE1A);

    uint8_t *count = (uint8_t *)E2END;
    pl_boots = eeprom_read_byte(count) % 255 + 1;
    eeprom_write_byte(count, pl_boots);
    eeprom_busy_wait();
    random_state = mote_id * 40503u + pl_boots;
}

ticks_t pl_now(void) { return clock += (uint8_t)(TCNT0 - clock); }

bool pl_is_past(ticks_t time) { return (int32_t)(pl_now() - time) >= 0; }

uint32_t pl_milliseconds(void)
{
    ticks_t now = pl_now();
    return now / 128 * 125 + (uint16_t)(now % 128) * 125 / 128;
}

ticks_t pl_next_multiple(uint32_t period)
{
    uint32_t left = period ? period - pl_milliseconds() % period : 0;
    return clock + left + left / 125 * 3 + (left % 125 * 3 + 124) / 125;
}

static void sleep_in(uint8_t mode)
{
    EIMSK = _BV(INT6);
    MCUCR = _BV(SE) | mode;
    __asm__ volatile("sei\n sleep\n cli" ::: "memory");
}

/* A write takes two periods of the watch crystal. Only after one is TCNT0 right again, following a deep sleep. */
static void set_alarm(uint8_t count)
{
    loop_until_bit_is_clear(ASSR, OCR0UB);
    OCR0 = count;
    loop_until_bit_is_clear(ASSR, OCR0UB);
}

void pl_doze(ticks_t deadline)
{
    if ((int32_t)(deadline - pl_now()) > LONGEST_DOZE)
        deadline = clock + LONGEST_DOZE;
    set_alarm(deadline);
    if (!pl_is_past(deadline))
        sleep_in(SLEEP_MODE_EXT_STANDBY);
    set_alarm(deadline - 1);
}

void pl_timer_start(uint16_t units)
{
    TCCR1B = 0;
    TCNT1 = 0;
    OCR1A = units + 1;
    TIFR = _BV(OCF1A);
    TCCR1B = _BV(CS12);
}

bool pl_timer_wait(void)
{
    if (!TCCR1B)
        return false;
    sleep_in(SLEEP_MODE_IDLE);
    pl_now();
    return true;
}

void pl_power_off(void)
{
    MCUCR = _BV(SE) | SLEEP_MODE_PWR_DOWN;
    for (;;)
        __asm__ volatile("cli\n sleep");
}

/* Waits for the stop bit, since a deep sleep would stop the USART. */
void pl_serial_put(char c)
{
    UCSR0A = _BV(TXC0);
    UDR0 = c;
    loop_until_bit_is_set(UCSR0A, TXC0);
}

uint16_t pl_sample(uint8_t channel)
{
    ADMUX = _BV(REFS0) | channel;
    ADCSRA = _BV(ADEN) | _BV(ADSC) | _BV(ADPS2) | _BV(ADPS1);
    loop_until_bit_is_clear(ADCSRA, ADSC);
    ADCSRA = 0;
    return ADC;
}

uint8_t pl_random(void)
{
    random_state = random_state * 25173 + 13849 + TCNT0;
    return random_state >> 8;
}
