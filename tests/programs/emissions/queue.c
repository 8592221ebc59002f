/* Keeps jobs in a heap as its input says, while a timer's handler ages them. */
#include "input.h"

static uint8_t heap[32], size;
volatile uint8_t age;
volatile uint16_t done;

ISR(TIMER2_OVF_vect)
{
    if (++age & 4)
        done ^= age;
}

static void add(uint8_t priority)
{
    uint8_t place = size++;
    for (; place && heap[(place - 1) / 2] > priority; place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = priority;
}

static uint8_t take(void)
{
    uint8_t first = heap[0], last = heap[--size], place = 0;
    for (uint8_t child; (child = 2 * place + 1) < size; place = child) {
        if (child + 1 < size && heap[child + 1] < heap[child])
            child++;
        if (heap[child] >= last)
            break;
        heap[place] = heap[child];
    }
    heap[place] = last;
    return first;
}

int main(void)
{
    TCCR2 = _BV(CS21), TIMSK = _BV(TOIE2);
    sei();
    for (;;) {
        uint8_t c = next();
        if (c == '\n')
            while (size > 4)
                done += take();
        else if (c % 3 && size < sizeof heap)
            add(c + age);
        else if (size)
            done += take() % 7;
    }
}
