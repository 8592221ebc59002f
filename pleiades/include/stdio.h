/* printf, sprintf and snprintf are built into the compiler. */
#pragma once
#include <stddef.h>

int putchar(int c) { return printf("%c", c), (unsigned char)c; }

int puts(const char *text) { return printf("%s\n", text); }
