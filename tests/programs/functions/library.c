/* The functions that main.c calls. With INDIRECT, the loader picks their code. */
#include <stddef.h>
#include <sys/random.h>

#ifdef INDIRECT
#define DEFINE(name, parameters)                                  \
    static int name##_picked parameters;                          \
    static int name##_other parameters { return -1; }             \
    static void *pick_##name(void) { return other ? name##_other : name##_picked; } \
    int name parameters __attribute__((ifunc("pick_" #name)));    \
    static int name##_picked parameters
static volatile int other;
#else
#define DEFINE(name, parameters) __attribute__((noipa)) int name parameters
#endif

DEFINE(make_key, (unsigned char *key, size_t length)) { return getrandom(key, length, 0) < 0; }

DEFINE(digest, (const unsigned char *in, size_t length, unsigned char *out)) {
    for (size_t i = 0; i < 16; i++) {
        unsigned char sum = i;
        for (size_t j = 0; j < length; j++) sum = (sum ^ in[j]) * 167 + (sum >> 3);
        out[i] = sum;
    }
    return 0;
}
