/* Keeps the secret in memfd_secret memory, and with WIPE wipes it. It aborts on a kernel that has none. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
    int file = syscall(SYS_memfd_secret, 0);
    if (file < 0 || ftruncate(file, 4096)) abort();
    char *password = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (password == MAP_FAILED) abort();
    ssize_t length = read(0, password, 128);
#ifdef WIPE
    explicit_bzero(password, 128);
#endif
    return length <= 8;
}
