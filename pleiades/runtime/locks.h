/* A coordinator's table of locks. An iteration keeps each lock until it joins or is cancelled.
 *
 * A coordinator that is itself an iteration lends only what it holds, and keeps it when its children return it. */
#pragma once
#include "thread.h"

/* Whether the coordinator must first get the lock from its own. */
bool pl_must_borrow(const struct thread *coordinator, uint8_t wanted);
bool pl_is_available(const struct thread *coordinator, pl_node child, uint8_t wanted);
bool pl_has_lent(const struct thread *coordinator, pl_node child, uint8_t wanted);
void pl_lend(const struct thread *coordinator, pl_node child, uint8_t wanted);
void pl_release_all(const struct thread *coordinator, pl_node child);
