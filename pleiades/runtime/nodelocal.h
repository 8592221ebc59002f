/* Node-local variables: fetching them for a nodecut, writing them back, and undoing the writes of an iteration. */
#pragma once
#include "thread.h"

/* The mote that a reference of the thread's nodecut names. */
pl_node pl_owner(const struct thread *thread, const __flash struct pl_reference *reference);

/* Gets the values of the nodecut's references. One that cannot be had matters only if the nodecut uses it. */
void pl_fetch(struct thread *thread);
/* Returns NULL if it cannot be had. */
void *pl_value(const struct thread *thread, uint8_t reference, bool will_write);
/* Returns the reference that could not be written, or NULL. */
const __flash struct pl_reference *pl_write_back(struct thread *thread);

void pl_undo(const struct cancellation *cancellation);

enum status pl_handle_read(void);
enum status pl_handle_write(void);
