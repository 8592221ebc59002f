/* printf, on the serial line of the first mote, and the end of the program. */
#pragma once
#include "transport.h"

/* Text is collected in the outbox, so nothing else may be sent between these two. */
void pl_begin_output(void);
void pl_flush_output(void);

/* Prints "pleiades: PLACE" and the rest. `format` takes `number`. */
void pl_warn(const __flash char *place, const __flash char *format, int number);
/* The same, and stops the program. */
void pl_fail(const __flash char *place, const __flash char *format, int number);
void pl_stop(void);

enum status pl_handle_print(void);
