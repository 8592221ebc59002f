/* Has a new copy at each of 100 marks. With an argument, another function makes the last. */
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

char slots[100][32];

__attribute__((noipa)) int known(char *to) { return pread(0, to, 24, 0) > 0; }
__attribute__((noipa)) int fresh(char *to) { return pread(0, to, 24, 0) > 0; }

int main(int count, char **arguments) {
    for (int i = 0; i < 100; i++) {
        if (!(count > 1 && i == 99 ? fresh : known)(slots[i])) return 1;
        prctl(0x53594d55, "held");
        explicit_bzero(slots[i], 32);
    }
    return 0;
}
