/* Two tasks under a timer that switches them, as FreeRTOS's port does. With FREERTOS, the kernel has its names too.
   With DEEP the second task outgrows its stack, and with SMASH the first overwrites a return address while it waits. */
#include <avr/interrupt.h>
#include <util/atomic.h>

#ifdef FREERTOS
#define current pxCurrentTCB
#define take xQueueSemaphoreTake
#define give xQueueGenericSend
#define signal xQueueGiveFromISR
#define await xQueueReceive
#endif

struct task {
    uint8_t *top;
    struct {
        uint16_t ticks;
        void *next, *previous, *owner, *list;
    } items[2];
    uint8_t priority, *stack;
};

struct {
    uint8_t spare[400], first[160], gap[400], second[160];
} memory;
uint8_t below[400] = {0}, one[160] = {0}, between[400] = {0}, two[160] = {0};
struct task tasks[2], *volatile current = &tasks[1];
volatile uint16_t careless, careful, locked, set_up, handed_over, overrun;
volatile uint8_t flag, small_count, mutex, full, empty;

#define EACH(operation, order) ".irp n," order "\n" operation " r\\n\n.endr\n"
#define UP "1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define DOWN "31,30,29,28,27,26,25,24,23,22,21,20,19,18,17,16,15,14,13,12,11,10,9,8,7,6,5,4,3,2,1"
#define TEXT(name) #name
#define POINT_AT(name) "lds r26," TEXT(name) "\nlds r27," TEXT(name) "+1\n"
#define RESTORE                                                                                                        \
    POINT_AT(current) "ld r28,X+\nout __SP_L__,r28\nld r29,X\nout __SP_H__,r29\n" EACH("pop", DOWN)                    \
    "pop r0\nout __SREG__,r0\npop r0\nret"

void choose(void) { current = current == tasks ? tasks + 1 : tasks; }

__attribute__((naked)) void yield(void)
{
    __asm__("push r0\nin r0,__SREG__\npush r0\n" EACH("push", UP) "clr r1\n" POINT_AT(current)
            "in r0,__SP_L__\nst X+,r0\nin r0,__SP_H__\nst X,r0\ncall choose\n" RESTORE);
}

ISR(TIMER2_OVF_vect, ISR_NAKED) { __asm__("call yield\nreti"); }

__attribute__((noinline, noclone)) uint8_t take(volatile uint8_t *lock)
{
    uint8_t is_free = 0;
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) { is_free = !*lock, *lock = 1; }
    return is_free;
}

__attribute__((noinline, noclone)) void give(volatile uint8_t *lock)
{
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) { *lock = 0; }
}

__attribute__((noipa)) uint8_t signal(volatile uint8_t *items)
{
    uint8_t had_room = 0;
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) { had_room = !*items, *items = 1; }
    return had_room;
}

__attribute__((noipa)) uint8_t await(volatile uint8_t *items)
{
    uint8_t had_one = 0;
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) { had_one = *items, *items = 0; }
    return had_one;
}

/* One word goes to and fro with two semaphores. The other is written again without waiting for its turn. */
__attribute__((noinline)) void produce(void)
{
    static uint8_t has_begun;
    if (!has_begun || await(&empty))
        has_begun = 1, handed_over++, signal(&full), overrun++;
}

__attribute__((noinline)) void consume(void)
{
    if (await(&full))
        handed_over += overrun, signal(&empty);
}

__attribute__((noinline)) void descend(uint8_t depth)
{
    volatile uint8_t frame[8];
    frame[0] = depth;
    if (depth)
        descend(depth - 1);
    frame[1] = frame[0];
}

__attribute__((noinline)) void share(void)
{
    careless += set_up, small_count = (small_count + 1) & 1;
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) { careful++; }
    if (take(&mutex))
        locked++, give(&mutex);
}

__attribute__((noinline)) void linger(void)
{
#ifdef SMASH
    volatile uint8_t *above = (uint8_t *)SP;
    __builtin_avr_delay_cycles(20000);
    above[2] ^= 0x80;
#endif
    __asm__("");
}

void first(void)
{
    for (;; flag = 1)
        share(), produce(), descend(2), linger();
}

void second(void)
{
    for (;; flag = 0) {
        share(), consume();
#ifdef DEEP
        descend(20);
#endif
    }
}

static void create(struct task *task, uint8_t *stack, void (*code)(void))
{
    uint8_t *top = stack + 159;
    *top-- = (uint16_t)code, *top-- = (uint16_t)code >> 8, *top-- = 0, *top-- = 0x80;
    task->top = top - 31, task->stack = stack, task->items[0].owner = task;
}

int main(void)
{
#ifdef FREERTOS
    create(tasks, memory.first, first), create(tasks + 1, memory.second, second);
#else
    create(tasks, one, first), create(tasks + 1, two, second);
#endif
    set_up = 1, TCCR2 = _BV(CS21), TIMSK = _BV(TOIE2);
    __asm__(RESTORE);
}
