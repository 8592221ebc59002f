/* Moving a thread to the mote where its next nodecut costs the fewest packets. */
#pragma once
#include "thread.h"

/* Returns whether the nodecut is to run here, now. */
bool pl_place(struct thread *thread);

enum status pl_handle_move(void);
