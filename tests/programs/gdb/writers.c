/* Each variable is changed by something other than a plain store. The disk's first bytes are "disk". */
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

char source[256], target[256];
int by_kernel[2], *shared, *dropped;
_Alignas(4096) char sector[4096];

void ready(void) {}

int main(void) {
    shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    dropped = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *dropped = 9;
    memset(source, 'x', sizeof source);
    ready();
    void *to = target, *from = source;
    size_t count = sizeof source;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory"); /* copies */
    if (pipe(by_kernel)) return 1;
    if (fork() == 0) _exit((*shared = 42) == 0);
    wait(NULL);
    if (read(open("/dev/nvme0n1", O_RDONLY | O_DIRECT), sector, sizeof sector) < 0) return 1;
    madvise(dropped, 4096, MADV_DONTNEED);
    ready();
}
