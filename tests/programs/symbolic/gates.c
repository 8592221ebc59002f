/* Places that only certain inputs reach, each behind another obstacle. It reads a file if it is given one. */
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PLACE(name) __attribute__((noinline)) void name(void) { puts(#name); }
PLACE(keyword) PLACE(table) PLACE(number) PLACE(span) PLACE(piped) PLACE(never) PLACE(rounded)

static const char alphabet[] = "qwertyuiopasdfghjklzxcvbnm012345";

int main(int count, char **arguments) {
    static char text[64];
    FILE *file = count > 1 ? fopen(arguments[1], "r") : stdin;
    if (!file || !fread(text, 1, sizeof text - 1, file)) return 2;
    int ends[2];
    uint32_t word;
    volatile uint8_t small = text[1];
    switch (text[0]) {
#ifdef LIBRARY
    case 'k':
        if (!strcmp(text + 1, "sesame")) keyword();
        break;
    case 'n':
        if (atoi(text + 1) == -4711) number();
        break;
    case 's':
        if (strspn(text + 1, "xyz") == 3 && strlen(text) == 5) span();
        break;
#endif
#ifdef FLOAT
    case 'f':
        if (small * 0.5 == 21.0) rounded();
        break;
#endif
    case 't':
        if (alphabet[text[1] & 31] == 'z' && isupper((unsigned char)text[2])) table();
        break;
    case 'p':
        if (pipe(ends) || write(ends[1], text + 1, 4) != 4 || read(ends[0], &word, 4) != 4) return 2;
        if (word * 3 == 0x12345678) piped(); /* through the kernel */
        break;
    case 'u':
        if (small > 200 && small * 2 < 300) never();
        break;
    case 'd':
        return 1000 / (small - 77); /* divides */
    case 'w':
        if (small == 9) *(volatile int *)(uintptr_t)small = 1; /* writes */
        break;
    }
    return 0;
}
