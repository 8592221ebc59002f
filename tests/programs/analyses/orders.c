// Two races with `free`, one inverted pair of locks, and hand-overs that are in order.
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <threads.h>
#include <unistd.h>

pthread_mutex_t inverted, other, gate, gated[2], tried[2];
int *volatile used_before, *volatile used_after, *volatile handed_back;
int through_pipe, through_socket, through_counter, joined;
int pipe_ends[2], sockets[2], counter;

static void both(pthread_mutex_t *first, pthread_mutex_t *second, int (*take)(pthread_mutex_t *)) {
    pthread_mutex_lock(first);
    if (take(second) == 0) pthread_mutex_unlock(second);
    pthread_mutex_unlock(first);
}

static void *locks(void *is_reversed) {
    int i = is_reversed != 0;
    both(i ? &other : &inverted, i ? &inverted : &other, pthread_mutex_lock);
    both(&tried[i], &tried[!i], pthread_mutex_trylock);
    pthread_mutex_lock(&gate), both(&gated[i], &gated[!i], pthread_mutex_lock), pthread_mutex_unlock(&gate);
    return 0;
}

static void *sends(void *unused) {
    eventfd_t one = 1;
    through_pipe = 1, handed_back[0] = 1, one = write(pipe_ends[1], "x", 1);
    through_socket = 1, one = send(sockets[1], "x", 1, 0);
    through_counter = 1, eventfd_write(counter, one);
    used_before[8] = 1, usleep(20000), used_after[8] = 1;
    return unused;
}

static int adds(void *unused) { return joined++, unused != 0; }

int main(void) {
    pthread_t thread;
    for (long reversed = 0; reversed < 2; reversed++) pthread_create(&thread, 0, locks, (void *)reversed), pthread_join(thread, 0);

    char byte;
    eventfd_t count;
    used_before = malloc(64), used_after = malloc(80), handed_back = malloc(96), counter = eventfd(0, 0);
    if (pipe(pipe_ends) || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets)) return 1;
    pthread_create(&thread, 0, sends, 0);
    if (read(pipe_ends[0], &byte, 1)) through_pipe++, free(handed_back);
    if (recv(sockets[0], &byte, 1, 0)) through_socket++;
    eventfd_read(counter, &count), through_counter++;
    usleep(5000);
    free(used_before);
    free(used_after);
    pthread_join(thread, 0);

    thrd_t adder;
    thrd_create(&adder, adds, 0), thrd_join(adder, 0), joined++;
}
