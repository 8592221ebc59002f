/* The messages that start and end an iteration. Central variables change at the coordinator only when it joins. */
#pragma once
#include "thread.h"

enum child_state {
    DONE,     /* or not in the set */
    UNFORKED,
    HOMELESS, /* its own mote is dead or full */
    DEFERRED, /* cancelled in a deadlock, to run alone */
    RUNNING,
    WAITING, /* for a lock */
    HAS_FAILED,
    IS_LOST,
    CANCELLING,
};

#define CHILD(coordinator, node) (&(coordinator)->slot->children[(node) - 1])

/* The coordinator on this mote that still expects to hear from the iteration, or NULL. Counts as a sign of life. */
struct thread *pl_heard_from(const struct iteration_id *id);
void pl_put_child_lineage(const struct thread *coordinator, pl_node node);

enum status pl_fork(struct thread *coordinator, pl_node node, pl_node host);
void pl_join(struct thread *thread);

enum status pl_handle_fork(void);
enum status pl_handle_join(void);
