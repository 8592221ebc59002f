/* Stores two readings in one variable. With light=300 and microphone=400, both are 1. */
#define F_CPU 7372800
#include <avr/io.h>
#include <util/delay.h>

volatile uint8_t out;

static uint8_t high_bits(uint8_t channel)
{
    ADMUX = channel;
    ADCSRA = _BV(ADEN) | _BV(ADSC) | 6;
    while (ADCSRA & _BV(ADSC)) {}
    return ADC >> 8;
}

void __attribute__((noinline)) from_light(void) { out = high_bits(1); }
void __attribute__((noinline)) from_microphone(void) { out = high_bits(2); }

int main(void)
{
    from_light();
    _delay_ms(100);
    from_microphone();
    for (;;) {}
}
