// Compares four bytes from the serial line with a code: once in constant time, and once not.
#include <avr/io.h>

volatile uint8_t typed[4], result;
static const uint8_t code[4] = "1234";

__attribute__((noinline)) static uint8_t careful(void) {
    uint8_t difference = 0;
    for (uint8_t i = 0; i < 4; i++) difference |= typed[i] ^ code[i];
    return difference;
}

__attribute__((noinline)) static uint8_t careless(void) {
    for (uint8_t i = 0; i < 4; i++)
        if (typed[i] != code[i]) return 1;
    return 0;
}

int main(void) {
    UBRR0L = 7, UCSR0B = _BV(RXEN);
    for (uint8_t i = 0; i < 4; i++) {
        loop_until_bit_is_set(UCSR0A, RXC);
        typed[i] = UDR0;
    }
    result = careful();
    result = careless();
    for (;;) {}
}
