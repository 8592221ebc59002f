/* Running a thread's next nodecut: locks, then migration, then fetching, the code itself, and writing back. */
#pragma once
#include "thread.h"

void pl_advance(struct thread *thread);
