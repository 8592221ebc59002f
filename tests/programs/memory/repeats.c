// `rep movsb` and `rep stosb` go through good pointers until they are compiled, and then through bad ones.
#include <stdlib.h>

#define CASE __attribute__((noipa)) static void
#define HIDE(pointer) ({ char *hidden = (pointer); __asm__ volatile("" : "+r"(hidden) : : "memory"); hidden; })

enum { BYTES = 200, ROUNDS = 300 };

CASE copy(char *to, const char *from, size_t count) {
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
}
CASE clear(char *to, size_t count) { __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(0) : "memory"); }

CASE write_with_movs(char *stale, char *good) { copy(stale + 3, good, 50), HIDE(good); }
CASE read_with_movs(char *stale, char *good) { copy(good, stale, BYTES), HIDE(good); }
CASE write_with_stos(char *stale) { clear(stale, BYTES), HIDE(stale); }
// The pointer has been copied to the stack and back, into a block.
CASE write_through_a_copy(char **place) { *HIDE(*place) = 1; }

int main(void) {
    char *first = HIDE(malloc(BYTES)), *second = HIDE(malloc(BYTES)), local[BYTES];
    char *stale = HIDE(malloc(BYTES));
    free(stale);
    char *reused = HIDE(malloc(BYTES));
    for (int i = 0; i < ROUNDS; i++) {
        clear(first, BYTES), clear(reused, BYTES), copy(second + i % 8, first + i % 5, BYTES - 8);
        *(char **)first = stale, copy(local, first, BYTES), copy(second, local, BYTES);
    }
    write_through_a_copy((char **)second);
    write_with_movs(stale, first), read_with_movs(stale, first), write_with_stos(stale);
    free(first), free(second), free(reused);
}
