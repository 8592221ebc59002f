/* Reads a key from a file and a passphrase from standard input. It wipes those that its other arguments name. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

char key[64], passphrase[64];

int main(int count, char **arguments) {
    if (read(open(arguments[1], O_RDONLY), key, sizeof key) <= 0) return 1;
    if (count > 2 && !strcmp(arguments[2], "skip")) return explicit_bzero(key, sizeof key), 0;
    if (read(0, passphrase, sizeof passphrase) <= 0) return 1;
    for (int i = 2; i < count; i++) explicit_bzero(strcmp(arguments[i], "key") ? passphrase : key, 64);
    return 0;
}
