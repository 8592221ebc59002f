/* Has pages of each kind swapped out to the drive that it is given, and stops. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/swap.h>
#include <unistd.h>

enum { PAGE = 4096, BALLAST = 1 << 20 };

char *private, *shared, *zeros, *cached;

static char *paged_out(int flags, const char *text) {
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);
    strcpy(page, text);
    madvise(page, PAGE, MADV_PAGEOUT);
    return page;
}

static int is_in_ram(char *page) {
    unsigned char status = 1;
    mincore(page, PAGE, &status);
    return status & 1;
}

/* Newer kernels do not write a page of zeros, so its slot keeps what it had. */
static void fill_slots(const char *path) {
    static char filler[PAGE];
    memset(filler, 'x', PAGE);
    swapoff(path);
    int drive = open(path, O_WRONLY);
    for (off_t offset = PAGE; pwrite(drive, filler, PAGE, offset) == PAGE; offset += PAGE) {}
    fsync(drive);
    close(drive);
    swapon(path, 0);
}

int main(int count, char **arguments) {
    fill_slots(arguments[count - 1]);
    private = paged_out(MAP_PRIVATE, "private text");
    shared = paged_out(MAP_SHARED, "shared text");
    zeros = paged_out(MAP_PRIVATE, "");
    usleep(100000);
    /* The kernel keeps a copy until it needs the room. */
    while (is_in_ram(private) || is_in_ram(shared) || is_in_ram(zeros))
        mmap(NULL, BALLAST, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    cached = paged_out(MAP_PRIVATE, "cached text");
    printf("pages of %d at %p\n", getpid(), private);
    fflush(stdout);
    pause();
}
