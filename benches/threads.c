/* gcc -O2 -pthread. Two threads that share little, or one word all the time: `threads apart` or `threads together`. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 2, WORDS = 1 << 16, SORTS = 200, ADDS = 40000000 };
static long total;

static int compare(const void *a, const void *b) { return (*(uint32_t *)a > *(uint32_t *)b) - (*(uint32_t *)a < *(uint32_t *)b); }

static void *apart(void *seed) {
    uint32_t state = (uintptr_t)seed + 1, *words = malloc(WORDS * sizeof *words);
    for (int round = 0; round < SORTS; round++) {
        for (int i = 0; i < WORDS; i++) words[i] = state = state * 1664525 + 1013904223;
        qsort(words, WORDS, sizeof *words, compare);
        __atomic_fetch_add(&total, words[WORDS / 2], __ATOMIC_RELAXED);
    }
    return 0;
}

static void *together(void *seed) {
    uint64_t state = (uintptr_t)seed;
    for (int i = 0; i < ADDS; i++) {
        for (int step = 0; step < 4; step++) state = (state ^ state >> 7) * 5 + 1;
        __atomic_fetch_add(&total, state & 1, __ATOMIC_RELAXED);
    }
    return 0;
}

int main(int count, char **words) {
    pthread_t threads[THREADS];
    void *(*work)(void *) = count > 1 && !strcmp(words[1], "together") ? together : apart;
    for (long i = 0; i < THREADS; i++) pthread_create(threads + i, 0, work, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], 0);
    printf("%ld\n", total);
}
