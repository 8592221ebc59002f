// Each function named in `main` has one memory error, and the last argument picks the ones that end the process.
// A name says what must be found in it: `read_`, `write_`, `free_`, `value_`, `output_` or `lost_`.
#define _GNU_SOURCE
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE __attribute__((noipa)) static void
// Keeps the compiler from knowing what a pointer is, and from making the last call a jump.
#define HIDE(pointer) ({ __typeof__(&*(pointer)) hidden = (pointer); __asm__ volatile("" : "+r"(hidden) : : "memory"); hidden; })
#define BRANCH(condition) ({ if (condition) __asm__ volatile("nop" : : : "memory"); })

static void *volatile kept;
static volatile int sink, ten = 10;
static char *block(size_t size) { return HIDE((char *)malloc(size)); }
static char *text(const char *from) { return HIDE(strdup(from)); }

CASE write_past_the_end(void) { char *p = block(10); *(volatile char *)(p + ten) = 1; free(p); }
CASE read_before_the_start(void) { char *p = block(24); sink = p[9 - ten]; free(p); }
CASE read_the_next_header(void) { char *p = block(24); sink = *(int *)(p + 24); free(p); }
CASE read_after_free(void) { char *p = block(64), *q = HIDE(p); free(p); sink = q[40]; }
CASE read_after_reuse(void) { char *p = block(64), *q = HIDE(p); free(p), p = block(64), p[40] = 1; sink = q[40]; free(HIDE(p)); }
CASE write_after_many_reuses(void) {
    char **list = (char **)block(ten * 8), **copy = (char **)block(ten * 8), *p = list[3] = block(48);
    for (int i = 0; i < 100; i++) free(p), p = block(48);
    memcpy(copy, HIDE(list), ten * 8), HIDE(copy)[3][ten] = 1;
    free(HIDE(p)), free(list), free(copy);
}
CASE read_a_string_after_reuse(void) { char *p = text("first"), *q = HIDE(p); free(p), p = text("other"); sink = strlen(q); free(p); }
CASE write_through_the_kernel_after_reuse(void) {
    char *p = block(200), *q = HIDE(p);
    int file = open("/proc/self/stat", O_RDONLY);
    free(p), p = block(200), sink = read(file, q, ten), close(file), free(p);
}
CASE read_an_empty_block(void) { char *p = block(0); sink = *p; free(p); }
CASE read_past_a_mapped_block(void) { char *p = block(300000); sink = p[300000]; free(p); }
CASE read_what_realloc_cut_off(void) { char *p = HIDE((char *)realloc(HIDE(calloc(1, 200)), 20)); sink = p[20]; free(p); }
CASE read_where_it_was_before_realloc(void) {
    char *p = block(40), *q = HIDE(p), *other = block(40), *moved = HIDE((char *)realloc(p, 4000));
    sink = q[30], free(moved), free(other);
}
CASE read_a_string_without_an_end(void) { char *p = block(5); memset(p, 'x', 5); sink = strlen(HIDE(p)); free(p); }
CASE write_a_string_with_no_room(void) { char *p = block(5), *from = text("hello"); strcpy(p, from); free(HIDE(p)), free(from); }
CASE write_with_memset(void) { char *p = block(ten * 10); memset(p, 0, ten * 10 + 1); free(HIDE(p)); }
CASE write_through_the_kernel(void) {
    char *p = block(10);
    int file = open("/proc/self/stat", O_RDONLY);
    sink = read(file, p, ten + 2), close(file), free(p);
}
CASE write_to_a_bad_buffer(void) { int file = open("/proc/self/stat", O_RDONLY); sink = read(file, HIDE((char *)64), ten), close(file); }
CASE write_over_with_strncat(void) { char *p = HIDE((char *)calloc(1, 64)); strcpy(p, "0123456789ab"); strncat(HIDE(p + 4), p, ten - 4); free(HIDE(p)); }
CASE write_over_the_source(void) { char *p = text("0123456789abcdefghij"); strcpy(p, HIDE(p + 3)); free(HIDE(p)); }
CASE write_over_with_memcpy(void) {
    char *p = HIDE((char *)calloc(1, 64));
    for (int i = 0; i < 100; i++) memmove(HIDE(p) + 4, p, ten * 3);
    memcpy(p + 4, p, ten * 3), free(HIDE(p));
}

