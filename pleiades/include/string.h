/* These are compiled with the program, so that the compiler sees what they read and write. */
#pragma once
#include <stddef.h>

void *memset(void *to, int byte, size_t count)
{
    while (count--)
        ((char *)to)[count] = byte;
    return to;
}

void *memcpy(void *to, const void *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memmove(void *to, const void *from, size_t count)
{
    if (to < from)
        return memcpy(to, from, count);
    while (count--)
        ((char *)to)[count] = ((const char *)from)[count];
    return to;
}

int memcmp(const void *one, const void *other, size_t count)
{
    for (const unsigned char *a = one, *b = other; count--; a++, b++)
        if (*a != *b)
            return *a - *b;
    return 0;
}

size_t strlen(const char *text)
{
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

int strncmp(const char *one, const char *other, size_t count)
{
    for (; count--; one++, other++)
        if (*one != *other || !*one)
            return (unsigned char)*one - (unsigned char)*other;
    return 0;
}

int strcmp(const char *one, const char *other) { return strncmp(one, other, -1); }

char *strcpy(char *to, const char *from)
{
    for (char *next = to; (*next++ = *from++);)
        ;
    return to;
}

char *strncpy(char *to, const char *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] = *from ? *from++ : 0;
    return to;
}

char *strcat(char *to, const char *from)
{
    strcpy(to + strlen(to), from);
    return to;
}

char *strchr(const char *text, int c)
{
    for (; *text != (char)c; text++)
        if (!*text)
            return NULL;
    return (char *)text;
}
