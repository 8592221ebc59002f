/* Halves its clock. */
#include <avr/io.h>

int main(void)
{
    XDIV = 0;
    __builtin_avr_delay_cycles(100000);
    XDIV = 1 << XDIVEN | 127;
    for (;;) PORTA++;
}
