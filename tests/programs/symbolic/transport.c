/* A transport with cumulative acknowledgements. Mote 0 sends a segment on each tick, and repeats the oldest that is not
   acknowledged. Mote 1 is slow, and takes one segment in three. Acknowledging what it has not taken makes the sender
   move on three times as fast. With -DNONCES an acknowledgement must echo a secret that only its segment carries, and
   which a receiver that drops the segment never reads. */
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

static void on_segment(void) {
    static uint8_t offers, expected, echo;
    if (++offers % 3 == 0) expected = packet.payload[1] + 1, echo = packet.payload[2];
    uint8_t message[] = {ACK, expected, echo};
    radio_send(message, sizeof message);
}

int main(void) {
    mote_start();
    radio_start();
    for (;;) {
        if (radio_take(&packet)) {
            if (mote_id == 0) on_acknowledgement();
            else if (packet.payload[0] == DATA) on_segment();
        } else if (take_tick()) {
            uint8_t message[] = {DATA, sequence, nonce};
            if (mote_id == 0) radio_send(message, sizeof message);
        } else doze(SLEEP_MODE_IDLE);
    }
}
