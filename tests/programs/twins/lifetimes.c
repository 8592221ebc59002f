/* Makes 6,000 copies that are wiped at once, and then a shorter one that is held for five seconds. */
#include <string.h>
#include <unistd.h>

char scratch[64], held[64];

int main(void) {
    for (int i = 0; i < 6000; i++) {
        if (pread(0, scratch, 24, 0) <= 0) return 1;
        explicit_bzero(scratch, sizeof scratch);
    }
    if (pread(0, held, 20, 0) <= 0) return 1;
    sleep(5);
    explicit_bzero(held, sizeof held);
    return 0;
}
