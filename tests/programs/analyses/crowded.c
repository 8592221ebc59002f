/* A thread reads one variable under each of so many locks. Where locks count, no such read stands for another. */
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t locks[5000];
static volatile long shared;

static void *read_under_each(void *count) {
    for (long i = 0; i < (long)count; i++) pthread_mutex_lock(locks + i), shared, pthread_mutex_unlock(locks + i);
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t reader;
    pthread_create(&reader, NULL, read_under_each, (void *)atol(arguments[1]));
    return pthread_join(reader, NULL);
}
