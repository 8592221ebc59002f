/* A daemon that holds a key in locked memory, says so, and waits. Its arguments name its other habits. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { PAGE = 4096 };

char *volatile block;

static int has(char **arguments, const char *habit) {
    return *arguments && (!strcmp(*arguments, habit) || has(arguments + 1, habit));
}

int main(int count, char **arguments) {
    (void)count;
    if (has(arguments, "detach") && (daemon(1, 1) || sleep(3))) return 1;
    char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!has(arguments, "unlocked") && mlock(pages, 2 * PAGE)) return 1;
    if (has(arguments, "dontdump") && madvise(pages, 2 * PAGE, MADV_DONTDUMP)) return 1;
    if (has(arguments, "undumpable") && prctl(PR_SET_DUMPABLE, 0)) return 1;
    /* The key straddles the two pages. */
    char *key = pages + PAGE - 10;
    ssize_t length = read(0, key, 64);
    if (has(arguments, "twice")) memcpy(pages, key, length);
    if (has(arguments, "heap") || has(arguments, "freed")) block = memcpy((char *)malloc(128) + 32, key, length);
    if (has(arguments, "freed")) free(block - 32);
    if (write(1, "ready\n", 6) != 6) return 1;
    pause();
}
