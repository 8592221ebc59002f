#include "transport.h"
#include "epoch.h"
#include "lineage.h"
#include <avr/interrupt.h>

enum { IS_ANSWER = 1, IS_POSTED = 2, HAS_EARLIER_PART = 4, HAS_LATER_PART = 8 };
enum { EPOCH_SHIFT = 4, EPOCH_BITS = EPOCHS << EPOCH_SHIFT };
/* The longest holds a thread's lineage, the dead motes, its locks, a few bytes more, and its frame. */
enum { THREAD_BYTES = sizeof(struct lineage) + PL_SET_BYTES + 2 * PL_LOCK_BYTES + 4 + PL_FRAME_BYTES };
enum { MESSAGE_BYTES = THREAD_BYTES > (int)DATA_BYTES ? THREAD_BYTES : DATA_BYTES };
/* However short the program's timeout, congestion alone must not pass for death. A try on a congested channel counts
 * for little. */
enum { CLEAR_TRY = 8, LEAST_EVIDENCE = 8 * CLEAR_TRY };

static struct peer {
    uint8_t sent;                   /* the sequence number of our last call to it */
    uint8_t boots, handled, status; /* its last call to us */
} peers[PL_MOTES];

static struct {
    enum kind kind;
    uint16_t length;
    uint8_t bytes[MESSAGE_BYTES];
} outbox;

/* A message of several packets comes from one mote at a time. */
static struct {
    pl_node source;
    ticks_t expires;
    uint16_t length;
    uint8_t bytes[MESSAGE_BYTES > (int)DATA_BYTES ? MESSAGE_BYTES : 0];
} inbox;

static const uint8_t *unread, *message_end;
static pl_node callee;
static bool has_heard_callee, has_handled;
static volatile bool serves_in_background;

bool pl_is_busy, pl_is_stopping;

void pl_begin(enum kind kind)
{
    outbox.kind = kind;
    outbox.length = 0;
}

void pl_put(const void *bytes, uint16_t count)
{
    memcpy(outbox.bytes + outbox.length, bytes, count);
    outbox.length += count;
}

void pl_put_byte(uint8_t byte) { outbox.bytes[outbox.length++] = byte; }

uint16_t pl_message_length(void) { return outbox.length; }

const uint8_t *pl_skip(uint16_t count) { return (unread += count) - count; }

void pl_take(void *bytes, uint16_t count) { memcpy(bytes, pl_skip(count), count); }

uint8_t pl_take_byte(void) { return *unread++; }

uint16_t pl_bytes_left(void) { return message_end - unread; }

void pl_answer(const void *bytes, uint8_t count)
{
    memcpy(ANSWER, bytes, count);
    pl_packet.length = 1 + count;
}

static enum status handle(enum kind kind, pl_node source, const uint8_t *message, uint16_t length)
{
    unread = message;
    message_end = message + length;
    has_handled = true;
    pl_packet.length = 1;
    return pl_handle(kind, source);
}

static enum status handle_part(void)
{
    if (!(pl_packet.flags & HAS_EARLIER_PART)) {
        if (inbox.source && inbox.source != pl_packet.source && !pl_is_past(inbox.expires))
            return BUSY;
        inbox.source = pl_packet.source;
        inbox.length = 0;
    }
    if (inbox.source != pl_packet.source || inbox.length + pl_packet.length > sizeof inbox.bytes)
        return RESTART;
    memcpy(inbox.bytes + inbox.length, pl_packet.data, pl_packet.length);
    inbox.length += pl_packet.length;
    inbox.expires = pl_now() + WATCH_PERIOD;
    if (pl_packet.flags & HAS_LATER_PART)
        return OK;
    inbox.source = 0;
    return handle(pl_packet.kind, pl_packet.source, inbox.bytes, inbox.length);
}

static void answer_call(void)
{
    struct peer *peer = &peers[pl_packet.source - 1];
    int8_t lead = peer->boots == pl_packet.boots ? pl_packet.sequence - peer->handled : 1;
    if (lead < 0)
        return;
    /* These change nothing, so their answers need not be kept. */
    bool is_query = pl_packet.kind == READ || pl_packet.kind == PROBE;
    enum status status;
    if (!lead && !is_query)
        status = peer->status;
    else if (pl_is_busy && pl_packet.kind != PROBE)
        status = BUSY;
    else if (pl_packet.flags & (HAS_EARLIER_PART | HAS_LATER_PART))
        status = handle_part();
    else
        status = handle(pl_packet.kind, pl_packet.source, pl_packet.data, pl_packet.length);
    if (status != BUSY)
        *peer = (struct peer){peer->sent, pl_packet.boots, pl_packet.sequence, status};
    if (!is_query || status != OK)
        pl_packet.length = 1;
    pl_packet.data[0] = status;
    pl_packet.flags = IS_ANSWER | (pl_packet.flags & EPOCH_BITS);
    pl_packet.destination = pl_packet.source;
    pl_route();
}

