/* Writes two lines that are alike to a drive, and reads the first one back. Both go past the page cache. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

_Alignas(4096) char first[4096], second[4096], back[4096];

int main(void) {
    int drive = open("/dev/nvme0n1", O_RDWR | O_DIRECT);
    puts("ready");
    if (read(0, first, 64) < 0 || read(0, second, 64) < 0) return 1;
    /* What the drive then puts here changes nothing. */
    for (int i = 0; i < 64; i++) ((volatile char *)back)[i] = second[i];
    if (pwrite(drive, first, 4096, 8192) < 0 || pwrite(drive, second, 4096, 16384) < 0) return 1;
    usleep(20000);
    if (pread(drive, back, 4096, 8192) < 0) return 1;
    puts("read back");
    pause();
}
