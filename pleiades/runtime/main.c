/* The scheduler. Threads take turns, a nodecut at a time, and the mote sleeps when none has anything to do. */
#include "coordinator.h"
#include "epoch.h"
#include "fork.h"
#include "migration.h"
#include "nodecut.h"
#include "nodelocal.h"
#include "output.h"
#include "watch.h"

/* A mote that was told to stop still answers for so long, in case its answer was lost. */
enum { LINGER_TICKS = 1024 };

/* On the first mote. */
static pl_set running_modules;
static ticks_t next_watch;

static enum status handle_report(void)
{
    struct lineage lineage;
    pl_take_lineage(&lineage);
    if (lineage.level)
        return pl_heard_from(OWN_ID(&lineage)) ? OK : STALE;
    pl_add(&pl_heard_modules, lineage.module + 1);
    return OK;
}

enum status pl_handle(enum kind kind, pl_node source)
{
    switch (kind) {
    case READ: return pl_handle_read();
    case WRITE: return pl_handle_write();
    case FORK: return pl_handle_fork();
    case MOVE: return pl_handle_move();
    case LOCK: return pl_handle_lock(source);
    case GRANT: return pl_handle_grant();
    case JOIN: return pl_handle_join();
    case CANCEL: return pl_handle_cancel();
    case REPORT: return handle_report();
    case PROBE: return pl_handle_probe();
    case PRINT: return pl_is_stopping ? STALE : pl_handle_print();
    case STOP: return pl_is_stopping = true, OK;
    }
    return STALE;
}

static void start_modules(void)
{
    for (uint8_t module = 0; module < PL_MODULES; module++) {
        struct thread *thread = pl_allocate(&(struct lineage){.module = module}, NULL);
        thread->nodecut = pl_tasks[module].entry;
        thread->state = SLEEPING;
        thread->deadline = PL_START;
        pl_save_frame(thread);
        pl_add(&running_modules, module + 1);
    }
}

static void watch_modules(void)
{
    pl_set missing = running_modules;
    pl_search(MODULES, &missing, &pl_heard_modules, false);
    if (!IS_EMPTY(&missing))
        pl_fail(pl_tasks[pl_next(&missing, 0) - 1].place, PL_TEXT(" was lost with the mote that ran it\n"), 0);
    pl_heard_modules = (pl_set){};
    next_watch = pl_now() + WATCH_PERIOD;
}

static void end(struct thread *thread)
{
    if (thread->lineage.level)
        return pl_join(thread);
    thread->state = FREE;
    pl_remove(&running_modules, thread->lineage.module + 1);
    pl_is_stopping |= pl_self == PL_FIRST_MOTE && IS_EMPTY(&running_modules);
}

/* Returns whether it did anything. */
static bool step(struct thread *thread)
{
    if (thread->state == FREE)
        return false;
    /* While a module is here, the first mote has news of it. */
    if (!thread->lineage.level && pl_self == PL_FIRST_MOTE) {
        thread->reported = pl_now();
        pl_add(&pl_heard_modules, thread->lineage.module + 1);
    }
    if (thread->is_cancelled)
        thread->state = FREE;
    else if (thread->state == COORDINATING)
        return pl_coordinate(thread);
    else if (thread->state == ENDED)
        end(thread);
    else if (thread->state == SLEEPING && pl_is_past(thread->deadline))
        thread->state = READY;
    else if (thread->state == READY && !thread->awaits_lock)
        pl_advance(thread);
    else
        return false;
    return true;
}

static ticks_t next_deadline(void)
{
    ticks_t earliest = pl_self == PL_FIRST_MOTE ? next_watch : pl_now() + WATCH_PERIOD;
    EACH_THREAD(thread)
        if ((thread->state == SLEEPING || thread->state == COORDINATING) && (int32_t)(thread->deadline - earliest) < 0)
            earliest = thread->deadline;
    return earliest;
}

/* The farthest go first, while the others still relay. */
static void stop_others(void)
{
    pl_begin(STOP);
    for (uint8_t hops = PL_MOTES; hops; hops--)
        EACH_MOTE(node)
            if (pl_hop_count(pl_self, node) == hops)
                pl_call(node);
}

int main(void)
{
    pl_board_start();
    pl_self = pl_node_with_id(mote_id);
    if (!pl_self) {
        pl_self = PL_FIRST_MOTE;
        pl_printf(PL_TEXT("pleiades: mote %u is not in the topology that this was compiled for\n"), mote_id);
        pl_power_off();
    }
    pl_radio_start();
    if (pl_self == PL_FIRST_MOTE) {
        pl_start_epoch();
        start_modules();
    }

    while (!pl_is_stopping) {
        bool has_worked = pl_serve();
        EACH_THREAD(thread) {
            pl_current = thread;
            has_worked |= !pl_is_stopping && step(thread);
        }
        pl_current = NULL;
        if (pl_self == PL_FIRST_MOTE && !pl_is_stopping && pl_is_past(next_watch))
            watch_modules();
        else if (!has_worked)
            pl_doze(next_deadline());
    }

    if (pl_self == PL_FIRST_MOTE)
        stop_others();
    for (ticks_t end = pl_now() + LINGER_TICKS; !pl_is_past(end); pl_doze(end))
        pl_serve();
    pl_radio_stop();
    pl_end_epoch();
    pl_power_off();
}