CASE value_from_the_heap(void) { int *p = (int *)block(16); BRANCH(p[2] == 7); free(p); }
CASE value_from_the_stack(void) { int local[4]; BRANCH(HIDE(local)[2] == 7); }
CASE value_from_a_large_frame(void) { char local[400000]; BRANCH(HIDE(local)[200000] == 7); }
CASE value_from_alloca(void) { char *p = alloca(ten * 8); BRANCH(HIDE(p)[70] == 7); }
CASE value_from_an_untouched_page(void) { char *p = block(1 << 20); BRANCH(p[500000] == 7); free(p); }
CASE value_in_one_bit(void) { unsigned char *p = (unsigned char *)block(1); *p |= 0xfb; BRANCH(*HIDE(p) & 4); free(p); }
CASE value_after_arithmetic(void) { int *p = (int *)block(8); p[1] = p[0] * ten + 3; BRANCH(HIDE(p)[1] > 9); free(p); }
CASE value_in_floating_point(void) { double *p = (double *)block(8); BRANCH(*p * ten > 1.5); free(p); }
CASE value_as_an_index(void) { static char table[256]; unsigned char *p = (unsigned char *)block(1); sink = HIDE(table)[*p]; free(p); }
CASE value_that_realloc_moved(void) {
    char *p = block(100), *other = block(100);
    memset(p, 1, 50), p = HIDE((char *)realloc(HIDE(p), 5000));
    BRANCH(p[60] == 7);
    free(p), free(other);
}
CASE value_in_a_comparison(void) { char *p = block(8), *q = text("abcdefg"); p[0] = 'a'; sink = memcmp(HIDE(p), q, ten - 2); free(p), free(q); }
CASE value_as_a_descriptor(void) { int *p = (int *)block(4); sink = fsync(*p | 1 << 20); free(p); }

CASE output_of_padding(void) {
    struct record { char kind; long value; } *record = (struct record *)block(sizeof *record);
    int file = open("/dev/shm/record", O_WRONLY | O_CREAT, 0600);
    record->kind = 1, record->value = 2;
    sink = write(file, record, sizeof *record), close(file), unlink("/dev/shm/record"), free(record);
}

CASE lost_blocks(void) { for (int i = 0; i < 3; i++) kept = malloc(100); kept = 0; }
CASE lost_circle(void) { void **a = (void **)block(32), **b = (void **)block(32); *a = b, *b = a; kept = a, kept = 0; }
CASE read_in_a_thread(void) { char *p = block(7); sink = p[7]; free(p); }
static void *thread(void *unused) { read_in_a_thread(); return unused; }

// Valgrind cannot follow these two.
CASE value_from_shared_memory(char *shared) { BRANCH(shared[3] == 7); }
CASE value_from_a_pipe(int from) { char byte; sink = read(from, &byte, 1); BRANCH(byte == 7); }
CASE output_to_a_pipe(int to, char *bytes) { sink = write(to, bytes, 1); }
CASE between_processes(void) {
    char *shared = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int ends[2];
    if (pipe(ends)) exit(2);
    if (fork() == 0) {
        char *p = block(8);
        memcpy(shared, p, ten - 2), output_to_a_pipe(ends[1], p), free(p), _exit(0);
    }
    wait(0), value_from_a_pipe(ends[0]), value_from_shared_memory(shared);
}

CASE free_twice(void) { char *p = block(30), *q = HIDE(p); free(p), free(q); sink = 0; }
CASE free_after_reuse(void) { char *p = block(30), *q = HIDE(p); free(p), kept = block(30), free(q); sink = 0; }
CASE free_the_middle(void) { char *p = HIDE((char *)calloc(1, 64)); kept = p; free(HIDE(p + 16)); sink = 0; }
CASE write_to_nowhere(void) { *HIDE((int *)16) = 1; }

int main(int argc, char **argv) {
    if (argc > 1) {
        if (!strcmp(argv[1], "twice")) free_twice();
        if (!strcmp(argv[1], "reused")) free_after_reuse();
        if (!strcmp(argv[1], "middle")) free_the_middle();
        if (!strcmp(argv[1], "nowhere")) write_to_nowhere();
        if (!strcmp(argv[1], "between")) between_processes();
        return 0;
    }
    write_past_the_end(), read_before_the_start(), read_the_next_header(), read_after_free(), read_an_empty_block();
    read_past_a_mapped_block(), read_what_realloc_cut_off(), read_where_it_was_before_realloc();
    read_a_string_without_an_end(), write_a_string_with_no_room(), write_with_memset(), write_through_the_kernel();
    write_over_the_source(), write_over_with_memcpy(), write_over_with_strncat(), write_to_a_bad_buffer();
    read_after_reuse(), write_after_many_reuses(), read_a_string_after_reuse(), write_through_the_kernel_after_reuse();
    value_from_the_heap(), value_from_the_stack(), value_from_a_large_frame(), value_from_alloca();
    value_from_an_untouched_page(), value_in_one_bit(), value_after_arithmetic(), value_in_floating_point();
    value_as_an_index(), value_that_realloc_moved(), value_in_a_comparison(), value_as_a_descriptor();
    output_of_padding(), lost_blocks(), lost_circle();
    pthread_t other;
    pthread_create(&other, 0, thread, 0), pthread_join(other, 0);
    // Stale copies of the lost pointers lie here.
    char scrub[2000];
    memset(HIDE(scrub), 0, sizeof scrub), HIDE(scrub);
}
