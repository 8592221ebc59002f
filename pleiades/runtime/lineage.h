/* The names of threads, and which of them have been cancelled. */
#pragma once
#include "transport.h"

/* One execution of a cfor. */
struct round_id {
    pl_node coordinator;
    uint32_t serial;
};

/* One try at one of its iterations. */
struct iteration_id {
    struct round_id round;
    pl_node node;
    uint8_t attempt;
};

/* A thread: a module, and the iterations that enclose it, from the outermost to the thread's own. */
struct lineage {
    uint8_t module, level;
    struct iteration_id iterations[PL_DEPTH];
};

#define OWN_ID(lineage) (&(lineage)->iterations[(lineage)->level - 1])
#define ARE_EQUAL(a, b) (!memcmp(&(a), &(b), sizeof(a)))

/* Ends the attempts up to `attempt` at some iterations, and everything that they forked. */
struct cancellation {
    struct round_id round;
    uint8_t attempt;
    pl_set nodes;
};

void pl_put_lineage(const struct lineage *lineage);
void pl_take_lineage(struct lineage *lineage);

bool pl_cancels(const struct cancellation *cancellation, const struct iteration_id *id);
/* A thread may be on its way here while it is cancelled, so the latest cancellations are kept. */
void pl_remember(const struct cancellation *cancellation);
bool pl_is_cancelled(const struct lineage *lineage);
