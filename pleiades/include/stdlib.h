/* exit is built into the compiler. */
#pragma once
#include <stddef.h>

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 32767

int abs(int value) { return value < 0 ? -value : value; }

long labs(long value) { return value < 0 ? -value : value; }

static unsigned long __rand_state = 1;

void srand(unsigned seed) { __rand_state = seed; }

int rand(void)
{
    __rand_state = __rand_state * 1103515245 + 12345;
    return __rand_state >> 16 & RAND_MAX;
}

long atol(const char *text)
{
    long value = 0;
    while (*text == ' ' || (*text >= '\t' && *text <= '\r'))
        text++;
    int is_negative = *text == '-';
    for (text += is_negative || *text == '+'; *text >= '0' && *text <= '9'; text++)
        value = 10 * value + (*text - '0');
    return is_negative ? -value : value;
}

int atoi(const char *text) { return atol(text); }

/* An insertion sort: arrays are short, and it needs no stack. */
void qsort(void *base, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    char *first = base;
    for (size_t sorted = 1; sorted < count; sorted++)
        for (char *item = first + sorted * size; item > first && compare(item - size, item) > 0; item -= size)
            for (char *byte = item; byte < item + size; byte++) {
                char other = *(byte - size);
                *(byte - size) = *byte;
                *byte = other;
            }
}
