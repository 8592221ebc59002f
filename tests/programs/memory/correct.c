// What correct programs do that looks like a memory error.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <wchar.h>

#define CASE __attribute__((noipa)) static void
#define HIDE(pointer) ({ __typeof__(&*(pointer)) hidden = (pointer); __asm__ volatile("" : "+r"(hidden) : : "memory"); hidden; })
#define BRANCH(condition) ({ if (condition) __asm__ volatile("nop" : : : "memory"); })

static void *volatile kept, *volatile inside, *volatile kept_by_child;
static volatile int sink;

CASE bit_fields(void) {
    struct flags { unsigned ready : 1, other : 7, count : 5; } *flags = malloc(sizeof *flags);
    HIDE(flags)->ready = 1, HIDE(flags)->count = 3, HIDE(flags)->count++;
    BRANCH(HIDE(flags)->ready);
    BRANCH(HIDE(flags)->count == 4);
    free(flags);
}

// A compiler shifts left by adding a value to itself. The field's neighbours, which were never set, must stay out of it.
__attribute__((target("sse2"))) CASE doubling(void) {
    struct word { unsigned low : 15; int field : 16; unsigned top : 1; } *word = malloc(sizeof *word);
    HIDE(word)->field = -2;
    BRANCH(HIDE(word)->field == -2);
#define DOUBLED(code) ({ unsigned bits = *(volatile unsigned *)word; __asm__(code : "+a"(bits) : : "cc", "xmm0"); bits; })
    BRANCH(DOUBLED("add %0, %0") >> 16 == 7);
    BRANCH(DOUBLED("lea (%0, %0), %0") >> 16 == 7);
    BRANCH(DOUBLED("lea (%q0, %q0), %0") >> 16 == 7);
    BRANCH(DOUBLED("lea 1(%q0, %q0), %0") >> 16 == 7);
    BRANCH(DOUBLED("lea (%q0, %q0), %q0") >> 16 == 7);
    BRANCH(DOUBLED("stc; adc %0, %0") >> 16 == 7);
    BRANCH(DOUBLED("add %0, %0; sets %b0") & 1);
    BRANCH(DOUBLED("shr $16, %0; add %h0, %h0") >> 8 == 7);
    BRANCH(DOUBLED("sub %h0, %h0") & 0xff00);
    BRANCH(DOUBLED("movd %0, %%xmm0; paddd %%xmm0, %%xmm0; movd %%xmm0, %0") >> 16 == 7);
    BRANCH(DOUBLED("movd %0, %%xmm0; psubusb %%xmm0, %%xmm0; movd %%xmm0, %0"));
    free(word);
}

// Whichever bits of a byte are set, they are defined.
CASE flag_bytes(void) {
    for (int set = 1; set < 256; set++) {
        volatile unsigned char *byte = HIDE((unsigned char *)malloc(1));
        *byte |= set;
        for (int bit = 1; bit < 256; bit *= 2) BRANCH(*byte & set & bit);
        free((void *)byte);
    }
}

// Every length and alignment, in a block that ends with the string and in a longer one that was never filled.
CASE strings(void) {
    for (int length = 0; length < 140; length++)
        for (int slack = 0; slack < 200; slack += 100) {
            int skip = length % 7;
            char *start = malloc(skip + length + 1 + slack), *a = HIDE(start + skip), *b = HIDE((char *)malloc(2 * length + 1 + slack));
            memset(a, 'a', length), a[length] = 0, a = HIDE(a);
            strcpy(b, a), BRANCH(strcmp(a, HIDE(b))), BRANCH(strcasecmp(a, b)), BRANCH(strncmp(a, b, 500));
            BRANCH(strncmp(b, a, (size_t)HIDE((char *)-1)));
            BRANCH(memcmp(a, b, length)), BRANCH(strchr(a, 'z')), BRANCH(strrchr(a, 'a')), BRANCH(memchr(a, 0, length + 300));
            BRANCH(memrchr(a, 'z', length)), BRANCH(strnlen(a, 999) > 5), BRANCH(strspn(a, "abc") > 5), BRANCH(strcspn(a, "xyz") > 5);
            BRANCH(strstr(a, "aab")), BRANCH(strcasestr(a, "AAB")), BRANCH(memmem(a, length, "aab", 3)), BRANCH(strpbrk(a, "xy"));
            strcat(b, a), strncpy(HIDE(b), a, 2 * length + 1), BRANCH(HIDE(b)[2 * length]);
            memmove(b + length / 2, b, length), BRANCH(snprintf(0, 0, "%s %.3s %f", a, a, length / 3.0) > 5);
            wchar_t *wide = malloc((length + 1) * sizeof *wide + slack);
            wmemset(wide, 'w', length), wide[length] = 0, BRANCH(wcslen(HIDE(wide)) > 5), BRANCH(wcschr(wide, 'z'));
            free(start), free(b), free(wide);
        }
}

