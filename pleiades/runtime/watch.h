/* Noticing threads that were lost with a mote.
 *
 * A thread does not say where it goes. Its coordinator asks the motes for each one that it has not heard of for a
 * timeout. So that the search cannot miss it, a thread that has been quiet for half that time reports before it moves. */
#pragma once
#include "thread.h"

/* The first mote watches modules as if they were the iterations of a round with this ID, numbered from 1. */
#define MODULES ((struct round_id){0})
extern pl_set pl_heard_modules;

/* Takes from `missing` the threads of the round that some mote holds, or that turn up in `heard` meanwhile. */
void pl_search(struct round_id round, pl_set *missing, const pl_set *heard, bool skips_self);
/* Returns false if the thread's coordinator has no more use for it. */
bool pl_report(struct thread *thread);

enum status pl_handle_probe(void);
