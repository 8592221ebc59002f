/* Makes its own key, and spells it out by branches before it wipes it. */
#include <string.h>
#include <sys/random.h>

volatile char bits[256];

__attribute__((noipa)) int generate(unsigned char *key) { return getrandom(key, 32, 0) == 32; }

int main(void) {
    static unsigned char key[32];
    if (!generate(key)) return 1;
#ifndef WIPE
    for (int i = 0; i < 256; i++)
        if (key[i / 8] >> i % 8 & 1) bits[i] = 1;
#endif
    explicit_bzero(key, sizeof key);
    return 0;
}
