/* Reads the secret from the file that it is given, and wipes it. It may first "append" it there, or "move" the file. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
    static char key[64];
    const char *mode = count > 2 ? arguments[2] : "";
    int file = open(arguments[1], O_RDWR);
    ssize_t length = read(file, key, sizeof key);
    if (!strcmp(mode, "append") && pwrite(file, key, length, 100) != length) return 1;
    if (!strcmp(mode, "move") && rename(arguments[1], "/tmp/used")) return 1;
    explicit_bzero(key, sizeof key);
    return length <= 0;
}
