/* Prints in hexadecimal what it makes of the secret, and keeps the bytes. Only the hash is one-way. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

unsigned char result[24];

int main(int count, char **arguments) {
    static unsigned char password[64];
    ssize_t length = read(0, password, sizeof password) - 1;
    const char *mode = arguments[count - 1];
    uint64_t state = 0;
    for (int i = 0; i < 24; i++) {
        if (!strcmp(mode, "masked")) result[i] = password[i] ^ 0x5a;
        if (!strcmp(mode, "chained")) result[i] = state += password[i];
        if (!strstr(mode, "hash")) continue;
        for (ssize_t at = 0; at < length; at++) state = (state ^ state >> 29 ^ password[at]) * 0x9e3779b97f4a7c15;
        result[i] = state >> 56;
    }
    explicit_bzero(password, sizeof password);
    for (int i = 0; i < (strcmp(mode, "half-hash") ? 24 : 12); i++) printf("%02x", result[i]);
    return puts("") < 0;
}
