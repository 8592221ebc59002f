// Fences order a hand-over through a relaxed flag.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

static volatile int data;
static atomic_int flag;

static void *give(void *nothing) {
    data = 1;
    atomic_thread_fence(memory_order_release);
    atomic_fetch_add_explicit(&flag, 1, memory_order_relaxed);
    return nothing;
}

int main(void) {
    pthread_t giver;
    pthread_create(&giver, 0, give, 0);
    while (!atomic_load_explicit(&flag, memory_order_relaxed)) sched_yield();
    atomic_thread_fence(memory_order_acquire);
    data = 2;
    return pthread_join(giver, 0);
}
