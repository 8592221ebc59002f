/* The link layer: acknowledged IEEE 802.15.4 frames between neighbours, through the CC2420. */
#pragma once
#include "nodeset.h"

enum { PAYLOAD_BYTES = 86 + PL_SET_BYTES };

/* The neighbours that did not acknowledge the last frame for them, and have sent none since. */
extern pl_set pl_silent;
/* Rises each time that the channel is found busy, and falls with each frame that is sent. Senders wait longer by it. */
extern uint8_t pl_contention;
enum { CONGESTED = 16, MOST_CONTENTION = 128 };

void pl_radio_start(void);
void pl_radio_stop(void);
/* Returns whether the neighbour acknowledged. Frames that arrive meanwhile are queued. */
bool pl_radio_send(pl_node neighbor, const void *payload, uint8_t length);
/* Takes the next payload. Returns its length, or 0 if there is none. */
uint8_t pl_radio_take(void *payload);
