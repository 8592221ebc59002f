/* Does something only after a password, of which its code holds nothing but a hash. */
#include "input.h"

volatile uint8_t opened;

int main(void)
{
    uint32_t hash = 0;
    for (uint8_t i = 0; i < 11; i++)
        hash = 33 * hash + next();
    if (hash == 0xc42161b0)
        for (uint8_t i = 0; i < 9; i++)
            opened += opened * i;
    for (;;)
        next();
}