/* Stops early at the answer to our call. */
static bool serve_until_answer(void)
{
    while (pl_receive()) {
        if (pl_packet.kind != STOP && !pl_takes_part((pl_packet.flags & EPOCH_BITS) >> EPOCH_SHIFT))
            continue;
        has_heard_callee |= pl_packet.source == callee;
        if (pl_has(&pl_dead, pl_packet.source) && pl_packet.kind != STOP)
            continue;
        if (pl_packet.flags & IS_ANSWER) {
            if (pl_packet.source == callee && pl_packet.boots == pl_boots &&
                pl_packet.sequence == peers[callee - 1].sent)
                return true;
        } else if (!(pl_packet.flags & IS_POSTED)) {
            answer_call();
        } else if (!pl_is_busy) {
            handle(pl_packet.kind, pl_packet.source, pl_packet.data, pl_packet.length);
        }
    }
    return false;
}

bool pl_serve(void)
{
    serve_until_answer();
    bool result = has_handled;
    has_handled = false;
    return result;
}

/* The level stays until the frame is read, so the interrupt masks itself. */
ISR(INT6_vect)
{
    EIMSK = 0;
    if (serves_in_background) {
        serves_in_background = false;
        serve_until_answer();
        serves_in_background = true;
        EIMSK = _BV(INT6);
    }
}

void pl_serve_in_background(bool is_on)
{
    cli();
    serves_in_background = is_on;
    if (is_on) {
        EIMSK = _BV(INT6);
        sei();
    }
}

static void send_part(pl_node destination, uint16_t offset, uint8_t flags)
{
    uint16_t left = outbox.length - offset;
    pl_packet.kind = outbox.kind;
    pl_packet.flags = flags | (offset ? HAS_EARLIER_PART : 0) | (left > DATA_BYTES ? HAS_LATER_PART : 0);
    pl_packet.flags |= pl_epoch << EPOCH_SHIFT;
    pl_packet.destination = destination;
    pl_packet.boots = pl_boots;
    pl_packet.sequence = peers[destination - 1].sent;
    pl_packet.length = left > DATA_BYTES ? DATA_BYTES : left;
    memcpy(pl_packet.data, outbox.bytes + offset, pl_packet.length);
    pl_route();
}

void pl_post(pl_node destination) { send_part(destination, 0, IS_POSTED); }

static enum status call_with_part(uint16_t offset)
{
    peers[callee - 1].sent++;
    ticks_t gives_up = pl_now() + PL_TIMEOUT;
    for (uint8_t tries = 0, unanswered = 0; unanswered < LEAST_EVIDENCE || !pl_is_past(gives_up);) {
        has_heard_callee = false;
        send_part(callee, offset, 0);
        tries += tries < 6;
        uint16_t round_trip = 24 + 16 * pl_hop_count(pl_self, callee) + 4 * pl_contention;
        ticks_t retries = pl_now() + round_trip + (uint32_t)round_trip * tries * pl_random() / 256;
        for (;; pl_doze(retries)) {
            bool is_answered;
            while ((is_answered = serve_until_answer()) && pl_packet.data[0] == BUSY)
                ;
            if (is_answered)
                return pl_packet.data[0];
            if (pl_is_past(retries))
                break;
        }
        if (unanswered < LEAST_EVIDENCE)
            unanswered += pl_contention < CONGESTED ? CLEAR_TRY : 1;
        /* Nothing goes on without the first mote, so it is never given up while the program runs. */
        if (callee == PL_FIRST_MOTE && pl_is_stopping)
            return STALE;
        if (has_heard_callee || callee == PL_FIRST_MOTE) {
            unanswered = 0;
            gives_up = pl_now() + PL_TIMEOUT;
        }
    }
    return DEAD;
}

enum status pl_call(pl_node destination)
{
    if (destination == pl_self)
        return handle(outbox.kind, pl_self, outbox.bytes, outbox.length);
    bool is_known_dead = pl_has(&pl_dead, destination) || (!IS_EMPTY(&pl_dead) && pl_is_cut_off(destination));
    enum status status = DEAD;
    if (!is_known_dead || outbox.kind == STOP || destination == PL_FIRST_MOTE) {
        callee = destination;
        uint16_t offset = 0;
        do {
            status = call_with_part(offset);
            offset = status == RESTART ? 0 : offset + DATA_BYTES;
        } while (status == RESTART || (status == OK && offset < outbox.length));
        callee = 0;
    }
    if (status == DEAD)
        pl_add(&pl_dead, destination);
    return status;
}
