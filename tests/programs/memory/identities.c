// Makes more blocks at one address than a 32-bit pointer has identities. With an argument, it keeps a pointer to each.
#include <stdlib.h>

#define HIDE(pointer) ({ char *hidden = (pointer); __asm__ volatile("" : "+r"(hidden) : : "memory"); hidden; })

enum { IDENTITIES = 61440, BLOCKS = 2 * IDENTITIES + 100, SPAN = 50 };
static volatile char sink;
static char *volatile kept[BLOCKS];

// It reads around each turn at which the identities have gone round, 200 times in all.
__attribute__((noipa)) static void read_after_every_identity(void) {
    char *stale = HIDE(malloc(40));
    free(HIDE(stale));
    for (int i = 1; i < BLOCKS; i++) {
        char *p = HIDE(malloc(40));
        *HIDE(p) = 1;
        if (i >= SPAN && (i + SPAN) % IDENTITIES < 2 * SPAN) sink = *HIDE(stale);
        free(HIDE(p));
    }
}

int main(int count, char **arguments) {
    if (count == 1) read_after_every_identity();
    for (int i = 0; count > 1 && i <= IDENTITIES; i++) free(kept[i] = malloc(40));
}
