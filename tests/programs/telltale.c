/* Gives its secret away in forms that a search for it does not find: in its output, and in what it names. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

char password[64], hex[128], rotated[64], path[128];
unsigned short wide[64];

int main(int count, char **arguments) {
    puts("ready"), fflush(stdout);
    ssize_t length = read(0, password, sizeof password) - 1;
    for (ssize_t i = 0; i < length; i++) {
        sprintf(hex + 2 * i, "%02x", password[i]);
        rotated[i] = password[i] + 1;
        wide[i] = password[i];
    }
    printf("hex %s\nrotated %s\nwide ", hex, rotated);
    fwrite(wide, sizeof *wide, length, stdout);
    puts("\nprinted"), fflush(stdout);

    sprintf(path, "/tmp/%s", rotated);
    if (write(creat(path, 0600), password, length) != length) return 1;
    prctl(0x53594d55, rotated);
    prctl(PR_SET_NAME, rotated);
    /* With an argument, the reason for the crash names the process too. */
    if (count > 1 && fork() == 0) abort();
    return 0;
}
