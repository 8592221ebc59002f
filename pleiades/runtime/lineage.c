#include "lineage.h"

/* The latest of each mote that can coordinate. A mote starts the next only when nothing is left of the last. */
static struct cancellation remembered[PL_DEPTH > 1 ? PL_MOTES : 1];

static struct cancellation *latest_of(const struct round_id *round)
{
    return &remembered[PL_DEPTH > 1 ? round->coordinator - 1 : 0];
}

void pl_put_lineage(const struct lineage *lineage)
{
    pl_put(lineage, 2 + lineage->level * sizeof(struct iteration_id));
}

void pl_take_lineage(struct lineage *lineage)
{
    memset(lineage, 0, sizeof *lineage);
    pl_take(lineage, 2);
    pl_take(lineage->iterations, lineage->level * sizeof(struct iteration_id));
}

bool pl_cancels(const struct cancellation *cancellation, const struct iteration_id *id)
{
    return ARE_EQUAL(cancellation->round, id->round) && id->attempt <= cancellation->attempt &&
           pl_has(&cancellation->nodes, id->node);
}

void pl_remember(const struct cancellation *cancellation) { *latest_of(&cancellation->round) = *cancellation; }

bool pl_is_cancelled(const struct lineage *lineage)
{
    for (uint8_t level = 0; level < lineage->level; level++)
        if (pl_cancels(latest_of(&lineage->iterations[level].round), &lineage->iterations[level]))
            return true;
    return false;
}
