/* Calls between any two motes, each carried out exactly once unless a mote dies.
 *
 * A mote makes one call at a time, and serves those of others while it waits. Handlers never call. */
#pragma once
#include "board.h"
#include "routing.h"

/* How often a mote looks for lost threads. A short timeout must not fill the air with searches. */
#define WATCH_PERIOD (PL_TIMEOUT > 1024 ? PL_TIMEOUT : 1024UL)

enum kind { READ, WRITE, FORK, MOVE, LOCK, GRANT, JOIN, CANCEL, REPORT, PROBE, PRINT, STOP };

enum status {
    OK,
    FULL,    /* there is no slot for the thread */
    STALE,   /* the thread or its cfor has been cancelled */
    DEAD,    /* no answer came */
    BUSY,    /* these two never reach a caller */
    RESTART,
};

/* Writing the next message. */
void pl_begin(enum kind kind);
void pl_put(const void *bytes, uint16_t count);
void pl_put_byte(uint8_t byte);
uint16_t pl_message_length(void);
#define PUT(value) pl_put(&(value), sizeof(value))

/* Sends it and waits for the answer. It may be sent again, to another mote. */
enum status pl_call(pl_node destination);
/* Sends it once, and does not wait. */
void pl_post(pl_node destination);

/* What a handler answered besides its status. It lasts until the next call. */
#define ANSWER (pl_packet.data + 1)
enum { ANSWER_BYTES = DATA_BYTES - 1 };

/* Reading the message that is being handled. The answer overwrites it. */
const uint8_t *pl_skip(uint16_t count);
void pl_take(void *bytes, uint16_t count);
uint8_t pl_take_byte(void);
uint16_t pl_bytes_left(void);
void pl_answer(const void *bytes, uint8_t count);
#define TAKE(value) pl_take(&(value), sizeof(value))

/* While a nodecut runs, its variables must not change: callers are told to try again. */
extern bool pl_is_busy;
/* Set when the program has ended or failed. */
extern bool pl_is_stopping;

/* Forwards and handles what has arrived. Returns whether a handler ran. */
bool pl_serve(void);
/* Whether an interrupt does that. During a long nodecut the mote must still relay, and show that it lives. */
void pl_serve_in_background(bool is_on);

/* The layer above provides this. It is no pointer, because the bound on the stack follows direct calls. */
enum status pl_handle(enum kind kind, pl_node source);
