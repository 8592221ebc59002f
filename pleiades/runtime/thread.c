#include "thread.h"

struct thread pl_threads[PL_SLOTS];
struct thread *pl_current;

static bool may_use(const __flash struct pl_slot *slot, const struct lineage *lineage, const struct thread *parent)
{
    if (slot->module != lineage->module || slot->level != lineage->level)
        return false;
    if (slot->use == PL_FOR_OWN)
        return OWN_ID(lineage)->node == pl_self;
    /* A module coordinates only on the first mote, so elsewhere its child's slot is spare. */
    if (slot->use == PL_FOR_CHILD)
        return parent == &pl_threads[slot->parent] || (slot->level == 1 && pl_self != PL_FIRST_MOTE);
    return true;
}

struct thread *pl_allocate(const struct lineage *lineage, const struct thread *parent)
{
    for (uint8_t i = 0; i < PL_SLOTS; i++) {
        struct thread *thread = &pl_threads[i];
        if (thread->state == FREE && may_use(&pl_slots[i], lineage, parent)) {
            memset(thread, 0, sizeof *thread);
            thread->state = READY;
            thread->lineage = *lineage;
            thread->reported = pl_now();
            thread->slot = &pl_slots[i];
            return thread;
        }
    }
    return NULL;
}

struct thread *pl_find_thread(const struct lineage *lineage)
{
    EACH_THREAD(thread)
        if (thread->state != FREE && !thread->is_cancelled && ARE_EQUAL(thread->lineage, *lineage))
            return thread;
    return NULL;
}

void pl_load_frame(const struct thread *thread)
{
    EACH_VARIABLE(variable, TASK(thread))
        memcpy(variable->address, thread->slot->frame + variable->offset, variable->size);
}

void pl_save_frame(const struct thread *thread)
{
    EACH_VARIABLE(variable, TASK(thread))
        memcpy(thread->slot->frame + variable->offset, variable->address, variable->size);
}

bool pl_holds(const struct thread *thread, uint8_t lock)
{
    return pl_bit(thread->held[lock >= PL_EXCLUSIVE], lock & ~PL_EXCLUSIVE);
}

void pl_request(struct thread *thread, uint8_t lock)
{
    thread->awaits_lock = true;
    pl_begin(LOCK);
    PUT(*OWN_ID(&thread->lineage));
    pl_put_byte(lock);
    if (pl_call(OWN_ID(&thread->lineage)->round.coordinator) != OK)
        thread->is_cancelled = true;
}

enum status pl_handle_grant(void)
{
    struct lineage lineage;
    pl_take_lineage(&lineage);
    struct thread *thread = pl_find_thread(&lineage);
    if (!thread)
        return STALE;
    uint8_t wanted = pl_take_byte(), lock = wanted & ~PL_EXCLUSIVE;
    pl_set_bit(thread->held[0], lock);
    pl_set_bit(thread->held[wanted >= PL_EXCLUSIVE], lock);
    EACH_VARIABLE(variable, TASK(thread))
        if (variable->lock == lock)
            pl_take(thread->slot->frame + variable->offset, variable->size);
    thread->awaits_lock = false;
    return OK;
}

void pl_take_dead(void)
{
    pl_add_all(&pl_dead, (const pl_set *)pl_skip(sizeof pl_dead));
    pl_remove(&pl_dead, pl_self);
}
