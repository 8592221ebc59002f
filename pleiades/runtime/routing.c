#include "routing.h"
#include "board.h"

/* A silent neighbour gets another chance after so long. */
enum { SILENCE_TICKS = 8 * 1024 };

struct packet pl_packet;

static ticks_t silence_ends;

/* Searches outwards from the destination, until the search reaches a neighbour. Returns 0 if there is no path. */
static pl_node next_hop(pl_node destination, const pl_set *avoided)
{
    const pl_set neighbors = MOTE(pl_self)->neighbors;
    pl_set seen = *avoided, frontier = {};
    pl_add(&frontier, destination);
    while (!IS_EMPTY(&frontier)) {
        pl_set beyond = {};
        for (pl_node node = 0; (node = pl_next(&frontier, node));) {
            if (node == pl_self)
                continue;
            /* A mote that avoids itself has found its link to the destination broken. */
            if (pl_has(&neighbors, node) && !(node == destination && pl_has(avoided, pl_self)))
                return node;
            const pl_set more = MOTE(node)->neighbors;
            pl_add_all(&beyond, &more);
        }
        pl_add_all(&seen, &frontier);
        pl_remove_all(&beyond, &seen);
        frontier = beyond;
    }
    return 0;
}

bool pl_is_cut_off(pl_node node) { return !next_hop(node, &pl_dead); }

/* Each detour adds a mote to those that the packet avoids, so it cannot circle. */
static void forward(pl_set avoided)
{
    if (pl_is_past(silence_ends)) {
        pl_silent = (pl_set){};
        silence_ends = pl_now() + SILENCE_TICKS;
    }
    pl_set skipped = {};
    for (pl_node hop; (hop = next_hop(pl_packet.destination, &avoided));) {
        if (pl_has(&pl_silent, hop)) {
            pl_add(&skipped, hop);
        } else {
            uint8_t length = HEADER_BYTES + pl_packet.length;
            if (!IS_EMPTY(&avoided)) {
                pl_packet.flags |= HAS_DETOUR;
                memcpy(pl_packet.data + pl_packet.length, &avoided, sizeof avoided);
                length += sizeof avoided;
            }
            /* If the neighbour is not silent the channel was busy, and a detour would only add to that. */
            if (pl_radio_send(hop, &pl_packet, length) || !pl_has(&pl_silent, hop))
                return;
            pl_add(&skipped, hop);
        }
        pl_add(&avoided, hop == pl_packet.destination ? pl_self : hop);
    }
    /* There is no other way, so the next packet tries them again. */
    pl_remove_all(&pl_silent, &skipped);
}

void pl_route(void)
{
    pl_packet.source = pl_self;
    forward((pl_set){});
}

bool pl_receive(void)
{
    for (uint8_t length; (length = pl_radio_take(&pl_packet));) {
        pl_set avoided = {};
        uint8_t detour_bytes = pl_packet.flags & HAS_DETOUR ? sizeof avoided : 0;
        pl_packet.length = length - HEADER_BYTES - detour_bytes;
        if (pl_packet.length > DATA_BYTES || (uint8_t)(pl_packet.source - 1) >= PL_MOTES ||
            (uint8_t)(pl_packet.destination - 1) >= PL_MOTES)
            continue;
        if (pl_packet.destination == pl_self)
            return true;
        memcpy(&avoided, pl_packet.data + pl_packet.length, detour_bytes);
        forward(avoided);
    }
    return false;
}
