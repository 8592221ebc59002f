#include "coordinator.h"
#include "fork.h"
#include "locks.h"
#include "nodelocal.h"
#include "output.h"
#include "watch.h"

#define IN(state) (1 << (state))
enum { ACTIVE = IN(RUNNING) | IN(WAITING), UNCOMMITTED = ACTIVE | IN(HAS_FAILED) | IN(IS_LOST) };

uint16_t pl_deadlocks;

static uint32_t rounds;

void pl_start_round(struct thread *thread, uint8_t task, const pl_set *nodes)
{
    thread->state = COORDINATING;
    thread->round = (struct round){.id = {pl_self, ((uint32_t)pl_boots << 24) + ++rounds}, .task = task};
    thread->deadline = pl_now() + WATCH_PERIOD;
    memset(thread->slot->locks, 0, pl_tasks[task].lock_count * sizeof(struct pl_lock));
    EACH_MOTE(node) {
        CHILD(thread, node)->state = pl_has(nodes, node) ? UNFORKED : DONE;
        thread->round.iterations += pl_has(nodes, node);
    }
}

static pl_set children_in(const struct thread *thread, uint16_t states)
{
    pl_set set = {};
    EACH_MOTE(node)
        if (states & IN(CHILD(thread, node)->state))
            pl_add(&set, node);
    return set;
}

/* Each coordinator starts at its own mote, so that they do not all turn to the same one. */
static pl_node first_in(const struct thread *thread, enum child_state state)
{
    pl_node node = pl_self;
    do {
        if (CHILD(thread, node)->state == state)
            return node;
        node = node == PL_MOTES ? 1 : node + 1;
    } while (node != pl_self);
    return 0;
}

static void set_states(const struct thread *thread, const pl_set *nodes, enum child_state state)
{
    for (pl_node node = 0; (node = pl_next(nodes, node));)
        CHILD(thread, node)->state = state;
}

/* Ends iterations wherever they are, and undoes their writes before anyone else gets their locks. */
static void cancel(struct thread *thread, pl_set nodes, enum child_state afterwards)
{
    if (IS_EMPTY(&nodes))
        return;
    struct cancellation cancellation = {thread->round.id, thread->round.attempt++, nodes};
    set_states(thread, &nodes, CANCELLING);
    pl_begin(CANCEL);
    PUT(cancellation);
    EACH_MOTE(node)
        if (!pl_tasks[thread->round.task].stays_home || node == pl_self || pl_has(&nodes, node))
            pl_call(node);
    for (pl_node node = 0; (node = pl_next(&nodes, node));)
        pl_release_all(thread, node);
    set_states(thread, &nodes, afterwards);
}

enum status pl_handle_cancel(void)
{
    struct cancellation cancellation;
    TAKE(cancellation);
    pl_remember(&cancellation);
    EACH_THREAD(thread)
        thread->is_cancelled |= pl_is_cancelled(&thread->lineage);
    if (PL_LOCKS)
        pl_undo(&cancellation);
    /* A message of a cancelled thread must not be under way when its locks go to others. */
    return pl_current && pl_is_cancelled(&pl_current->lineage) ? BUSY : OK;
}

/* Cancels iterations that a death has stopped. What has been printed cannot be undone, so the reader is told. */
static void undo_unfinished(struct thread *thread, pl_set nodes, enum child_state afterwards)
{
    const __flash struct pl_task *task = &pl_tasks[thread->round.task];
    bool has_printed = false;
    for (pl_node node = 0; task->lock_count && (node = pl_next(&nodes, node));)
        has_printed |= pl_has_lent(thread, node, PL_OUTPUT_LOCK);
    cancel(thread, nodes, afterwards);
    if (has_printed)
        pl_warn(task->place, PL_TEXT(" undid an iteration, but not what it printed\n"), 0);
}

static void finish(struct thread *thread)
{
    cancel(thread, children_in(thread, UNCOMMITTED), DONE);
    uint16_t iterator = pl_tasks[thread->round.task].variables[0].parent_offset;
    if (iterator != PL_NOWHERE)
        thread->slot->frame[iterator] = thread->round.breaker;
    thread->state = READY;
}

static void count_failures(struct thread *thread)
{
    struct round *round = &thread->round;
    pl_nodeset failed = {.members = children_in(thread, IN(HAS_FAILED))};
    round->failures += pl_count_nodes(failed);
    if (round->failures * 100 <= round->iterations * pl_tasks[round->task].tolerated_percent) {
        undo_unfinished(thread, failed.members, DONE);
        return;
    }
    finish(thread);
    thread->state = ENDED;
    thread->outcome = FAILED;
    if (!thread->lineage.level)
        pl_fail(pl_tasks[round->task].place, PL_TEXT(" aborted: %d of its iterations needed a dead mote\n"),
                round->failures);
}

