/* A mote with one gate behind each kind of input: -DSERIAL, -DRADIO or -DSENSOR. */
#include "mote.h"
#include "radio.h"

__attribute__((noinline)) void unlock(void) { print("open\n"); }

#ifdef SERIAL
static uint8_t next(void) {
    loop_until_bit_is_set(UCSR0A, RXC0);
    return UDR0;
}
#endif

int main(void) {
    mote_start();
#ifdef SERIAL
    UCSR0B |= _BV(RXEN0);
    for (;;) {
        if (next() != '#') continue;
        uint16_t code = next();
        code = code * 251 + next();
        if (code == 31337) unlock();
    }
#elif defined RADIO
    static struct packet packet;
    radio_start();
    for (;;) {
        radio_receive(&packet);
        if (packet.length == 3 && packet.source == 0x0207 && packet.payload[0] + packet.payload[2] == 300) unlock();
    }
#else
    for (uint16_t last = 0;;) {
        wait_for_tick();
        uint16_t light = read_sensor(LIGHT);
        if (last > 900 && light == last - 777) unlock();
        last = light;
    }
#endif
}
