// Works on a secret from standard input, in the way that the argument names.
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static unsigned char key[32], known[32], out[256], nonce[8];
static volatile size_t size = sizeof key;
volatile int result;

// A choice without a branch, whose result is as secret as its condition.
__attribute__((noipa)) static int choose(unsigned char secret) {
    int chosen = 3;
    __asm__("test %1, %1; cmovnz %2, %0" : "+r"(chosen) : "q"(secret), "r"(200));
    return chosen;
}

__attribute__((noipa)) static void look_up(int index) { result = out[index]; }

int main(int count, char **words) {
    if (count < 2 || sodium_init() < 0 || read(0, key, sizeof key) != sizeof key) return 1;
    if (!strcmp(words[1], "compare")) result = sodium_memcmp(key, known, size);
    if (!strcmp(words[1], "memcmp")) result = memcmp(key, known, size);
    if (!strcmp(words[1], "choose")) look_up(choose(key[0]));
    if (!strcmp(words[1], "publish")) {
        crypto_stream_chacha20_xor(out, out, sizeof out, nonce, key);
        if (write(1, out, sizeof out) > 0) look_up(out[0]);
    }
    if (!strcmp(words[1], "keep")) crypto_stream_chacha20(out, sizeof out, nonce, key), look_up(out[0]);
    return 0;
}
