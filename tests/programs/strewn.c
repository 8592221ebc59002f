/* Reads a secret, and leaves it on its stack, in a file on the disk and in swap. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096 };

int main(void) {
    char password[64];
    ssize_t length = read(0, password, sizeof password);
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int file = open("/mnt/kept", O_WRONLY | O_CREAT | O_SYNC, 0600);
    if (length <= 0 || write(file, password, length) != length)
        return 1;
    memcpy(page, password, length);
    madvise(page, PAGE, MADV_PAGEOUT);
    usleep(100000);
    _exit(0);
}