static bool fork_next(struct thread *thread)
{
    pl_node node = first_in(thread, UNFORKED);
    if (node) {
        bool was_dead = pl_has(&pl_dead, node);
        enum status status = pl_fork(thread, node, node);
        /* A mote that died just now may have begun. */
        if (status != OK && CHILD(thread, node)->state != DONE)
            CHILD(thread, node)->state = status == DEAD && !was_dead ? IS_LOST : HOMELESS;
        return true;
    }
    node = first_in(thread, HOMELESS);
    if (!node)
        return false;
    EACH_THREAD(spare) {
        const __flash struct pl_slot *slot = &pl_slots[spare - pl_threads];
        if (spare->state == FREE && slot->use == PL_FOR_CHILD && &pl_threads[slot->parent] == thread)
            return pl_fork(thread, node, pl_self), true;
    }
    return false;
}

enum status pl_handle_lock(pl_node source)
{
    struct iteration_id id;
    TAKE(id);
    struct thread *thread = pl_heard_from(&id);
    if (!thread)
        return STALE;
    *CHILD(thread, id.node) = (struct pl_child){WAITING, id.attempt, pl_take_byte(), source};
    return OK;
}

static void grant(struct thread *thread, pl_node node)
{
    struct pl_child *child = CHILD(thread, node);
    pl_lend(thread, node, child->wanted);
    child->state = RUNNING;
    pl_add(&thread->round.heard, node);
    pl_begin(GRANT);
    pl_put_child_lineage(thread, node);
    pl_put_byte(child->wanted);
    EACH_VARIABLE(variable, &pl_tasks[thread->round.task])
        if (variable->lock == (child->wanted & ~PL_EXCLUSIVE))
            pl_put(thread->slot->frame + variable->parent_offset, variable->size);
    if (pl_call(child->host) != OK && child->state == RUNNING)
        child->state = IS_LOST;
}

static bool serve_request(struct thread *thread)
{
    EACH_MOTE(node) {
        const struct pl_child *child = CHILD(thread, node);
        if (child->state != WAITING)
            continue;
        if (!pl_must_borrow(thread, child->wanted)) {
            if (pl_is_available(thread, node, child->wanted))
                return grant(thread, node), true;
        } else if (!thread->awaits_lock) {
            return pl_request(thread, child->wanted), true;
        }
    }
    return false;
}

/* Every iteration waits for another. One goes on, and the rest run again later, one at a time. */
static void resolve_deadlock(struct thread *thread)
{
    pl_set victims = children_in(thread, IN(WAITING));
    pl_node survivor = pl_next(&victims, 0);
    /* What has been printed cannot be undone. */
    EACH_MOTE(node)
        if (pl_has_lent(thread, node, PL_OUTPUT_LOCK))
            survivor = node;
    pl_remove(&victims, survivor);
    pl_deadlocks++;
    cancel(thread, victims, DEFERRED);
}

static void look_for_lost(struct thread *thread)
{
    struct round *round = &thread->round;
    /* One that waits is noticed when it is granted its lock, or cancelled. */
    pl_set missing = children_in(thread, IN(RUNNING));
    pl_search(round->id, &missing, &round->heard, false);
    for (pl_node node = 0; (node = pl_next(&missing, node));)
        if (CHILD(thread, node)->state == RUNNING)
            CHILD(thread, node)->state = IS_LOST;
    round->heard = (pl_set){};
    thread->deadline = pl_now() + WATCH_PERIOD;
}

/* No iteration can move, and not for want of a lock from above. */
static bool is_stalled(const struct thread *thread) { return !first_in(thread, RUNNING) && !thread->awaits_lock; }

bool pl_coordinate(struct thread *thread)
{
    if (thread->round.breaker)
        finish(thread);
    else if (first_in(thread, HAS_FAILED))
        count_failures(thread);
    else if (first_in(thread, IS_LOST))
        undo_unfinished(thread, children_in(thread, IN(IS_LOST)), UNFORKED);
    else if (fork_next(thread) || serve_request(thread))
        return true;
    else if (pl_is_past(thread->deadline))
        look_for_lost(thread);
    else if (!is_stalled(thread))
        return false;
    else if (first_in(thread, WAITING))
        resolve_deadlock(thread);
    else if (first_in(thread, HOMELESS))
        return false;
    else if (first_in(thread, DEFERRED))
        CHILD(thread, first_in(thread, DEFERRED))->state = UNFORKED;
    else
        finish(thread);
    return true;
}
