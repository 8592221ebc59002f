/* Tells one run of the program from another, so that a mote which has lost its variables in a reboot stays dead.
 *
 * The first mote numbers the run, and each packet has that number. A mote notes it in its EEPROM before it first acts. */
#pragma once
#include "board.h"

/* They count from 1. */
enum { EPOCHS = 7 };

/* The run that this mote takes part in, or 0 if it has yet to. */
extern uint8_t pl_epoch;

/* Whether it may act on a packet of that run: not if it is in another, or was in this one before it booted. */
bool pl_takes_part(uint8_t epoch);
/* On the first mote, begins a new run. */
void pl_start_epoch(void);
/* The run is over, and its number may be used again. */
void pl_end_epoch(void);
