#include "migration.h"
#include "nodelocal.h"
#include "watch.h"

/* How many bytes of a variable go with the thread. */
static uint16_t carried_bytes(const struct thread *thread, const __flash struct pl_central *variable)
{
    if (variable->sharing == PL_LOOSE)
        return 2 * variable->size;
    uint8_t index = variable - TASK(thread)->variables;
    bool is_live = NODECUT(thread)->live[index / 8] >> index % 8 & 1;
    return is_live && (variable->sharing != PL_LOCKED || pl_holds(thread, variable->lock)) ? variable->size : 0;
}

static void write_move(const struct thread *thread)
{
    ticks_t quiet = pl_now() - thread->reported;
    uint8_t quiet_share = quiet >= WATCH_PERIOD ? 128 : quiet * 128 / WATCH_PERIOD + 1;
    pl_begin(MOVE);
    pl_put_lineage(&thread->lineage);
    PUT(pl_dead);
    PUT(thread->nodecut);
    pl_put_byte(quiet_share);
    if (thread->lineage.level)
        PUT(thread->held);
    EACH_VARIABLE(variable, TASK(thread))
        pl_put(thread->slot->frame + variable->offset, carried_bytes(thread, variable));
}

enum status pl_handle_move(void)
{
    struct lineage lineage;
    pl_take_lineage(&lineage);
    if (pl_is_cancelled(&lineage))
        return STALE;
    struct thread *thread = pl_allocate(&lineage, NULL);
    if (!thread)
        return FULL;
    pl_take_dead();
    TAKE(thread->nodecut);
    thread->reported -= pl_take_byte() * WATCH_PERIOD / 128;
    if (lineage.level)
        TAKE(thread->held);
    EACH_VARIABLE(variable, TASK(thread))
        pl_take(thread->slot->frame + variable->offset, carried_bytes(thread, variable));
    thread->is_placed = true;
    return OK;
}

/* In calls times hops. */
static uint32_t cost_at(const struct thread *thread, pl_node host, uint8_t calls_to_move)
{
    const __flash struct pl_nodecut *nodecut = NODECUT(thread);
    uint32_t cost = calls_to_move * pl_hop_count(pl_self, host);
    cost += nodecut->trips_to_first_mote * pl_hop_count(host, PL_FIRST_MOTE);
    for (uint8_t i = 0; i < nodecut->reference_count; i++) {
        const __flash struct pl_reference *reference = &nodecut->references[i];
        pl_node owner = pl_owner(thread, reference);
        uint8_t directions = !!(reference->mode & PL_READ) + !!(reference->mode & PL_WRITE);
        if (owner && !pl_has(&pl_dead, owner))
            cost += directions * (1 + pl_nodelocals[reference->variable].size / DATA_BYTES) * pl_hop_count(host, owner);
    }
    return cost;
}

static pl_node cheapest_mote(const struct thread *thread)
{
    const __flash struct pl_nodecut *nodecut = NODECUT(thread);
    if (nodecut->placement == PL_ON_FIRST_MOTE)
        return PL_FIRST_MOTE;
    if (!PL_MIGRATES || !nodecut->reference_count)
        return pl_self;
    write_move(thread);
    uint8_t calls_to_move = 1 + (pl_message_length() - 1) / DATA_BYTES;
    /* On a tie a module moves, as it is likely to go on to a mote nearby. An iteration stays near its own. */
    uint32_t least = cost_at(thread, pl_self, calls_to_move) + !thread->lineage.level;
    pl_node cheapest = pl_self;
    for (uint8_t i = 0; i < nodecut->reference_count; i++) {
        pl_node owner = pl_owner(thread, &nodecut->references[i]);
        /* An unreliable write is cheaper than any move. */
        if (!owner || pl_has(&pl_dead, owner) || pl_nodelocals[nodecut->references[i].variable].source == PL_UNRELIABLE)
            continue;
        uint32_t cost = cost_at(thread, owner, calls_to_move);
        if (cost < least)
            least = cost, cheapest = owner;
    }
    return cheapest;
}

/* The mote may have taken the thread, and passed it on before it died. */
static void recover_from_dead_host(struct thread *thread)
{
    if (thread->lineage.level) {
        thread->state = ENDED;
        thread->outcome = LOST;
        return;
    }
    pl_set missing = {};
    pl_add(&missing, thread->lineage.module + 1);
    pl_search(MODULES, &missing, &(pl_set){}, true);
    if (IS_EMPTY(&missing))
        thread->state = FREE;
}

bool pl_place(struct thread *thread)
{
    pl_node host = thread->is_placed ? pl_self : cheapest_mote(thread);
    if (host == pl_self)
        return true;
    if (!pl_report(thread)) {
        thread->is_cancelled = true;
        return false;
    }
    write_move(thread);
    enum status status = pl_call(host);
    if (status == FULL)
        return NODECUT(thread)->placement != PL_ON_FIRST_MOTE;
    if (status == DEAD)
        recover_from_dead_host(thread);
    else
        thread->state = FREE;
    return false;
}
