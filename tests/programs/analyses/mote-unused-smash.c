/* Overwrites the return address of a function whose callee never returns. */
#include <avr/io.h>

__attribute__((noinline)) static void serve(volatile char *slot)
{
    for (*slot = 0x41;;)
        PORTC++;
}

__attribute__((noinline)) static void start(void) { serve((char *)SP + 2), PORTC = 0; }

int main(void) { start(), PORTC = 1; }
