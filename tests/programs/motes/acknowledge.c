/* Mote 1 acknowledges frames that are injected. With JAMMED, it strobes SACK during each, as TinyOS does, and mote 2
   jams the second. Otherwise it strobes SACKPEND once before any, as TinyOS's 802.15.4 MAC does. */
#include "check.h"
#include "radio.c"

enum { STXON = 4, SACK = 10, SACKPEND, RECOGNISE_ADDRESSES = 0x0ae2, AUTOACK = 0x10 };

int main(void)
{
    mote_start(), radio_start();
    SELECT(), exchange(0x80 | 0x68), exchange(0x80), exchange(PAN), exchange(0), exchange(1), exchange(0), DESELECT();
#ifdef JAMMED
    if (mote_id == 2) {
        SELECT(), exchange(TXFIFO), exchange(5), exchange(1), exchange(0), exchange(9), DESELECT();
        __builtin_avr_delay_cycles(1000000);
        loop_until_bit_is_set(PIND, PD4);
        __builtin_avr_delay_cycles(1500);
        strobe(STXON);
    } else {
        for (set_register(MDMCTRL0, RECOGNISE_ADDRESSES);; strobe(SFLUSHRX)) {
            loop_until_bit_is_set(PIND, PD4);
            strobe(SACK);
            __builtin_avr_delay_cycles(40000);
        }
    }
#else
    __builtin_avr_delay_cycles(CYCLES(1000));
    if (mote_id == 1)
        set_register(MDMCTRL0, RECOGNISE_ADDRESSES | AUTOACK), strobe(SACKPEND);
#endif
    for (;;)
        ;
}
