#include "output.h"
#include <stdarg.h>
#include <stdio.h>

#define IN_PROGRAM_SPACE(text) ((const char *)(uint16_t)(text))

void pl_begin_output(void) { pl_begin(PRINT); }

void pl_flush_output(void)
{
    pl_serve_in_background(false);
    if (pl_message_length())
        pl_call(PL_FIRST_MOTE);
    pl_begin_output();
    pl_serve_in_background(pl_is_busy);
}

static int put_character(char c, FILE *stream)
{
    if (pl_self == PL_FIRST_MOTE) {
        pl_serial_put(c);
        return 0;
    }
    pl_put_byte(c);
    if (pl_message_length() == DATA_BYTES)
        pl_flush_output();
    return 0;
}

static FILE serial = FDEV_SETUP_STREAM(put_character, NULL, _FDEV_SETUP_WRITE);

enum status pl_handle_print(void)
{
    while (pl_bytes_left())
        pl_serial_put(pl_take_byte());
    return OK;
}

int pl_printf(const __flash char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int count = vfprintf_P(&serial, IN_PROGRAM_SPACE(format), arguments);
    va_end(arguments);
    return count;
}

int pl_snprintf(char *buffer, unsigned size, const __flash char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int count = vsnprintf_P(buffer, size, IN_PROGRAM_SPACE(format), arguments);
    va_end(arguments);
    return count;
}

void pl_stop(void)
{
    pl_begin(STOP);
    pl_call(PL_FIRST_MOTE);
}

void pl_warn(const __flash char *place, const __flash char *format, int number)
{
    pl_begin_output();
    pl_printf(PL_TEXT("pleiades: %S"), place);
    pl_printf(format, number);
    pl_flush_output();
}

void pl_fail(const __flash char *place, const __flash char *format, int number)
{
    pl_warn(place, format, number);
    pl_stop();
}
