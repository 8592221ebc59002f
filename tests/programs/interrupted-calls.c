// A handler runs at the end of each of three calls: one that fails, one that it interrupts, and one that is made again.
#include <signal.h>
#include <unistd.h>

static int ends[2];
static void ignore(int number) {}
static void feed(int number) { write(ends[1], "abc", 3); }

int main(void) {
    char bytes[77];
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = ignore}, 0);
    pipe(ends), close(ends[0]), write(ends[1], bytes, sizeof bytes);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, 0);
    pipe(ends), alarm(1), read(ends[0], bytes, sizeof bytes);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = feed, .sa_flags = SA_RESTART}, 0);
    alarm(1), read(ends[0], bytes, sizeof bytes);
}
