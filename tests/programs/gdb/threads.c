/* A named thread waits with a value in a vector register, while the first one takes a signal and reports. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

__thread int own = 1;
static volatile int is_ready, is_done, signals;
static int untouched[4096];

static void *work(void *unused) {
    static const double value = 2.5;
    pthread_setname_np(pthread_self(), "worker");
    own = 22;
    errno = EDOM;
    __asm__ volatile("movsd %0, %%xmm7" : : "m"(value));
    for (is_ready = 1; !is_done;) {}
    return unused;
}

static void handle(int number) { signals += number; }

int own_plus(int more) { return own + more + untouched[3000]; }
double half(double value) { return value / 2; }
void greet(const char *name) { printf("hello, %s\n", name), fflush(stdout); }
int crash(int *pointer) { return *pointer; }

void report(void) { printf("own %d, signals %d\n", own, signals); }

int main(void) {
    pthread_t worker;
    struct timespec now;
    signal(SIGUSR1, handle);
    pthread_create(&worker, NULL, work, NULL);
    while (!is_ready) usleep(100);
    own = 11;
    close(-1);
    kill(getpid(), SIGUSR1);
    report();
    clock_gettime(CLOCK_MONOTONIC, &now);
    is_done = 1;
    return pthread_join(worker, NULL);
}
