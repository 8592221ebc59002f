/* A bootloader. It reads the external flash as TinyOS's does, with opcode 0x68 and one more clock, and as other
   drivers do, and then starts the firmware. */
#include "check.h"
#include "flash.h"

static void show(uint8_t opcode)
{
    flash_command(opcode, 0), shift(0), shift(0), shift(0), shift(0);
    if (opcode != CONTINUOUS_READ)
        PORTD &= ~_BV(PD5), PORTD |= _BV(PD5);
    char text[5] = {0};
    for (uint8_t i = 0; i < 4; i++)
        text[i] = shift(0);
    FLASH_DESELECT(), print(text);
}

int main(void)
{
    mote_start(), flash_start();
    show(0x68), show(CONTINUOUS_READ);
    TIMSK = 0;
    __asm__ volatile("jmp 0");
}
