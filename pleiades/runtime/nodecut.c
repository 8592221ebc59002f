#include "nodecut.h"
#include "coordinator.h"
#include "migration.h"
#include "nodelocal.h"
#include "output.h"
#include <avr/io.h>
#include <setjmp.h>

enum ending { CONTINUES, SLEEPS, FORKS, ENDS, BREAKS, LACKS_VALUE, EXITS, OVERFLOWS };

/* What the running nodecut ended with. */
static struct {
    enum ending ending;
    uint16_t nodecut;
    uint8_t task;
    pl_set nodes;
    uint32_t period;
    const __flash struct pl_reference *lacking;
    const __flash char *place;
} next;

static jmp_buf abandoned;

void pl_continue_at(unsigned nodecut) { next.ending = CONTINUES, next.nodecut = nodecut; }

void pl_sleep(unsigned long period, unsigned nodecut)
{
    next.ending = SLEEPS, next.nodecut = nodecut, next.period = period;
}

void pl_cfor(pl_byte task, pl_nodeset nodes, unsigned nodecut)
{
    next.ending = FORKS, next.nodecut = nodecut, next.task = task, next.nodes = nodes.members;
}

void pl_end(void) { next.ending = ENDS; }

void pl_break(void) { next.ending = BREAKS; }

static void __attribute__((noreturn)) abandon(enum ending ending)
{
    next.ending = ending;
    longjmp(abandoned, 1);
}

void pl_exit(int status) { abandon(EXITS); }

void pl_check_stack(const __flash char *place)
{
    /* The linker defines both. */
    extern char __heap_start, pl_stack_margin;
    next.place = place;
    if (SP < (uint16_t)&__heap_start + (uint16_t)&pl_stack_margin)
        abandon(OVERFLOWS);
}

static void *value_of(uint8_t reference, bool will_write)
{
    void *value = pl_value(pl_current, reference, will_write);
    if (!value) {
        next.lacking = &NODECUT(pl_current)->references[reference];
        abandon(LACKS_VALUE);
    }
    return value;
}

void *pl_read(pl_byte reference) { return value_of(reference, false); }

void *pl_write(pl_byte reference) { return value_of(reference, true); }

static void compute(struct thread *thread)
{
    pl_load_frame(thread);
    pl_begin_output();
    pl_is_busy = true;
    if (!setjmp(abandoned)) {
        pl_serve_in_background(true);
        NODECUT(thread)->run();
    }
    pl_serve_in_background(false);
    pl_is_busy = false;
    pl_flush_output();
}

static void lack(struct thread *thread, const __flash struct pl_reference *reference)
{
    pl_node owner = pl_owner(thread, reference);
    thread->state = ENDED;
    thread->outcome = FAILED;
    if (!owner)
        pl_fail(reference->place, PL_TEXT(" is accessed at NULL\n"), 0);
    else if (!thread->lineage.level)
        pl_fail(reference->place, PL_TEXT(" has no default, and mote %u is dead\n"), pl_node_id(owner));
}

/* Returns the first that the thread lacks. Central variables come first, since they may name the motes. */
static uint8_t missing_lock(const struct thread *thread)
{
    const __flash struct pl_nodecut *nodecut = NODECUT(thread);
    for (uint8_t i = 0; i < nodecut->lock_count; i++)
        if (!pl_holds(thread, nodecut->locks[i]))
            return nodecut->locks[i];
    /* Within a nodecut, all threads take locks in one order. */
    uint8_t least = PL_NO_LOCK;
    for (uint8_t i = 0; i < nodecut->reference_count; i++) {
        const __flash struct pl_reference *reference = &nodecut->references[i];
        pl_node owner = pl_owner(thread, reference);
        if (!owner || reference->lock == PL_NO_LOCK)
            continue;
        uint8_t lock = reference->lock + (owner - 1) % PL_STRIPES;
        uint8_t wanted = lock | (reference->mode & PL_WRITE ? PL_EXCLUSIVE : 0);
        if (!pl_holds(thread, wanted) && (lock < (least & ~PL_EXCLUSIVE) || lock == least))
            least = wanted;
    }
    return least;
}

static void go_on(struct thread *thread)
{
    pl_save_frame(thread);
    thread->is_placed = false;
    if (next.ending == ENDS || next.ending == BREAKS) {
        thread->state = ENDED;
        thread->outcome = next.ending == BREAKS ? BROKE : FINISHED;
        return;
    }
    thread->nodecut = next.nodecut;
    if (next.ending == SLEEPS) {
        thread->state = SLEEPING;
        thread->deadline = pl_next_multiple(next.period);
    } else if (next.ending == FORKS) {
        pl_start_round(thread, next.task, &next.nodes);
    }
}

void pl_advance(struct thread *thread)
{
    uint8_t lock = missing_lock(thread);
    if (lock != PL_NO_LOCK)
        return pl_request(thread, lock);
    if (!pl_place(thread))
        return;
    pl_fetch(thread);
    if (thread->is_cancelled)
        return;
    compute(thread);
    if (next.ending == EXITS || next.ending == OVERFLOWS) {
        thread->awaits_lock = true; /* for good: nothing more of it may run */
        return next.ending == EXITS ? pl_stop() : pl_fail(next.place, PL_TEXT(" recursed too deeply for the RAM\n"), 0);
    }
    const __flash struct pl_reference *lacking = next.ending == LACKS_VALUE ? next.lacking : pl_write_back(thread);
    if (lacking)
        lack(thread, lacking);
    else
        go_on(thread);
}
