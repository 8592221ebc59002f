#include "locks.h"

static struct pl_lock *entry(const struct thread *coordinator, uint8_t wanted)
{
    return &coordinator->slot->locks[wanted & ~PL_EXCLUSIVE];
}

bool pl_must_borrow(const struct thread *coordinator, uint8_t wanted)
{
    uint8_t owner_level = pl_tasks[coordinator->round.task].lock_levels[wanted & ~PL_EXCLUSIVE];
    return coordinator->lineage.level > owner_level && !pl_holds(coordinator, wanted);
}

bool pl_is_available(const struct thread *coordinator, pl_node child, uint8_t wanted)
{
    struct pl_lock lock = *entry(coordinator, wanted);
    pl_remove(&lock.holders, child);
    return !PL_LOCKS || IS_EMPTY(&lock.holders) || !(lock.is_exclusive || wanted & PL_EXCLUSIVE);
}

bool pl_has_lent(const struct thread *coordinator, pl_node child, uint8_t wanted)
{
    const struct pl_lock *lock = entry(coordinator, wanted);
    return pl_has(&lock->holders, child) && (lock->is_exclusive || !(wanted & PL_EXCLUSIVE));
}

void pl_lend(const struct thread *coordinator, pl_node child, uint8_t wanted)
{
    struct pl_lock *lock = entry(coordinator, wanted);
    pl_add(&lock->holders, child);
    lock->is_exclusive |= wanted & PL_EXCLUSIVE;
}

void pl_release_all(const struct thread *coordinator, pl_node child)
{
    for (uint8_t i = 0; i < pl_tasks[coordinator->round.task].lock_count; i++) {
        struct pl_lock *lock = entry(coordinator, i);
        pl_remove(&lock->holders, child);
        if (IS_EMPTY(&lock->holders))
            lock->is_exclusive = false;
    }
}
