#include "lineage.h"

/* Every thread that coordinates on any one mote, and a few more, can be cancelling at once. */
enum { REMEMBERED = PL_SLOTS + 2 };

static struct cancellation remembered[REMEMBERED];
static uint8_t oldest;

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

void pl_remember(const struct cancellation *cancellation)
{
    remembered[oldest] = *cancellation;
    oldest = (oldest + 1) % REMEMBERED;
}

bool pl_is_cancelled(const struct lineage *lineage)
{
    for (uint8_t level = 0; level < lineage->level; level++)
        for (uint8_t i = 0; i < REMEMBERED; i++)
            if (pl_cancels(&remembered[i], &lineage->iterations[level]))
                return true;
    return false;
}
