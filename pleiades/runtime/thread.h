/* The threads on this mote, and their frames.
 *
 * A central variable has one address on every mote, so pointers survive a migration. A thread keeps its own values in
 * its frame, and they are copied to those addresses while one of its nodecuts runs. */
#pragma once
#include "lineage.h"

enum thread_state { FREE, READY, SLEEPING, COORDINATING, ENDED };

/* How an iteration ended. A lost one is tried again. */
enum outcome { FINISHED, BROKE, FAILED, LOST };

/* A thread's state as the coordinator of a cfor. */
struct round {
    struct round_id id;
    uint8_t task, attempt;
    uint8_t iterations, failures;
    pl_node breaker;
    pl_set heard; /* the iterations that gave a sign of life since the last check */
};

struct thread {
    enum thread_state state;
    struct lineage lineage;
    uint16_t nodecut;
    uint8_t held[2][PL_LOCK_BYTES]; /* for reading, and for writing */
    ticks_t reported;               /* when its coordinator last heard of it */
    ticks_t deadline;               /* to wake up, or to check on its iterations */
    bool is_placed, awaits_lock, is_cancelled;
    enum outcome outcome;
    struct round round;
    const __flash struct pl_slot *slot;
};

extern struct thread pl_threads[PL_SLOTS];
/* The one whose turn it is, if any. */
extern struct thread *pl_current;

#define EACH_THREAD(name) for (struct thread *name = pl_threads; name < pl_threads + PL_SLOTS; name++)
#define NODECUT(thread) (&pl_nodecuts[(thread)->nodecut])
#define TASK(thread) (&pl_tasks[NODECUT(thread)->task])
#define EACH_VARIABLE(variable, task)                                    \
    for (const __flash struct pl_central *variable = (task)->variables; \
         variable < (task)->variables + (task)->variable_count; variable++)

/* Takes a free slot that such a thread may use, or returns NULL. `parent` is its coordinator, if that is here. */
struct thread *pl_allocate(const struct lineage *lineage, const struct thread *parent);
struct thread *pl_find_thread(const struct lineage *lineage);

void pl_load_frame(const struct thread *thread);
void pl_save_frame(const struct thread *thread);

/* `lock` may have PL_EXCLUSIVE. */
bool pl_holds(const struct thread *thread, uint8_t lock);
/* Asks the thread's coordinator. The thread awaits the lock from then on. */
void pl_request(struct thread *thread, uint8_t lock);
enum status pl_handle_grant(void);

/* Threads spread the news of dead motes. */
void pl_take_dead(void);
