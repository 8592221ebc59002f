// Leaves a marker of its own in each kind of memory, says "ready", and spins. With an argument, it leaves out those
// that need drives, threads or a network.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { MARKER_SIZE = 24 };

int without_tables(int count);

char global_buffer[64];
char large_global[1 << 16];
volatile char wants_fault;
static char scratch[MARKER_SIZE];

// Byte by byte, so that the program's file holds no marker: "<<NAME>>", padded with dots.
__attribute__((noinline)) static void mark(volatile char *place, const char *name) {
    int length = 0;
    place[length++] = '<';
    place[length++] = '<';
    while (*name) place[length++] = *name++;
    place[length++] = '>';
    place[length++] = '>';
    while (length < MARKER_SIZE) place[length++] = '.';
}

static inline __attribute__((always_inline)) void send_marker(int file, const char *name) {
    mark(scratch, name);
    if (write(file, scratch, MARKER_SIZE) != MARKER_SIZE) abort();
    mark(scratch, "");
}

static char *map(int flags) {
    return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);
}

__attribute__((noinline)) static void *sleeper(void *unused) {
    char thread_buffer[MARKER_SIZE];
    mark(thread_buffer, "thread");
    mark(malloc(100), "arena");
    char vector[MARKER_SIZE];
    mark(vector, "vector");
    __asm__ volatile("movups %0, %%xmm15" : : "m"(vector) : "xmm15");
    pause();
    return unused;
}

__attribute__((noinline)) static void leave_dead_frame(void) {
    char dead_buffer[1 << 15];
    mark(dead_buffer, "dead");
}

// Has the kernel write to a page that is not there yet.
__attribute__((noinline)) static void fault(void) {
    uname((struct utsname *)map(MAP_PRIVATE));
    wants_fault = 0;
}

__attribute__((noinline)) void hold(void) {
    char local_buffer[MARKER_SIZE];
    mark(local_buffer, "local");
    leave_dead_frame();
    puts("almost");
    char *given_back = map(MAP_PRIVATE);
    mark(given_back + 2000, "free");
    munmap(given_back, 4096);
    puts("ready");
    fflush(stdout);
    for (;;) wants_fault ? fault() : (void)without_tables(3);
}

__attribute__((noinline)) static void hoard(void) {
    int ends[2];
    pthread_t thread;
    pthread_create(&thread, NULL, sleeper, NULL);
    mark(global_buffer, "global");
    mark(large_global + 40000, "bss");
    mark(malloc(100), "heap");
    mark(map(MAP_PRIVATE), "anonymous");
    mark((char *)malloc(1 << 20) + 500000, "large");
    mark(map(MAP_SHARED), "shared");
    send_marker(open("/tmp/notes.txt", O_WRONLY | O_CREAT, 0600), "file");
    if (pipe(ends) != 0) abort();
    send_marker(ends[1], "pipe");
    if (pipe(ends) != 0) abort();
    send_marker(ends[1], "drained");
    if (read(ends[0], scratch, MARKER_SIZE) != MARKER_SIZE) abort();
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    send_marker(ends[1], "socket");
    socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
    send_marker(ends[1], "received");
    int receiver = ends[0];
    int terminal = posix_openpt(O_RDWR);
    unlockpt(terminal);
    open(ptsname(terminal), O_RDWR | O_NOCTTY);
    send_marker(terminal, "tty");
    char *paged_out = map(MAP_PRIVATE);
    mark(paged_out, "swapped");
    madvise(paged_out, 4096, MADV_PAGEOUT);
    int kept = open("/mnt/folder/kept", O_WRONLY | O_CREAT, 0600);
    lseek(kept, 100000, SEEK_SET);
    send_marker(kept, "disk");
    int deleted = open("/mnt/deleted", O_WRONLY | O_CREAT | O_SYNC, 0600);
    send_marker(deleted, "deleted");
    fsync(kept);
    close(deleted);
    unlink("/mnt/deleted");
    usleep(100000);
    if (read(receiver, scratch, MARKER_SIZE) != MARKER_SIZE) abort();
}

int main(int count, char **arguments) {
    if (count == 1) hoard();
    hold();
}
