/* Keeps a copy of the secret for each argument, in memory that is "locked", "hidden" from core dumps too, or "plain". */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int count, char **arguments) {
    for (int index = 1; index < count; index++) {
        char *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (strcmp(arguments[index], "plain") && mlock(page, 4096)) return 1;
        if (!strcmp(arguments[index], "hidden") && madvise(page, 4096, MADV_DONTDUMP)) return 1;
        if (pread(0, page, 24, 0) != 24) return 1;
    }
    return 0;
}