CASE growing(void) {
    char *p = 0, *blocker = 0;
    for (size_t size = 1, old = 0; size < 3000000; old = size, size += size / 2 + 1) {
        p = HIDE((char *)realloc(p, size)), memset(p + old, 1, size - old);
        free(blocker), blocker = HIDE((char *)malloc(size / 3));
        for (size_t at = 0; at < size; at += 1 + at / 50) BRANCH(HIDE(p)[at] != 1);
        BRANCH(p[size - 1] != 1);
    }
    free(p), free(blocker), malloc_trim(0), sink = mallinfo2().arena;
    p = HIDE((char *)calloc(1, 1 << 20)), BRANCH(p[700000]), free(p);
    p = malloc(13), HIDE(p)[malloc_usable_size(p) - 1] = 1, free(HIDE(p));
    p = aligned_alloc(256, 256), HIDE(p)[255] = 1, free(HIDE(p));
}

// Pointers that are made from those into a freed block, and that lead to where an earlier block was.
CASE rebasing(void) {
    long *old = malloc(64), *cursor = HIDE(old + 3), *scaled = HIDE(old + 5);
    memset(old, 0, 64);
    for (int round = 0; round < 40; round++) {
        long *new = HIDE((long *)malloc(64)), *aligned;
        volatile long bytes = (char *)new - (char *)old, elements = new - old;
        memcpy(new, old, 64), free(old), old = new;
        cursor = (long *)((char *)cursor + bytes), BRANCH(*HIDE(cursor));
        scaled = HIDE(new + (scaled + elements - new)), BRANCH(*scaled);
        if (posix_memalign((void **)&aligned, 16, 24) == 0) *HIDE(aligned) = 1, free(aligned);
    }
    old = HIDE((long *)realloc(old, 40)), BRANCH(*HIDE(old)), free(old);
}

// The child frees and reuses blocks in pages that it still shares with its parent.
CASE forking(void) {
    char *shared = malloc(40000);
    memset(shared, 1, 40000), shared = HIDE(shared);
    if (fork() == 0) {
        free(shared), shared = HIDE((char *)calloc(1, 30000));
        BRANCH(shared[20000]);
        free(shared), _exit(0);
    }
    wait(0);
    for (int at = 0; at < 40000; at += 100) BRANCH(shared[at] != 1);
    free(shared);
    // A shell's child allocates in its parent's heap. The kernel reads a path in words.
    if (vfork() == 0) kept_by_child = strdup("/no/such/file"), execl(kept_by_child, "", (char *)0), _exit(0);
    wait(0), free(kept_by_child);
}

static void *churn(void *unused) {
    void *blocks[20];
    for (int i = 0; i < 20; i++) blocks[i] = HIDE((char *)malloc(24 + 8 * i));
    for (int i = 0; i < 20; i++) free(blocks[i]);
    forking();
    return unused;
}

CASE threads(void) {
    for (int round = 0; round < 2; round++) {
        pthread_t thread;
        pthread_create(&thread, 0, churn, 0), pthread_join(thread, 0);
    }
}

static sigjmp_buf escape;
static ucontext_t outside, coroutine;
static void on_signal(int number) { siglongjmp(escape, number); }
static void yields(void) { for (int turn = 0;; turn++) { volatile int mine = turn; swapcontext(&coroutine, &outside), BRANCH(mine > 1); } }

CASE other_stacks(void) {
    signal(SIGSEGV, on_signal);
    if (!sigsetjmp(escape, 1)) *HIDE((int *)0) = 1;
    signal(SIGSEGV, SIG_DFL);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = malloc(30000), .ss_size = 30000};
    makecontext(&coroutine, yields, 0);
    for (int i = 0; i < 3; i++) swapcontext(&outside, &coroutine);
    free(coroutine.uc_stack.ss_sp);
}

int main(void) {
    kept = malloc(50), inside = (char *)malloc(50) + 20;
    bit_fields(), doubling(), flag_bytes(), strings(), growing(), rebasing(), forking(), threads(), other_stacks();
    puts("done");
}
