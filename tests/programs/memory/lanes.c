// Vector code computes with lanes that were never set. Only a function named `value_` uses one.
#include <immintrin.h>
#include <stdlib.h>

#define CASE __attribute__((noipa)) static void
#define BRANCH(condition) ({ if (condition) __asm__ volatile("nop" : : : "memory"); })

// The first lane is set, and so is the second's low byte.
__attribute__((noipa)) static __m128i half(void) {
    volatile int *p = malloc(16);
    p[0] = 7, *(volatile char *)&p[1] = 1;
    __m128i all = *(volatile __m128i *)p;
    free((void *)p);
    return all;
}
__attribute__((noipa)) static __m128i each(int value) { return _mm_set1_epi32(value); }
#define LANE(vector, index) _mm_extract_epi32(vector, index)

CASE unused(void) {
    __m128i a = half();
    BRANCH(LANE(_mm_add_epi32(_mm_xor_si128(_mm_slli_epi32(a, 3), each(5)), a), 0) == 1);
    BRANCH(LANE(_mm_add_epi32(a, each(1)), 1) & 0x80);
    BRANCH(LANE(_mm_and_si128(a, each(0xf0)), 1) == 3);
    BRANCH(LANE(_mm_andnot_si128(each(-1), a), 2) == 3);
    BRANCH(LANE(_mm_or_si128(a, each(-1)), 3) == -1);
    BRANCH(LANE(_mm_shuffle_epi8(a, each(0x01020304)), 3) == 3);
    BRANCH(LANE(_mm_slli_epi32(a, 24), 1) == 1 << 24);
}
CASE value_of_a_sum(void) { BRANCH(LANE(_mm_add_epi64(half(), each(1)), 2) == 1); }
CASE value_of_a_carry(void) { BRANCH(LANE(_mm_add_epi32(_mm_and_si128(half(), each(1)), each(1)), 2) & 2); }
CASE value_of_a_mask(void) { BRANCH(LANE(_mm_and_si128(half(), each(0x100)), 1) == 0); }
CASE value_of_a_complement(void) { BRANCH(LANE(_mm_andnot_si128(half(), each(0x100)), 1) == 0); }
CASE value_of_a_union(void) { BRANCH(LANE(_mm_or_si128(half(), each(~0x100)), 1) == -1); }
CASE value_of_a_shift(void) { BRANCH(LANE(_mm_srli_epi32(half(), 4), 1) & 0x10); }
CASE value_of_a_shuffle(void) { BRANCH(LANE(_mm_shuffle_epi8(half(), each(0x09090909)), 0) == 0); }

int main(void) {
    unused(), value_of_a_sum(), value_of_a_carry(), value_of_a_mask(), value_of_a_complement(), value_of_a_union();
    value_of_a_shift(), value_of_a_shuffle();
}
