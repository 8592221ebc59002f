#include "fork.h"
#include "locks.h"

static struct thread *coordinator_of(const struct iteration_id *id)
{
    EACH_THREAD(thread)
        if (thread->state == COORDINATING && !thread->is_cancelled && ARE_EQUAL(thread->round.id, id->round))
            return thread;
    return NULL;
}

struct thread *pl_heard_from(const struct iteration_id *id)
{
    struct thread *coordinator = coordinator_of(id);
    /* An iteration that breaks is the last in the serial order. */
    if (!coordinator || coordinator->round.breaker)
        return NULL;
    const struct pl_child *child = CHILD(coordinator, id->node);
    if (child->attempt != id->attempt || (child->state != RUNNING && child->state != WAITING))
        return NULL;
    pl_add(&coordinator->round.heard, id->node);
    return coordinator;
}

void pl_put_child_lineage(const struct thread *coordinator, pl_node node)
{
    struct lineage lineage = coordinator->lineage;
    lineage.iterations[lineage.level++] =
        (struct iteration_id){coordinator->round.id, node, CHILD(coordinator, node)->attempt};
    pl_put_lineage(&lineage);
}

static bool comes_with_fork(const __flash struct pl_central *variable)
{
    return variable->sharing == PL_COPIED || variable->sharing == PL_LOOSE;
}

enum status pl_fork(struct thread *coordinator, pl_node node, pl_node host)
{
    struct round *round = &coordinator->round;
    *CHILD(coordinator, node) = (struct pl_child){.state = RUNNING, .attempt = round->attempt};
    pl_add(&round->heard, node);
    pl_begin(FORK);
    pl_put_child_lineage(coordinator, node);
    PUT(pl_dead);
    pl_put_byte(round->task);
    EACH_VARIABLE(variable, &pl_tasks[round->task])
        if (comes_with_fork(variable))
            pl_put(coordinator->slot->frame + variable->parent_offset, variable->size);
    return pl_call(host);
}

enum status pl_handle_fork(void)
{
    struct lineage lineage;
    pl_take_lineage(&lineage);
    if (pl_is_cancelled(&lineage))
        return STALE;
    struct thread *thread = pl_allocate(&lineage, coordinator_of(OWN_ID(&lineage)));
    if (!thread)
        return FULL;
    pl_take_dead();
    thread->nodecut = pl_tasks[pl_take_byte()].entry;
    thread->slot->frame[0] = OWN_ID(&lineage)->node;
    EACH_VARIABLE(variable, TASK(thread)) {
        uint8_t *value = thread->slot->frame + variable->offset;
        if (comes_with_fork(variable))
            pl_take(value, variable->size);
        if (variable->sharing == PL_LOOSE)
            memcpy(value + variable->size, value, variable->size);
    }
    return OK;
}

void pl_join(struct thread *thread)
{
    pl_begin(JOIN);
    PUT(*OWN_ID(&thread->lineage));
    PUT(pl_dead);
    pl_put_byte(thread->outcome);
    EACH_VARIABLE(variable, TASK(thread)) {
        if (variable->sharing == PL_LOOSE)
            pl_put(thread->slot->frame + variable->offset, 2 * variable->size);
        if (variable->sharing != PL_LOCKED)
            continue;
        bool may_have_changed = pl_holds(thread, variable->lock | PL_EXCLUSIVE);
        pl_put_byte(may_have_changed);
        pl_put(thread->slot->frame + variable->offset, may_have_changed ? variable->size : 0);
    }
    pl_call(OWN_ID(&thread->lineage)->round.coordinator);
    thread->state = FREE;
}

/* Takes over only what the iteration changed, so that those which change different parts lose nothing. */
static void merge_loose(uint8_t *merged, const __flash struct pl_central *variable)
{
    const uint8_t *now = pl_skip(variable->size), *before = pl_skip(variable->size);
    const __flash uint8_t *unit = variable->units;
    for (uint16_t i = 0; i < variable->size; unit = unit[1] ? unit + 1 : variable->units) {
        if (*unit == PL_BITS)
            merged[i] ^= (merged[i] ^ now[i]) & (now[i] ^ before[i]);
        else if (memcmp(now + i, before + i, *unit))
            memcpy(merged + i, now + i, *unit);
        i += *unit == PL_BITS ? 1 : *unit;
    }
}

enum status pl_handle_join(void)
{
    struct iteration_id id;
    TAKE(id);
    struct thread *coordinator = pl_heard_from(&id);
    if (!coordinator)
        return STALE;
    pl_take_dead();
    enum outcome outcome = pl_take_byte();
    if (outcome == FAILED || outcome == LOST) {
        CHILD(coordinator, id.node)->state = outcome == FAILED ? HAS_FAILED : IS_LOST;
        return OK;
    }
    EACH_VARIABLE(variable, &pl_tasks[coordinator->round.task]) {
        if (variable->sharing == PL_LOOSE)
            merge_loose(coordinator->slot->frame + variable->parent_offset, variable);
        else if (variable->sharing == PL_LOCKED && pl_take_byte())
            pl_take(coordinator->slot->frame + variable->parent_offset, variable->size);
    }
    CHILD(coordinator, id.node)->state = DONE;
    pl_release_all(coordinator, id.node);
    if (outcome == BROKE)
        coordinator->round.breaker = id.node;
    return OK;
}
