// A byte may have any of its bits undefined. Each function named `value_` uses one bit of a byte with bits 0, 2, 5 and 7 so.
#include <stdlib.h>

#define CASE __attribute__((noipa)) static void
#define BRANCH(condition) ({ if (condition) __asm__ volatile("nop" : : : "memory"); })

static volatile unsigned char *byte;

__attribute__((noipa)) static unsigned char with_undefined(unsigned char bits) {
    volatile unsigned char *unset = malloc(1);
    *byte = *unset & bits;
    free((void *)unset);
    return *byte;
}

CASE unused(void) {
    for (int bits = 0; bits < 256; bits++) BRANCH(with_undefined(bits) & ~bits);
}
CASE value_of_bit_0(void) { BRANCH(with_undefined(0xa5) & 0x01); }
CASE value_of_bit_2(void) { BRANCH(with_undefined(0xa5) & 0x04); }
CASE value_of_bit_5(void) { BRANCH(with_undefined(0xa5) & 0x20); }
CASE value_of_bit_7(void) { BRANCH(with_undefined(0xa5) & 0x80); }

int main(void) {
    byte = malloc(1);
    unused(), value_of_bit_0(), value_of_bit_2(), value_of_bit_5(), value_of_bit_7();
}
