/* A transport with acknowledgements, for a link that loses most of mote 0's frames. Mote 0 repeats a segment on each
   tick until mote 1 acknowledges it. Acknowledging segments that never arrived makes the sender go on at full speed.
   With -DNONCES an acknowledgement must echo a number that only its segment carries. */
#include "mote.h"
#include "radio.h"
#include <avr/sleep.h>

enum { DATA = 1, ACK };
struct packet packet;
uint16_t delivered;
uint8_t sequence, nonce = 0x5b;

__attribute__((noinline)) void advance(void) {
    sequence++, delivered++;
    nonce = nonce * 13 + 7;
}

static void on_acknowledgement(void) {
    if (packet.length != 3 || packet.payload[0] != ACK || packet.payload[1] != (uint8_t)(sequence + 1)) return;
#ifdef NONCES
    if (packet.payload[2] != nonce) return;
#endif
    advance();
}

int main(void) {
    mote_start();
    radio_start();
    for (uint8_t expected = 0, echo = 0;;) {
        if (radio_take(&packet)) {
            if (mote_id == 0) on_acknowledgement();
            else if (packet.payload[0] == DATA) expected = packet.payload[1] + 1, echo = packet.payload[2];
        } else if (take_tick()) {
            uint8_t segment[] = {DATA, sequence, nonce}, acknowledgement[] = {ACK, expected, echo};
            radio_send(mote_id == 0 ? segment : acknowledgement, 3);
        } else doze(SLEEP_MODE_IDLE);
    }
}
