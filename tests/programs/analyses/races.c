/* Races and their correct twins. Each case runs two threads, and has a variable of its own name. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sem.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, other_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t readers = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_barrier_t barrier;
static sem_t semaphore;

int unguarded, guarded, two_locks, lucky_order, handed_over, is_ready, published, published_on_heap, posted, phased;
int initialised, read_locked, write_locked, joined, read_only = 7;
char neighbours[2], copied[64];
atomic_int counter, flag;
struct box { int plain; atomic_int flag; } *box;
volatile size_t length = sizeof copied;
_Thread_local volatile int seen;

#define LOCKED(mutex, statement) (pthread_mutex_lock(&mutex), statement, pthread_mutex_unlock(&mutex))

static void initialise(void) { initialised = 1; }

static void no_lock(int second) { unguarded++; }
static void one_lock(int second) { LOCKED(lock, guarded++); }
static void different_locks(int second) { second ? LOCKED(other_lock, two_locks++) : LOCKED(lock, two_locks++); }
static void atomic_counter(int second) { counter++; }
static void only_reads(int second) { seen = read_only + joined; }
static void own_bytes(int second) { neighbours[second]++; }
static void library_copy(int second) { memset(copied, second, length); }
static void heap_member(int second) { box->plain++; }
static void one_time(int second) { pthread_once(&once, initialise), seen = initialised; }
static void printing(int second) { printf("%d\n", second); }

static void lock_in_between(int second)
{
    if (second)
        LOCKED(lock, seen = 0), lucky_order++;
    else
        lucky_order++, LOCKED(lock, seen = 0);
}

static void hand_over(int second)
{
    if (!second) {
        handed_over = 1;
        LOCKED(lock, (is_ready = 1, pthread_cond_signal(&condition)));
        return;
    }
    pthread_mutex_lock(&lock);
    while (!is_ready)
        pthread_cond_wait(&condition, &lock);
    pthread_mutex_unlock(&lock);
    handed_over++;
}

static void atomic_global(int second)
{
    if (!second) {
        published = 1;
        atomic_store_explicit(&flag, 1, memory_order_release);
        return;
    }
    while (!atomic_load_explicit(&flag, memory_order_acquire))
        usleep(100);
    published++;
}

static void atomic_on_heap(int second)
{
    if (!second) {
        published_on_heap = 1;
        atomic_store_explicit(&box->flag, 1, memory_order_release);
        return;
    }
    while (!atomic_load_explicit(&box->flag, memory_order_acquire))
        usleep(100);
    published_on_heap++;
}

static void with_semaphore(int second) { second ? (sem_wait(&semaphore), posted++) : (posted++, sem_post(&semaphore)); }

static void with_barrier(int second)
{
    for (int round = 0; round < 4; round++) {
        if (round % 2 == second)
            phased++;
        pthread_barrier_wait(&barrier);
    }
}

static void reader_writes(int second) { pthread_rwlock_rdlock(&readers), read_locked++, pthread_rwlock_unlock(&readers); }

static void writer_writes(int second)
{
    second ? (pthread_rwlock_rdlock(&readers), seen = write_locked) : (pthread_rwlock_wrlock(&readers), write_locked++);
    pthread_rwlock_unlock(&readers);
}

static void reused_block(int second)
{
    for (int i = 0; i < 4; i++) {
        volatile int *block = malloc(4096);
        *block = second;
        free((void *)block);
    }
}

static void (*running)(int);
static int turns;

/* The second thread waits for the first, through bare system calls that tell no detector so. */
static void *start(void *second)
{
    /* Those that wait for one another in their own way need no turns. */
    int takes_turns = running != with_barrier && running != hand_over && running != atomic_on_heap;
    if (second && takes_turns)
        syscall(SYS_semop, turns, &(struct sembuf){.sem_op = -1}, 1);
    running(second != NULL);
    if (!second && takes_turns)
        syscall(SYS_semop, turns, &(struct sembuf){.sem_op = 1}, 1);
    return NULL;
}

int main(void)
{
    void (*cases[])(int) = {
        no_lock,       one_lock,       different_locks, atomic_counter, only_reads,    own_bytes,
        library_copy,  heap_member,    one_time,        printing,       hand_over,     lock_in_between,
        atomic_global, atomic_on_heap, with_semaphore,  with_barrier,   reader_writes, writer_writes,   reused_block,
    };
    if ((turns = semget(IPC_PRIVATE, 1, 0600)) < 0)
        return 1;
    box = calloc(1, sizeof *box);
    sem_init(&semaphore, 0, 0);
    pthread_barrier_init(&barrier, NULL, 2);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        pthread_t first, second;
        running = cases[i];
        joined++;
        pthread_create(&first, NULL, start, NULL);
        pthread_create(&second, NULL, start, &first);
        pthread_join(first, NULL);
        pthread_join(second, NULL);
    }
    return semctl(turns, 0, IPC_RMID);
}
