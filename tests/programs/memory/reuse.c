// Each function named in `main` misses its block and hits another one that is in use.
#include <stdlib.h>

#define CASE __attribute__((noipa)) static void
#define HIDE(pointer) ({ char *hidden = (pointer); __asm__ volatile("" : "+r"(hidden) : : "memory"); hidden; })

enum { USES = 300, MANY = 70000 };
static volatile char sink;
static char *old[USES], *live[MANY];

CASE read_every_earlier_block(void) {
    for (int i = 0; i < USES; i++) free(HIDE(old[i] = malloc(40)));
    char *p = HIDE(malloc(40));
    p[3] = 1;
    for (int i = 0; i < USES; i++) sink = old[i][3];
    free(HIDE(p));
}
CASE write_through_a_bytewise_copy(void) {
    char *p = HIDE(malloc(56)), *copy;
    for (size_t i = 0; i < sizeof p; i++) ((volatile char *)HIDE((char *)&copy))[i] = HIDE((char *)&p)[i];
    free(p), p = HIDE(malloc(56)), *HIDE(copy) = 1, free(HIDE(p));
}
CASE write_into_the_next_block(void) {
    char *p = HIDE(malloc(328)), *next = HIDE(malloc(328));
    HIDE(p)[340] = 1, free(HIDE(p)), free(next);
}
// A 32-bit pointer has room for fewer identities than there are blocks here.
CASE read_among_many_blocks(void) {
    char *p = HIDE(malloc(72)), *stale = HIDE(p);
    for (int i = 0; i < MANY; i++) live[i] = malloc(8);
    free(p), p = HIDE(malloc(72)), *HIDE(p) = 1, sink = *HIDE(stale), free(HIDE(p));
}

int main(int count, char **arguments) {
    read_every_earlier_block(), write_through_a_bytewise_copy(), write_into_the_next_block();
    if (count > 1) read_among_many_blocks();
}
