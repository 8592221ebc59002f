/* The MicaZ's clocks, sleep modes, serial line and sensors. Interrupts are enabled only in sleep and in a nodecut. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* In 1/1024 s since the mote was switched on. */
typedef uint32_t ticks_t;

/* The loader patches this. */
extern uint16_t mote_id;
/* How often this mote has been switched on, so that others can tell its messages from those before a reboot. */
extern uint8_t pl_boots;

void pl_board_start(void);
ticks_t pl_now(void);
bool pl_is_past(ticks_t time);
uint32_t pl_milliseconds(void);
/* When the clock next shows a multiple of so many milliseconds. */
ticks_t pl_next_multiple(uint32_t period);

/* Sleeps deeply until `deadline` or a frame, or for 0.2 s. */
void pl_doze(ticks_t deadline);

/* A short timer for the radio, in units of 34.7 us. */
void pl_timer_start(uint16_t units);
/* Sleeps until it runs out or a frame arrives. Returns whether it still ran before that. */
bool pl_timer_wait(void);

void pl_power_off(void) __attribute__((noreturn));
void pl_serial_put(char c);
uint16_t pl_sample(uint8_t channel);
uint8_t pl_random(void);
