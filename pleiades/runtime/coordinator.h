/* Running a cfor: forking its iterations, granting locks, and recovering from deadlocks and dead motes. */
#pragma once
#include "thread.h"

/* How many deadlocks this mote has resolved, for the debugger. */
extern uint16_t pl_deadlocks;

void pl_start_round(struct thread *thread, uint8_t task, const pl_set *nodes);
/* Does the next thing that the cfor needs. Returns false if there is none. */
bool pl_coordinate(struct thread *thread);

enum status pl_handle_lock(pl_node source);
enum status pl_handle_cancel(void);
