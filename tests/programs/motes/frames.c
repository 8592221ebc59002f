/* Mixes text with TinyOS's serial frames. */
#include "check.h"
#include <util/crc16.h>

static void put(uint8_t byte)
{
    UCSR0A = _BV(TXC0), UDR0 = byte;
    loop_until_bit_is_set(UCSR0A, TXC0);
}

static void put_escaped(uint8_t byte)
{
    if (byte == 0x7d || byte == 0x7e)
        put(0x7d), byte ^= 0x20;
    put(byte);
}

static void send(const char *packet, uint8_t length, uint16_t damage)
{
    uint16_t crc = 0;
    for (put(0x7e); length--; packet++)
        put_escaped(*packet), crc = _crc_xmodem_update(crc, *packet);
    crc ^= damage, put_escaped(crc), put_escaped(crc >> 8), put(0x7e);
}

int main(void)
{
    mote_start();
    print("~Early");
    send("\x45\0\xff\xff\0\7\3\x22\x93\x7e\n\x7d", 12, 0);
    send("\x45\0\xff\xff\0\7\6\x22\x64one\ntw", 15, 0);
    send("\x45\0\xff\xff\0\7\4\x22\x64o\n\0\0", 13, 0);
    send("\x43\5", 2, 0);
    send("Ebad", 4, 1);
    print("\nlast ~E");
    MCUCR = _BV(SE);
    __asm__ volatile("cli\n sleep");
}
