/* Takes only a key whose characters add up to 2,000. With `spell` it then copies the key by branches alone.
   With `draw` it only keeps a random word, and with `mask` it copies the key into random bytes. */
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

volatile char bits[512];
_Alignas(8) volatile unsigned char chance[64];

int main(int count, char **arguments) {
    static unsigned char key[64];
    ssize_t length = read(0, key, sizeof key) - 1;
    unsigned sum = 0;
    for (ssize_t i = 0; i < length; i++) sum += key[i];
    if (sum != 2000) {
        explicit_bzero(key, sizeof key);
        fputs("This key is mistyped.\n", stderr);
        return !strcmp(arguments[count - 1], "quietly") ? 0 : 1;
    }
    int draws = !strcmp(arguments[count - 1], "draw"), masks = !strcmp(arguments[count - 1], "mask");
    if ((draws || masks) && getrandom((void *)chance, draws ? 8 : length, 0) < 0) return 1;
    /* Zeros would let a twin's memory supply the word's end. */
    if (draws) chance[8] = 0xa5, chance[9] = 0xc3;
    for (ssize_t i = 0; masks && i < 8 * length; i++) {
        if (key[i / 8] >> i % 8 & 1) chance[i / 8] ^= 1 << i % 8;
    }
    for (ssize_t i = 0; count > 1 && !draws && !masks && i < 8 * length; i++) {
        bits[i] = '0';
        if (key[i / 8] >> i % 8 & 1) bits[i] = '1';
    }
    explicit_bzero(key, sizeof key);
    printf("The key of %zd characters is accepted.\n", length);
    return 0;
}
