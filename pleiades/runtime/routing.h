/* The network layer: packets take a shortest path in the topology, around neighbours that do not answer. */
#pragma once
#include "radio.h"

enum { HEADER_BYTES = 6, DATA_BYTES = PAYLOAD_BYTES - HEADER_BYTES - PL_SET_BYTES };

/* The flag that routing owns: a set of motes to avoid follows the data. */
enum { HAS_DETOUR = 0x80 };

struct packet {
    uint8_t kind; /* below 0x40, which RFC 4944 keeps for protocols other than 6LoWPAN */
    uint8_t flags;
    pl_node source, destination;
    uint8_t boots, sequence; /* the caller's */
    uint8_t data[DATA_BYTES + PL_SET_BYTES];
    uint8_t length; /* of the data */
};

/* The one packet that is being read or written. */
extern struct packet pl_packet;

/* Sends it on its way, with no promise that it arrives. */
void pl_route(void);
/* Forwards the packets of others, until one is for this mote or there are no more. */
bool pl_receive(void);
/* Whether every path to the mote leads through dead ones. */
bool pl_is_cut_off(pl_node node);
