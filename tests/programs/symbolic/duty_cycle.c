/* A receiver-initiated MAC. Mote 0 wakes its radio on each tick, sends a beacon, and sleeps again once mote 1 has
   answered, unless the answer says that more is pending. Always saying so keeps it awake. With -DBUDGET it stays awake
   only once in eight ticks, which is all that an honest sender needs. */
#include "mote.h"
#include "radio.h"
#include <avr/sleep.h>

enum { BEACON = 1, ANSWER };
struct packet packet;
uint8_t ticks, last_awake, extensions;

__attribute__((noinline)) void stay_awake(void) { extensions++, last_awake = ticks; }

static void on_answer(void) {
    uint8_t is_pending = packet.payload[1];
#ifdef BUDGET
    if ((uint8_t)(ticks - last_awake) < 8) is_pending = 0;
#endif
    if (is_pending) stay_awake();
    else radio_listen(0);
}

int main(void) {
    mote_start();
    radio_start();
    for (;;) {
        if (radio_take(&packet)) {
            if (mote_id == 0 && packet.payload[0] == ANSWER) on_answer();
            if (mote_id == 1 && packet.payload[0] == BEACON) {
                uint8_t message[] = {ANSWER, packet.payload[1] % 8 == 0};
                radio_send(message, sizeof message);
            }
        } else if (take_tick() && mote_id == 0) {
            uint8_t message[] = {BEACON, ++ticks};
            radio_listen(1);
            radio_send(message, sizeof message);
        } else doze(SLEEP_MODE_IDLE);
    }
}
