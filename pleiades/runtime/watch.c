#include "watch.h"

pl_set pl_heard_modules;

static void probe(pl_node node, pl_set *missing, const pl_set *heard)
{
    if (pl_call(node) == OK)
        pl_remove_all(missing, (const pl_set *)ANSWER);
    pl_remove_all(missing, heard);
}

void pl_search(struct round_id round, pl_set *missing, const pl_set *heard, bool skips_self)
{
    pl_begin(PROBE);
    PUT(round);
    pl_remove_all(missing, heard);
    if (!skips_self)
        probe(pl_self, missing, heard);
    /* Most iterations are on their own motes. */
    for (pl_node node = 0; round.coordinator && (node = pl_next(missing, node));)
        probe(node, missing, heard);
    /* Twice, for a move that began before the search. */
    for (uint8_t pass = 0; pass < 2; pass++)
        EACH_MOTE(node)
            if (!IS_EMPTY(missing) && !(skips_self && node == pl_self))
                probe(node, missing, heard);
}

enum status pl_handle_probe(void)
{
    struct round_id round;
    TAKE(round);
    pl_set present = {};
    EACH_THREAD(thread) {
        const struct lineage *lineage = &thread->lineage;
        if (thread->state == FREE || thread->is_cancelled)
            continue;
        if (!lineage->level && !round.coordinator)
            pl_add(&present, lineage->module + 1);
        else if (lineage->level && ARE_EQUAL(OWN_ID(lineage)->round, round))
            pl_add(&present, OWN_ID(lineage)->node);
    }
    pl_answer(&present, sizeof present);
    return OK;
}

bool pl_report(struct thread *thread)
{
    const struct lineage *lineage = &thread->lineage;
    if (!pl_is_past(thread->reported + WATCH_PERIOD / 2))
        return true;
    thread->reported = pl_now();
    pl_begin(REPORT);
    pl_put_lineage(lineage);
    enum status status = pl_call(lineage->level ? OWN_ID(lineage)->round.coordinator : PL_FIRST_MOTE);
    return status == OK || !lineage->level;
}
